// Tumbling and sliding windows. Time is cut into panes, of which each window is a whole number. A
// record is folded once, into its pane; only a pane's results are merged into each of its windows.
#pragma once

#include <millrace/operators/keyed/aggregate.hpp>
#include <millrace/operators/keyed/event_time.hpp>

namespace millrace {

/// The times from `start` up to, and not including, `end`.
template <detail::WindowBound Time = Epoch>
struct Window {
  Time start;  ///< Its first time.
  Time end;    ///< The first time after it.
  /// By `start`, and then by `end`.
  auto operator<=>(const Window&) const = default;
};

/// A key's result for one window. It is sent at the window's last time, `end - 1`.
template <Record Key, Record Value, detail::WindowBound Time = Epoch>
struct Windowed {
  Key key;              ///< The key that the records share.
  Window<Time> window;  ///< The times that they are from.
  Value value;          ///< What the operator made of them.
};

namespace detail {

/// Windows of `size` that start at each multiple of `slide`.
struct WindowGrid {
  /// Throws unless both are positive, and a time is in at most 4,096 windows.
  WindowGrid(Ticks window_size, Ticks window_slide);
  bool operator==(const WindowGrid&) const = default;

  /// Calls `visit` with the last time of each window that `count` is in.
  template <class Time>
  void for_each_window(Ticks count, auto&& visit) const {
    for (Ticks end = round_down(count, slide) + size; end > count; end -= slide) {
      static_cast<void>(time_at<Time>(end));  // The end too must be a time.
      visit(time_at<Time>(end - 1));
    }
  }

  Ticks size;
  Ticks slide;
  Ticks pane = 0;
};

/// A sender's result for one key and pane. It may travel at any time up to the pane's `last`.
template <class Key, class Time, class Partial>
struct PaneResult {
  Key key;
  Time last;
  Partial partial;
};

template <class Fold>
struct SendPane {
  static constexpr bool kRecordsCarryTime = true;
  void operator()(auto& session, const auto& last, const auto& key, auto& state) const {
    give_fields(session, key, last, Fold::partial(state));
  }
};

/// Folds records into the table of their pane. While that leaves nearly as many results as records,
/// it sends most records on as they come, and keeps no table for their panes.
template <class Extent, class KeyOf, class Fold>
struct ReadIntoPanes {
  static constexpr std::size_t kTrialRecords = 1 << 13;

  template <class T, class Time, class Keys>
  void operator()(const Received<T, Time>& batch, TableAt<Keys, Time> table_at) {
    Keys* table = nullptr;
    extent.for_each_record(
        batch, [&](Ticks last) { table = &table_at(time_at<Time>(last)); },
        [&](const auto& record) {
          const auto found = table->add(key_of(record));
          fold.add(found.value, found.fresh, record);
          results += found.fresh ? 1 : 0;
        });
    if (records += batch.size(); records >= kTrialRecords) {
      to_pass_on = 4 * results > 3 * records ? 16 * records : 0;
      records = results = 0;
    }
  }

  template <class T, class Time>
  bool passes_on(const Received<T, Time>& batch, auto& output) {
    if (to_pass_on == 0) {
      return false;
    }
    to_pass_on -= std::min(to_pass_on, batch.size());
    auto session = output.at(batch);
    Time pane{};
    extent.for_each_record(
        batch, [&](Ticks last) { pane = time_at<Time>(last); },
        [&](const auto& record) {
          fold.add(single, true, record);
          give_fields(session, key_of(record), pane, Fold::partial(single));
        });
    return true;
  }

  Extent extent;
  KeyOf key_of;
  Fold fold;
  typename Fold::State single{};
  std::size_t records = 0;  // In this trial.
  std::size_t results = 0;
  std::size_t to_pass_on = 0;
};

/// Merges each pane's results into the tables of its windows.
template <class Key, class Time, class Fold>
struct ReadPanes {
  void operator()(const auto& batch, auto table_at) {
    std::optional<Time> pane;
    for (const auto& [key, last, partial] : batch) {
      if (pane != last) {
        pane = last;
        tables.clear();
        grid.for_each_window<Time>(ticks<Time>(last),
                                   [&](const Time& end) { tables.push_back(&table_at(end)); });
      }
      for (auto* table : tables) {
        const auto found = table->add(key);
        fold.merge(found.value, found.fresh, partial);
      }
    }
  }

  WindowGrid grid;
  Fold fold;
  Vec<kit::Table<Key, typename Fold::State>*> tables{};
};

template <class Time, class EventTime>
struct Sliding {
  using Bound = BoundOf<EventTime, Time>;

  /// Calls `visit(record)` for each record, after `enter(last)` if its pane, which has that
  /// last time, is not the one of the record before.
  void for_each_record(const auto& batch, auto&& enter, auto&& visit) {
    Ticks start = 0;
    Ticks end = 0;
    for (const auto& record : batch) {
      const Ticks event = checked_event_time(event_time, record, batch.time());
      if (event < start || event >= end) {
        start = round_down(event, grid.pane);
        end = start + grid.pane;
        enter(end - 1);
      }
      visit(record);
    }
  }

  template <class Input, class KeyOf, class Fold>
  auto aggregate(const Input& input, const Name& name, const KeyOf& key_of, Fold fold) const {
    using Key = ResultOf<KeyOf, typename Input::record_type>;
    using State = typename Fold::State;
    using Pane = PaneResult<Key, Time, typename Fold::Partial>;
    auto send = [size = grid.size, fold](auto& session, const Time& last, const auto& key,
                                         State& state) mutable {
      const Ticks end = ticks<Time>(last) + 1;
      const Window<Bound> window{bound_at<EventTime, Time>(end - size),
                                 bound_at<EventTime, Time>(end)};
      give_fields(session, key, window, fold.result(state));
    };
    const Name own = prefixed("Window", name);
    return add_aggregation<Windowed<Key, typename Fold::Result, Bound>, Key, State>(
        exchange_by_key(add_partials<Pane, Key, Fold>(
                            input, own, ReadIntoPanes<Sliding, KeyOf, Fold>{*this, key_of, fold},
                            SendPane<Fold>{}),
                        millrace::get<&Pane::key>(), name.where),
        own, ReadPanes<Key, Time, Fold>{grid, fold}, std::move(send));
  }

  WindowGrid grid;
  EventTime event_time;
};

}  // namespace detail
}  // namespace millrace
