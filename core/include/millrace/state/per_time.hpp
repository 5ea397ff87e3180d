// State that waits for its time, and is then sent in as many runs as the output's credit demands.
// `Notifications` cannot stop in the middle of a time.
#pragma once

#include <millrace/dataflow/ports.hpp>
#include <millrace/progress/open_times.hpp>

#include <map>

namespace millrace {
namespace detail {

template <class Key, class Value>
using ArenaMap = std::map<Key, Value, std::less<>, ArenaAllocator<std::pair<const Key, Value>>>;

/// The part of a `PerTime` that does not know its state.
template <class Time>
class PerTimeCore {
 public:
  struct Entry {
    Entry();
    Entry(const Entry&) = delete;
    virtual ~Entry();
    [[nodiscard]] virtual StateSize size() const = 0;
    /// Returns the size that it had.
    virtual std::size_t clear() = 0;
    virtual void prefetch() const = 0;
    // NOLINTNEXTLINE(misc-new-delete-overloads): its partner is the sized one.
    static void* operator new(std::size_t bytes);
    static void operator delete(void* memory, std::size_t bytes) noexcept;

    Capability<Time> capability;  // In a total order, only the first is sure to have it yet.
    std::size_t done = 0;
    std::size_t peak_size = 0;
    std::size_t lean_times = 0;
  };
  using Send = FunctionRef<bool(Entry&)>;

  explicit PerTimeCore(Entry* (*make)());
  PerTimeCore(PerTimeCore&&) noexcept;
  ~PerTimeCore();

  Entry& at(const Time& time, OutputCore& output, const Receipt& receipt, const Time& sent);
  /// The same for a time that comes back from a checkpoint.
  Entry& restored(const Time& time, OutputBase& output);
  void for_each(FunctionRef<void(const Time&, Entry&)> visit);
  /// That of the first time.
  [[nodiscard]] const OutputBase* output() const {
    return CapabilityAccess::output_of(entries_.begin()->second->capability);
  }
  [[nodiscard]] bool empty() const { return entries_.empty(); }
  [[nodiscard]] const Time& first() const { return entries_.begin()->first; }
  [[nodiscard]] StateSize size() const;
  /// Null if that time has none.
  Entry* find(const Time& time);
  bool finish(Time time, Send send);
  bool finish_complete(Frontier<Time> first, Frontier<Time> second, Send send);

 private:
  using Entries = ArenaMap<Time, std::unique_ptr<Entry>>;
  using Place = typename Entries::iterator;
  static constexpr std::size_t kPatience = 256;
  static constexpr std::size_t kSmallSize = 4096;
  static constexpr std::size_t kCachedTimes = 512;

  static void prefetch(const Entry& next, const Entry* second, const void* third);
  void prefetch_after(Place place);
  Place lower_bound(const Time& time);
  Place insert(Place before, const Time& time);
  bool finish_at(Place place, Send send);
  void recycle(Place place);

  Entry* (*make_)();
  Entries entries_;
  Place recent_;
  bool has_recent_ = false;
  [[no_unique_address]] OpenTimes<Time> open_;
  Vec<typename Entries::node_type> spares_;
  std::size_t unused_spares_ = 0;  // The fewest there have been since the last were freed.
  std::size_t finished_ = 0;
};

}  // namespace detail

namespace kit {

/// What `PerTime` can keep: `clear()` empties it, and should leave it its memory.
template <class S>
concept Reusable =
    Sized<S> && std::default_initializable<S> && requires(S& state) { state.clear(); };

/// A `State` for each open time of an operator, with the right to send it on one output.
///
/// A finished time's state serves a later one. It is freed when 256 times in a row have filled less
/// than an eighth of it, or have not needed it.
template <Timestamp Time, Reusable State>
class PerTime {
 public:
  /// The state for `time`, which must not be before the batch's.
  template <Record Out, Record In>
  State& at(const Time& time, OutputPort<Out, Time>& output, const Received<In, Time>& batch) {
    return static_cast<Entry&>(core_.at(time, output.core(), batch.receipt(), batch.time())).state;
  }

  /// Calls `send(capability, state, done)` for each time that is complete at `input`, in order.
  ///
  /// `send` returns true when it is through, which ends that time. It returns false to pause; then
  /// so does this, and the next call starts with that time again. `done` is a `std::size_t&` that
  /// starts at zero and is kept meanwhile.
  template <Record In, class Send>
  bool for_each_complete(const InputPort<In, Time>& input, Send&& send) {
    return for_each_complete(input, input, send);
  }
  /// The same for times that are complete at both inputs.
  template <Record First, Record Second, class Send>
  bool for_each_complete(const InputPort<First, Time>& first, const InputPort<Second, Time>& second,
                         Send&& send) {
    return core_.empty() || core_.finish_complete(first.frontier(), second.frontier(), typed(send));
  }
  /// The same for one time, complete or not. It must have a state.
  template <class Send>
  bool finish(const Time& time, Send&& send) {
    return core_.finish(time, typed(send));
  }

  /// @private For the runtime: the state of `time`, or null.
  State* find(const Time& time) {
    auto* const entry = static_cast<Entry*>(core_.find(time));
    return entry != nullptr ? &entry->state : nullptr;
  }

  /// @private For the runtime: the state of a time that comes back from a checkpoint.
  State& restored(const Time& time, detail::OutputBase* output) {
    return static_cast<Entry&>(core_.restored(time, *output)).state;
  }
  /// @private For the runtime: calls `visit(time, output, state)` for each time.
  void for_each(FunctionRef<void(const Time&, const detail::OutputBase*, State&)> visit) {
    core_.for_each([&](const Time& time, typename Core::Entry& entry) {
      const auto* const output = detail::CapabilityAccess::output_of(entry.capability);
      visit(time, output != nullptr ? output : core_.output(), static_cast<Entry&>(entry).state);
    });
  }

  /// Whether no time has a state.
  [[nodiscard]] bool empty() const { return core_.empty(); }
  /// The first time in sorted order. There must be one.
  [[nodiscard]] const Time& first() const { return core_.first(); }
  /// The sum of its states' sizes.
  [[nodiscard]] std::size_t size() const { return core_.size().entries; }
  /// The memory of its states, and of those that wait to be used again.
  [[nodiscard]] std::size_t bytes() const { return core_.size().bytes; }

 private:
  using Core = detail::PerTimeCore<Time>;

  struct Entry final : Core::Entry {
    static typename Core::Entry* make() { return new Entry; }
    [[nodiscard]] detail::StateSize size() const override {
      return {state.size(), sizeof(Entry) + detail::bytes_held_by(state)};
    }
    std::size_t clear() override {
      const std::size_t entries = state.size();
      state.clear();
      return entries;
    }
    void prefetch() const override {
      if constexpr (requires { state.prefetch_start(); }) {
        state.prefetch_start();
      }
    }
    State state{};
  };

  template <class Send>
  static auto typed(Send& send) {
    static_assert(std::is_invocable_r_v<bool, Send&, const Capability<Time>&, State&, std::size_t&>,
                  "the function takes (const Capability<Time>&, State&, std::size_t& done), and "
                  "returns whether it is through");
    return [&send](typename Core::Entry& entry) -> bool {
      return send(std::as_const(entry.capability), static_cast<Entry&>(entry).state, entry.done);
    };
  }

  Core core_{&Entry::make};
};

}  // namespace kit

namespace detail {

template <class Time>
PerTimeCore<Time>::Entry::Entry() = default;
template <class Time>
PerTimeCore<Time>::Entry::~Entry() = default;

template <class Time>
void* PerTimeCore<Time>::Entry::operator new(
    std::size_t bytes) {  // NOLINT(misc-new-delete-overloads)
  return arena_allocate(bytes);
}
template <class Time>
void PerTimeCore<Time>::Entry::operator delete(void* memory, std::size_t bytes) noexcept {
  arena_free(memory, bytes);
}

template <class Time>
PerTimeCore<Time>::PerTimeCore(Entry* (*make)()) : make_(make) {}
template <class Time>
PerTimeCore<Time>::PerTimeCore(PerTimeCore&&) noexcept = default;
template <class Time>
PerTimeCore<Time>::~PerTimeCore() = default;

template <class Time>
auto PerTimeCore<Time>::at(const Time& time, OutputCore& output, const Receipt& receipt,
                           const Time& sent) -> Entry& {
  Place place = lower_bound(time);
  if (place == entries_.end() || place->first != time) {
    Capability<Time> capability;
    if (!TotallyOrderedTime<Time> || place == entries_.begin()) {
      output.check_allowed(receipt, encode(sent).data(), encode(time).data());
      capability = CapabilityAccess::make<Time>(output, time);
    }
    place = insert(place, time);
    place->second->capability = std::move(capability);
  }
  recent_ = place;
  has_recent_ = true;
  return *place->second;
}

template <class Time>
auto PerTimeCore<Time>::restored(const Time& time, OutputBase& output) -> Entry& {
  Place place = lower_bound(time);
  if (place == entries_.end() || place->first != time) {
    place = insert(place, time);
    if (!TotallyOrderedTime<Time> || place == entries_.begin()) {
      place->second->capability = CapabilityAccess::make<Time>(output, time);
    }
  }
  return *place->second;
}

template <class Time>
void PerTimeCore<Time>::for_each(FunctionRef<void(const Time&, Entry&)> visit) {
  for (const auto& [time, entry] : entries_) {
    visit(time, *entry);
  }
}

template <class Time>
StateSize PerTimeCore<Time>::size() const {
  StateSize all;
  for (const auto& [time, entry] : entries_) {
    const StateSize own = entry->size();
    all = {all.entries + own.entries, all.bytes + own.bytes};
  }
  for (const auto& spare : spares_) {
    all.bytes += spare.mapped()->size().bytes;
  }
  return all;
}

template <class Time>
auto PerTimeCore<Time>::find(const Time& time) -> Entry* {
  const Place place = lower_bound(time);
  return place != entries_.end() && place->first == time ? place->second.get() : nullptr;
}

template <class Time>
bool PerTimeCore<Time>::finish(Time time, Send send) {
  const Place place = entries_.find(time);
  if (place == entries_.end()) {
    fail("PerTime::finish was given time " + millrace::to_string(time) + ", which has no state");
  }
  return finish_at(place, send);
}

template <class Time>
bool PerTimeCore<Time>::finish_complete(Frontier<Time> first, Frontier<Time> second, Send send) {
  return open_.for_each_complete(
      entries_, [&](const Time& time) { return first.complete(time) && second.complete(time); },
      [&](Place place) { return finish_at(place, send); });
}

// Each time's node leads to its entry, and that to its state's memory. With many open times all
// three are out of the cache, so each is asked for one step before the next needs it.
template <class Time>
void PerTimeCore<Time>::prefetch(const Entry& next, const Entry* second, const void* third) {
  for (std::size_t at = 0; at <= 3 * kCacheLineBytes; at += kCacheLineBytes) {
    __builtin_prefetch(
        reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(second) + at));
  }
  __builtin_prefetch(third);
  next.prefetch();
}

template <class Time>
void PerTimeCore<Time>::prefetch_after(Place place) {
  std::array<Place, 3> later;
  for (Place& next : later) {
    if (next = ++place; next == entries_.end()) {
      return;
    }
  }
  prefetch(*later[0]->second, later[1]->second.get(), &*later[2]);
}

// Times mostly come in order, from each sender.
template <class Time>
auto PerTimeCore<Time>::lower_bound(const Time& time) -> Place {
  if (entries_.empty() || entries_.rbegin()->first < time) {
    return entries_.end();
  }
  if (has_recent_ && !(time < recent_->first)) {
    const Place near = recent_->first == time ? recent_ : std::next(recent_);
    if (!(near->first < time)) {
      if (entries_.size() > kCachedTimes && near != recent_) {
        prefetch_after(near);
      }
      return near;
    }
  }
  return entries_.lower_bound(time);
}

template <class Time>
auto PerTimeCore<Time>::insert(Place before, const Time& time) -> Place {
  open_.add(time);
  if (spares_.empty()) {
    return entries_.try_emplace(before, time, std::unique_ptr<Entry>(make_()));
  }
  if (const std::size_t spare = spares_.size(); spare > 4 && entries_.size() > kCachedTimes) {
    prefetch(*spares_[spare - 2].mapped(), spares_[spare - 3].mapped().get(),
             &spares_[spare - 4].key());
  }
  spares_.back().key() = time;
  const Place place = entries_.insert(before, std::move(spares_.back()));
  spares_.pop_back();
  unused_spares_ = std::min(unused_spares_, spares_.size());
  return place;
}

template <class Time>
bool PerTimeCore<Time>::finish_at(Place place, Send send) {
  if (entries_.size() > kCachedTimes) {
    prefetch_after(place);
  }
  Capability<Time>& capability = place->second->capability;
  if (!capability) {
    capability = entries_.begin()->second->capability.delayed(place->first);
  }
  if (!send(*place->second)) {
    return false;
  }
  if (const Place next = std::next(place);
      place == entries_.begin() && next != entries_.end() && !next->second->capability) {
    capability.downgrade(next->first);
    next->second->capability = std::move(capability);
  }
  has_recent_ = false;
  open_.remove(place->first);
  recycle(place);
  return true;
}

template <class Time>
void PerTimeCore<Time>::recycle(Place place) {
  auto node = entries_.extract(place);
  Entry& entry = *node.mapped();
  entry.capability.drop();
  entry.done = 0;
  const std::size_t size = entry.clear();
  entry.peak_size = std::max(entry.peak_size, size);
  entry.lean_times = entry.peak_size > std::max(kSmallSize, 8 * size) ? entry.lean_times + 1 : 0;
  if (entry.lean_times < kPatience) {
    spares_.push_back(std::move(node));
  }
  if (++finished_ >= std::max(kPatience, 2 * (entries_.size() + spares_.size()))) {
    finished_ = 0;
    // One is kept in hand, because how many times are open at once depends on timing.
    const std::size_t surplus = std::max<std::size_t>(unused_spares_, 1) - 1;
    spares_.erase(spares_.begin(), spares_.begin() + surplus);
    unused_spares_ = spares_.size();
  }
}

extern template class PerTimeCore<Epoch>;

}  // namespace detail
}  // namespace millrace
