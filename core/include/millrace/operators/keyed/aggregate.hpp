// Aggregation by key, for each time and running. Each worker first folds its own records, so that
// what crosses to a key's worker is one partial result and not every record. While that saves
// little, it passes them on as they come.
#pragma once

#include <millrace/operators/exchange.hpp>
#include <millrace/operators/keyed/combining.hpp>
#include <millrace/operators/keyed/folds.hpp>
#include <millrace/operators/operator_builder.hpp>
#include <millrace/state/pace.hpp>
#include <millrace/state/per_time.hpp>
#include <millrace/state/saving.hpp>

namespace millrace::detail {

Name prefixed(const char* prefix, const Name& name, const char* suffix = "");

template <class Keys, class Time>
using TableAt = FunctionRef<Keys&(const Time&)>;

/// Calls `send(session, time, key, state)` for each key from `done` on. Returns false if it paused.
/// Like the readers' loops it is not inlined, so that the operators which have it share it.
template <class Send, class Out, class Time, class Keys>
[[gnu::noinline]] bool send_keys(Send& send, OutputPort<Out, Time>& output,
                                 const Capability<Time>& carrier, const Time time, Keys& keys,
                                 std::size_t& done, kit::Pace& pace) {
  auto session = output.at(carrier);
  for (const std::size_t size = keys.size(); done < size; ++done) {
    if (pace.pause()) {
      return false;
    }
    if constexpr (requires { send.totals; }) {
      if (constexpr std::size_t kAhead = 16; done + kAhead < size) {
        send.totals->prefetch_slot(keys.key(done + kAhead));
        send.totals->prefetch_entry(keys.key(done + kAhead / 2));
      }
    }
    send(session, time, keys.key(done), keys.value(done));
  }
  return true;
}

template <class Send>
concept SendsPartials = requires { Send::kPartials; };

/// An operator with a table for each open time. `read(batch, table_at)` fills them, and `send` gets
/// the keys of each complete time.
template <class T, class Out, class Time, class Keys, class Read, class Send>
struct Aggregation {
  // Sending comes first, so that finished tables cannot pile up before a slow reader.
  void operator()() {
    kit::Pace pace(output);
    [[maybe_unused]] std::conditional_t<kCarried, Capability<Time>, bool> carrier{};
    const auto send_table = [&](const Capability<Time>& capability, Keys& keys, std::size_t& done) {
      if constexpr (kIsSender) {
        read.combining.table_sent();
      }
      if constexpr (requires { send.start_of(capability.time()); }) {
        if (const Word whole_from = operator_of(output).whole_from;
            whole_from != 0 && send.start_of(capability.time()) < whole_from) [[unlikely]] {
          return true;
        }
      }
      if constexpr (kCarried) {
        if (!carrier || capability.time() < carrier.time()) {
          carrier = capability;  // Many small tables then share their batches.
        }
        return send_keys(send, output, carrier, capability.time(), keys, done, pace);
      } else {
        return send_keys(send, output, capability, capability.time(), keys, done, pace);
      }
    };
    const auto send_full = [&] {
      has_full = has_full && !tables.finish(full, send_table);
      return !has_full;
    };
    if (!send_full() || !tables.for_each_complete(input, send_table)) {
      return;
    }
    for (auto& batch : input) {
      if constexpr (kIsSender) {
        if (read.combining.passes()) {
          read.pass_on(batch, output);
          continue;
        }
      }
      const auto table_at = [&](const Time& time) -> Keys& {
        Keys& keys = tables.at(time, output, batch);
        if (keys.size() >= most_keys) {
          has_full = true;
          full = time;
        }
        return keys;
      };
      read(batch, TableAt<Keys, Time>(table_at));
      if (!send_full()) {
        return;
      }
    }
    // So a checkpoint holds only what is at its key's worker.
    if constexpr (SendsPartials<Send>) {
      while (is_paused(output) && !has_full && !tables.empty()) {
        has_full = true;
        full = tables.first();
        send_full();
      }
    }
  }

  static constexpr bool kCarried = requires { Send::kRecordsCarryTime; };
  static constexpr bool kIsSender = requires { Read::combining; };

  InputPort<T, Time>& input;
  OutputPort<Out, Time>& output;
  kit::PerTime<Time, Keys>& tables;
  Read read;
  Send send;
  std::size_t most_keys;
  bool has_full = false;
  Time full{};
};

/// Saves an aggregation's tables as partial results. `Totals` is void if it has none.
template <class Time, class Keys, class Totals, class Fold>
struct AggregationKeeper {
  using Open = SavedEntry<Keys, typename Fold::Partial>;
  using Total =
      SavedEntry<std::conditional_t<std::is_void_v<Totals>, Keys, Totals>, typename Fold::Partial>;
  using Series = std::conditional_t<std::is_void_v<Totals>, Types<Open>, Types<Open, Total>>;

  template <class Entry>
  static void save(Saving& saving, std::uint32_t series, auto& table) {
    save_table<Entry>(saving, series, table, [&](std::uint32_t index) -> decltype(auto) {
      return Fold::partial(table.value(index));
    });
  }
  void save(Saving& saving) {
    save_times<Time>(saving, open, [&](Keys& keys) { save<Open>(saving, 0, keys); });
    if constexpr (!std::is_void_v<Totals>) {
      save<Total>(saving, 1, *totals);
    }
  }

  template <class Entry, class Table>
  void load(const Piece& piece, FunctionRef<Table&()> table) {
    load_table<Entry>(piece, table,
                      [this](auto& state, const auto& saved) { fold.merge(state, true, saved); });
  }
  void load(const Piece& piece) {
    if (piece.series == 0) {
      load<Open, Keys>(piece, state_of<Time>(piece, open, owner));
    } else if constexpr (!std::is_void_v<Totals>) {
      load<Total, Totals>(piece, [this]() -> Totals& { return *totals; });
    }
  }

  const Operator& owner;
  kit::PerTime<Time, Keys>& open;
  Totals* totals;
  Fold fold;
};

template <class Out, class Key, class State, class T, class Time, class Read, class Send>
[[gnu::noinline]] Stream<Out, Time> add_aggregation(const Stream<T, Time>& input, const Name& name,
                                                    Read read, Send send,
                                                    const PartTerms& terms = {"tables",
                                                                              Reach::one_time}) {
  using Keys = kit::Table<Key, State>;
  OperatorBuilder<Time> builder(input.scope(), name);
  auto& port = builder.input(input, Wake::while_holding);
  auto output = builder.template output<Out>();
  auto& tables = builder.template listed_state<kit::PerTime<Time, Keys>>("open times");
  if constexpr (SendsPartials<Send>) {
    builder.own().reach = Reach::one_record;
  } else if constexpr (requires { send.totals; }) {
    using Totals = std::decay_t<decltype(*send.totals)>;
    send.totals = &builder.template listed_state<Totals>("totals");
    keep_state<Time>(builder.own(), {terms.name, Reach::all_times},
                     AggregationKeeper<Time, Keys, Totals, decltype(read.fold)>{
                         builder.own(), tables, send.totals, read.fold});
  } else {
    keep_state<Time>(builder.own(), terms,
                     AggregationKeeper<Time, Keys, void, decltype(read.fold)>{builder.own(), tables,
                                                                              nullptr, read.fold});
  }
  builder.build(Aggregation<T, Out, Time, Keys, Read, Send>{
      port, output.port, tables, std::move(read), std::move(send),
      SendsPartials<Send> ? kMostSenderKeys : ~std::size_t{0}});
  return std::move(output.stream);
}

template <class T>
Records<T> records_in(const Batch<T>& batch) {
  return records_of<T>(RawBatch::of(batch.buffer(), batch.size()));
}

/// What all that fold records by key share.
template <class Key, class KeyOf, class Fold>
struct RecordFolder {
  using Keys = kit::Table<Key, typename Fold::State>;

  /// Returns how many keys were new.
  [[gnu::noinline]] std::size_t fold_into(Keys& table, const auto records, std::size_t first,
                                          std::size_t end) {
    return table.add_all(
        records, first, end, key_of,
        [this](const auto& record, auto& state, bool fresh) { fold.add(state, fresh, record); });
  }

  KeyOf key_of;
  Fold fold;
};

/// Folds records into the table of their time.
template <class Key, class KeyOf, class Fold>
struct ReadRecords : RecordFolder<Key, KeyOf, Fold> {
  void operator()(const auto& batch, auto table_at) {
    this->fold_into(table_at(batch.time()), records_in(batch), 0, batch.size());
  }
};

/// The same on a sender.
template <class Key, class KeyOf, class Fold>
struct Combiner : RecordFolder<Key, KeyOf, Fold> {
  void operator()(const auto& batch, auto table_at) {
    combining.folded(batch.size(),
                     this->fold_into(table_at(batch.time()), records_in(batch), 0, batch.size()));
  }

  void pass_on(const auto& batch, auto& output) {
    auto session = output.at(batch);
    combining.passed(batch.size(), pass_run(records_in(batch), 0, batch.size(), session));
  }

  /// Sends each key, then `beside`, and a partial result. Returns how many that were.
  template <class Out, class Time>
  [[gnu::noinline]] std::size_t pass_run(const auto records, std::size_t first, std::size_t end,
                                         Session<Out, Time>& session, const auto&... beside) {
    if (combining.looks_for_repeats()) {
      this->fold_into(repeats, records, first, end);
      const std::size_t keys = repeats.size();
      for (std::size_t i = 0; i < keys; ++i) {
        give_fields(session, repeats.key(i), beside..., Fold::partial(repeats.value(i)));
      }
      repeats.clear();
      return keys;
    }
    if constexpr (Flat<Out> && Flat<typename Fold::State>) {
      session.give_each(end - first, [&](std::size_t i) {
        typename Fold::State state{};
        this->fold.add(state, true, records[first + i]);
        return Out(this->key_of(records[first + i]), beside..., Fold::partial(state));
      });
    } else {
      for (std::size_t i = first; i < end; ++i) {
        this->fold.add(single, true, records[i]);
        give_fields(session, this->key_of(records[i]), beside..., Fold::partial(single));
      }
    }
    return end - first;
  }

  Combining combining;
  typename Fold::State single{};
  kit::Table<Key, typename Fold::State> repeats{};
};

struct FirstOfPair {
  const auto& operator()(const auto& pair) const { return pair.first; }
};

/// Merges pairs of a key and a partial result into the table of their time.
template <class Fold>
struct ReadPartials {
  [[gnu::noinline]] void operator()(const auto& batch, auto table_at) {
    FirstOfPair key_of;
    table_at(batch.time())
        .add_all(records_in(batch), 0, batch.size(), key_of,
                 [this](const auto& pair, auto& state, bool fresh) {
                   fold.merge(state, fresh, pair.second);
                 });
  }
  Fold fold;
};

template <class Fold>
struct SendPartial {
  static constexpr bool kPartials = true;

  void operator()(auto& session, const auto& /*time*/, const auto& key, auto& state) const {
    give_fields(session, key, Fold::partial(state));
  }
};

template <class Fold>
struct SendResult {
  void operator()(auto& session, const auto& /*time*/, const auto& key, auto& state) {
    give_fields(session, key, fold.result(state));
  }
  Fold fold;
};

/// Adds a time's state to that of all earlier times, and sends the sum.
template <class Key, class Fold>
struct SendTotal {
  void operator()(auto& session, const auto& /*time*/, const auto& key, auto& state) {
    const auto total = totals->add(key);
    fold.merge(total.value, total.fresh, Fold::partial(state));
    if (total.fresh || !std::same_as<Fold, PresenceFold>) {
      give_fields(session, key, fold.result(total.value));
    }
  }
  Fold fold;
  kit::Table<Key, typename Fold::State>* totals = nullptr;
};

/// The first stage: partial results, still on the worker that made them.
template <class Out, class Key, class Fold, class T, class Time, class Read, class Send>
auto add_partials(const Stream<T, Time>& input, const Name& name, Read read, Send send) {
  return add_aggregation<Out, Key, typename Fold::State>(input, prefixed("", name, "Partial"),
                                                         std::move(read), send);
}

/// Both stages, or only one if there is only one worker.
template <class Out, class T, class Time, class KeyOf, class Fold, class Send>
auto add_aggregate(const Stream<T, Time>& input, const Name& name, const KeyOf& key_of,
                   const Fold& fold, Send send) {
  using Key = ResultOf<KeyOf, T>;
  using State = typename Fold::State;
  const std::size_t peers = input.scope().peers();
  if (peers == 1) {
    return add_aggregation<Out, Key, State>(
        input, name, ReadRecords<Key, KeyOf, Fold>{{key_of, fold}}, std::move(send));
  }
  const auto partials = add_partials<std::pair<Key, typename Fold::Partial>, Key, Fold>(
      input, name, Combiner<Key, KeyOf, Fold>{{key_of, fold}, Combining(peers)},
      SendPartial<Fold>{});
  const auto exchanged = exchange_by_key(partials, FirstOfPair{}, name.where);
  mark_incidental(partials);
  mark_incidental(exchanged);
  return add_aggregation<Out, Key, State>(exchanged, name, ReadPartials<Fold>{fold},
                                          std::move(send));
}

template <class Input, class KeyOf, class Fold>
using KeyAndResult = std::pair<ResultOf<KeyOf, typename Input::record_type>, typename Fold::Result>;

// An extent says which of a key's records belong together.

/// Those of one time.
struct EachTime {
  template <class Input, class KeyOf, class Fold>
  auto aggregate(const Input& input, const Name& name, const KeyOf& key_of, Fold fold) const {
    return add_aggregate<KeyAndResult<Input, KeyOf, Fold>>(input, name, key_of, fold,
                                                           SendResult<Fold>{fold});
  }
};

/// Those of all times so far.
struct Running {
  template <class Input, class KeyOf, class Fold>
  auto aggregate(const Input& input, const Name& name, const KeyOf& key_of, Fold fold) const {
    using Key = ResultOf<KeyOf, typename Input::record_type>;
    return add_aggregate<KeyAndResult<Input, KeyOf, Fold>>(input, prefixed("Running", name), key_of,
                                                           fold, SendTotal<Key, Fold>{fold});
  }
};

}  // namespace millrace::detail
