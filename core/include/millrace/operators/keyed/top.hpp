// The fold that keeps the records with the highest scores. Ties are broken by the records
// themselves, so the result does not depend on their order or on the number of workers.
#pragma once

#include <millrace/containers/compare.hpp>
#include <millrace/operators/keyed/folds.hpp>
#include <millrace/support/flat_array.hpp>

namespace millrace::detail {

// A heap of items' numbers, with the worst first. It changes only for a record that is among the
// best.
using Better = FunctionRef<bool(std::uint32_t, std::uint32_t)>;
void push_rank(Vec<std::uint32_t>& heap, Better better);
void pop_rank(Vec<std::uint32_t>& heap, Better better);
void sort_ranks(Vec<std::uint32_t>& heap, Better better);

template <class T, class ScoreOf>
class TopFold {
  using Score = ResultOf<ScoreOf, T>;
  using Scored = std::pair<Score, T>;

 public:
  /// Items stay in place, with the memory that they own. Only their indices move.
  struct State {
    [[nodiscard]] std::size_t bytes() const {
      return items.capacity() * sizeof(Scored) + 4 * heap.capacity();
    }
    void clear() { heap.clear(); }
    Array<Scored> items;
    Vec<std::uint32_t> heap;
  };
  using Partial = std::vector<Scored>;
  using Result = std::vector<T>;

  TopFold(std::size_t most, ScoreOf score_of) : most_(most), score_of_(std::move(score_of)) {}

  void add(State& state, bool fresh, const auto& record) {
    if (fresh) {
      state.heap.clear();
    }
    offer(state, score_of_(record), record);
  }

  void merge(State& state, bool fresh, const auto& partial) {
    if (fresh) {
      state.heap.clear();
    }
    for (const auto& [score, record] : partial) {
      offer(state, score, record);
    }
  }

  static std::span<const Scored> partial(const State& state) {
    return {state.heap.empty() ? nullptr : &state.items[0], state.heap.size()};
  }

  /// Sorted with the worst first, the heap is still a heap.
  static auto result(State& state) {
    sort_ranks(state.heap, by_rank(state));
    return listed(state.heap.size(), [&state](std::size_t rank) -> const T& {
      return state.items[state.heap[state.heap.size() - 1 - rank]].second;
    });
  }

  static void copy(const State& from, State& to) {
    to.heap = from.heap;
    for (std::size_t i = 0; i < from.heap.size(); ++i) {
      if (i == to.items.size()) {
        to.items.emplace_back();
      }
      to.items[i] = from.items[i];
    }
  }

  /// Calls `send(record, diff)` for those that have left the ranking, and those that have entered.
  /// Either ranking may be null.
  static void for_each_change(State* before, State* after, auto&& send) {
    for (State* state : {before, after}) {
      if (state != nullptr) {
        sort_ranks(state->heap, by_rank(*state));
      }
    }
    std::size_t olds = before != nullptr ? before->heap.size() : 0;
    std::size_t news = after != nullptr ? after->heap.size() : 0;
    while (olds + news != 0) {
      const Scored* const old = olds != 0 ? &before->items[before->heap[olds - 1]] : nullptr;
      const Scored* const now = news != 0 ? &after->items[after->heap[news - 1]] : nullptr;
      if (now == nullptr || (old != nullptr && better(*old, *now))) {
        send(old->second, -1);
        --olds;
      } else if (old == nullptr || better(*now, *old)) {
        send(now->second, 1);
        --news;
      } else {
        --olds;
        --news;
      }
    }
  }

 private:
  static bool better(const Scored& a, const Scored& b) {
    const int order = detail::compare(a.first, b.first);
    return order != 0 ? order > 0 : detail::compare(a.second, b.second) < 0;
  }
  static auto by_rank(const State& state) {
    return [&state](std::uint32_t a, std::uint32_t b) {
      return better(state.items[a], state.items[b]);
    };
  }

  void offer(State& state, const auto& score, const auto& record) {
    const auto& [items, heap] = state;
    const bool full = heap.size() == most_;
    millrace::assign(offered_.first, score);
    if (full && detail::compare(offered_.first, items[heap.front()].first) < 0) {
      return;
    }
    millrace::assign(offered_.second, record);
    admit(state);
  }

  [[gnu::noinline]] void admit(State& state) {
    auto& [items, heap] = state;
    if (heap.size() != most_) {
      heap.push_back(static_cast<std::uint32_t>(heap.size()));
      if (items.size() < heap.size()) {
        if constexpr (!Flat<Scored>) {
          if (items.size() == items.capacity()) {
            items.reserve(std::min(most_, 2 * items.size() + 1));
          }
        }
        items.emplace_back();
      }
    } else if (better(offered_, items[heap.front()])) {
      pop_rank(heap, by_rank(state));
    } else {
      return;
    }
    items[heap.back()] = offered_;
    push_rank(heap, by_rank(state));
  }

  std::size_t most_;
  ScoreOf score_of_;
  Scored offered_{};
};

}  // namespace millrace::detail
