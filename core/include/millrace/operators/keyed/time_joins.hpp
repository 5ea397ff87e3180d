// Joins by event time. Both sides' records wait for the frontier, and are then taken in order of
// time, so a record can be freed once that order has moved out of its reach.
#pragma once

#include <millrace/containers/compare.hpp>
#include <millrace/operators/keyed/in_order.hpp>
#include <millrace/operators/keyed/matching.hpp>
#include <millrace/operators/keyed/updating.hpp>

namespace millrace::detail {

/// Throws unless `lower` is at most `upper`.
void check_interval(Ticks lower, Ticks upper);
/// Throws if it is negative.
void check_tolerance(Ticks tolerance);

/// Calls `rule.take<IsLeft>(item, pace)` for each record whose turn has come, until that returns
/// false to pause. At one time, the right side is first. Then it reads more.
template <class Rule>
bool take_in_order(Rule& rule, auto& left, auto& right, auto& output, auto& held) {
  if (left.queue.ready().empty() && right.queue.ready().empty()) {
    left.queue.release(left.input.frontier(), right.input.frontier());
    right.queue.release(left.input.frontier(), right.input.frontier());
  } else {
    output.activator().activate();  // It had paused, and the frontier may have moved on since.
  }
  for (kit::Pace pace(output);;) {
    const auto lefts = left.queue.ready();
    const auto rights = right.queue.ready();
    if (lefts.empty() && rights.empty()) {
      break;
    }
    const bool is_left = rights.empty() || (!lefts.empty() && lefts[0].time < rights[0].time);
    if (pace.pause() || !(is_left ? rule.template take<true>(lefts[0], pace)
                                  : rule.template take<false>(rights[0], pace))) {
      return false;
    }
    is_left ? left.pop() : right.pop();
  }
  left.read(output, held);
  right.read(output, held);
  return true;
}

/// The least event time that is yet to be taken.
template <class Left, class Right>
Ticks next_event_time(const Left& left, const Right& right) {
  Ticks next = Ticks{1} << 100;
  const auto lower_by = [&next](const auto& side) {
    using Time = typename decltype(side.queue.earliest())::value_type;
    if (const auto earliest = side.queue.earliest()) {
      next = std::min(next, ticks<Time>(*earliest));
    }
    if (!side.input.frontier().empty()) {
      next = std::min(next, ticks<Time>(side.input.frontier()[0]));
    }
  };
  lower_by(left);
  lower_by(right);
  return next;
}

void save_sides(Saving& saving, auto& left, auto& right) {
  left.save(saving, 0);
  right.save(saving, 1);
}

void load_sides(const Piece& piece, auto& left, auto& right) {
  piece.series == 0 ? left.records.load(piece, left.key_of)
                    : right.records.load(piece, right.key_of);
}

/// One side's records that have been taken, and that later ones may match.
template <class Key, class Time>
struct Reachable {
  [[nodiscard]] std::size_t size() const { return by_key.size(); }
  [[nodiscard]] std::size_t bytes() const {
    return by_key.bytes() + times.capacity() * (sizeof(Time) + 16);
  }
  [[nodiscard]] std::optional<Time> earliest() {
    return entries.empty() ? std::nullopt
                           : std::optional(times[by_key.lists.value(entries.front()).first]);
  }
  void add(const auto& key, const Timed<Time>& item) {
    beside(times, item.slot) = item.time;
    entries.push(by_key.push(key, item.slot));
  }
  void drop_before(Ticks time, auto& records) {
    while (!entries.empty() && ticks<Time>(*earliest()) < time) {
      const std::uint32_t entry = entries.pop();
      records.remove(by_key.pop(entry));
      if (by_key.lists.value(entry).first == kNoIndex) {
        by_key.lists.erase(entry);
      }
    }
  }

  KeyedLists<Key> by_key;
  FlatArray<Time> times;        // By slot.
  Fifo<std::uint32_t> entries;  // Of each record's key, in order of time.
};

/// Matches a right record from `lower` to `upper` after a left one.
template <class Key, class Time, class Left, class Right, class Rule>
struct IntervalJoin {
  static constexpr bool kBySendingTime = Left::kBySendingTime && Right::kBySendingTime;

  void operator()() {
    if (take_in_order(*this, left, right, output, held)) {
      drop_out_of_reach(next_event_time(left, right));
    }
    hold();
  }

  void hold() {
    if constexpr (kBySendingTime) {
      hold_earliest(held, {left.queue.earliest(), right.queue.earliest()});
    } else {
      hold_earliest(held, {left.queue.earliest(), right.queue.earliest(), lefts.earliest(),
                           rights.earliest()});
    }
  }

  void drop_out_of_reach(Ticks now) {
    lefts.drop_before(now - upper, left.records);
    rights.drop_before(now + lower, right.records);
  }

  template <bool IsLeft>
  bool take(const Timed<Time>& item, kit::Pace& pace) {
    auto& own = std::get<IsLeft ? 0 : 1>(std::tie(left, right));
    auto& other = std::get<IsLeft ? 1 : 0>(std::tie(left, right));
    Reachable<Key, Time>& others = IsLeft ? rights : lefts;
    const Ticks now = ticks<Time>(item.time);
    const auto& record = own.records[item.slot];
    if (match == kNoIndex) {
      drop_out_of_reach(now);
      const auto* const list = others.by_key.lists.find(own.key_of(record));
      match = list != nullptr ? list->first : kNoIndex;
    }
    if constexpr (kBySendingTime) {
      held.downgrade(item.time);
    }
    auto session = output.at(held);
    const Ticks latest = IsLeft ? now + upper : now - lower;
    for (; match != kNoIndex && ticks<Time>(others.times[match]) <= latest;
         match = others.by_key.next(match)) {
      if (pace.pause()) {
        return false;
      }
      rule.template pair<IsLeft>(record, other.records[match],
                                 [&](const auto& result) { session.give(result); });
    }
    match = kNoIndex;
    (IsLeft ? lefts : rights).add(own.key_of(record), item);
    return true;
  }

  using Series = Types<typename Left::Entry, typename Right::Entry>;

  void save(Saving& saving) { save_sides(saving, left, right); }
  void load(const Piece& piece) { load_sides(piece, left, right); }
  void restore(Notes& notes) {
    for (const Timed<Time>& item : left.records.requeue(left.queue, notes)) {
      lefts.add(left.key_of(left.records[item.slot]), item);
    }
    for (const Timed<Time>& item : right.records.requeue(right.queue, notes)) {
      rights.add(right.key_of(right.records[item.slot]), item);
    }
    held = restored_capability<Time>(operator_of(output));
    hold();
  }

  Left& left;
  Right& right;
  Reachable<Key, Time>& lefts;
  Reachable<Key, Time>& rights;
  OutputPort<typename Rule::Out, Time>& output;
  Ticks lower;
  Ticks upper;
  Rule rule;
  Capability<Time> held{};
  std::uint32_t match = kNoIndex;  // The next of the record at which it has paused.
};

/// Matches a left record with its key's latest right one. If the right side has updates, each
/// record is in at most one of them at a time.
template <class Key, class Time, class Left, class Right, class Rule, bool ReadsUpdates>
struct AsOfJoin {
  using Latest = SlotTable<Key, Timed<Time>>;

  void operator()() {
    if (take_in_order(*this, left, right, output, held)) {
      drop_stale(next_event_time(left, right));
    }
    hold_earliest(held, {left.queue.earliest()});
  }

  void drop_stale(Ticks now) {
    while (!taken.empty() && ticks<Time>(taken.front().time) < now - *tolerance) {
      const auto [time, entry] = taken.pop();
      if (Timed<Time>& own = latest.value(entry); own.slot != kNoIndex && own.time == time) {
        forget(entry);
      }
    }
  }
  void forget(std::uint32_t entry) {
    right.records.remove(std::exchange(latest.value(entry).slot, kNoIndex));
    latest.erase(entry);
  }

  static decltype(auto) row_of(const auto& record) {
    if constexpr (ReadsUpdates) {
      return (record.first);
    } else {
      return (record);
    }
  }

  template <bool IsLeft>
  bool take(const Timed<Time>& item, kit::Pace& /*pace*/) {
    drop_stale(ticks<Time>(item.time));
    IsLeft ? look_up(item) : replace(item);
    return true;
  }

  void look_up(const Timed<Time>& item) {
    if constexpr (Left::kBySendingTime) {
      held.downgrade(item.time);
    }
    auto session = output.at(held);
    const auto give = [&](const auto& result) { session.give(result); };
    const auto& record = left.records[item.slot];
    if (const Timed<Time>* const found = latest.find(left.key_of(record))) {
      rule.template pair<true>(record, row_of(right.records[found->slot]), give);
    } else if constexpr (Rule::template kSendsUnmatched<true>) {
      rule.template alone<true>(record, give);
    }
    left.records.remove(item.slot);
  }

  void replace(const Timed<Time>& item) {
    const auto& record = right.records[item.slot];
    const auto found = latest.add(right.key_of(record));
    const auto order = [&] {
      return detail::compare(row_of(record), row_of(right.records[found.value.slot]));
    };
    if constexpr (ReadsUpdates) {
      if (record.second < 0) {
        if (found.fresh) {
          found.value.slot = item.slot;
          return forget(found.index);
        }
        if (order() == 0) {
          forget(found.index);
        }
        return right.records.remove(item.slot);
      }
    }
    if (!found.fresh && found.value.time == item.time && order() <= 0) {
      return right.records.remove(item.slot);
    }
    if (!found.fresh) {
      right.records.remove(found.value.slot);
    }
    found.value = item;
    if (tolerance) {
      taken.push({item.time, found.index});
    }
  }

  using Series = Types<typename Left::Entry, typename Right::Entry>;

  void save(Saving& saving) { save_sides(saving, left, right); }
  void load(const Piece& piece) { load_sides(piece, left, right); }
  void restore(Notes& notes) {
    left.records.requeue(left.queue, notes);
    for (const Timed<Time>& item : right.records.requeue(right.queue, notes)) {
      replace(item);
    }
    if (const std::optional<Time> earliest = left.queue.earliest()) {
      held = restored_capability<Time>(operator_of(output), *earliest);
    }
  }

  Left& left;
  Right& right;
  Latest& latest;
  OutputPort<typename Rule::Out, Time>& output;
  std::optional<Ticks> tolerance;
  Rule rule;
  Capability<Time> held{};
  Fifo<Timed<Time>> taken{};  // With a tolerance: entries of `latest`, in order of time.
};

/// `left` and `right` have a `stream`, a `key_of` and an `extent`.
template <class Rule, class Time, class Left, class Right>
Stream<typename Rule::Out, Time> add_interval_join(const Left& left, const Right& right,
                                                   const Name& name, Ticks lower, Ticks upper,
                                                   Rule rule) {
  using Key = ResultOf<decltype(left.key_of), typename Left::record_type>;
  check_interval(lower, upper);
  const auto lefts = exchange_by_key(left.stream, left.key_of, name.where);
  const auto rights = exchange_by_key(right.stream, right.key_of, name.where);
  OperatorBuilder<Time> builder(lefts.scope(), name);
  auto& first = add_timed_input(builder, "left", lefts, left.key_of, timing_of(left.extent));
  auto& second = add_timed_input(builder, "right", rights, right.key_of, timing_of(right.extent));
  auto output = builder.template output<typename Rule::Out>();
  build_saved(
      builder, setting("from", lower) + setting(" to", upper),
      IntervalJoin<Key, Time, std::decay_t<decltype(first)>, std::decay_t<decltype(second)>, Rule>{
          first, second, builder.template listed_state<Reachable<Key, Time>>("left keys"),
          builder.template listed_state<Reachable<Key, Time>>("right keys"), output.port, lower,
          upper, std::move(rule)});
  return std::move(output.stream);
}

/// Each time's updates, with those of one record added up.
template <class T, class Time>
Stream<Update<T>, Time> consolidated(const Stream<Update<T>, Time>& updates, Where where) {
  return updates.by_key(FirstOfPair{})
      .reduce([](const auto& update) { return update.second; }, std::plus{}, where)
      .filter([](const auto& update) { return update.second != 0; }, where);
}

template <class Rule, class Time, class Left, class Right>
Stream<typename Rule::Out, Time> add_asof_join(const Left& left, const Right& right,
                                               const Name& name, std::optional<Ticks> tolerance,
                                               Rule rule) {
  using Key = ResultOf<decltype(left.key_of), typename Left::record_type>;
  constexpr bool kUpdates = std::same_as<decltype(right.extent), Retracting>;
  check_tolerance(tolerance.value_or(0));
  const auto [rows, key_of, timing] = [&] {
    if constexpr (kUpdates) {
      return std::tuple(consolidated(right.stream, name.where),
                        OfUpdate<decltype(right.key_of)>{right.key_of}, ByTime<SendingTime>{});
    } else {
      return std::tuple(right.stream, right.key_of, timing_of(right.extent));
    }
  }();
  const auto lefts = exchange_by_key(left.stream, left.key_of, name.where);
  const auto rights = exchange_by_key(rows, key_of, name.where);
  OperatorBuilder<Time> builder(lefts.scope(), name);
  auto& first = add_timed_input(builder, "left", lefts, left.key_of, timing_of(left.extent));
  auto& second = add_timed_input(builder, "right", rights, key_of, timing);
  auto output = builder.template output<typename Rule::Out>();
  using Logic = AsOfJoin<Key, Time, std::decay_t<decltype(first)>, std::decay_t<decltype(second)>,
                         Rule, kUpdates>;
  build_saved(builder, tolerance ? setting("tolerance", *tolerance) : "",
              Logic{first, second, builder.template listed_state<typename Logic::Latest>("latest"),
                    output.port, tolerance, std::move(rule)});
  return std::move(output.stream);
}

}  // namespace millrace::detail
