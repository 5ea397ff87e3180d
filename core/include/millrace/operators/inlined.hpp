// Operators that run a batch at a time on the push path. They cost no scheduling and no progress
// tracking unless they have to pause.
#pragma once

#include <millrace/dataflow/pausing.hpp>
#include <millrace/operators/checkpoint_hooks.hpp>

namespace millrace {
namespace detail {

/// The part of an `Emitter` that needs no types.
class EmitterCore : private BufferSource {
 public:
  explicit EmitterCore(PausingOperator& owner) : owner_(&owner) {}

  /// For `append`.
  struct Renew {
    EmitterCore& emitter;
    void operator()(const std::size_t* need) const { emitter.renew(need); }
  };
  void renew(const std::size_t* need);

  void begin(const Word* time, const RawBatch& given, bool may_pause) {
    time_ = time;
    batch = &given;
    shipped_bytes_ = 0;
    pauses_from_ = may_pause ? 2 * kBufferBytes : ~std::size_t{0};
  }
  /// Sends the rest. Throws unless `taken` is from 1 to `offered`.
  void end(std::size_t taken, std::size_t offered);
  // An operator that makes no more than it is given never need pause.
  [[nodiscard]] bool should_pause() const {
    return shipped_bytes_ >= pauses_from_ && owner_->out_of_credit();
  }

  /// For kernels: room for up to `wanted` flat records. They then tell `filler` what they filled.
  template <class T>
  std::span<T> room(std::size_t wanted) {
    if (filler->room<T>().size() < wanted) {
      renew(nullptr);
    }
    const std::span<T> free = filler->room<T>();
    return free.first(std::min(wanted, free.size()));
  }

  FillerCore* filler = nullptr;
  const RawBatch* batch = nullptr;  // That it is working on.

 protected:
  ~EmitterCore() = default;

 private:
  void ship(const Sealed& full);
  Buffer acquire(std::size_t bytes) final;

  PausingOperator* owner_;
  const Word* time_ = nullptr;
  std::size_t shipped_bytes_ = 0;  // For this batch.
  std::size_t pauses_from_ = 0;
};

/// These take over the operator. `std::make_shared` would be compiled again for each.
std::shared_ptr<InlineOperator> share(InlineOperator* made);
std::shared_ptr<InlineOperator> share(PausingOperator* made);

}  // namespace detail

/// What an inlined operator, such as `flat_map`'s function, gives its records to.
template <Record T>
class Emitter final : private detail::EmitterCore {
 public:
  /// @private For the runtime.
  explicit Emitter(detail::PausingOperator& owner) : EmitterCore(owner) { filler = &filler_; }

  /// Sends a record, given whole, as a view, or as one value for each field.
  template <class... Args>
  [[gnu::always_inline]] void give(Args&&... args) {
    detail::append<T>(filler_.own_cursors(), Renew{*this}, std::forward<Args>(args)...);
  }

  /// Whether the logic of `kit::inlined` should return, since its readers are out of credit.
  [[nodiscard]] bool throttled() const { return should_pause(); }

  /// @private For the runtime.
  [[nodiscard]] detail::EmitterCore& core() { return *this; }

 private:
  detail::Filler<T> filler_;
};

namespace detail {

template <class In, class Out, class Time, class F>
class Inlined final : public PausingOperator {
 public:
  Inlined(const StreamCore& input, F&& given) : PausingOperator(input), logic(std::move(given)) {}

  F logic;

 private:
  std::size_t work(const Word* time, const RawBatch& batch, std::size_t first) override {
    // If it kept objects that it shares, the next reader could not move them.
    emitter_.core().begin(time, batch, !Boxed<In> || can_copy<In>() || batch.exclusive());
    const Records<In> records = records_of<In>(batch, first);
    std::size_t taken = records.size();
    if constexpr (std::is_void_v<decltype(logic(decode<Time>(time), records, emitter_))>) {
      logic(decode<Time>(time), records, emitter_);
    } else {
      static_assert(!std::same_as<decltype(logic(decode<Time>(time), records, emitter_)), bool>,
                    "an inlined operator's logic returns how many records it took, or nothing");
      taken = logic(decode<Time>(time), records, emitter_);
    }
    emitter_.core().end(taken, records.size());
    return first + taken;
  }

  Emitter<Out> emitter_{*this};
};

/// Calls `each(record)` until `out` is throttled, and returns how often.
template <class Range, class Out, class Each>
[[gnu::always_inline]] inline std::size_t until_throttled(const Range records, const Out& out,
                                                          Each&& each) {
  std::size_t done = 0;
  for (const std::size_t size = records.size(); done != size;) {
    each(records[done++]);
    if (out.throttled()) [[unlikely]] {
      break;
    }
  }
  return done;
}

template <class U, class T, class Time, class F>
Stream<U, Time> add_inlined(const Stream<T, Time>& input, Name name, F logic) {
  const StreamRef source = with_room_inline(Access::core(input));
  return Access::make<Stream<U, Time>>(
      add_inline(source, std::move(name), type_name<U>(),
                 detail::share(new Inlined<T, U, Time, F>(*source, std::move(logic)))));
}

}  // namespace detail

namespace kit {

/// An operator that runs where its input's batches are pushed or received, as `map` does.
///
/// `logic(time, records, Emitter<U>& out)` gets a range of views, and gives any number of records
/// at that time. It sees no frontier. If it makes much more than it is given, it should stop when
/// `out.throttled()`, and return how many of `records` it has taken, at least one; it gets the
/// others when there is credit. Otherwise it returns nothing.
template <Record U, Record T, Timestamp Time, class F>
Stream<U, Time> inlined(const Stream<T, Time>& input, Name name, F logic) {
  static_assert(std::invocable<F&, const Time&, const detail::Records<T>&, Emitter<U>&>,
                "an inlined operator's logic takes (time, auto records, auto& out)");
  detail::require_const<F, const Time&, const detail::Records<T>&, Emitter<U>&>(
      input.scope(), name.text.c_str(), name.where);
  return detail::add_inlined<U>(input, std::move(name), std::move(logic));
}

}  // namespace kit
}  // namespace millrace
