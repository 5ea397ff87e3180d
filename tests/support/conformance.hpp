// What every fabric must do. Each check is one worker's part, for any number of workers, and throws
// if the fabric falls short. It needs no test framework, so that any launcher can run it.
#pragma once

#include <millrace/core.hpp>

#include <array>
#include <stdexcept>

namespace conformance {
namespace mr = millrace;
using U64 = std::uint64_t;

inline void require(bool holds, const char* what) {
  if (!holds) {
    throw std::logic_error(what);
  }
}

template <class T, class Each>
void pull_records(mr::Fabric& fabric, mr::Channel<T>& channel, std::size_t count, Each each) {
  while (count > 0) {
    if (const auto batch = channel.pull()) {
      require(batch->size() <= count, "more records arrived than were sent");
      count -= batch->size();
      std::for_each(batch->begin(), batch->end(), each);
    } else {
      fabric.wait();
    }
  }
}

template <class Done, class Action>
void receive_until(mr::Fabric& fabric, Done done, Action action) {
  while (!done()) {
    if (fabric.receive(action) == 0) {
      fabric.wait();
    }
  }
}

inline void order_per_sender(mr::Fabric& fabric) {
  constexpr U64 kEach = 10'000;
  auto channel = fabric.channel<std::pair<U64, U64>>();
  for (U64 n = 0; n < kEach; ++n) {
    for (std::size_t to = 0; to < fabric.peers(); ++to) {
      channel.to(to).give(fabric.index(), n);
    }
    if (n < 3'000) {
      channel.flush();  // More tiny messages than any ring holds.
    }
  }
  channel.flush();
  std::vector<U64> next(fabric.peers());
  pull_records(fabric, channel, kEach * fabric.peers(), [&](std::pair<U64, U64> record) {
    require(record.second == next.at(record.first)++, "a sender's records came out of order");
  });
}

inline void sizes_around_a_buffer(mr::Fabric& fabric) {
  std::vector<std::size_t> sizes{0, 1, 400, 448, 449, 1'000, 3 * mr::kBufferBytes, 300'000};
  for (std::size_t size = mr::kBufferBytes - 96; size <= mr::kBufferBytes + 8; size += 4) {
    sizes.insert(sizes.end(), {size, 2});
  }
  const auto text = [&](std::size_t i) {
    return std::string(sizes[i], static_cast<char>('a' + i % 26)) + std::to_string(i);
  };
  auto channel = fabric.channel<std::string>();
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    channel.to((fabric.index() + 1) % fabric.peers()).give(text(i));
  }
  channel.flush();
  std::size_t next = 0;
  pull_records(fabric, channel, sizes.size(), [&](std::string_view record) {
    require(record == text(next++), "a record was damaged or out of order");
  });
}

inline void channels_made_late(mr::Fabric& fabric) {
  auto first = fabric.channel<U64>();
  if (fabric.index() != 0) {
    pull_records(fabric, first, 1, [](U64) {});  // By now the second's record has arrived.
  }
  auto second = fabric.channel<U64>();
  if (fabric.index() == 0) {
    second.to_all().give(7);
    second.flush();
    first.to_all().give(1);
    first.flush();
  }
  pull_records(fabric, second, 1, [](U64 n) { require(n == 7, "channels were mixed up"); });
}

inline void headers_and_notes(mr::Fabric& fabric) {
  const std::uint32_t channel = fabric.open_channel();
  std::array<U64, mr::kMaxNoteBytes / 8> note{};
  note.back() = fabric.index();
  for (std::size_t to = 0; to < fabric.peers(); ++to) {
    fabric.send(to, {channel, 0xFFFF'FFFF}, std::as_bytes(std::span(note)), {});
  }
  std::size_t seen = 0;
  receive_until(
      fabric, [&] { return seen == fabric.peers(); },
      [&](const mr::Header& header, mr::Message& message) {
        if (header.channel != channel) {
          return fabric.keep(header, message);
        }
        require(header.tag == 0xFFFF'FFFF && message.body().empty(), "a header was changed");
        require(message.note().size() == mr::kMaxNoteBytes, "a note changed size");
        std::memcpy(note.data(), message.note().data(), mr::kMaxNoteBytes);
        require(note.back() == header.source, "a message has the wrong source");
        ++seen;
      });
  fabric.flush();
  fabric.close_channel(channel);
}

inline void broadcasts_in_order(mr::Fabric& fabric) {
  constexpr std::uint32_t kEach = 1'500;
  const auto body = [](std::uint32_t n) {
    return std::string(n % 500 == 7 ? 100'000 : n % 90, static_cast<char>(n));
  };
  const std::uint32_t channel = fabric.open_channel();
  for (std::uint32_t n = 0; n < kEach; ++n) {
    const std::string bytes = body(n);
    fabric.broadcast({channel, n}, std::as_bytes(std::span(bytes)));
  }
  std::vector<std::uint32_t> next(fabric.peers());
  std::size_t missing = kEach * (fabric.peers() - 1);
  receive_until(
      fabric, [&] { return missing == 0; },
      [&](const mr::Header& header, mr::Message& message) {
        if (header.channel != channel) {
          return fabric.keep(header, message);
        }
        require(header.source != fabric.index(), "a broadcast came back to its sender");
        require(header.tag == next[header.source]++, "broadcasts came out of order");
        const std::string_view got(reinterpret_cast<const char*>(message.body().data()),
                                   message.body().size());
        require(got == body(header.tag), "a broadcast was damaged");
        --missing;
      });
  fabric.flush();
  fabric.close_channel(channel);
}

inline void buffers_come_home(mr::Fabric& fabric) {
  auto channel = fabric.channel<U64>();
  for (U64 n = 0; n < 20'000; ++n) {
    channel.to_all().give(n);
  }
  channel.flush();
  pull_records(fabric, channel, 20'000 * fabric.peers(), [](U64) {});
  while (fabric.pool().stats().used_bytes != 0) {
    require(!channel.pull(), "a record arrived twice");
    fabric.wait({mr::Clock::now() + std::chrono::milliseconds(1)});
  }
}

inline void waits_end(mr::Fabric& fabric) {
  fabric.wake();
  fabric.wait();
  const auto deadline = fabric.now() + std::chrono::milliseconds(2);
  while (fabric.now() < deadline) {
    fabric.wait({deadline});
  }
}

inline void exchange_at_the_smallest_budget(mr::Fabric& fabric) {
  constexpr U64 kEach = 100'000;
  mr::Worker worker(fabric, {.memory_bytes = 64 << 10});
  U64 seen = 0;
  std::size_t most_used = 0;
  mr::Input<U64> input;
  auto flow = worker.dataflow("all to one", [&](mr::Scope<>& scope) {
    scope.from(input).exchange([](U64) { return 0; }).inspect([&](U64) { ++seen; });
  });
  for (U64 n = 0; n < kEach; ++n) {
    input.send(n);
    most_used = std::max(most_used, fabric.pool().stats().used_bytes);
  }
  flow.wait();
  require(seen == (fabric.index() == 0 ? kEach * fabric.peers() : 0), "records were lost");
  require(most_used <= (8 + 4 * fabric.peers()) * mr::kBufferBytes, "a sender outran its credit");
}

struct Check {
  const char* name;
  void (*run)(mr::Fabric&);
};

/// Each needs fresh fabrics.
inline constexpr std::array<Check, 8> kChecks{{
    {"records keep their order per sender", order_per_sender},
    {"records around the buffer size arrive intact", sizes_around_a_buffer},
    {"a channel gets what was sent before it was made", channels_made_late},
    {"headers and notes arrive unchanged", headers_and_notes},
    {"broadcasts reach all others in order", broadcasts_in_order},
    {"every buffer comes home", buffers_come_home},
    {"a wait ends at a wake or its deadline", waits_end},
    {"an exchange runs at the smallest budget", exchange_at_the_smallest_budget},
}};

}  // namespace conformance
