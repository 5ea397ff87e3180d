// Aggregates that send updates, and those that read them.
//
// A fold that can take a record back reads updates as it would records. Any other needs the records
// that are left. Those are spread over the workers by their own hashes, so a hot key is too. A
// worker sends its partial result for each key that changed, and the key's worker merges the latest
// of each.
#pragma once

#include <millrace/operators/keyed/aggregate.hpp>
#include <millrace/operators/keyed/changes.hpp>
#include <millrace/operators/keyed/compound_folds.hpp>
#include <millrace/operators/keyed/fold_trees.hpp>

namespace millrace::detail {

/// Adds a time's state to that of all earlier times, and sends what that changes.
template <class Key, class Fold>
struct SendChange {
  void operator()(auto& session, const auto& /*time*/, const auto& key, auto& state) {
    const auto total = totals->add(key);
    changes.remember(fold, total.fresh ? nullptr : &total.value);
    fold.merge(total.value, total.fresh, Fold::partial(state));
    changes.send(session, key, fold, &total.value);
  }
  Fold fold;
  kit::Table<Key, typename Fold::State>* totals = nullptr;
  Changes<Key, Fold> changes{};
};

template <class Key, class Fold>
using UpdateOf = Update<typename Changes<Key, Fold>::Row>;

/// The extent of all times so far, with results that replace each other.
struct Updating {
  template <class Input, class KeyOf, class Fold>
  auto aggregate(const Input& input, const Name& name, const KeyOf& key_of, Fold fold) const {
    using Key = ResultOf<KeyOf, typename Input::record_type>;
    return add_aggregate<UpdateOf<Key, Fold>>(input, prefixed("Updating", name), key_of, fold,
                                              SendChange<Key, Fold>{fold});
  }
};

/// Applies a function of a record to an update of one.
template <class F>
struct OfUpdate {
  decltype(auto) operator()(const auto& update) { return function(update.first); }
  F function;
};

template <class Fold>
struct WeightedFold : CountingFold<Fold> {
  void add(Counted<Fold>& state, bool fresh, const auto& update) {
    this->add_counted(state, fresh, update.first, update.second);
  }
};

/// As `SendChange` for such a fold. It forgets a key that has no records left.
template <class Key, class Fold>
struct SendWeightedChange {
  void operator()(auto& session, const auto& /*time*/, const auto& key, Counted<Fold>& state) {
    const auto total = totals->add(key);
    changes.remember(weighted.fold, total.fresh ? nullptr : &total.value.inner);
    weighted.merge(total.value, total.fresh, weighted.partial(state));
    if (total.value.count < 0) [[unlikely]] {
      fail_unmatched_retraction();
    }
    changes.send(session, key, weighted.fold,
                 total.value.count != 0 ? &total.value.inner : nullptr);
    if (total.value.count == 0) {
      totals->erase(total.index);
    }
  }
  WeightedFold<Fold> weighted;
  SlotTable<Key, Counted<Fold>>* totals = nullptr;
  Changes<Key, Fold> changes{};
};

/// One worker's partial result for a key. It has no records left if `present` is false.
template <class Key, class Partial>
using Contribution = std::pair<Key, std::tuple<std::uint32_t, bool, Partial>>;

/// For `add_in_turn`, whose records are pairs that go by their first.
template <class Time, class Logic>
struct InTurnKeeper {
  using Series = typename Logic::Series;
  using T = typename Logic::Input;

  void save(Saving& saving) {
    save_times<Time>(saving, open, [&](RecordList<T>& records) { save_list(saving, 0, records); });
    logic.save(saving);
  }
  void load(const Piece& piece) {
    if (piece.series == 0) {
      load_list<T>(piece, state_of<Time>(piece, open, owner), FirstOfPair{});
    } else if (logic.load(piece)) {
      open.restored(TimestampTraits<Time>::minimum(), owner.outputs[0]);
    }
  }

  const Operator& owner;
  kit::PerTime<Time, RecordList<T>>& open;
  Logic& logic;
};

/// For the stage after that. It is made again from what that sends, so it only has to be idle.
template <class Open>
struct IdleKeeper {
  using Series = Types<>;

  static void save(Saving& /*saving*/) {}
  static void load(const Piece& /*piece*/) {}
  [[nodiscard]] bool settled() const { return open.empty(); }

  const Open& open;
};

/// Keeps each time's records until it is complete, and then has `logic.apply(record)` take them and
/// `logic.send_next(session)` send until that returns false.
template <class Out, class Logic, class T, class Time, class... Args>
Stream<Out, Time> add_in_turn(const Stream<T, Time>& stream, const Name& name,
                              std::string_view state_name, Args&&... args) {
  OperatorBuilder<Time> builder(stream.scope(), name);
  auto& input = builder.input(stream, Wake::while_holding);
  auto output = builder.template output<Out>();
  auto& open = builder.template listed_state<kit::PerTime<Time, RecordList<T>>>("open times");
  auto& logic = builder.template listed_state<Logic>(state_name, std::forward<Args>(args)...);
  if constexpr (requires { typename Logic::Series; }) {
    keep_state<Time>(builder.own(), {state_name, Reach::all_times},
                     InTurnKeeper<Time, Logic>{builder.own(), open, logic});
  } else {
    keep_state<Time>(builder.own(), {state_name, Reach::all_times},
                     IdleKeeper<std::decay_t<decltype(open)>>{open});
  }
  builder.build([&input, &port = output.port, &open, &logic] {
    kit::Pace pace(port);
    const auto send = [&](const Capability<Time>& capability, RecordList<T>& records,
                          std::size_t& done) {
      auto session = port.at(capability);
      while (!pace.pause()) {
        if (done < records.size()) {
          logic.apply(records[done++]);
        } else if (!logic.send_next(session)) {
          return true;
        }
      }
      return false;
    };
    if (open.for_each_complete(input, send)) {
      for (auto& batch : input) {
        open.at(batch.time(), port, batch).add_all(batch);
      }
    }
  });
  return std::move(output.stream);
}

/// Merges the workers' contributions, and sends what that changes.
template <class Key, class Fold>
class Contributions {
 public:
  explicit Contributions(Fold fold) : fold_(std::move(fold)) {}

  [[nodiscard]] std::size_t size() const { return keys_.size(); }
  [[nodiscard]] std::size_t bytes() const { return keys_.bytes(); }

  void apply(const auto& contribution) {
    const auto& [sender, present, partial] = contribution.second;
    const std::uint32_t worker = sender & ~kRestoredBit;
    restoring_ = worker != sender;
    const auto found = keys_.add(contribution.first);
    Merged& merged = found.value;
    if (!std::exchange(merged.changed, true)) {
      changed_.emplace_back(found.index);
    }
    std::size_t at = 0;
    while (at < merged.used && merged.parts[at].first != worker) {
      ++at;
    }
    if (!present) {
      if (at < merged.used) {
        std::swap(merged.parts[at], merged.parts[--merged.used]);
      }
      return;
    }
    merged.used += at == merged.used ? 1 : 0;
    if (at == merged.parts.size()) {
      merged.parts.emplace_back();
    }
    merged.parts[at].first = worker;
    fold_.merge(merged.parts[at].second, true, partial);
  }

  bool send_next(auto& session) {
    if (changed_.empty()) {
      return false;
    }
    const std::uint32_t index = changed_.pop();
    Merged& merged = keys_.value(index);
    changes_.remember(fold_, merged.sent ? &merged.total : nullptr);
    for (std::size_t at = 0; at < merged.used; ++at) {
      fold_.merge(merged.total, at == 0, Fold::partial(merged.parts[at].second));
    }
    merged.changed = false;
    merged.sent = merged.used != 0;
    if (!restoring_) {
      changes_.send(session, keys_.key(index), fold_, merged.sent ? &merged.total : nullptr);
    }
    if (!merged.sent) {
      keys_.erase(index);
    }
    return true;
  }

 private:
  /// An erased one is left as a new key needs it.
  struct Merged {
    [[nodiscard]] std::size_t bytes() const {
      return parts.capacity() * (sizeof(parts[0]) + memory_owned_by(total));
    }
    Vec<std::pair<std::uint32_t, typename Fold::State>> parts;
    std::uint32_t used = 0;
    bool changed = false;
    bool sent = false;
    typename Fold::State total{};
  };

  Fold fold_;
  SlotTable<Key, Merged> keys_;
  FlatArray<std::uint32_t> changed_;
  Changes<Key, Fold> changes_;
  bool restoring_ = false;  // For all of one time.
};

/// The extent of all updates so far.
struct Retracting {
  template <class T, class Time, class KeyOf, class Fold>
  auto aggregate(const Stream<Update<T>, Time>& input, const Name& name, const KeyOf& key_of,
                 Fold fold) const {
    using Key = ResultOf<KeyOf, T>;
    const Name own = prefixed("Updating", name);
    if constexpr (Invertible<Fold>) {
      return add_aggregate<UpdateOf<Key, Fold>>(input, own, OfUpdate<KeyOf>{key_of},
                                                WeightedFold<Fold>{{fold}},
                                                SendWeightedChange<Key, Fold>{{{fold}}});
    } else {
      const auto parts =
          add_in_turn<Contribution<Key, typename Fold::Partial>, FoldTrees<T, KeyOf, Fold>>(
              exchange_by_key(input, FirstOfPair{}, name.where), prefixed("", own, "Partial"),
              "records", key_of, fold, input.scope().index());
      return add_in_turn<UpdateOf<Key, Fold>, Contributions<Key, Fold>>(
          exchange_by_key(parts, FirstOfPair{}, name.where), own, "totals", fold);
    }
  }
};

}  // namespace millrace::detail
