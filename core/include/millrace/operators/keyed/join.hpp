// Hash joins. A time's records are kept until one side is complete, and is no larger than the other
// so far. That side leads: it is indexed, and the other's records are looked up and dropped as they
// come.
//
// In a running join, each side's records meet the other's history and then enter their own, the
// leading side's first. So each match is found once.
#pragma once

#include <millrace/operators/keyed/matching.hpp>
#include <millrace/operators/keyed/windows.hpp>

namespace millrace::detail {

/// One side's records that have found their matches so far, in a running join.
template <class T>
struct JoinHistory {
  [[nodiscard]] std::size_t size() const { return records.size(); }
  [[nodiscard]] std::size_t bytes() const { return records.bytes() + index.bytes(); }

  /// Takes over those records, or frees all if the other side can bring no more.
  void remember(JoinRecords<T>& own, auto& key_of, bool other_has_more) {
    unmatched -= own.records.size();
    if (other_has_more) {
      for (std::size_t i = 0; i < own.records.size(); ++i) {
        records.add(own.records.take(i));
      }
      index.extend(records.all(), key_of);
    } else if (size() != 0) {
      records = RecordList<T>();
      index = KeyIndex();
    }
    own.clear();
  }

  RecordList<T> records;
  KeyIndex index;
  std::size_t unmatched = 0;  // Records that wait for their time.
};

template <class Left, class Right>
struct JoinState {
  enum class Lead : std::uint8_t { none, left, right };

  template <bool IsLeft>
  auto& side() {
    return std::get<IsLeft ? 0 : 1>(std::tie(left, right));
  }
  [[nodiscard]] std::size_t size() const { return left.records.size() + right.records.size(); }
  [[nodiscard]] std::size_t bytes() const {
    return left.records.bytes() + right.records.bytes() + index.bytes() + matched.capacity();
  }
  void clear() {
    left.clear();
    right.clear();
    index.clear();
    matched.clear();
    lead = Lead::none;
  }

  JoinRecords<Left> left;
  JoinRecords<Right> right;
  KeyIndex index;  // Of the leading side, like `matched`.
  FlatArray<bool> matched;
  Lead lead = Lead::none;
};

template <class T, class Time, class KeyOf, class Extent>
struct JoinSide {
  using record_type = T;
  static constexpr bool kRunning = std::same_as<Extent, Running>;
  static constexpr bool kWindows = kIs<Extent, Sliding>;

  JoinSide(OperatorBuilder<Time>& builder, std::string_view name, const Stream<T, Time>& stream,
           const KeyOf& key, const Extent& over)
      : input(builder.input(stream, Wake::while_holding)),
        key_of(key),
        extent(over),
        holding(stream.scope().worker().fabric()) {
    if constexpr (kRunning) {
      history = &builder.template listed_state<JoinHistory<T>>(name);
    }
  }

  /// Whether it may yet have a record that the other side must keep its own for.
  [[nodiscard]] bool has_more() const {
    return !input.frontier().empty() || history->unmatched != 0;
  }

  InputPort<T, Time>& input;
  KeyOf key_of;
  Extent extent;
  Holding holding;
  JoinHistory<T>* history = nullptr;
  Capability<Time> piling;  // The time of its last batch, if much of that is kept.
};

template <class Time, class Left, class Right, class Rule>
struct Join {
  using State = JoinState<typename Left::record_type, typename Right::record_type>;
  using Lead = typename State::Lead;
  using Out = typename Rule::Out;
  /// A side with fewer records is not streamed. Its matches are sent when their time is complete.
  static constexpr std::size_t kFewRecords = 4096;

  void operator()() {
    kit::Pace pace(output);
    const auto finish = [&](const Capability<Time>& capability, State& state, std::size_t& done) {
      if (state.lead == Lead::none) {
        state.lead =
            state.left.records.size() < state.right.records.size() ? Lead::left : Lead::right;
      }
      auto session = output.at(capability);
      return state.lead == Lead::left
                 ? match<true>(state, session, pace) && send_rest<true>(state, session, done, pace)
                 : match<false>(state, session, pace) &&
                       send_rest<false>(state, session, done, pace);
    };
    const std::uint64_t lefts = left.input.edge().records_pulled;
    if (open.for_each_complete(left.input, right.input, finish) && read<false>(pace) &&
        read<true>(pace) && right.holding.waiting() && left.input.edge().records_pulled != lefts) {
      output.activator().activate();  // The left side may have caught up.
    }
  }

  template <bool IsLeft>
  auto& side() {
    return std::get<IsLeft ? 0 : 1>(std::tie(left, right));
  }

  /// Returns false if it has paused.
  template <bool IsLeft>
  bool read(kit::Pace& pace) {
    auto& own = side<IsLeft>();
    if constexpr (Left::kWindows) {
      for (auto& batch : own.input) {
        own.extent.for_each_pane(batch, [&](Ticks pane, std::size_t first, std::size_t end) {
          own.extent.grid.template for_each_window<Time>(pane, [&](const Time& last) {
            auto& records = open.at(last, output, batch).template side<IsLeft>().records;
            for (std::size_t i = first; i < end; ++i) {
              records.add(batch[i]);
            }
          });
        });
      }
      return true;
    } else {
      while (true) {
        if (State* const state = own.piling ? open.find(own.piling.time()) : nullptr) {
          if (streams<IsLeft>(*state, own.piling.time())) {
            auto session = output.at(own.piling);
            if (!match<!IsLeft>(*state, session, pace)) {
              return false;
            }
          } else if (waits<IsLeft>(*state)) {
            return true;
          }
        } else {
          own.piling.drop();
        }
        own.holding.release();
        const auto batch = own.input.next();
        if (!batch) {
          return true;
        }
        State& state = open.at(batch->time(), output, *batch);
        auto& records = state.template side<IsLeft>().records;
        records.add_all(*batch);
        if constexpr (Left::kRunning) {
          own.history->unmatched += batch->size();
        }
        if ((records.size() >= kFewRecords || state.lead != Lead::none) &&
            (!own.piling || own.piling.time() != batch->time())) {
          own.piling = output.retain(*batch);
        }
      }
    }
  }

  /// Whether that side's records can be matched now. The other side then leads.
  template <bool IsLeft>
  bool streams(State& state, const Time& time) {
    // A checkpoint has no place for which records were matched by others that are gone.
    if (Rule::template kSendsAlone<!IsLeft> && is_saved(operator_of(output))) {
      return false;
    }
    if (state.lead == Lead::none && side<!IsLeft>().input.complete(time) &&
        state.template side<IsLeft>().records.size() >=
            state.template side<!IsLeft>().records.size() &&
        (!Left::kRunning ||
         (open.first() == time && side<IsLeft>().input.frontier().reached(time)))) {
      state.lead = IsLeft ? Lead::right : Lead::left;
    }
    return state.lead == (IsLeft ? Lead::right : Lead::left);
  }

  // Only a far larger side waits, or two workers could each hold up the side that the other wants.
  template <bool IsLeft>
  bool waits(State& state) {
    auto& own = side<IsLeft>();
    const auto& records = state.template side<IsLeft>().records;
    const std::size_t others = state.template side<!IsLeft>().records.size();
    return records.size() > 4 * others && !side<!IsLeft>().input.complete(own.piling.time()) &&
           own.holding.holds(records.used_bytes(), others, operator_of(output));
  }

  /// Finds the matches of all that is kept for one time, and drops what does not lead.
  template <bool LeftLeads>
  bool match(State& state, Session<Out, Time>& session, kit::Pace& pace) {
    if constexpr (Left::kRunning) {
      return meet_history<LeftLeads>(state, session, pace) &&
             meet_history<!LeftLeads>(state, session, pace);
    } else {
      auto& leader = side<LeftLeads>();
      const auto table = state.template side<LeftLeads>().records.all();
      auto& probes = state.template side<!LeftLeads>();
      if (Rule::template kSendsAlone<LeftLeads> && state.matched.empty()) {
        std::fill_n(state.matched.extend(table.size()), table.size(), false);
      }
      if (probes.records.size() != 0) {
        state.index.extend(table, leader.key_of);
      }
      const Indexed<decltype(table), decltype(leader.key_of)> indexed{
          table, leader.key_of, state.index.view(), state.matched.data()};
      if (!probes.probing.template probe<!LeftLeads>(
              probes.records.all(), side<!LeftLeads>().key_of, indexed, rule, session, pace)) {
        return false;
      }
      probes.clear();
      return true;
    }
  }

  template <bool IsLeft>
  bool meet_history(State& state, Session<Out, Time>& session, kit::Pace& pace) {
    auto& own = side<IsLeft>();
    auto& other = side<!IsLeft>();
    auto& probes = state.template side<IsLeft>();
    const auto table = other.history->records.all();
    const Indexed<decltype(table), decltype(other.key_of)> indexed{table, other.key_of,
                                                                   other.history->index.view()};
    if (!probes.probing.template probe<IsLeft>(probes.records.all(), own.key_of, indexed, rule,
                                               session, pace)) {
      return false;
    }
    own.history->remember(probes, own.key_of, other.has_more());
    return true;
  }

  /// Sends those of the leading side's records that go without a partner.
  template <bool IsLeft>
  bool send_rest([[maybe_unused]] State& state, [[maybe_unused]] Session<Out, Time>& session,
                 [[maybe_unused]] std::size_t& done, [[maybe_unused]] kit::Pace& pace) {
    if constexpr (Rule::template kSendsAlone<IsLeft>) {
      for (const auto& records = state.template side<IsLeft>().records; done < records.size();
           ++done) {
        if (pace.pause()) {
          return false;
        }
        if (state.matched[done] == Rule::template kSendsMatched<IsLeft>) {
          rule.template alone<IsLeft>(records[done], [&](auto&& result) {
            session.give(std::forward<decltype(result)>(result));
          });
        }
      }
    }
    return true;
  }

  Left left;
  Right right;
  OutputPort<Out, Time>& output;
  kit::PerTime<Time, State>& open;
  Rule rule;
};

/// Saves the records that wait, none of which has met another, and those of the histories.
template <class Time, class Left, class Right>
struct JoinKeeper {
  using State = JoinState<typename Left::record_type, typename Right::record_type>;
  using Series = Types<typename Left::record_type, typename Right::record_type>;

  void save(Saving& saving) {
    if constexpr (Left::kRunning) {
      save_list(saving, 0, left_history->records);
      save_list(saving, 1, right_history->records);
    }
    save_times<Time>(saving, open, [&](State& state) {
      save_list(saving, 0, state.left.records);
      save_list(saving, 1, state.right.records);
    });
  }

  void load(const Piece& piece) {
    piece.series == 0 ? load<true>(piece, left_key, left_history)
                      : load<false>(piece, right_key, right_history);
  }
  template <bool IsLeft, class T>
  void load(const Piece& piece, auto& key_of, JoinHistory<T>* history) {
    auto state = state_of<Time>(piece, open, owner);
    const bool waits = !piece.time.empty();
    const auto list = [&]() -> RecordList<T>& {
      return waits ? state().template side<IsLeft>().records : history->records;
    };
    const std::size_t added = load_list<T>(piece, list, key_of);
    if constexpr (Left::kRunning) {
      history->unmatched += waits ? added : 0;
    }
  }

  void restore(Notes& /*notes*/) {
    if constexpr (Left::kRunning) {
      left_history->index.extend(left_history->records.all(), left_key);
      right_history->index.extend(right_history->records.all(), right_key);
    }
  }

  const Operator& owner;
  kit::PerTime<Time, State>& open;
  decltype(Left::key_of) left_key;
  decltype(Right::key_of) right_key;
  decltype(Left::history) left_history;
  decltype(Right::history) right_history;
};

/// `left` and `right` have a `stream`, a `key_of` and an `extent`.
template <class Rule, class Time, class Left, class Right>
Stream<typename Rule::Out, Time> add_join(const Left& left, const Right& right, const Name& name,
                                          Rule rule) {
  using First =
      JoinSide<typename Left::record_type, Time, decltype(left.key_of), decltype(left.extent)>;
  using Second =
      JoinSide<typename Right::record_type, Time, decltype(right.key_of), decltype(right.extent)>;
  using Logic = Join<Time, First, Second, Rule>;
  const auto lefts = exchange_by_key(left.stream, left.key_of, name.where);
  const auto rights = exchange_by_key(right.stream, right.key_of, name.where);
  OperatorBuilder<Time> builder(lefts.scope(), name);
  First first(builder, "left", lefts, left.key_of, left.extent);
  Second second(builder, "right", rights, right.key_of, right.extent);
  auto output = builder.template output<typename Rule::Out>();
  auto& open =
      builder.template listed_state<kit::PerTime<Time, typename Logic::State>>("open times");
  PartTerms terms{"records",
                  First::kRunning || First::kWindows ? Reach::all_times : Reach::one_time};
  if constexpr (First::kWindows) {
    terms.settings = left.extent.grid.text();
  }
  keep_state<Time>(builder.own(), terms,
                   JoinKeeper<Time, First, Second>{builder.own(), open, left.key_of, right.key_of,
                                                   first.history, second.history});
  builder.build(Logic{std::move(first), std::move(second), output.port, open, std::move(rule)});
  return std::move(output.stream);
}

}  // namespace millrace::detail
