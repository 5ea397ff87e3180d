// Tumbling and sliding windows. Time is cut into panes, of which each window is a whole number. A
// record is folded once, into its pane; only a pane's results are merged into each of its windows.
#pragma once

#include <millrace/operators/keyed/aggregate.hpp>
#include <millrace/operators/keyed/event_time.hpp>

namespace millrace {

/// The times from `start` up to, and not including, `end`.
template <Timestamp Time = Epoch>
struct Window {
  Time start;  ///< Its first time.
  Time end;    ///< The first time after it.
  /// By `start`, and then by `end`.
  auto operator<=>(const Window&) const = default;
};

/// A key's result for one window. It is sent at the window's last time, `end - 1`.
template <Record Key, Record Value, Timestamp Time = Epoch>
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

template <class Time, class EventTime>
struct Sliding {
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
    auto read_records = [own = *this, key = key_of, fold](const auto& batch,
                                                          auto&& table_at) mutable {
      Table<Key, State>* table = nullptr;
      own.for_each_record(
          batch, [&](Ticks last) { table = &table_at(time_at<Time>(last)); },
          [&](const auto& record) {
            const auto found = table->add(key(record));
            fold.add(found.value, found.fresh, record);
          });
    };
    auto read_panes = [windows = grid, partials = ReadPartials<Fold>{fold}](
                          const auto& batch, auto&& table_at) mutable {
      windows.template for_each_window<Time>(ticks<Time>(batch.time()), [&](const Time& last) {
        partials.merge(batch, table_at(last));
      });
    };
    auto send = [size = grid.size, fold](auto& session, const Time& last, const auto& key,
                                         State& state) mutable {
      const Ticks end = ticks<Time>(last) + 1;
      const Window<Time> window{time_at<Time>(end - size), time_at<Time>(end)};
      give_fields(session, key, window, fold.result(state));
    };
    const Name own{"Window" + name.text, name.where};
    return add_aggregation<Windowed<Key, typename Fold::Result, Time>, Key, State>(
        add_partials<Key, Fold>(input, own, std::move(read_records))
            .exchange_by(FirstOfPair{}, name.where),
        own, std::move(read_panes), std::move(send));
  }

  WindowGrid grid;
  EventTime event_time;
};

}  // namespace detail
}  // namespace millrace
