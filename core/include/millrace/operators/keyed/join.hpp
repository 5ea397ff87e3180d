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
      next_.emplace_back(head.fresh ? kNoIndex : head.value);
      head.value = index;
    }
  }
  std::uint32_t first(const auto& key) {
    const std::uint32_t* const head = heads_.find(key);
    return head != nullptr ? *head : kNoIndex;
  }
  [[nodiscard]] std::uint32_t next(std::uint32_t index) const { return next_[index]; }
  [[nodiscard]] std::size_t bytes() const { return heads_.bytes() + 4 * next_.capacity(); }
  void clear() {
    heads_.clear();
    next_.clear();
  }

 private:
  kit::Table<Key, std::uint32_t> heads_;
  FlatArray<std::uint32_t> next_;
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

  kit::Store<T> records;
  std::size_t done = 0;
  std::uint32_t match = kNoIndex;
  std::size_t moved = 0;  // Into the history of a running join.
};

/// One side's records of finished times, in a running join.
template <class Key, class T>
struct JoinHistory {
  [[nodiscard]] std::size_t size() const { return records.size(); }
  [[nodiscard]] std::size_t bytes() const { return records.bytes() + index.bytes(); }

  /// Adds a time's records, or frees all if the other side can bring no more.
  void remember(JoinRecords<T>& own, auto& key_of, bool other_has_more) {
    unmatched -= own.records.size() - own.moved;
    if (other_has_more) {
      for (; own.moved < own.records.size(); ++own.moved) {
        records.add(own.records.take(own.moved));
      }
      index.extend(records, key_of);
    } else if (size() != 0) {
      records = kit::Store<T>();
      index = KeyIndex<Key>();
    }
    own.moved = own.records.size();
  }

  kit::Store<T> records;
  KeyIndex<Key> index;
  std::size_t unmatched = 0;  // Records that wait for their time.
};

template <class Key, class T, class Time, class KeyOf, class Extent>
struct JoinSide {
  using record_type = T;
  static constexpr bool kRunning = std::same_as<Extent, Running>;

  JoinSide(OperatorBuilder<Time>& builder, std::string_view name, const Stream<T, Time>& stream,
           const KeyOf& key, const Extent& over)
      : input(builder.input(stream, Wake::while_holding)), key_of(key), extent(over) {
    if constexpr (kRunning) {
      history = &builder.template state<JoinHistory<Key, T>>(name);
    }
  }

  /// Keeps each record in `side` of its time's state, or of the last of each of its windows'.
  template <class State, class Out>
  void read(kit::PerTime<Time, State>& open, JoinRecords<T> State::* side,
            OutputPort<Out, Time>& output) {
    for (auto& batch : input) {
      if constexpr (kIs<Extent, Sliding>) {
        SmallVec<kit::Store<T>*, 4> stores;  // Of the current pane's windows.
        const auto enter = [&](Ticks pane) {
          stores.clear();
          extent.grid.template for_each_window<Time>(pane, [&](const Time& last) {
            stores.push_back(&(open.at(last, output, batch).*side).records);
          });
        };
        extent.for_each_record(batch, enter, [&](const auto& record) {
          for (kit::Store<T>* store : stores) {
            store->add(record);
          }
        });
      } else {
        kit::Store<T>& store = (open.at(batch.time(), output, batch).*side).records;
        for (std::size_t i = 0, size = batch.size(); i < size; ++i) {
          store.add(batch, i);
        }
        if constexpr (kRunning) {
          history->unmatched += batch.size();
        }
      }
    }
  }

  /// Whether it may yet have a record that the other side must keep its own for.
  [[nodiscard]] bool has_more() const {
    return !input.frontier().empty() || history->unmatched != 0;
  }

  InputPort<T, Time>& input;
  KeyOf key_of;
  Extent extent;
  JoinHistory<Key, T>* history = nullptr;
};

template <class Key, class Left, class Right>
struct JoinState {
  [[nodiscard]] std::size_t size() const { return left.records.size() + right.records.size(); }
  [[nodiscard]] std::size_t bytes() const {
    return left.records.bytes() + right.records.bytes() + left_index.bytes();
  }
  void clear() {
    left.clear();
    right.clear();
    left_index.clear();
  }
  JoinRecords<Left> left;
  JoinRecords<Right> right;
  KeyIndex<Key> left_index;
};

template <class Key, class Time, class Out, class Left, class Right, class Combine>
struct Join {
  using State = JoinState<Key, typename Left::record_type, typename Right::record_type>;

  void operator()() {
    kit::Pace pace(output);
    const auto send = [&](const Capability<Time>& capability, State& state, std::size_t& /*done*/) {
      auto session = output.at(capability);
      if constexpr (Left::kRunning) {
        return match_history(state, session, pace);
      } else {
        state.left_index.extend(state.left.records, left.key_of);
        return match_right(state, state.left.records, state.left_index, session, pace);
      }
    };
    if (open.for_each_complete(left.input, right.input, send)) {
      left.read(open, &State::left, output);
      right.read(open, &State::right, output);
    }
  }

  bool match_right(State& state, const auto& lefts, KeyIndex<Key>& index, auto& session,
                   kit::Pace& pace) {
    return state.right.probe(right.key_of, index, pace, [&](const auto& record, std::size_t match) {
      session.give(combine(lefts[match], record));
    });
  }

  // New left records meet the earlier right ones, and then new right ones meet all left ones.
  bool match_history(State& state, auto& session, kit::Pace& pace) {
    const auto pair = [&](const auto& record, std::size_t match) {
      session.give(combine(record, right.history->records[match]));
    };
    if (!state.left.probe(left.key_of, right.history->index, pace, pair)) {
      return false;
    }
    left.history->remember(state.left, left.key_of, right.has_more());
    if (!match_right(state, left.history->records, left.history->index, session, pace)) {
      return false;
    }
    right.history->remember(state.right, right.key_of, left.has_more());
    return true;
  }

  Left left;
  Right right;
  OutputPort<Out, Time>& output;
  kit::PerTime<Time, State>& open;
  Combine combine;
};

}  // namespace millrace::detail
