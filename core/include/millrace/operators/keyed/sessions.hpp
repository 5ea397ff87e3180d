// Session windows. Each record opens a window that lasts for the gap, and a key's windows that
// overlap are one. Senders fold by key and by slices of time as long as the gap, since all of a
// key's records in such a slice share a session.
#pragma once

#include <millrace/operators/keyed/windows.hpp>
#include <millrace/state/timers.hpp>

namespace millrace::detail {

/// What a sender keeps and sends for a slice: `Fold`'s state, and the times that its session
/// covers.
template <class Time, class Fold>
struct SliceFold {
  struct State {
    Time first{};
    Time last{};
    typename Fold::State inner{};
  };
  using Partial = std::tuple<Time, Time, typename Fold::Partial>;

  static auto partial(State& state) {
    return std::tuple<Time, Time, decltype(Fold::partial(state.inner))>(state.first, state.last,
                                                                        Fold::partial(state.inner));
  }
};

/// The operator that joins slices up. A key's open sessions never overlap, and each has a timer at
/// its last time.
template <class Key, class Time, class EventTime, class Fold>
class SessionMerger {
 public:
  explicit SessionMerger(Fold fold) : fold_(std::move(fold)) {}

  [[nodiscard]] std::size_t size() const { return sessions_.size(); }
  [[nodiscard]] std::size_t bytes() const {
    return (size() + spares_.size()) * std::bit_ceil(32 + sizeof(Place) + sizeof(Open)) +
           open_by_key_.bytes() + timers_.bytes();
  }

  void operator()(auto& input, auto& output) {
    if (send_complete(input, output)) {
      for (auto& batch : input) {
        const Capability<Time> now = output.retain(batch);
        for (const auto& [slice, partial] : batch) {
          const auto& [first, last, inner] = partial;
          add(slice.first, first, last, inner, now);
        }
      }
    }
    timers_.settle();
  }

  /// Saves all the sessions of each key that has changed.
  struct Keeper {
    using Saved = std::tuple<Time, Time, typename Fold::Partial>;
    using Entry = std::tuple<std::uint32_t, Key, std::vector<Saved>>;
    using Series = Types<Entry>;

    void save(Saving& saving) {
      Vec<typename Sessions::iterator> found;
      save_table<Entry>(saving, 0, own.open_by_key_, [&](std::uint32_t index) {
        found.clear();
        for (auto next = own.first_session(index); found.size() < own.open_by_key_.value(index);) {
          found.push_back(next++);
        }
        return listed(found.size(), [&](std::size_t i) {
          auto& [place, open] = *found[i];
          return std::tuple<Time, Time, decltype(Fold::partial(open.state))>(
              open.first, place.second, Fold::partial(open.state));
        });
      });
    }

    void load(const Piece& piece) {
      for (const std::uint32_t index : piece.erased) {
        own.drop_sessions(index);
        own.open_by_key_.erase(index);
      }
      const auto start = restored_capability<Time>(owner);
      load_entries<Entry>(piece, [&](const auto& key, const auto& sessions) {
        const std::uint32_t index = own.open_by_key_.add(key).index;
        own.drop_sessions(index);
        for (const auto& [first, last, partial] : sessions) {
          own.add(key, first, last, partial, start);
        }
        return index;
      });
      own.timers_.settle();
    }

    SessionMerger& own;
    const Operator& owner;
  };

 private:
  struct Open {
    Time first{};
    typename Fold::State state{};
  };
  using Place = std::pair<std::uint32_t, Time>;  // The key's index and the session's last time.
  using Sessions = ArenaMap<Place, Open>;
  using Node = typename Sessions::node_type;

  void add(const auto& key, Time first, Time last, const auto& partial,
           const Capability<Time>& now) {
    const auto found = open_by_key_.add(key);
    Node merged;
    auto next = sessions_.lower_bound(Place{found.index, first});
    while (next != sessions_.end() && next->first.first == found.index &&
           next->second.first <= last) {
      Node other = sessions_.extract(next++);
      timers_.remove({other.key().second, found.index});
      --found.value;
      first = std::min(first, other.mapped().first);
      last = std::max(last, other.key().second);
      if (merged) {
        fold_.merge(merged.mapped().state, false, Fold::partial(other.mapped().state));
        spares_.push_back(std::move(other));
      } else {
        merged = std::move(other);
      }
    }
    const bool fresh = !merged;
    if (fresh) {
      merged = spare();
    }
    fold_.merge(merged.mapped().state, fresh, partial);
    merged.mapped().first = first;
    merged.key() = {found.index, last};
    sessions_.insert(next, std::move(merged));
    timers_.add({last, found.index}, now);
    ++found.value;
  }

  auto first_session(std::uint32_t index) {
    return sessions_.lower_bound(Place{index, TimestampTraits<Time>::minimum()});
  }

  void drop_sessions(std::uint32_t index) {
    for (std::size_t& left = open_by_key_.value(index); left != 0; --left) {
      const auto first = first_session(index);
      timers_.remove({first->first.second, index});
      sessions_.erase(first);
    }
  }

  Node spare() {
    if (spares_.empty()) {
      return sessions_.extract(sessions_.try_emplace(Place{kNoIndex, Time{}}).first);
    }
    Node node = std::move(spares_.back());
    spares_.pop_back();
    return node;
  }

  bool send_complete(const auto& input, auto& output) {
    for (kit::Pace pace(output); !timers_.empty() && input.complete(timers_.next_time());) {
      if (pace.pause()) {
        return false;
      }
      const Time last = timers_.next_time();
      const std::uint32_t index = timers_.pop();
      Node node = sessions_.extract(Place{index, last});
      auto session = output.at(timers_.capability());
      give_fields(session, open_by_key_.key(index),
                  Window<BoundOf<EventTime, Time>>{
                      bound_at<EventTime, Time>(ticks<Time>(node.mapped().first)),
                      bound_at<EventTime, Time>(ticks<Time>(last) + 1)},
                  fold_.result(node.mapped().state));
      spares_.push_back(std::move(node));
      if (--open_by_key_.value(index) == 0) {
        open_by_key_.erase(index);
      }
    }
    return true;
  }

  Fold fold_;
  kit::Table<Key, std::size_t, kit::Erase::allowed> open_by_key_;  // An entry is erased at zero.
  Sessions sessions_;
  Vec<Node> spares_;
  Timers<Time> timers_;
};

template <class Time, class EventTime>
struct SessionWindows {
  using Bound = BoundOf<EventTime, Time>;

  template <class Input, class KeyOf, class Fold>
  auto aggregate(const Input& input, const Name& name, const KeyOf& key_of, Fold fold) const {
    using Key = ResultOf<KeyOf, typename Input::record_type>;
    auto read = [own = *this, of = key_of, fold](const auto& batch, auto table_at) mutable {
      auto& table = table_at(batch.time());
      for (const auto& record : batch) {
        const Ticks event = checked_event_time(own.event_time, record, batch.time());
        const Time first = time_at<Time>(event);
        const Time last = time_at<Time>(event + own.gap - 1);
        const auto& key = of(record);
        const auto found = table.add(std::pair<decltype(key), std::uint64_t>(
            key, static_cast<std::uint64_t>(round_down(event, own.gap))));
        auto& slice = found.value;
        slice.first = found.fresh ? first : std::min(slice.first, first);
        slice.last = found.fresh ? last : std::max(slice.last, last);
        fold.add(slice.inner, found.fresh, record);
      }
    };
    const Name own = prefixed("Session", name);
    using Slice = std::pair<Key, std::uint64_t>;
    using Partial = typename SliceFold<Time, Fold>::Partial;
    const auto slices = exchange_by_key(
        add_partials<std::pair<Slice, Partial>, Slice, SliceFold<Time, Fold>>(
            input, own, std::move(read), SendPartial<SliceFold<Time, Fold>>{}),
        [](const auto& slice) -> const auto& { return slice.first.first; }, name.where);
    OperatorBuilder<Time> builder(input.scope(), own);
    auto& port = builder.input(slices, Wake::while_holding);
    auto output = builder.template output<Windowed<Key, typename Fold::Result, Bound>>();
    using Merger = SessionMerger<Key, Time, EventTime, Fold>;
    auto& merger = builder.template listed_state<Merger>("sessions", fold);
    keep_state<Time>(builder.own(), {"sessions", Reach::all_times, setting("gap", gap)},
                     typename Merger::Keeper{merger, builder.own()});
    builder.build([&merger, &port, &out = output.port] { merger(port, out); });
    return output.stream;
  }

  Ticks gap;
  EventTime event_time;
};

}  // namespace millrace::detail
