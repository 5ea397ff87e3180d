// Finding the complete ones among many times of a partial order, without looking at all.
//
// Times that differ only in their outermost part form a chain, such as round 3 of every epoch. The
// complete times of a chain are its first ones, so it is enough to look at the head of each.
#pragma once

#include <millrace/progress/time_domain.hpp>
#include <millrace/support/arena.hpp>
#include <millrace/support/flag_guard.hpp>

#include <algorithm>
#include <set>

namespace millrace::detail {

/// Orders chains: negative, zero or positive.
template <Timestamp Time>
int compare_chains(const Time& a, const Time& b) {
  if constexpr (TotallyOrderedTime<Time>) {
    return 0;
  } else if constexpr (PairTime<Time>) {
    return a.inner == b.inner ? compare_chains(a.outer, b.outer) : a.inner < b.inner ? -1 : 1;
  } else {
    return a == b ? 0 : a < b ? -1 : 1;
  }
}

/// An index to the keys of a map from times.
template <Timestamp Time>
class OpenTimes {
 public:
  void add(const Time& time) {
    times_.insert(time);
    if (visiting_) {
      consider(time);
    }
  }
  void remove(const Time& time) { times_.erase(time); }

  /// Calls `visit(place)` in order for the complete times of `map`, until it returns false. Unless
  /// it does, it must remove that time. It may add later ones.
  bool for_each_complete(auto& map, auto&& complete, auto&& visit) {
    const FlagGuard guard(visiting_);
    heads_.clear();
    for (auto head = times_.begin(); head != times_.end();) {
      const Time time = *head++;
      if (complete(time)) {
        consider(time);
      }
      if (head != times_.end() && compare_chains(*head, time) == 0) {
        head = times_.upper_bound(Chain{time});
      }
    }
    while (!heads_.empty()) {
      std::ranges::pop_heap(heads_, std::greater<>());
      const Time time = heads_.back();
      heads_.pop_back();
      if (const auto place = map.find(time); place != map.end() && complete(time)) {
        if (!visit(place)) {
          return false;
        }
        if (const auto next = times_.upper_bound(time);
            next != times_.end() && compare_chains(*next, time) == 0) {
          consider(*next);
        }
      }
    }
    return true;
  }

 private:
  struct Chain {
    Time member;
  };
  struct ByChain {
    using is_transparent = void;
    bool operator()(const Time& a, const Time& b) const {
      const int order = compare_chains(a, b);
      return order != 0 ? order < 0 : a < b;
    }
    bool operator()(const Chain& a, const Time& b) const { return compare_chains(a.member, b) < 0; }
  };

  void consider(const Time& time) {
    heads_.push_back(time);
    std::ranges::push_heap(heads_, std::greater<>());
  }

  std::set<Time, ByChain, ArenaAllocator<Time>> times_;
  Vec<Time> heads_;  // A heap of the times that may be next.
  bool visiting_ = false;
};

/// A total order is one chain, and the map is its index.
template <Timestamp Time>
  requires TotallyOrderedTime<Time>
class OpenTimes<Time> {
 public:
  void add(const Time& /*time*/) {}
  void remove(const Time& /*time*/) {}

  bool for_each_complete(auto& map, auto&& complete, auto&& visit) {
    while (!map.empty() && complete(map.begin()->first)) {
      if (!visit(map.begin())) {
        return false;
      }
    }
    return true;
  }
};

}  // namespace millrace::detail
