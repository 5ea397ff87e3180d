// How a state of the user's own is saved.
#pragma once

#include <millrace/dataflow/notifications.hpp>
#include <millrace/state/per_time.hpp>
#include <millrace/state/saving.hpp>

namespace millrace::detail {

/// A map, a set, a deque or a list of the standard's or of Boost's. A class of the user's that
/// looks like one may have more in it.
template <class S>
concept StandardItems =
    (type_name<S>().starts_with("std::") || type_name<S>().starts_with("boost::unordered")) &&
    !kIs<S, std::vector> && !kIs<S, std::basic_string> &&
    requires(S& items, const typename S::value_type& item) {
      items.insert(items.end(), item);
      items.clear();
      items.size();
    };

template <class S>
struct ItemOf {
  using type = typename S::value_type;
};
template <class S>
  requires requires { typename S::mapped_type; }
struct ItemOf<S> {
  using type = std::pair<typename S::key_type, typename S::mapped_type>;
};

/// The record that a value is saved as: itself, or a container's items.
template <class S>
struct ValueForm {
  using type = S;
  static void set(S& value, const auto& saved) { millrace::assign(value, saved); }
};
template <StandardItems S>
struct ValueForm<S> {
  using type = std::vector<typename ItemOf<S>::type>;
  static void set(S& items, const auto& saved) {
    items.clear();
    for (const auto& item : saved) {
      items.insert(items.end(), millrace::own(item));
    }
  }
};

/// Each form has `Series`, `save(saving, state)`, and `load(piece, state)`, where `state()` gives
/// the state. It is `kKeyed` if it can be divided by key. This one is written whole each time.
template <class S>
struct StateForm {
  using Series = Types<S>;
  static constexpr bool kKeyed = std::is_empty_v<S>;

  static void save(Saving& saving, S& state) {
    SavedStart anew;
    save_records<S>(saving, 0, anew, std::span(&state, kKeyed ? 0 : 1));
  }
  static void load(const Piece& piece, auto&& state) {
    for (const auto& saved : records_in<S>(piece)) {
      millrace::assign(state(), saved);
    }
  }
};

/// So is this.
template <class S>
  requires StandardItems<S> || kIs<S, std::vector>
struct StateForm<S> {
  using Item = typename ItemOf<S>::type;
  using Series = Types<Item>;
  static constexpr bool kKeyed = requires { typename S::key_type; };

  static void save(Saving& saving, S& items) {
    SavedRecords<Item> out(saving);
    SavedStart().extend(saving, 0, items.size());
    for (const auto& item : std::as_const(items)) {
      out.give(item);
    }
    out.flush();
  }
  static void load(const Piece& piece, auto&& items) {
    for (const auto& item : records_in<Item>(piece)) {
      if (!piece.filters || piece.owns(hash_of_key(item))) {
        items().insert(items().end(), millrace::own(item));
      }
    }
  }
  static std::uint64_t hash_of_key([[maybe_unused]] const auto& item) {
    if constexpr (!requires { requires Hashable<typename S::key_type>; }) {
      return 0;
    } else if constexpr (requires { typename S::mapped_type; }) {
      return millrace::hash(item.first);
    } else {
      return millrace::hash(item);
    }
  }
};

template <class Key, class Value, kit::Erase Erasing, class Keys>
struct StateForm<kit::Table<Key, Value, Erasing, Keys>> {
  using Table = kit::Table<Key, Value, Erasing, Keys>;
  using Entry = SavedEntry<Table, typename ValueForm<Value>::type>;
  using Series = Types<Entry>;
  static constexpr bool kKeyed = true;

  static void save(Saving& saving, Table& table) {
    save_table<Entry>(saving, 0, table,
                      [&](std::uint32_t index) -> const Value& { return table.value(index); });
  }
  static void load(const Piece& piece, auto&& table) {
    load_table<Entry>(piece, table,
                      [](Value& value, const auto& saved) { ValueForm<Value>::set(value, saved); });
  }
};

template <class T>
struct StateForm<kit::Store<T>> {
  using Series = Types<T>;
  static constexpr bool kKeyed = false;

  static void save(Saving& saving, kit::Store<T>& store) { save_list(saving, 0, store.list()); }
  static void load(const Piece& piece, auto&& store) { load_list<T>(piece, store); }
};

template <class S>
struct UserKeeper : StateForm<S> {
  UserKeeper(S& own, const Operator& /*owner*/) : state(own) {}

  void save(Saving& saving) { StateForm<S>::save(saving, state); }
  void load(const Piece& piece) {
    StateForm<S>::load(piece, [this]() -> S& { return begun(); });
  }
  // What it was constructed with is in the checkpoint too, unless it had been taken out by then.
  void restore(Notes& /*notes*/) { begun(); }
  S& begun() {
    if constexpr (requires { state.clear(); }) {
      if (!std::exchange(emptied, true)) {
        state.clear();
      }
    }
    return state;
  }

  S& state;
  bool emptied = false;
};

/// Its last series lists the open times, since a time may be open with nothing in its state.
template <class Open, class Time, class S>
struct OpenTimesKeeper {
  template <class T>
  static Types<T, std::pair<Time, std::uint32_t>> with_times(Types<T>);
  using Series = decltype(with_times(typename StateForm<S>::Series{}));
  static constexpr bool kKeyed = StateForm<S>::kKeyed;

  void save(Saving& saving) {
    std::vector<std::pair<Time, std::uint32_t>> times;
    save_times<Time>(saving, open, [&](S& state) {
      times.emplace_back(StoredTime<Time>::read(saving.time.data()), saving.tag);
      StateForm<S>::save(saving, state);
    });
    SavedStart anew;
    save_records<std::pair<Time, std::uint32_t>>(saving, 1, anew, times);
  }
  void load(const Piece& piece) {
    if (piece.series == 0) {
      return StateForm<S>::load(piece, state_of<Time>(piece, open, owner));
    }
    for (const auto& [time, tag] : records_in<std::pair<Time, std::uint32_t>>(piece)) {
      if (piece.inherited()) {
        open.restored(time, output_of_tag(owner, tag));
      }
    }
  }

  Open& open;
  const Operator& owner;
};

template <class S>
struct KeeperOf {
  using type = UserKeeper<S>;
};
template <class Time, class S>
struct KeeperOf<Notifications<Time, S>> {
  using type = OpenTimesKeeper<Notifications<Time, S>, Time, S>;
};
template <class Time, class S>
struct KeeperOf<kit::PerTime<Time, S>> {
  using type = OpenTimesKeeper<kit::PerTime<Time, S>, Time, S>;
};

}  // namespace millrace::detail
