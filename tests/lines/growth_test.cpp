// How a group's traffic grows with its size, as counts. The workers are fibers that take turns on
// this thread, on the real fabric, and are seated 16 to a node.
#include <millrace/core.hpp>
#include <millrace/numa/topology.hpp>

#include "caches.hpp"
#include "fabric/shm_fabric.hpp"
#include "simulator/fiber.hpp"
#include "support/catch.hpp"

#include <fmt/core.h>
#include <deque>

namespace growth_test {
namespace mr = millrace;
using mr::detail::Fiber;
using mr::detail::ShmFabric;
using U64 = std::uint64_t;

/// For each worker and epoch, but for the last two.
struct Counts {
  double messages = 0;
  double bytes = 0;
  double batches = 0;
  double lines = 0;
  double remote_lines = 0;
  std::size_t most_writers = 0;
  std::size_t most_pool_bytes = 0;
};

enum class Schedule : std::uint8_t {
  steps,      // Each worker takes a whole step in turn.
  transfers,  // All run at once: a worker's turn ends when it has to wait for a cache line.
  sleeping,   // The same, and one with nothing to do sleeps at once.
};

class Trial {
 public:
  Trial(std::size_t size, Schedule schedule)
      : plan_(mr::plan(mr::Topology::from("package:24 numa:1 core:16 pu:1"), {}, size)),
        group_({.process_of = std::vector<std::size_t>(size),
                .pool_bytes = 8 << 20,
                .spare_cap_bytes = 8 << 20,
                .seats = plan_.workers}),
        caches_(nodes()),
        schedule_(schedule) {
    caches_.watch(group_.tally().root, 0);
    caches_.sleep = [this](const void* word) {
      members_[caches_.running].sleeps_on = word;
      take_turns();
    };
    caches_.wake = [this](const void* word) {
      if (const auto one = std::ranges::find(members_, word, &Member::sleeps_on);
          one != members_.end()) {
        one->sleeps_on = nullptr;
      }
    };
    for (std::size_t index = 0; index < size; ++index) {
      caches_.watch(group_.part(index).whole, index);
      members_.emplace_back(group_, index);
    }
  }

  /// In each epoch, each worker sends that many records to workers that are chosen by hash.
  Counts count(U64 records, U64 epochs) {
    const U64 first = std::max<U64>(records, 128);  // So that each node has met every worker.
    run(first, 0, 1);
    caches_.transfers = {};
    caches_.take_most_writers();
    Counts counts;
    const auto each = static_cast<double>(epochs * members_.size());
    const auto add_traffic = [&](double sign) {
      for (Member& member : members_) {
        counts.messages += sign * static_cast<double>(member.fabric.traffic().messages_written);
        counts.bytes += sign * static_cast<double>(member.fabric.traffic().bytes_written);
        counts.batches += sign * static_cast<double>(member.batches);
        const mr::Pool::Stats pool = member.fabric.pool().stats();
        counts.most_pool_bytes =
            std::max(counts.most_pool_bytes, pool.used_bytes + pool.spare_bytes);
      }
    };
    add_traffic(-1 / each);
    run(records, 1, 1 + epochs);
    add_traffic(1 / each);
    counts.lines = static_cast<double>(caches_.transfers.all) / each;
    counts.remote_lines = static_cast<double>(caches_.transfers.remote) / each;
    counts.most_writers = caches_.take_most_writers();
    U64 received = 0;
    for (const Member& member : members_) {
      received += member.records;
    }
    REQUIRE(received == (first + epochs * records) * members_.size());
    return counts;
  }

 private:
  struct Member {
    Member(const mr::detail::Group& group, std::size_t index) : fabric(group, index) {}
    ~Member() noexcept { flow.cancel(); }

    ShmFabric fabric;
    mr::Worker worker{fabric};
    mr::Input<U64> input;
    mr::Probe<> probe;
    U64 records = 0;
    U64 batches = 0;
    mr::Flow flow = worker.dataflow("epochs", [this](mr::Scope<>& scope) {
      scope.from(input)
          .exchange([](U64 n) { return mr::hash(mr::hash(n)); })
          .inspect_batch(
              [this](U64, std::span<const U64> all) { ++batches, records += all.size(); })
          .probe(probe);
    });
    mr::detail::FiberMemory memory;
    std::optional<Fiber> fiber;
    const void* sleeps_on = nullptr;
    bool ended = false;
  };

  [[nodiscard]] std::vector<int> nodes() const {
    std::vector<int> all;
    for (const mr::Seat& seat : plan_.workers) {
      all.push_back(seat.node);
    }
    return all;
  }

  void take_turns() { members_[caches_.running].fiber->switch_to(caller_); }

  void work(Member& own, U64 records, U64 epoch) {
    const auto step = [&] {
      if (!own.worker.step() && schedule_ == Schedule::sleeping) {
        own.fabric.wait({.only_peers_can_wake = true});
      }
      take_turns();
    };
    const U64 first = (epoch * members_.size() + own.worker.index()) * records;
    for (U64 n = first; n < first + records; ++n) {
      while (!own.input.try_send(n)) {
        step();
      }
    }
    own.input.advance_to(epoch + 1);
    while (!own.probe.reached(epoch + 1)) {
      step();
    }
  }

  void run(U64 records, U64 first_epoch, U64 end_epoch) {
    for (Member& member : members_) {
      member.ended = false;
      member.fiber.emplace(member.memory.stack(), [=, this, &member]() -> Fiber& {
        for (U64 epoch = first_epoch; epoch < end_epoch; ++epoch) {
          work(member, records, epoch);
        }
        member.ended = true;
        return caller_;
      });
    }
    if (schedule_ != Schedule::steps) {
      caches_.await_transfer = [this] { take_turns(); };
    }
    for (bool any = true; std::exchange(any, false);) {
      for (std::size_t turn = 0; turn < members_.size(); ++turn) {
        caches_.running = turn * 101 % members_.size();  // Not one node after the other.
        if (Member& member = members_[caches_.running]; !member.ended && !member.sleeps_on) {
          any = true;
          caller_.switch_to(*member.fiber);
        }
      }
    }
    caches_.await_transfer = nullptr;
    REQUIRE(std::ranges::all_of(members_, &Member::ended));
  }

  mr::Plan plan_;
  mr::detail::Group group_;
  lines::Caches caches_;
  Schedule schedule_;
  Fiber caller_;
  std::deque<Member> members_;
};

TEST_CASE("a tiny epoch costs each worker a few cache lines however many there are") {
  fmt::print("| Workers | Messages | Bytes | All at once | One by one | Sleeping |\n");
  for (const std::size_t size : {2, 8, 32, 96, 384}) {
    const auto count = [=](Schedule schedule) { return Trial(size, schedule).count(1, 4); };
    const Counts at_once = count(Schedule::transfers);
    const Counts in_turn = count(Schedule::steps);
    const Counts asleep = count(Schedule::sleeping);
    fmt::print("| {} | {:.1f} | {:.0f} |", size, at_once.messages, at_once.bytes);
    for (const Counts& counts : {at_once, in_turn, asleep}) {
      fmt::print(" {:.1f} ({:.1f}) |", counts.lines, counts.remote_lines);
    }
    fmt::print("\n");
    CAPTURE(size);
    CHECK(at_once.lines >= 1);
    if (size > mr::detail::Group::kMostInSmallGroup) {
      CHECK(at_once.messages <= 1.01);
      CHECK(at_once.bytes <= 33);
      CHECK(std::max(at_once.lines, in_turn.lines) <= 20);
      CHECK(at_once.remote_lines <= 4);
      CHECK(in_turn.remote_lines <= 4.5);
      CHECK(asleep.lines <= 32);
      CHECK(asleep.remote_lines <= 10);
      CHECK(std::max(at_once.most_writers, asleep.most_writers) <= 96);
    }
  }
}

TEST_CASE("an exchange's messages and buffers grow far more slowly than its workers") {
  constexpr U64 kRecords = 1 << 15;
  fmt::print("| Workers | Messages | Records a batch | Most buffers, KiB |\n");
  for (const std::size_t size : {8, 32, 96, 384}) {
    const Counts counts = Trial(size, Schedule::steps).count(kRecords, 1);
    fmt::print("| {} | {:.0f} | {:.0f} | {} |\n", size, counts.messages, kRecords / counts.batches,
               counts.most_pool_bytes >> 10);
    CAPTURE(size);
    CHECK(counts.messages <= 48);
    CHECK(kRecords / counts.batches >= 500);
    CHECK(counts.most_pool_bytes <= 1 << 20);
  }
}

}  // namespace growth_test
