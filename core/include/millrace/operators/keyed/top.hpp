// The fold that keeps the records with the highest scores. Ties are broken by the records
// themselves, so the result does not depend on their order or on the number of workers.
#pragma once

#include <millrace/operators/keyed/folds.hpp>
#include <millrace/support/flat_array.hpp>

namespace millrace::detail {

template <class T>
int compare(const T& a, const T& b);

template <class T>
int compare_fields(const T& a, const T& b) {
  int order = 0;
  for_indices<kFieldCount<const T>>([&](auto i) {
    if (order == 0) {
      order = detail::compare(std::get<i>(fields_of(a)), std::get<i>(fields_of(b)));
    }
  });
  return order;
}

/// Negative, zero or positive. It uses a type's own `<`, or else goes field by field. NaN is least.
template <class T>
int compare(const T& a, const T& b) {
  if constexpr (std::is_floating_point_v<T>) {
    const int numbers = int{is_nan(static_cast<double>(b))} - int{is_nan(static_cast<double>(a))};
    return numbers != 0 ? numbers : int{b < a} - int{a < b};
  } else if constexpr (kIs<T, std::optional>) {
    return a && b ? detail::compare(*a, *b) : detail::compare(a.has_value(), b.has_value());
  } else if constexpr (kIs<T, std::variant>) {
    int order = detail::compare(a.index(), b.index());
    for_indices<std::variant_size_v<T>>([&](auto i) {
      if (a.index() == i && b.index() == i) {
        order = detail::compare(std::get<i>(a), std::get<i>(b));
      }
    });
    return order;
  } else if constexpr (kIs<T, std::vector> || kIsArray<T>) {
    for (std::size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
      if (const int order = detail::compare<typename T::value_type>(a[i], b[i]); order != 0) {
        return order;
      }
    }
    return detail::compare(a.size(), b.size());
  } else if constexpr (kIs<T, std::chrono::duration>) {
    return detail::compare(a.count(), b.count());
  } else if constexpr (kIs<T, std::chrono::time_point>) {
    return detail::compare(a.time_since_epoch(), b.time_since_epoch());
  } else if constexpr (!StdTuple<T> && requires { a < b; }) {
    int order = int{b < a} - int{a < b};
    if constexpr (requires {
                    { a <=> b } -> std::same_as<std::partial_ordering>;
                  }) {
      if constexpr (HasFields<T>) {
        order = a <=> b == std::partial_ordering::unordered ? compare_fields(a, b) : order;
      }
    }
    return order;
  } else if constexpr (HasFields<T>) {
    return compare_fields(a, b);
  } else if constexpr (std::has_unique_object_representations_v<T>) {
    return std::memcmp(&a, &b, sizeof(T));
  } else {
    return 0;
  }
}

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
    Array<Scored> items;
    Vec<std::uint32_t> heap;
  };
  using Partial = std::vector<Scored>;
  using Result = std::vector<T>;

  /// The records of a state whose heap is sorted, best first.
  struct Ranking {
    const State* state = nullptr;
    [[nodiscard]] std::size_t size() const { return state->heap.size(); }
    const T& operator[](std::size_t rank) const {
      return state->items[state->heap[size() - 1 - rank]].second;
    }
    [[nodiscard]] auto begin() const { return IndexIterator<Ranking>(*this, 0); }
    [[nodiscard]] auto end() const { return IndexIterator<Ranking>(*this, size()); }
  };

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
  static Ranking result(State& state) {
    sort_ranks(state.heap, by_rank(state));
    return {&state};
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
