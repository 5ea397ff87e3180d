// Windows by count. A key's records are numbered from 0 in order of event time, and a window ends
// after each `slide` of them. The key keeps those that a later window will cover.
#pragma once

#include <millrace/containers/compare.hpp>
#include <millrace/operators/keyed/in_order.hpp>
#include <millrace/operators/keyed/windows.hpp>

namespace millrace::detail {

template <class Key, class Time, class Records, class Fold>
struct CountWindower {
  using Out = Windowed<Key, typename Fold::Result, std::uint64_t>;

  void operator()() {
    const auto& input = timed.input;
    if (!timed.queue.ready().empty()) {
      output.activator().activate();  // It had paused, and the frontier may have moved on since.
    } else {
      timed.queue.release(input.frontier(), input.frontier());
      break_ties(timed.queue.ready());
    }
    kit::Pace pace(output);
    for (; !timed.queue.ready().empty() && !pace.pause(); timed.pop()) {
      take(timed.queue.ready()[0]);
    }
    if (timed.queue.ready().empty()) {
      timed.read(output, held);
    }
    const std::optional<Time> next = timed.queue.earliest();
    if (held) {
      held.downgrade(next.value_or(last_time()));
    }
    if (held && !next && input.frontier().empty() && send_unfinished(pace)) {
      held.drop();
    }
  }

  static Time last_time() {
    if constexpr (std::integral<Time>) {
      return std::numeric_limits<Time>::max();
    } else {
      return Time::max();
    }
  }

  void break_ties(std::span<Timed<Time>> ready) {
    for (auto first = ready.begin(), end = first; first != ready.end(); first = end) {
      end = std::find_if(first, ready.end(),
                         [&](const auto& own) { return own.time != first->time; });
      std::sort(first, end, [this](const Timed<Time>& a, const Timed<Time>& b) {
        return detail::compare(timed.records[a.slot], timed.records[b.slot]) < 0;
      });
    }
  }

  void take(const Timed<Time>& item) {
    const std::uint32_t entry = keys.push(timed.key_of(timed.records[item.slot]), item.slot);
    const std::uint64_t end = keys.lists.value(entry).pushed;
    if (end % slide != 0) {
      if (slide - end % slide >= size) {  // It lies between two windows.
        timed.records.remove(keys.pop(entry));
      }
      return;
    }
    if constexpr (Records::kBySendingTime) {
      held.downgrade(item.time);
    }
    send(entry, end);
    for (std::uint64_t kept = std::min(end, size); kept > size - std::min(size, slide); --kept) {
      timed.records.remove(keys.pop(entry));
    }
  }

  /// Sends the key's records as the window that would end at `end`.
  void send(std::uint32_t entry, std::uint64_t end) {
    const auto& list = keys.lists.value(entry);
    for (std::uint32_t slot = list.first; slot != kNoIndex; slot = keys.next(slot)) {
      fold.add(state, slot == list.first, timed.records[slot]);
    }
    auto session = output.at(held);
    give_fields(session, keys.lists.key(entry),
                Window<std::uint64_t>{end - std::min(end, size), list.pushed}, fold.result(state));
  }

  // No key is ever erased, so their entries have no gaps.
  bool send_unfinished(kit::Pace& pace) {
    for (; finished < keys.size(); ++finished) {
      if (pace.pause()) {
        return false;
      }
      const auto& list = keys.lists.value(finished);
      if (list.pushed % slide != 0 && list.first != kNoIndex) {
        send(finished, list.pushed - list.pushed % slide + slide);
      }
    }
    return true;
  }

  using Count = std::tuple<std::uint32_t, Key, std::uint64_t>;
  using Series = Types<typename Records::Entry, Count>;

  void save(Saving& saving) {
    timed.save(saving, 0);
    save_table<Count>(saving, 1, keys.lists,
                      [this](std::uint32_t entry) { return keys.lists.value(entry).pushed; });
  }
  void load(const Piece& piece) {
    if (piece.series == 0) {
      return timed.records.load(piece, timed.key_of);
    }
    load_table<Count>(
        piece, [this]() -> auto& { return keys.lists; },
        [](auto& list, std::uint64_t pushed) { list = {kNoIndex, kNoIndex, pushed}; });
  }
  void restore(Notes& notes) {
    auto taken = timed.records.requeue(timed.queue, notes);
    break_ties(taken);
    for (const Timed<Time>& item : taken) {
      --keys.lists.value(keys.push(timed.key_of(timed.records[item.slot]), item.slot)).pushed;
    }
    if (timed.size() != 0) {
      held = restored_capability<Time>(operator_of(output),
                                       timed.queue.earliest().value_or(last_time()));
    }
  }

  Records& timed;
  KeyedLists<Key>& keys;
  OutputPort<Out, Time>& output;
  std::uint64_t size;
  std::uint64_t slide;
  Fold fold;
  typename Fold::State state{};
  Capability<Time> held{};
  std::uint32_t finished = 0;
};

template <class EventTime>
struct CountWindows {
  using Bound = std::uint64_t;

  template <class T, class Time, class KeyOf, class Fold>
  auto aggregate(const Stream<T, Time>& input, const Name& name, const KeyOf& key_of,
                 Fold fold) const {
    using Key = ResultOf<KeyOf, T>;
    const auto records = exchange_by_key(input, key_of, name.where);
    OperatorBuilder<Time> builder(input.scope(), prefixed("Window", name));
    auto& timed = add_timed_input(builder, "records", records, key_of, timing);
    using Logic = CountWindower<Key, Time, std::decay_t<decltype(timed)>, Fold>;
    auto output = builder.template output<typename Logic::Out>();
    build_saved(builder, grid.text(),
                Logic{timed, builder.template listed_state<KeyedLists<Key>>("keys"), output.port,
                      static_cast<std::uint64_t>(grid.size), static_cast<std::uint64_t>(grid.slide),
                      std::move(fold)});
    return output.stream;
  }

  WindowGrid grid;
  ByTime<EventTime> timing;
};

}  // namespace millrace::detail
