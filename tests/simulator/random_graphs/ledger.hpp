// The judge of a run. From the reference it knows all that will ever arrive at an operator's input,
// so it can tell at once when a frontier, on any worker, passes a time that is still to occur.
#pragma once

#include <millrace/core.hpp>

#include "plan.hpp"

#include <fmt/format.h>
#include <map>

namespace simulator {

namespace mr = millrace;

using Outermost = mr::Epoch;
using Middle = mr::Product<Outermost, std::uint32_t>;
using Innermost = mr::Lexicographic<Middle, std::uint32_t>;

/// A few of these use up the least credit.
struct Bulky {
  Item item;
  std::array<U64, 27> ballast;
};
static_assert(2 * sizeof(Bulky) > mr::detail::kSmallBytes, "two must be lent, not copied");

/// Converts between times and stamps.
template <class Time>
struct Stamps {
  static constexpr std::size_t kDepth = 0;
  static Stamp of(Time time) { return {time}; }
  static Time time(const Stamp& stamp) { return stamp[0]; }
};

template <template <class, class> class Pair, class Outer>
struct Stamps<Pair<Outer, std::uint32_t>> {
  static constexpr std::size_t kDepth = Stamps<Outer>::kDepth + 1;
  static Stamp of(const Pair<Outer, std::uint32_t>& time) {
    Stamp stamp = Stamps<Outer>::of(time.outer);
    stamp[kDepth] = time.inner;
    return stamp;
  }
  static Pair<Outer, std::uint32_t> time(const Stamp& stamp) {
    return {Stamps<Outer>::time(stamp), static_cast<std::uint32_t>(stamp[kDepth])};
  }
};

/// What is still to arrive at one input, on all workers together.
class Ledger {
 public:
  Ledger(std::size_t node, const std::vector<Event>& expected) : node_(node) {
    for (const Event& event : expected) {
      ++due_[event];
    }
  }

  void arrived(const Event& event) {
    const auto found = due_.find(event);
    if (found == due_.end()) {
      fail("got a record that the reference does not have", event.time);
    }
    if (--found->second == 0) {
      due_.erase(found);
    }
  }

  template <class Time>
  void check(const mr::Frontier<Time>& frontier) const {
    for (auto next = due_.begin(); next != due_.end();) {
      Stamp time = next->first.time;
      if (frontier.complete(Stamps<Time>::time(time))) {
        fail("has a frontier that has passed a record still to come", time);
      }
      ++time.back();
      next = due_.lower_bound({time});
    }
  }

  void check_all_arrived() const {
    if (!due_.empty()) {
      fail("never got a record", due_.begin()->first.time);
    }
  }

  [[noreturn]] void fail(std::string_view problem, const Stamp& time) const {
    throw std::logic_error(
        fmt::format("node {} {}, at ({})", node_, problem, fmt::join(time, ", ")));
  }

 private:
  std::size_t node_;
  std::map<Event, int> due_;
};

/// One worker's view of an input or probe.
template <class Time>
class Watch {
 public:
  explicit Watch(Ledger& ledger) : ledger_(&ledger) {
    last_.insert(mr::TimestampTraits<Time>::minimum());
  }

  void look(const mr::Frontier<Time>& frontier) {
    ledger_->check(frontier);
    for (std::size_t i = 0; i < frontier.size(); ++i) {
      if (last_.complete(frontier[i])) {
        ledger_->fail("has a frontier that went back", Stamps<Time>::of(frontier[i]));
      }
    }
    last_.assign(frontier);
  }

  /// The input's next batch, entered in the ledger.
  std::optional<mr::Received<Bulky, Time>> next(mr::InputPort<Bulky, Time>& input) {
    auto batch = input.next();
    if (batch) {
      for (const Bulky& record : *batch) {
        ledger_->arrived({Stamps<Time>::of(batch->time()), record.item});
      }
    }
    return batch;
  }

 private:
  Ledger* ledger_;
  mr::Antichain<Time> last_;
};

}  // namespace simulator
