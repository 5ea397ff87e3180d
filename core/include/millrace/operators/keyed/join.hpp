// Hash joins. Both sides of a time are kept until it is complete; then one is indexed and the other
// looks up its matches. That can stop at any match, so one hot key cannot flood the output.
#pragma once

#include <millrace/operators/keyed/windows.hpp>

namespace millrace::detail {

/// Finds a store's records by key. Those of one key are a linked list.
template <class Key>
class KeyIndex {
 public:
  /// Adds the records that it does not have yet.
  void extend(const auto& records, auto& key_of) {
    while (next_.size() < records.size()) {
      const auto index = static_cast<std::uint32_t>(next_.size());
      const auto head = heads_.add(key_of(records[index]));
      next_.push_back(head.fresh ? kNoIndex : head.value);
      head.value = index;
    }
  }
  std::uint32_t first(const auto& key) {
    const std::uint32_t head = heads_.find(key);
    return head == kNoIndex ? kNoIndex : heads_.value(head);
  }
  [[nodiscard]] std::uint32_t next(std::uint32_t index) const { return next_[index]; }
  void clear() {
    heads_.clear();
    next_.clear();
  }

 private:
  Table<Key, std::uint32_t> heads_;
  Vec<std::uint32_t> next_;
};

/// One side's records of one time, and how far they have come with finding their matches.
template <class T>
struct JoinRecords {
  /// Calls `pair(record, match)` for each. Returns false if it has paused.
  bool probe(auto& key_of, auto& index, auto& pace, auto&& pair) {
    for (; done < records.size(); ++done) {
      const auto& record = records[done];
      if (match == kNoIndex) {
        if (pace.pause()) {
          return false;
        }
        match = index.first(key_of(record));
      }
      for (; match != kNoIndex; match = index.next(match)) {
        if (pace.pause()) {
          return false;
        }
        pair(record, match);
      }
    }
    return true;
  }
  void clear() {
    records.clear();
    done = 0;
    moved = 0;
  }

  Store<T> records;
  std::size_t done = 0;
  std::uint32_t match = kNoIndex;
  std::size_t moved = 0;  // Into the history of a running join.
};

template <class Key, class T, class KeyOf, class Extent>
struct JoinInput {
  using record_type = T;
  static constexpr bool kRunning = std::same_as<Extent, Running>;

  /// Keeps each record in `store_at(time)` for its time, or for the last of each of its windows.
  template <class Time>
  void read(const Received<T, Time>& batch, auto&& store_at) {
    if constexpr (kIs<Extent, Sliding>) {
      const auto enter = [&](Ticks pane) {
        stores.clear();
        extent.grid.template for_each_window<Time>(
            pane, [&](const Time& last) { stores.push_back(&store_at(last)); });
      };
      extent.for_each_record(batch, enter, [&](const auto& record) {
        for (Store<T>* store : stores) {
          store->add(record);
        }
      });
    } else {
      Store<T>& store = store_at(batch.time());
      for (std::size_t i = 0; i < batch.size(); ++i) {
        keep(store, batch, i);
      }
      unmatched += batch.size();
    }
  }

  /// Adds a time's records to the history, or frees that if the other side can bring no more.
  void remember(JoinRecords<T>& own, bool other_has_more) {
    unmatched -= own.records.size() - own.moved;
    if (other_has_more) {
      for (; own.moved < own.records.size(); ++own.moved) {
        history.add(own.records.take(own.moved));
      }
      index.extend(history, key_of);
    } else if (history.size() != 0) {
      history = Store<T>();
      index = KeyIndex<Key>();
    }
    own.moved = own.records.size();
  }

  KeyOf key_of;
  Extent extent;
  Vec<Store<T>*> stores{};  // Of the current pane's windows.
  // For a running join: the records of finished times, and how many wait for theirs.
  Store<T> history{};
  KeyIndex<Key> index{};
  std::size_t unmatched = 0;
};

template <class Key, class Time, class Left, class Right, class Combine>
struct Join {
  struct State {
    [[nodiscard]] std::size_t size() const { return left.records.size() + right.records.size(); }
    void clear() {
      left.clear();
      right.clear();
      left_index.clear();
    }
    JoinRecords<typename Left::record_type> left;
    JoinRecords<typename Right::record_type> right;
    KeyIndex<Key> left_index;
  };

  void operator()(auto& first, auto& second, auto& output) {
    Pace pace(output);
    const auto complete = [&](const Time& time) {
      return first.complete(time) && second.complete(time);
    };
    const auto send = [&](auto& entry) {
      auto session = output.at(entry.capability);
      if constexpr (Left::kRunning) {
        return match_history(entry.state, !first.frontier().empty(), !second.frontier().empty(),
                             session, pace);
      } else {
        State& state = entry.state;
        state.left_index.extend(state.left.records, left.key_of);
        return match_right(state, state.left.records, state.left_index, session, pace);
      }
    };
    if (!pending.finish_each(complete, send)) {
      return;
    }
    for (auto& batch : first) {
      left.read(batch, [&](const Time& time) -> auto& {
        return pending.at(time, output, batch).left.records;
      });
    }
    for (auto& batch : second) {
      right.read(batch, [&](const Time& time) -> auto& {
        return pending.at(time, output, batch).right.records;
      });
    }
  }

  bool match_right(State& state, const auto& lefts, KeyIndex<Key>& index, auto& session,
                   auto& pace) {
    return state.right.probe(right.key_of, index, pace, [&](const auto& record, std::size_t match) {
      session.give(combine(lefts[match], record));
    });
  }

  // New left records meet the earlier right ones, and then new right ones meet all left ones.
  bool match_history(State& state, bool left_open, bool right_open, auto& session, auto& pace) {
    const auto pair = [&](const auto& record, std::size_t match) {
      session.give(combine(record, right.history[match]));
    };
    if (!state.left.probe(left.key_of, right.index, pace, pair)) {
      return false;
    }
    left.remember(state.left, right_open || right.unmatched != 0);
    if (!match_right(state, left.history, left.index, session, pace)) {
      return false;
    }
    right.remember(state.right, left_open || left.unmatched != 0);
    return true;
  }

  Left left;
  Right right;
  Combine combine;
  Pending<Time, State> pending{};
};

}  // namespace millrace::detail
