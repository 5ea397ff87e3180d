// Aggregation by key, for each time and running. Each worker first folds its own records, so that
// what crosses to a key's worker is one partial result and not every record.
#pragma once

#include <millrace/operators/keyed/folds.hpp>
#include <millrace/operators/keyed/pending.hpp>
#include <millrace/operators/keyed/table.hpp>

namespace millrace::detail {

/// A sender that has this many keys for one time sends them on without waiting for its end.
inline constexpr std::size_t kMostSenderKeys = std::size_t{1} << 18;

/// An operator with a table for each open time. `read(batch, table_at)` fills them, and
/// `send(session, time, key, state)` is called for each key of a complete time.
template <class Key, class State, class Time, class Read, class Send>
struct Aggregation {
  using Keys = Table<Key, State>;

  // Sending comes first, so that finished tables cannot pile up before a slow reader.
  void operator()(auto& input, auto& output) {
    Pace pace(output);
    Capability<Time> carrier;
    const auto send_table = [&](auto& entry) {
      if constexpr (requires { Send::kRecordsCarryTime; }) {
        if (!carrier || entry.capability.time() < carrier.time()) {
          carrier = entry.capability;  // Many small tables then share their batches.
        }
      }
      auto session = output.at(carrier ? carrier : entry.capability);
      const Time time = entry.capability.time();
      for (Keys& keys = entry.state; entry.done < keys.size(); ++entry.done) {
        if (pace.pause()) {
          return false;
        }
        send(session, time, keys.key(entry.done), keys.value(entry.done));
      }
      return true;
    };
    const auto send_full = [&] {
      if (has_full && pending.finish(full, send_table)) {
        has_full = false;
      }
      return !has_full;
    };
    if (!send_full() ||
        !pending.finish_each([&](const Time& time) { return input.complete(time); }, send_table)) {
      return;
    }
    for (auto& batch : input) {
      if constexpr (requires { read.passes_on(batch, output); }) {
        if (read.passes_on(batch, output)) {
          continue;
        }
      }
      read(batch, [&](const Time& time) -> Keys& {
        Keys& keys = pending.at(time, output, batch);
        if (keys.size() >= most_keys) {
          has_full = true;
          full = time;
        }
        return keys;
      });
      if (!send_full()) {
        return;
      }
    }
  }

  Read read;
  Send send;
  std::size_t most_keys;
  Pending<Time, Keys> pending{};
  bool has_full = false;
  Time full{};
};

template <class Out, class Key, class State, class T, class Time, class Read, class Send>
Stream<Out, Time> add_aggregation(const Stream<T, Time>& input, Name name, Read read, Send send,
                                  std::size_t most_keys = ~std::size_t{0}) {
  return input.template unary<Out>(
      std::move(name),
      Aggregation<Key, State, Time, Read, Send>{std::move(read), std::move(send), most_keys},
      Wake::while_holding);
}

/// Folds records into the table of their time.
template <class KeyOf, class Fold>
struct ReadRecords {
  void operator()(const auto& batch, auto&& table_at) {
    auto& table = table_at(batch.time());
    for (const auto& record : batch) {
      const auto found = table.add(key_of(record));
      fold.add(found.value, found.fresh, record);
    }
  }
  KeyOf key_of;
  Fold fold;
};

/// The same for pairs of a key and a partial result.
template <class Fold>
struct ReadPartials {
  void operator()(const auto& batch, auto&& table_at) {
    auto& table = table_at(batch.time());
    for (const auto& [key, partial] : batch) {
      const auto found = table.add(key);
      fold.merge(found.value, found.fresh, partial);
    }
  }
  Fold fold;
};

template <class Fold>
struct SendPartial {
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
    const auto total = totals.add(key);
    fold.merge(total.value, total.fresh, Fold::partial(state));
    if (total.fresh || !std::same_as<Fold, PresenceFold>) {
      give_fields(session, key, fold.result(total.value));
    }
  }
  Fold fold;
  Table<Key, typename Fold::State> totals{};
};

/// The first stage: partial results, still on the worker that made them.
template <class Out, class Key, class Fold, class T, class Time, class Read, class Send>
auto add_partials(const Stream<T, Time>& input, const Name& name, Read read, Send send) {
  return add_aggregation<Out, Key, typename Fold::State>(input, {name.text + "Partial", name.where},
                                                         std::move(read), send, kMostSenderKeys);
}

struct FirstOfPair {
  const auto& operator()(const auto& pair) const { return pair.first; }
};

/// Both stages, or only one if there is only one worker.
template <class T, class Time, class KeyOf, class Fold, class Send>
auto add_aggregate(const Stream<T, Time>& input, const Name& name, const KeyOf& key_of,
                   const Fold& fold, Send send) {
  using Key = ResultOf<KeyOf, T>;
  using State = typename Fold::State;
  using Out = std::pair<Key, typename Fold::Result>;
  ReadRecords<KeyOf, Fold> read{key_of, fold};
  if (input.scope().peers() == 1) {
    return add_aggregation<Out, Key, State>(input, name, std::move(read), std::move(send));
  }
  return add_aggregation<Out, Key, State>(
      add_partials<std::pair<Key, typename Fold::Partial>, Key, Fold>(input, name, std::move(read),
                                                                      SendPartial<Fold>{})
          .exchange_by(FirstOfPair{}, name.where),
      name, ReadPartials<Fold>{fold}, std::move(send));
}

// An extent says which of a key's records belong together.

/// Those of one time.
struct EachTime {
  template <class Input, class KeyOf, class Fold>
  auto aggregate(const Input& input, const Name& name, const KeyOf& key_of, Fold fold) const {
    if constexpr (std::derived_from<Fold, PlainFold<typename Fold::State>>) {
      // The only stage of a single worker is then the first of several, and is compiled once.
      return add_aggregate(input, name, key_of, fold, SendPartial<Fold>{});
    } else {
      return add_aggregate(input, name, key_of, fold, SendResult<Fold>{fold});
    }
  }
};

/// Those of all times so far.
struct Running {
  template <class Input, class KeyOf, class Fold>
  auto aggregate(const Input& input, const Name& name, const KeyOf& key_of, Fold fold) const {
    using Key = ResultOf<KeyOf, typename Input::record_type>;
    return add_aggregate(input, {"Running" + name.text, name.where}, key_of, fold,
                         SendTotal<Key, Fold>{fold});
  }
};

}  // namespace millrace::detail
