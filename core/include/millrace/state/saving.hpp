// Saving tables, lists and open times as records, and getting them back. Every program is compiled
// with this, whether or not it will take checkpoints, so all that needs no types is elsewhere.
#pragma once

#include <millrace/dataflow/saved_part.hpp>
#include <millrace/progress/time_format.hpp>
#include <millrace/state/savable.hpp>
#include <millrace/state/table.hpp>

namespace millrace::detail {

/// Writes records to the section at hand. End with `flush`.
template <class T>
class SavedRecords {
 public:
  explicit SavedRecords(Saving& saving) : saving_(saving) {}

  template <class... Args>
  void give(const Args&... args) {
    append<T>(filler_.own_cursors(), Saving::Renew{saving_, filler_}, args...);
  }
  void flush() { saving_.flush(filler_); }

 private:
  Saving& saving_;
  Filler<T> filler_;
};

template <class T>
Records<T> records_in(const Piece& piece) {
  return records_of<T>(piece.batch.raw());
}

/// A table's entry in a checkpoint. One that can be erased has its number first.
template <class Table, class Value>
struct SavedEntryOf;
template <class Key, class Own, class Keys, class Value>
struct SavedEntryOf<kit::Table<Key, Own, kit::Erase::never, Keys>, Value> {
  using type = std::pair<Key, Value>;
};
template <class Key, class Own, class Keys, class Value>
struct SavedEntryOf<kit::Table<Key, Own, kit::Erase::allowed, Keys>, Value> {
  using type = std::tuple<std::uint32_t, Key, Value>;
};
template <class Table, class Value>
using SavedEntry = typename SavedEntryOf<Table, Value>::type;

/// Saves the entries that have changed as an `Entry` with `value_at(index)`.
template <class Entry>
void save_table(Saving& saving, std::uint32_t series, auto& table, auto&& value_at) {
  table.save(saving, series, [&](std::span<const std::uint32_t> changed) {
    SavedRecords<Entry> out(saving);
    for (const std::uint32_t index : changed) {
      if constexpr (kIs<Entry, std::pair>) {
        out.give(table.key(index), value_at(index));
      } else {
        out.give(index, table.key(index), value_at(index));
      }
    }
    out.flush();
  });
}

/// In place of a function of a key or record that is not needed.
struct NoKey {
  int operator()(const auto& /*record*/) const { return 0; }
};

/// Calls `set(key, value)`, which returns the entry's number, for each `Entry` whose `route(key)`
/// is this worker's. It has called `expect(key)` a little earlier. The caller erases what the piece
/// takes back.
template <class Entry, class Route = std::identity, class Expect = NoKey>
void load_entries(const Piece& piece, auto&& set, Route&& route = {}, Expect&& expect = {}) {
  constexpr std::size_t kKey = kIs<Entry, std::pair> ? 0 : 1;
  const Records<Entry> all = records_in<Entry>(piece);
  std::array<std::size_t, 32> own;
  for (std::size_t next = 0; next < all.size();) {
    std::size_t count = 0;
    for (; next < all.size() && count < own.size(); ++next) {
      const auto& entry = all[next];
      if (!piece.filters || piece.owns(millrace::hash(route(std::get<kKey>(entry))))) {
        expect(std::get<kKey>(entry));
        own[count++] = next;
      }
    }
    for (const std::size_t place : std::span(own).first(count)) {
      const auto& entry = all[place];
      [[maybe_unused]] const auto index = set(std::get<kKey>(entry), std::get<kKey + 1>(entry));
      if constexpr (kKey == 1) {
        piece.place_of(std::get<0>(entry)) = index;
      }
    }
  }
}

/// The same into `table()`, where `set(value, saved)` overwrites a value.
template <class Entry>
void load_table(const Piece& piece, auto&& table, auto&& set) {
  if constexpr (!kIs<Entry, std::pair>) {
    for (const std::uint32_t index : piece.erased) {
      detail::reset(table().value(index));
      table().erase(index);
    }
  }
  const auto add = [&] {
    load_entries<Entry>(
        piece,
        [&](const auto& key, const auto& saved) {
          const auto found = table().add(key);
          set(found.value, saved);
          return found.index;
        },
        std::identity{}, [&](const auto& key) { table().prefetch_slot(key); });
  };
  // The log has erasable entries under numbers that they have now lost.
  kIs<Entry, std::pair>&& piece.section != 0 ? table().load(piece, add) : add();
}

/// Saves those of `records` that the log lacks.
template <class T>
void save_records(Saving& saving, std::uint32_t series, SavedStart& start, const auto& records) {
  SavedRecords<T> out(saving);
  for (std::size_t i = start.extend(saving, series, records.size()); i < records.size(); ++i) {
    out.give(records[i]);
  }
  out.flush();
}

template <class T>
void save_list(Saving& saving, std::uint32_t series, RecordList<T>& list) {
  save_records<T>(saving, series, list.saved, list.all());
}

template <class T>
RecordList<T>& list_in(RecordList<T>& list) {
  return list;
}
template <class T>
RecordList<T>& list_in(kit::Store<T>& store) {
  return store.list();
}

/// Adds to `list()` the records whose `key_of(record)` is this worker's, and returns their number.
template <class T, class KeyOf = NoKey>
std::size_t load_list(const Piece& piece, auto&& list, KeyOf&& key_of = {}) {
  std::size_t added = 0;
  for (const auto& record : records_in<T>(piece)) {
    if (!piece.filters || piece.owns(millrace::hash(key_of(record)))) {
      list().add(record);
      ++added;
    }
  }
  if (added != 0) {
    RecordList<T>& all = list_in(list());
    all.saved.note_loaded(piece, all.size() - added, all.size());
  }
  return added;
}

/// One more than the output's place among its operator's, or 0 for none.
std::uint32_t tag_of_output(const OutputBase* output);
OutputBase* output_of_tag(const Operator& owner, std::uint32_t tag);

/// Calls `save(state)` for each time of a `kit::PerTime` or `Notifications`.
template <class Time>
void save_times(Saving& saving, auto& open, auto&& save) {
  open.for_each([&](const Time& time, const OutputBase* output, auto& state) {
    const auto stored = store_time(time);
    saving.time = stored;
    saving.tag = tag_of_output(output);
    save(state);
    saving.time = {};
    saving.tag = 0;
  });
}

/// A function that gives the state of the piece's time, which its first call opens.
template <class Time, class Open>
auto state_of(const Piece& piece, Open& open, const Operator& owner) {
  using State = std::remove_reference_t<decltype(open.restored(Time{}, nullptr))>;
  return [&, state = static_cast<State*>(nullptr)]() mutable -> State& {
    if (state == nullptr) {
      state = &open.restored(StoredTime<Time>::read(piece.time.data()),
                             output_of_tag(owner, piece.tag));
    }
    return *state;
  };
}

/// For `keep`.
struct PartTerms {
  std::string_view name;
  Reach reach;
  std::string settings{};
  Spread spread = Spread::by_key;
};

/// Adds a part, which it takes over, with records of `series` at times of that format.
void add_part(Operator& owner, SavedPart* part, const PartTerms& terms, std::string_view time,
              std::span<Schema (*const)()> series);

template <class Keeper>
struct KeeperPart final : SavedPart {
  explicit KeeperPart(Keeper&& given) : SavedPart(""), keeper(std::move(given)) {}

  void save(Saving& saving) override { keeper.save(saving); }
  void load(const Piece& piece) override { keeper.load(piece); }
  void restore([[maybe_unused]] Notes& notes) override {
    if constexpr (requires { keeper.restore(notes); }) {
      keeper.restore(notes);
    }
  }
  [[nodiscard]] bool settled() const override {
    if constexpr (requires { keeper.settled(); }) {
      return keeper.settled();
    } else {
      return true;
    }
  }

  Keeper keeper;
};

/// Declares how an operator is saved. `keeper` has the record types of its `Series`, and `save`,
/// `load` and perhaps `restore` and `settled` as a `SavedPart` does. Those are compiled only if all
/// the types are savable.
template <class Time, class Keeper>
void keep_state(Operator& owner, const PartTerms& terms, Keeper keeper) {
  owner.reach = terms.reach;
  [&]<class... T>(Types<T...>) {
    if constexpr (Savable<Time> && (Savable<T> && ...)) {
      if (is_saved(owner)) {
        constexpr std::array<Schema (*)(), sizeof...(T)> kSeries{schema_of<T>...};
        add_part(owner, new KeeperPart<Keeper>(std::move(keeper)), terms, StoredTime<Time>::text(),
                 kSeries);
      }
    } else {
      std::string_view type = type_name<Time>();
      ((type = Savable<T> ? type : type_name<T>()), ...);
      refuse_type(owner, terms.name, type);
    }
  }(typename Keeper::Series{});
}

}  // namespace millrace::detail
