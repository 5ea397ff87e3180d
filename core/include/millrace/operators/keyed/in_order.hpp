// What the operators share that take a key's records in order of event time.
#pragma once

#include <millrace/operators/generic.hpp>
#include <millrace/operators/keyed/aggregate.hpp>
#include <millrace/operators/keyed/event_time.hpp>
#include <millrace/state/time_queue.hpp>

namespace millrace::detail {

/// The extent that only names an event time.
template <class EventTime>
struct ByTime {
  using Event = EventTime;
  EventTime event_time;
};

inline ByTime<SendingTime> timing_of(EachTime /*extent*/) { return {}; }
template <class EventTime>
ByTime<EventTime> timing_of(ByTime<EventTime> extent) {
  return extent;
}

template <class Time>
void note_earliest(Saving& saving, const TimeQueue<Time>& queue) {
  saving.note.add(queue.earliest() ? 1 : 0);
  saving.note.add(encode(queue.earliest().value_or(Time{}))[0]);
}

// All workers had taken the same times, so what is before the earliest that waited was taken.
template <class Time>
Vec<Timed<Time>> requeue_slots(ChangedEntries::Extent extent, const Time* times,
                               TimeQueue<Time>& queue, Notes& notes) {
  std::optional<Word> waiting;
  for (ByteReader& note : notes.by_worker) {
    const bool any = !note.empty() && note.number() != 0;
    const Word time = note.empty() ? 0 : note.number();
    waiting = any ? std::min(waiting.value_or(time), time) : waiting;
  }
  std::vector<bool> erased(extent.entries);
  for (const std::uint32_t slot : extent.erased) {
    erased[slot] = true;
  }
  Vec<Timed<Time>> taken;
  for (std::uint32_t slot = 0; slot < extent.entries; ++slot) {
    if (!erased[slot]) {
      const Timed<Time> item{times[slot], slot};
      waiting&& encode(item.time)[0] >= *waiting ? queue.push(item) : taken.push_back(item);
    }
  }
  std::ranges::sort(taken, {}, &Timed<Time>::time);
  return taken;
}
extern template Vec<Timed<Epoch>> requeue_slots(ChangedEntries::Extent, const Epoch*,
                                                TimeQueue<Epoch>&, Notes&);

/// `Slots` that can be saved. For that it keeps each record's time.
template <class T, class Time>
class TimedSlots : public Slots<T> {
 public:
  using Entry = std::tuple<std::uint32_t, T, Time>;

  explicit TimedSlots(bool saved) : saved_(saved) {}

  std::uint32_t add(const auto& record, const Time& time) {
    const std::uint32_t slot = Slots<T>::add(record);
    if (saved_) [[unlikely]] {
      beside(times_, slot) = time;
      changed_.touch(slot | kFreshEntry);
    }
    return slot;
  }
  void remove(std::uint32_t slot) {
    Slots<T>::remove(slot);
    changed_.erase(slot);
  }

  void save(Saving& saving, std::uint32_t series) {
    changed_.save(saving, series, this->extent(), [&](std::span<const std::uint32_t> slots) {
      SavedRecords<Entry> out(saving);
      for (const std::uint32_t slot : slots) {
        out.give(slot, (*this)[slot], times_[slot]);
      }
      out.flush();
    });
  }
  void load(const Piece& piece, auto& key_of) {
    for (const std::uint32_t slot : piece.erased) {
      remove(slot);
    }
    load_entries<Entry>(
        piece, [this](const auto& record, const Time& time) { return add(record, time); }, key_of);
  }

  /// Queues the records that were waiting, and returns those that had been taken, in order of time.
  Vec<Timed<Time>> requeue(TimeQueue<Time>& queue, Notes& notes) const {
    return requeue_slots(this->extent(), times_.data(), queue, notes);
  }

 private:
  bool saved_;
  FlatArray<Time> times_;
  ChangedEntries changed_;
};

/// One input's records, as named state. A record keeps its slot when it leaves the queue.
template <class T, class Time, class KeyOf, class EventTime>
struct TimedRecords {
  using record_type = T;
  using Entry = typename TimedSlots<T, Time>::Entry;
  static constexpr bool kBySendingTime = std::same_as<EventTime, SendingTime>;

  TimedRecords(InputPort<T, Time>& port, KeyOf key, EventTime event)
      : input(port),
        key_of(std::move(key)),
        event_time(std::move(event)),
        records(is_saved(port.edge().consumer())) {}

  [[nodiscard]] std::size_t size() const { return records.size(); }
  [[nodiscard]] std::size_t bytes() const { return records.bytes() + queue.bytes(); }

  /// Moves on from the first record that is ready. Their slots are in order of arrival, not of
  /// time.
  void pop() {
    queue.pop();
    if (constexpr std::size_t kAhead = 16; queue.ready().size() > kAhead) {
      records.prefetch_place(queue.ready()[kAhead].slot);
      records.prefetch(queue.ready()[kAhead / 2].slot);
    }
  }

  /// Queues all that has arrived, and has `held` cover it.
  template <class Out>
  void read(OutputPort<Out, Time>& output, Capability<Time>& held) {
    for (auto& batch : input) {
      if (!held || batch.time() < held.time()) {
        held = output.retain(batch);
      }
      for (const auto& record : batch) {
        const Time time = time_at<Time>(checked_event_time(event_time, record, batch.time()));
        queue.push({time, records.add(record, time)});
      }
    }
  }

  void save(Saving& saving, std::uint32_t series) {
    records.save(saving, series);
    note_earliest(saving, queue);
  }

  InputPort<T, Time>& input;
  KeyOf key_of;
  EventTime event_time;
  TimedSlots<T, Time> records;
  TimeQueue<Time> queue;
};

/// Adds an input for a stream that is on its keys' workers.
template <class T, class Time, class KeyOf, class EventTime>
auto& add_timed_input(OperatorBuilder<Time>& builder, std::string_view name,
                      const Stream<T, Time>& stream, const KeyOf& key_of,
                      const ByTime<EventTime>& timing) {
  return builder.template listed_state<TimedRecords<T, Time, KeyOf, EventTime>>(
      name, builder.input(stream), key_of, timing.event_time);
}

/// Moves `held` on to the earliest of `times`, or drops it if there is none.
template <class Time>
void hold_earliest(Capability<Time>& held, std::initializer_list<std::optional<Time>> times) {
  std::optional<Time> earliest;
  for (const std::optional<Time>& time : times) {
    earliest = time && (!earliest || *time < *earliest) ? time : earliest;
  }
  earliest ? held.downgrade(*earliest) : held.drop();
}

/// A first-in, first-out list of slots for each key.
template <class Key>
class KeyedLists {
 public:
  struct List {
    std::uint32_t first;
    std::uint32_t last;
    std::uint64_t pushed;
  };

  /// Returns the key's entry.
  std::uint32_t push(const auto& key, std::uint32_t slot) {
    const auto found = lists.add(key);
    List& list = found.value;
    beside(next_, slot) = kNoIndex;
    (found.fresh || list.first == kNoIndex ? list.first : next_[list.last]) = slot;
    list.last = slot;
    list.pushed = found.fresh ? 1 : list.pushed + 1;
    return found.index;
  }
  /// Removes the first slot of an entry's list, and returns it.
  std::uint32_t pop(std::uint32_t entry) {
    std::uint32_t& first = lists.value(entry).first;
    return std::exchange(first, next_[first]);
  }
  [[nodiscard]] std::uint32_t next(std::uint32_t slot) const { return next_[slot]; }
  [[nodiscard]] std::size_t size() const { return lists.size(); }
  [[nodiscard]] std::size_t bytes() const { return lists.bytes() + 4 * next_.capacity(); }

  SlotTable<Key, List> lists;

 private:
  FlatArray<std::uint32_t> next_;
};

}  // namespace millrace::detail
