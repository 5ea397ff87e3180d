// The fabric's own ring, doorbell, log and lock code, run on the model of the C++ memory order.
#include "fabric/bulletin.hpp"
#include "fabric/doorbell.hpp"
#include "fabric/ring.hpp"
#include "fabric/word_lock.hpp"
#include "needs.hpp"

namespace protocols_test {
using namespace millrace::detail;
using model::Fault;
using model::Needs;
using model::needs_of;
using model::Program;
using M = model::Model;
using Bell = Bells<M>;
using enum std::memory_order;

constexpr std::size_t kSlots = 8;
constexpr auto kNoDeadline = std::chrono::steady_clock::time_point::max();

// The model keeps the values; these only lend their addresses.
struct Ring {
  std::array<Slot, kSlots> slots;
  std::array<ReadPosition, 2> positions;
};
Ring there;
Ring back;
SharedTail tail;
std::array<Doorbell, 2> doorbells;
std::array<Dormitory, 2> dormitories;
std::uint32_t stalls;
std::array<int, 2> news;
int buffer;

/// Two workers, in one cluster or in two.
struct Beds {
  explicit Beds(bool two)
      : all{{{&doorbells[0], &dormitories[0]}, {&doorbells[1], &dormitories[two ? 1 : 0]}}} {
    for (std::size_t first = 0; first < 2; first += two ? 1 : 2) {
      clusters.push_back(std::span(all).subspan(first, two ? 1 : 2));
    }
  }
  std::array<Bed, 2> all;
  std::vector<std::span<const Bed>> clusters;
};
const Beds together(false);
const Beds apart(true);

constexpr std::size_t bytes_for(std::size_t slots) { return slots * 64 - 8; }

class Writer {
 public:
  explicit Writer(Ring& ring, std::size_t readers = 1)
      : slots_(ring.slots), ring_(ring.slots, std::span(ring.positions).first(readers)) {}

  bool write(std::size_t length) {
    std::byte* contents = ring_.claim(bytes_for(length));
    if (contents == nullptr) {
      return false;
    }
    auto* first = reinterpret_cast<Slot*>(contents - 8);
    ++frames_;
    for (Slot& slot : std::span(first, length)) {
      M::write(&slot.rest, frames_);
      // The worst contents: they look like the stamp that this slot gets in the second lap.
      if (&slot != first) {
        M::store(slot.stamp, stamp_for(kSlots + (&slot - slots_.data())), relaxed);
      }
    }
    ring_.publish(bytes_for(length), 1, 0);
    return true;
  }

 private:
  std::span<Slot> slots_;
  RingWriter<M> ring_;
  std::uint64_t frames_ = 0;
};

class Reader {
 public:
  explicit Reader(Ring& ring, std::size_t number = 0)
      : slots_(ring.slots), ring_(ring.slots, ring.positions[number]) {}

  [[nodiscard]] bool has_news() const { return ring_.peek() != nullptr; }

  /// Reads the next frame, which must be of this length. Returns whether that made room.
  bool read(std::size_t length) {
    Slot* first = ring_.peek();
    M::give_up_unless(first != nullptr);
    if (static_cast<std::size_t>(first - slots_.data()) + length > kSlots) {
      const bool made_room = ring_.pop(Slot{});
      return read(length) || made_room;
    }
    ++frames_;
    for (const Slot& slot : std::span(first, length)) {
      M::require(M::read(&slot.rest) == frames_);
    }
    return ring_.pop({.bytes = static_cast<std::uint16_t>(bytes_for(length)), .kind = 1});
  }

 private:
  std::span<Slot> slots_;
  RingReader<M> ring_;
  std::uint64_t frames_ = 0;
};

void sleep_unless(const Bed& bed, const std::function<bool()>& has_news) {
  Bell::sleep(bed, false, kNoDeadline, has_news, [](std::int32_t) {});
}

/// Frames go round the ring, over a skip at its end and over contents that look like stamps.
Program laps(std::size_t readers) {
  static constexpr std::array<std::size_t, 7> kLengths{2, 2, 2, 1, 2, 1, 1};
  Program program{[readers] {
    Writer writer(there, readers);
    for (const std::size_t length : kLengths) {
      M::give_up_unless(writer.write(length));
    }
  }};
  for (std::size_t number = 0; number < readers; ++number) {
    program.emplace_back([number] {
      Reader reader(there, number);
      for (const std::size_t length : kLengths) {
        reader.read(length);
      }
    });
  }
  return program;
}

/// A buffer is filled, lent, read in place, returned and filled again.
Program loan() {
  const auto lender = [] {
    Writer loans(there);
    Reader returns(back);
    for (std::uint64_t round = 1; round <= 3; ++round) {
      M::write(&buffer, round);
      loans.write(1);
      returns.read(1);
    }
  };
  const auto borrower = [] {
    Reader loans(there);
    Writer returns(back);
    for (std::uint64_t round = 1; round <= 3; ++round) {
      loans.read(1);
      M::require(M::read(&buffer) == round);
      returns.write(1);
    }
  };
  return {lender, borrower};
}

/// A receiver sleeps between two messages.
Program news_for_a_sleeper() {
  const auto sender = [] {
    Writer writer(there);
    for (int i = 0; i < 2; ++i) {
      writer.write(1);
      Bell::news_written();
      Bell::ring(together.all[0]);
    }
  };
  const auto receiver = [] {
    Reader reader(there);
    for (int left = 2; left > 0;) {
      sleep_unless(together.all[0], [&] { return reader.has_news(); });
      for (; left > 0 && reader.has_news(); --left) {
        reader.read(1);
      }
    }
  };
  return {sender, receiver};
}

/// Two writers share a ring, and its reader may sleep on a frame that is claimed and not written.
Program shared_ring() {
  const auto writer = [](std::uint64_t name) {
    return [name] {
      RingWriter<M> ring(there.slots, std::span(there.positions).first(1), 0, &tail);
      M::write(&reinterpret_cast<Slot*>(ring.claim(8) - 8)->rest, name);
      ring.publish(8, 1, 0);
      Bell::news_written();
      Bell::ring(together.all[0]);
    };
  };
  const auto reader = [] {
    RingReader<M> ring(there.slots, there.positions[0]);
    std::uint64_t names = 0;
    for (int left = 2; left > 0;) {
      sleep_unless(together.all[0], [&] { return ring.peek() != nullptr; });
      for (Slot* frame = nullptr; left > 0 && (frame = ring.peek()) != nullptr; --left) {
        names += M::read(&frame->rest);
        ring.pop({.bytes = 8, .kind = 1});
      }
    }
    M::require(names == 3);
  };
  return {reader, writer(1), writer(2)};
}

/// News for a whole cluster wakes one sleeper, which wakes the other.
Program news_for_a_cluster() {
  const auto sleeper = [](const Bed& own) {
    return [&own] {
      while (M::load(news[0], relaxed) == 0) {
        sleep_unless(own, [] { return M::load(news[0], relaxed) != 0; });
        Bell::pass_on(together.all);
      }
    };
  };
  const auto sender = [] {
    M::store(news[0], 1, relaxed);
    Bell::news_written();
    Bell::ring_cluster(together.all);
  };
  return {sender, sleeper(together.all[0]), sleeper(together.all[1])};
}

/// The writer laps a log of two lines. What the reader accepts is a whole notice, and the next.
Program bulletin() {
  using Log = Bulletin<M, 2>;
  static std::array<Log::Line, 2> lines;
  const auto writer = [] {
    Log::Word position = 0;
    Log(lines).write(position, std::array<Log::Word, 3>{1, 1, 1});
    Log(lines).write(position, std::array<Log::Word, 1>{2});
  };
  const auto reader = [] {
    Log::Word position = 0;
    for (const std::vector<Log::Word>& expected : {std::vector<Log::Word>{1, 1, 1}, {2}}) {
      std::vector<Log::Word> words;
      const auto result = Log(lines).read(position, [&](Log::Word word) { words.push_back(word); });
      M::give_up_unless(result == Log::Result::read);
      M::require(words == expected);
    }
  };
  return {writer, reader};
}

Program lock_of_three() {
  static std::uint32_t word;
  const auto thread = [] {
    WordLock<M, 4>::lock(word, 0, [](std::uint32_t& own, std::uint32_t value) {
      M::sleep(own, value, kNoDeadline);
    });
    M::write(&buffer, M::read(&buffer) + 1);
    WordLock<M, 4>::unlock(word);
  };
  return {thread, thread, thread};
}

/// A writer sleeps on a full ring.
Program room_for_a_sleeper() {
  Doorbell& bell = doorbells[0];
  const auto writer = [&bell] {
    Writer ring(there);
    for (int i = 0; i < 4; ++i) {
      for (bool written = ring.write(2); !written;) {
        M::store(bell.wants_room, 1, relaxed);
        sleep_unless(together.all[0], [&] { return written = ring.write(2); });
        M::store(bell.wants_room, 0, relaxed);
      }
    }
  };
  const auto reader = [] {
    Reader ring(there);
    for (int i = 0; i < 3; ++i) {
      if (ring.read(2)) {
        Bell::ring_for_room(std::span(together.all).first(1));
      }
    }
  };
  return {writer, reader};
}

/// Two threads that are no workers each have news for one that is.
Program outsiders() {
  Doorbell& bell = doorbells[0];
  const auto outsider = [&bell](int& own) {
    return [&] {
      M::store(own, 1, relaxed);
      Bell::ring_from_outside(bell);
    };
  };
  const auto worker = [&bell] {
    while (M::load(news[0], relaxed) + M::load(news[1], relaxed) < 2) {
      sleep_unless(together.all[0], [&] { return Bell::is_rung_from_outside(bell); });
      Bell::answer_outside(bell);
    }
  };
  return {worker, outsider(news[0]), outsider(news[1])};
}

void sleep_for_good_unless(const Beds& beds, std::size_t own,
                           const std::function<bool()>& has_news) {
  Bell::sleep(beds.all[own], true, kNoDeadline, has_news, [&](std::int32_t asleep) {
    if (asleep >= std::ssize(beds.clusters[0])) {
      Bell::check_for_stall(beds.all[own], beds.clusters, stalls);
    }
  });
}

bool arrived() { return M::load(news[0], relaxed) != 0; }

/// Two workers wait for each other, and must find that out.
Program stall(const Beds& beds) {
  const auto worker = [&beds](std::size_t own) {
    return [&beds, own] {
      const auto found = [] { return M::load(stalls, seq_cst) != 0; };
      do {
        sleep_for_good_unless(beds, own, found);
      } while (!found());
    };
  };
  return {worker(0), worker(1)};
}

/// After a stall one worker sleeps again and the other goes on, so there is no second one.
Program recovery(const Beds& beds) {
  const auto sleeper = [&beds] {
    for (int i = 0; i < 2; ++i) {
      sleep_for_good_unless(beds, 0, [] { return false; });
      M::require(M::newest(&stalls) <= 1);
    }
  };
  const auto waker = [&beds] {
    sleep_for_good_unless(beds, 1, [] { return false; });
    M::require(M::newest(&stalls) <= 1);
    M::give_up_unless(false);
  };
  return {sleeper, waker};
}

/// A message is unread, so there is no stall, even though an outsider rings for no reason.
Program no_stall(const Beds& beds) {
  const auto sender = [&beds] {
    M::store(news[0], 1, relaxed);
    Bell::news_written();
    Bell::ring(beds.all[1]);
    for (int i = 0; i < 2; ++i) {
      sleep_for_good_unless(beds, 0, [] { return false; });
    }
  };
  const auto receiver = [&beds] {
    sleep_for_good_unless(beds, 1, arrived);
    M::require(M::newest(&stalls) == 0);
    M::give_up_unless(false);
  };
  return {sender, receiver, [] { Bell::ring_from_outside(doorbells[0]); }};
}

TEST_CASE("frames cross a ring whole and in order and only with all four orderings") {
  CHECK(needs_of(laps(GENERATE(1, 2))) == Needs{{"store in stamp", Fault::data_race},
                                                {"load in peek", Fault::data_race},
                                                {"store in pop", Fault::data_race},
                                                {"load in has_room_by_now", Fault::data_race}});
}

TEST_CASE("a lent buffer is never written while it is read") {
  CHECK(needs_of(loan()) ==
        Needs{{"store in stamp", Fault::data_race}, {"load in peek", Fault::data_race}});
}

TEST_CASE("a sleeper is woken for news and only with both fences") {
  CHECK(needs_of(news_for_a_sleeper()) ==
        Needs{{"store in stamp", Fault::data_race},
              {"load in peek", Fault::data_race},
              {"fence in news_written after stamp", Fault::sleeps_for_ever},
              {"fence in sleep", Fault::sleeps_for_ever}});
}

TEST_CASE("the writers of a shared ring get slots of their own and wake its reader") {
  CHECK(needs_of(shared_ring()) ==
        Needs{{"store in stamp", Fault::data_race},
              {"load in peek", Fault::data_race},
              {"fence in news_written after stamp", Fault::sleeps_for_ever},
              {"fence in sleep", Fault::sleeps_for_ever}});
}

TEST_CASE("all sleepers of a cluster are woken by waking one") {
  const Needs needs = needs_of(news_for_a_cluster());
  CHECK(needs.contains("fence in sleep"));
  CHECK(needs.contains("exchange in pass_on"));
}

TEST_CASE("a log's reader accepts no notice that is being overwritten") {
  CHECK(needs_of(bulletin()) == Needs{{"fence in write_line", Fault::wrong_result},
                                      {"store in write_line", Fault::wrong_result},
                                      {"load in read", Fault::wrong_result},
                                      {"fence in read", Fault::wrong_result}});
}

TEST_CASE("a word lock admits one at a time and leaves nobody asleep") {
  CHECK(needs_of(lock_of_three()) ==
        Needs{{"fetch_or in take", Fault::data_race}, {"exchange in unlock", Fault::data_race}});
}

TEST_CASE("a writer is woken for room and only with both fences") {
  CHECK(needs_of(room_for_a_sleeper()) ==
        Needs{{"store in stamp", Fault::data_race},
              {"load in peek", Fault::data_race},
              {"fence in news_written after pop", Fault::sleeps_for_ever},
              {"fence in sleep", Fault::sleeps_for_ever}});
}

TEST_CASE("a sleeper sees the news of each outsider and only with all four orderings") {
  CHECK(needs_of(outsiders()) ==
        Needs{{"exchange in ring_from_outside", Fault::sleeps_for_ever},
              {"exchange in answer_outside", Fault::sleeps_for_ever},
              {"fence in news_written after ring_from_outside", Fault::sleeps_for_ever},
              {"fence in sleep", Fault::sleeps_for_ever}});
}

TEST_CASE("a stall is always found") {
  const model::Verdict verdict = model::check(stall(GENERATE(0, 1) == 0 ? together : apart));
  CHECK(verdict.fault == Fault::none);
  CHECK(verdict.completed);
}

TEST_CASE("one stall is not counted twice") {
  CHECK(model::check(recovery(GENERATE(0, 1) == 0 ? together : apart)).fault == Fault::none);
}

TEST_CASE("no stall is found while a message is unread") {
  CHECK(model::check(no_stall(GENERATE(0, 1) == 0 ? together : apart)).fault == Fault::none);
}

}  // namespace protocols_test
