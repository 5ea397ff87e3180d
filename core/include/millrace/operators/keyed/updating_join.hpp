// Joins of collections that change. Each update meets what the other side has, and then enters its
// own side.
//
// A time's additions go before its retractions, so a key whose record is replaced is never without
// one, and an outer join sends nothing for the gap.
#pragma once

#include <millrace/operators/generic.hpp>
#include <millrace/operators/keyed/matching.hpp>
#include <millrace/operators/keyed/updating.hpp>

namespace millrace::detail {

template <class Key, class Left, class Right>
struct JoinedCollections {
  /// A side's records of one key are a doubly linked list.
  struct Member {
    Diff copies;
    std::uint32_t previous;
    std::uint32_t next;
  };
  using Firsts = std::array<std::uint32_t, 2>;

  [[nodiscard]] std::size_t size() const { return left.size() + right.size(); }
  [[nodiscard]] std::size_t bytes() const { return keys.bytes() + left.bytes() + right.bytes(); }
  template <bool IsLeft>
  auto& side() {
    return std::get<IsLeft ? 0 : 1>(std::tie(left, right));
  }

  /// Returns whether that was the side's first record of its key, or its last.
  template <bool IsLeft>
  bool apply(std::uint32_t& first, const auto& record, Diff diff) {
    auto& own = side<IsLeft>();
    const auto found = own.add(record);
    if (found.fresh) {
      found.value = {0, kNoIndex, std::exchange(first, found.index)};
    }
    const auto [copies, previous, next] =
        Member{found.value.copies += diff, found.value.previous, found.value.next};
    if (copies < 0) [[unlikely]] {
      fail_unmatched_retraction();
    }
    if (next != kNoIndex && (found.fresh || copies == 0)) {
      own.value(next).previous = found.fresh ? found.index : previous;
    }
    if (copies == 0) {
      (previous != kNoIndex ? own.value(previous).next : first) = next;
      own.erase(found.index);
    }
    return (found.fresh || copies == 0) && previous == kNoIndex && next == kNoIndex;
  }

  SlotTable<Key, Firsts> keys;
  SlotTable<Left, Member> left;
  SlotTable<Right, Member> right;
};

template <class Left, class Right>
struct JoinUpdates {
  [[nodiscard]] std::size_t size() const { return left.size() + right.size(); }
  [[nodiscard]] std::size_t bytes() const { return left.bytes() + right.bytes(); }
  void clear() {
    left.clear();
    right.clear();
    pass = 0;
  }

  RecordList<Update<Left>> left;
  RecordList<Update<Right>> right;
  int pass = 0;
};

template <class Time, class Left, class Right, class LeftKey, class RightKey, class Rule>
struct UpdatingJoin {
  using Out = Update<typename Rule::Out>;
  using Updates = JoinUpdates<Left, Right>;
  using Collections = JoinedCollections<ResultOf<LeftKey, Left>, Left, Right>;

  void operator()() {
    kit::Pace pace(output);
    const auto send = [&](const Capability<Time>& capability, Updates& updates, std::size_t& done) {
      auto session = output.at(capability);
      for (; updates.pass < 4; ++updates.pass, done = 0) {
        const bool adding = updates.pass < 2;
        if (!(updates.pass % 3 == 0
                  ? apply<false>(updates.right, right_key, adding, done, session, pace)
                  : apply<true>(updates.left, left_key, adding, done, session, pace))) {
          return false;
        }
      }
      return true;
    };
    if (open.for_each_complete(left, right, send)) {
      for (auto& batch : left) {
        open.at(batch.time(), output, batch).left.add_all(batch);
      }
      for (auto& batch : right) {
        open.at(batch.time(), output, batch).right.add_all(batch);
      }
    }
  }

  template <bool IsLeft>
  bool apply(const auto& updates, auto& key_of, bool adding, std::size_t& done,
             Session<Out, Time>& session, kit::Pace& pace) {
    const auto with = [&session](Diff diff) {
      return [&session, diff](const auto& result) { give_fields(session, result, diff); };
    };
    auto& others = all.template side<!IsLeft>();
    for (; done < updates.size(); ++done) {
      const auto update = updates[done];
      const Diff diff = update.second;
      if (match == kNoIndex && diff != 0 && (diff > 0) == adding) {
        if (pace.pause()) {
          return false;
        }
        const auto key = all.keys.add(key_of(update.first));
        if (key.fresh) {
          key.value = {kNoIndex, kNoIndex};
        }
        const bool is_edge = all.template apply<IsLeft>(key.value[IsLeft], update.first, diff);
        flips = is_edge && Rule::template kSendsAlone<!IsLeft>;
        match = key.value[!IsLeft];
        if constexpr (Rule::template kSendsAlone<IsLeft>) {
          if ((match != kNoIndex) == Rule::template kSendsMatched<IsLeft>) {
            rule.template alone<IsLeft>(update.first, with(diff));
          }
        }
        if (key.value[IsLeft] == kNoIndex && match == kNoIndex) {
          all.keys.erase(key.index);
        }
        match = Rule::kPairs || flips ? match : kNoIndex;
      }
      for (; match != kNoIndex; match = others.value(match).next) {
        if (pace.pause()) {
          return false;
        }
        const Diff copies = others.value(match).copies;
        if constexpr (Rule::template kSendsAlone<!IsLeft>) {
          if (flips) {
            const bool appears = adding == Rule::template kSendsMatched<!IsLeft>;
            rule.template alone<!IsLeft>(others.key(match), with(appears ? copies : -copies));
          }
        }
        if constexpr (Rule::kPairs) {
          rule.template pair<IsLeft>(update.first, others.key(match), with(diff * copies));
        }
      }
    }
    return true;
  }

  template <class T>
  using Entry = std::tuple<std::uint32_t, T, Diff>;
  using Series = Types<Update<Left>, Update<Right>, Entry<Left>, Entry<Right>>;

  void save(Saving& saving) {
    save_times<Time>(saving, open, [&](Updates& updates) {
      save_list(saving, 0, updates.left);
      save_list(saving, 1, updates.right);
    });
    save_table<Entry<Left>>(saving, 2, all.left,
                            [this](std::uint32_t index) { return all.left.value(index).copies; });
    save_table<Entry<Right>>(saving, 3, all.right,
                             [this](std::uint32_t index) { return all.right.value(index).copies; });
  }
  void load(const Piece& piece) {
    piece.series % 2 == 0 ? load<true, Left>(piece, left_key, &Updates::left)
                          : load<false, Right>(piece, right_key, &Updates::right);
  }
  template <bool IsLeft, class T>
  void load(const Piece& piece, auto& key_of, RecordList<Update<T>> Updates::* list) {
    if (piece.series < 2) {
      auto state = state_of<Time>(piece, open, operator_of(output));
      load_list<Update<T>>(
          piece, [&]() -> auto& { return state().*list; }, OfUpdate<decltype(key_of)>{key_of});
      return;
    }
    auto& own = all.template side<IsLeft>();
    const auto set = [&](const auto& record, Diff copies) {
      const auto key = all.keys.add(key_of(record));
      if (key.fresh) {
        key.value = {kNoIndex, kNoIndex};
      }
      const auto* const before = own.find(record);
      all.template apply<IsLeft>(key.value[IsLeft], record, copies - (before ? before->copies : 0));
      if (key.value[0] == kNoIndex && key.value[1] == kNoIndex) {
        all.keys.erase(key.index);
      }
      return copies != 0 ? own.add(record).index : kNoIndex;
    };
    for (const std::uint32_t index : piece.erased) {
      set(own.key(index), 0);
    }
    load_entries<Entry<T>>(piece, set, key_of);
  }
  static void restore(Notes& /*notes*/) {}

  InputPort<Update<Left>, Time>& left;
  InputPort<Update<Right>, Time>& right;
  OutputPort<Out, Time>& output;
  kit::PerTime<Time, Updates>& open;
  Collections& all;
  LeftKey left_key;
  RightKey right_key;
  Rule rule;
  std::uint32_t match = kNoIndex;  // The next of the update at which it has paused.
  bool flips = false;              // That update gives them a first match, or takes their last.
};

/// A side's records as updates, on their keys' workers.
template <class Side>
auto updates_at_keys(const Side& side, Where where) {
  using T = typename Side::record_type;
  const OfUpdate<decltype(side.key_of)> key_of{side.key_of};
  if constexpr (std::same_as<decltype(side.extent), Retracting>) {
    return exchange_by_key(side.stream, key_of, where);
  } else {
    const auto once = [](const auto& record, auto& out) { out.give(record, Diff{1}); };
    return exchange_by_key(side.stream.template flat_map<Update<T>>(once, where), key_of, where);
  }
}

template <class Rule, class Time, class Left, class Right>
Stream<Update<typename Rule::Out>, Time> add_updating_join(const Left& left, const Right& right,
                                                           const Name& name, Rule rule) {
  using Logic = UpdatingJoin<Time, typename Left::record_type, typename Right::record_type,
                             decltype(left.key_of), decltype(right.key_of), Rule>;
  const auto lefts = updates_at_keys(left, name.where);
  const auto rights = updates_at_keys(right, name.where);
  OperatorBuilder<Time> builder(lefts.scope(), prefixed("Updating", name));
  auto& first = builder.input(lefts, Wake::while_holding);
  auto& second = builder.input(rights, Wake::while_holding);
  auto output = builder.template output<typename Logic::Out>();
  build_saved(builder, "",
              Logic{first, second, output.port,
                    builder.template listed_state<kit::PerTime<Time, typename Logic::Updates>>(
                        "open times"),
                    builder.template listed_state<typename Logic::Collections>("records"),
                    left.key_of, right.key_of, std::move(rule)});
  return std::move(output.stream);
}

}  // namespace millrace::detail
