// How a change of a key's result is sent: as a retraction of the old one, and then the new one.
#pragma once

#include <millrace/operators/keyed/top.hpp>

namespace millrace::detail {

/// Marks a fold whose result is sent without its key.
template <class Fold>
struct WithoutKey : Fold {
  explicit WithoutKey(Fold fold) : Fold(std::move(fold)) {}
};

/// `remember` comes before a key's state changes, and `send` after. Either takes null for a key
/// that has no records.
template <class Key, class Fold>
struct Changes {
  using Row = std::conditional_t<kIs<Fold, WithoutKey>, typename Fold::Result,
                                 std::pair<Key, typename Fold::Result>>;

  void remember(Fold& fold, typename Fold::State* state) {
    had = state != nullptr;
    if (had) {
      millrace::assign(before, fold.result(*state));
    }
  }
  void send(auto& session, const auto& key, Fold& fold, typename Fold::State* state) {
    if (state == nullptr) {
      return had ? give(session, key, before, -1) : void();
    }
    const auto& after = fold.result(*state);
    if constexpr (can_equate<typename Fold::Result>()) {
      if (had && millrace::equal(before, after)) {
        return;
      }
    }
    if (had) {
      give(session, key, before, -1);
    }
    give(session, key, after, 1);
  }
  template <class K, class V>
  static void give(auto& session, [[maybe_unused]] const K& key, const V& value, Diff diff) {
    if constexpr (kIs<Fold, WithoutKey>) {
      give_fields(session, value, diff);
    } else {
      give_fields(session, std::pair<const K&, const V&>(key, value), diff);
    }
  }

  typename Fold::Result before{};
  bool had = false;
};

/// Keys that come and go.
template <class Key>
struct Changes<Key, PresenceFold> {
  using Row = Key;

  void remember(PresenceFold& /*fold*/, const bool* state) { had = state != nullptr; }
  void send(auto& session, const auto& key, PresenceFold& /*fold*/, const bool* state) const {
    if (had != (state != nullptr)) {
      give_fields(session, key, Diff{had ? -1 : 1});
    }
  }

  bool had = false;
};

/// Records that enter and leave a ranking.
template <class Key, class T, class ScoreOf>
struct Changes<Key, TopFold<T, ScoreOf>> {
  using Fold = TopFold<T, ScoreOf>;
  using Row = T;

  void remember(Fold& /*fold*/, typename Fold::State* state) {
    before.clear();
    if (state != nullptr) {
      Fold::copy(*state, before);
    }
  }
  void send(auto& session, const auto& /*key*/, Fold& /*fold*/, typename Fold::State* state) {
    Fold::for_each_change(&before, state,
                          [&](const T& record, Diff diff) { give_fields(session, record, diff); });
  }

  typename Fold::State before{};
};

}  // namespace millrace::detail
