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

/// Windows of `size` that start at each multiple of `slide`, plus `offset`.
struct WindowGrid {
  /// Throws unless both are positive, and a time is in at most 4,096 windows.
  WindowGrid(Ticks window_size, Ticks window_slide);
  bool operator==(const WindowGrid&) const = default;

  [[nodiscard]] Ticks start_of(Ticks count, Ticks step) const {
    return round_down(count - offset, step) + offset;
  }
  /// As a checkpoint notes it.
  [[nodiscard]] std::string text() const;
  /// The same windows, later by `more`.
  [[nodiscard]] WindowGrid shifted(Ticks more) const;

  /// Calls `visit` with the last time of each window that `count` is in.
  template <class Time>
  void for_each_window(Ticks count, auto&& visit) const {
    for (Ticks end = start_of(count, slide) + size; end > count; end -= slide) {
      static_cast<void>(time_at<Time>(end));  // The end too must be a time.
      visit(time_at<Time>(end - 1));
    }
  }

  Ticks size;
  Ticks slide;
  Ticks pane = 0;
  Ticks offset = 0;  // Not positive, so that it makes no time negative.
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
  static constexpr bool kPartials = true;
  static constexpr bool kRecordsCarryTime = true;
  void operator()(auto& session, const auto& last, const auto& key, auto& state) const {
    give_fields(session, key, last, Fold::partial(state));
  }
};

/// Folds records into the table of their pane. It keeps none for those that it passes on.
template <class Key, class Time, class Extent, class KeyOf, class Fold>
struct ReadIntoPanes : Combiner<Key, KeyOf, Fold> {
  void operator()(const auto& batch, auto table_at) {
    const auto records = records_in(batch);
    std::size_t results = 0;
    std::size_t tables = 0;
    extent.for_each_pane(batch, [&](Ticks last, std::size_t first, std::size_t end) {
      results += this->fold_into(table_at(time_at<Time>(last)), records, first, end);
      ++tables;
    });
    this->combining.folded(batch.size(), results, tables);
  }

  void pass_on(const auto& batch, auto& output) {
    const auto records = records_in(batch);
    auto session = output.at(batch);
    std::size_t results = 0;
    extent.for_each_pane(batch, [&](Ticks last, std::size_t first, std::size_t end) {
      results += this->pass_run(records, first, end, session, time_at<Time>(last));
    });
    this->combining.passed(batch.size(), results);
  }

  Extent extent;
};

struct KeyOfPane {
  decltype(auto) operator()(const auto& result) const { return std::get<0>(fields_of(result)); }
};

/// Merges each pane's results into the tables of its windows.
template <class Time, class Fold>
struct ReadPanes {
  void operator()(const auto& batch, auto table_at) {
    const auto results = records_in(batch);
    const auto pane_of = [&](std::size_t i) -> Time {
      const auto& result = results[i];
      return std::get<1>(fields_of(result));
    };
    KeyOfPane key_of;
    for (std::size_t first = 0, end = 0; first < results.size(); first = end) {
      const Time pane = pane_of(first);
      do {
        ++end;
      } while (end < results.size() && pane_of(end) == pane);
      grid.for_each_window<Time>(ticks<Time>(pane), [&](const Time& last) {
        table_at(last).add_all(results, first, end, key_of,
                               [this](const auto& result, auto& state, bool fresh) {
                                 fold.merge(state, fresh, std::get<2>(fields_of(result)));
                               });
      });
    }
  }

  WindowGrid grid;
  Fold fold;
};

template <class Time, class EventTime, class Fold>
struct SendWindow {
  [[nodiscard]] Ticks start_of(const Time& last) const { return ticks<Time>(last) + 1 - size; }

  void operator()(auto& session, const Time& last, const auto& key, typename Fold::State& state) {
    const Window<BoundOf<EventTime, Time>> window{bound_at<EventTime, Time>(start_of(last)),
                                                  bound_at<EventTime, Time>(start_of(last) + size)};
    give_fields(session, key, window, fold.result(state));
  }

  Ticks size;
  Fold fold;
};

template <class Time, class EventTime>
struct Sliding {
  using Bound = BoundOf<EventTime, Time>;
  using Event = EventTime;

  /// Calls `visit(last, first, end)` for each run of records in one pane, which has that last time.
  void for_each_pane(const auto& batch, auto&& visit) {
    const auto records = records_in(batch);
    const auto event_at = [&](std::size_t i) {
      return checked_event_time(event_time, records[i], batch.time());
    };
    Ticks event = event_at(0);
    for (std::size_t first = 0, end = 0; first < records.size(); first = end) {
      const Ticks start = grid.start_of(event, grid.pane);
      const Ticks last = start + grid.pane - 1;
      for (++end; end < records.size(); ++end) {
        event = event_at(end);
        if (event < start || event > last) {
          break;
        }
      }
      visit(last, first, end);
    }
  }

  template <class Input, class KeyOf, class Fold>
  auto aggregate(const Input& input, const Name& name, const KeyOf& key_of, Fold fold) const {
    using Key = ResultOf<KeyOf, typename Input::record_type>;
    using State = typename Fold::State;
    using Pane = PaneResult<Key, Time, typename Fold::Partial>;
    const Name own = prefixed("Window", name);
    return add_aggregation<Windowed<Key, typename Fold::Result, Bound>, Key, State>(
        exchange_by_key(add_partials<Pane, Key, Fold>(
                            input, own,
                            ReadIntoPanes<Key, Time, Sliding, KeyOf, Fold>{
                                {{key_of, fold}, Combining(input.scope().peers())}, *this},
                            SendPane<Fold>{}),
                        KeyOfPane{}, name.where),
        own, ReadPanes<Time, Fold>{grid, fold}, SendWindow<Time, EventTime, Fold>{grid.size, fold},
        {"tables", std::same_as<EventTime, SendingTime> ? Reach::windows : Reach::all_times,
         grid.text()});
  }

  WindowGrid grid;
  EventTime event_time;
};

}  // namespace detail
}  // namespace millrace
