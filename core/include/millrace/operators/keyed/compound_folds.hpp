// Folds that are made of other folds.
#pragma once

#include <millrace/operators/keyed/folds.hpp>
#include <millrace/support/reset.hpp>

namespace millrace::detail {

/// `Fold`'s state, and how many records are in it. With none, that state is empty or cancels out.
template <class Fold>
struct Counted {
  [[nodiscard]] std::size_t bytes() const
    requires OwnsMemory<typename Fold::State>
  {
    return inner.bytes();
  }
  Diff count = 0;
  typename Fold::State inner{};
};

/// A base for the folds whose state that is.
template <class Fold>
struct CountingFold {
  using State = Counted<Fold>;
  using Partial = std::pair<Diff, typename Fold::Partial>;

  void add_counted(State& state, bool fresh, const auto& record, Diff times) {
    detail::add_copies(fold, state.inner, starts(state, fresh), record, times);
    state.count = (fresh ? 0 : state.count) + times;
  }
  void merge(State& state, bool fresh, const auto& more) {
    if (fresh || Invertible<Fold> || more.first != 0) {
      fold.merge(state.inner, starts(state, fresh), more.second);
      state.count = (fresh ? 0 : state.count) + more.first;
    }
  }
  static auto partial(State& state) {
    return std::pair<Diff, decltype(Fold::partial(state.inner))>(state.count,
                                                                 Fold::partial(state.inner));
  }
  // A record and the retraction of another leave a count of zero, and something in the state.
  static bool starts(const State& state, bool fresh) {
    return fresh || (!Invertible<Fold> && state.count == 0);
  }

  Fold fold;
};

/// Takes only the records for which `keeps` is true. With none, its result is nothing, unless the
/// fold has one for that.
template <class Fold, class Keeps>
struct FilteredFold : CountingFold<Fold> {
  static constexpr bool kInvertible = Invertible<Fold>;
  static constexpr bool kEmptyIsResult = true;
  static constexpr bool kOptional = !requires { Fold::kEmptyIsResult; };
  using State = Counted<Fold>;
  using Result =
      std::conditional_t<kOptional, std::optional<typename Fold::Result>, typename Fold::Result>;

  FilteredFold(Fold inner, Keeps test)
      : CountingFold<Fold>{std::move(inner)}, keeps(std::move(test)) {}
  void add(State& state, bool fresh, const auto& record) { add_times(state, fresh, record, 1); }
  void add_times(State& state, bool fresh, const auto& record, Diff times) {
    if (keeps(record)) {
      this->add_counted(state, fresh, record, times);
    } else if (fresh) {
      state.count = 0;
      detail::reset(state.inner);
    }
  }
  void merge(State& state, bool fresh, const auto& more) {
    if (fresh && !kInvertible && more.first == 0) {
      state.count = 0;
      detail::reset(state.inner);
    } else {
      CountingFold<Fold>::merge(state, fresh, more);
    }
  }
  decltype(auto) result(State& state) {
    if constexpr (kOptional) {
      if (state.count != 0) {
        millrace::assign(some ? *some : some.emplace(), this->fold.result(state.inner));
      }
      return static_cast<const Result&>(state.count != 0 ? some : none);
    } else {
      return this->fold.result(state.inner);
    }
  }

  Keeps keeps;
  std::conditional_t<kOptional, Result, bool> some{}, none{};
};

/// Several at once. Its result is a tuple of theirs.
template <class... Fold>
struct SeveralFolds {
  struct State {
    [[nodiscard]] std::size_t bytes() const
      requires(OwnsMemory<typename Fold::State> || ...)
    {
      return std::apply([](const auto&... part) { return (memory_owned_by(part) + ...); }, parts);
    }
    std::tuple<typename Fold::State...> parts;
  };
  using Partial = std::tuple<typename Fold::Partial...>;
  using Result = std::tuple<typename Fold::Result...>;
  static constexpr bool kInvertible = (Invertible<Fold> && ...);

  void add(State& state, bool fresh, const auto& record) {
    for_indices<sizeof...(Fold)>(
        [&](auto i) { std::get<i>(folds).add(std::get<i>(state.parts), fresh, record); });
  }
  void add_times(State& state, bool fresh, const auto& record, Diff times) {
    for_indices<sizeof...(Fold)>([&](auto i) {
      detail::add_copies(std::get<i>(folds), std::get<i>(state.parts), fresh, record, times);
    });
  }
  void merge(State& state, bool fresh, const auto& more) {
    for_indices<sizeof...(Fold)>([&](auto i) {
      std::get<i>(folds).merge(std::get<i>(state.parts), fresh, std::get<i>(more));
    });
  }
  static auto partial(State& state) {
    return std::apply(
        [](auto&... part) {
          return std::tuple<decltype(Fold::partial(part))...>(Fold::partial(part)...);
        },
        state.parts);
  }
  auto result(State& state) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      return std::tuple<decltype(std::get<I>(folds).result(std::get<I>(state.parts)))...>(
          std::get<I>(folds).result(std::get<I>(state.parts))...);
    }(std::index_sequence_for<Fold...>{});
  }

  std::tuple<Fold...> folds;
};

}  // namespace millrace::detail
