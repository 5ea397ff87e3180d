// Map, filter, inspect and flat_map. They run a batch at a time on the push path, and cost no
// scheduling and no progress tracking unless they have to pause.
#pragma once

#include <millrace/containers/select.hpp>
#include <millrace/dataflow/pausing.hpp>
#include <millrace/operators/expand.hpp>
#include <millrace/operators/generic.hpp>

namespace millrace {
namespace detail {
template <class Out, class Body>
class EmittingOperator;
}

/// What `flat_map`'s function gives its records to.
template <Record T>
class Emitter final : private BufferSource {
 public:
  /// @private For the runtime.
  Emitter(Pool& pool, const detail::Tee& readers) : pool_(&pool), readers_(&readers) {}

  /// Sends a record, given whole, as a view, or as one value for each field.
  template <class... Args>
  [[gnu::always_inline]] void give(Args&&... args) {
    filler_.put(*this, Ship{this}, std::forward<Args>(args)...);
  }

 private:
  template <class, class>
  friend class detail::EmittingOperator;

  struct Ship {
    Emitter* emitter;
    void operator()(const detail::Sealed& batch) const {
      if (batch.count != 0) {
        emitter->shipped_bytes_ += batch.buffer.capacity();
        emitter->readers_->push(emitter->time_, batch.raw());
      }
    }
  };

  Buffer acquire(std::size_t bytes) override { return readers_->acquire(*pool_, bytes); }

  detail::Filler<T> filler_;
  Pool* pool_;
  const detail::Tee* readers_;
  const detail::Word* time_ = nullptr;
  std::size_t shipped_bytes_ = 0;  // For this batch.
};

namespace detail {

/// Calls `body(batch, first, emitter, *this)` for each batch, and sends on what that gave. The body
/// returns how far it has come.
template <class Out, class Body>
class EmittingOperator final : public PausingOperator {
 public:
  EmittingOperator(const StreamCore& input, Body&& given)
      : PausingOperator(input),
        body(std::move(given)),
        emitter_(input.scope.building().fabric().pool(), readers) {}

  /// Whether the body should stop. One that makes no more than it is given never need.
  [[nodiscard]] bool pauses() const {
    return emitter_.shipped_bytes_ >= 2 * kBufferBytes && out_of_credit();
  }
  /// Calls `each(record)` from `first` on, until it `pauses`.
  template <class In, class Each>
  [[gnu::always_inline]] std::size_t for_each(const RawBatch& batch, std::size_t first,
                                              Each&& each) {
    const Records<In> records = records_of<In>(batch);
    for (const std::size_t end = batch.count; first != end;) {
      each(records[first++]);
      // If it kept objects that it shares, the next reader could not move them.
      if (pauses() && (!Boxed<In> || can_copy<In>() || batch.exclusive())) [[unlikely]] {
        break;
      }
    }
    return first;
  }

  /// For kernels: room for up to `wanted` flat records, and how much of it they filled.
  std::span<Out> room(std::size_t wanted) {
    if (emitter_.filler_.room().size() < wanted) {
      typename Emitter<Out>::Ship ship{&emitter_};
      emitter_.filler_.renew(emitter_, ship);
    }
    const std::span<Out> free = emitter_.filler_.room();
    return free.first(std::min(wanted, free.size()));
  }
  void filled(std::size_t count) { emitter_.filler_.filled(count); }

  Body body;

 private:
  std::size_t work(const Word* time, const RawBatch& batch, std::size_t first) override {
    emitter_.time_ = time;
    emitter_.shipped_bytes_ = 0;
    const std::size_t done = body(batch, first, emitter_, *this);
    typename Emitter<Out>::Ship{&emitter_}(emitter_.filler_.seal());
    return done;
  }

  Emitter<Out> emitter_;
};

template <class In, class Out, class F>
struct MapBody {
  F function;
  Simd level = simd_level();

  std::size_t operator()(const RawBatch& batch, std::size_t first, Emitter<Out>& emitter,
                         auto& kernel) {
    if constexpr (Flat<In> && Flat<Out>) {
      auto records = records_of<In>(batch).subspan(first);
      do {
        const std::span<Out> room = kernel.room(records.size());
        transform(level, records.data(), room.size(), room.data(), function);
        kernel.filled(room.size());
        records = records.subspan(room.size());
      } while (!records.empty() && !kernel.pauses());
      return batch.count - records.size();
    } else {
      return kernel.template for_each<In>(
          batch, first, [&](const auto& record) { emitter.give(function(record)); });
    }
  }
};

template <class T, class F>
struct FilterBody {
  F predicate;
  Simd level = simd_level();
  SelectKernel select = select_kernel(sizeof(T));

  std::size_t operator()(const RawBatch& batch, std::size_t /*first*/, Emitter<T>& emitter,
                         auto& kernel) {
    auto records = records_of<T>(batch);
    if constexpr (Flat<T> && kHasSelectKernel<T>) {
      auto tag = [this](const T& record) -> std::uint8_t { return predicate(record) ? 1 : 0; };
      alignas(64) std::array<std::uint8_t, kTagRun> tags;
      while (!records.empty()) {
        const std::span<T> room = kernel.room(std::min(records.size(), kTagRun));
        transform(level, records.data(), room.size(), tags.data(), tag);
        kernel.filled(select(records.data(), tags.data(), room.size(), 1, room.data()));
        records = records.subspan(room.size());
      }
    } else {
      for (const auto& record : records) {
        if (predicate(record)) {
          emitter.give(pass_on<T>(batch, record));
        }
      }
    }
    return batch.count;
  }
};

template <class F>
class Inspector final : public InlineOperator {
 public:
  explicit Inspector(F&& look) : look_(std::move(look)) {}
  void push(const Word* time, const RawBatch& batch) override {
    look_(time, batch);
    readers.push(time, batch);
  }
  Buffer lend(std::size_t bytes) override { return readers.lend(bytes); }

 private:
  F look_;
};

template <class Out, class Body>
auto make_emitting(const StreamRef& input, Body body) {
  return std::make_shared<EmittingOperator<Out, Body>>(*input, std::move(body));
}

template <class F, class G, class In, class Middle>
struct Composed {
  F first;
  G second;
  [[gnu::always_inline]] auto operator()(Argument<In> record) {
    const Middle middle = first(record);
    return second(middle);
  }
};

/// The stream that `map` returns. Another `map` straight after it joins the same loop.
template <class In, class F, class Time>
class Mapped : public Stream<ResultOf<F, In>, Time> {
  using Out = ResultOf<F, In>;
  using Base = Stream<Out, Time>;
  using Node = EmittingOperator<Out, MapBody<In, Out, F>>;

 public:
  Mapped(const Base& stream, StreamRef upstream = {}, std::weak_ptr<Node> node = {})
      : Base(stream), upstream_(std::move(upstream)), node_(std::move(node)) {}

  template <class G>
  auto map(G function, Where where = Where::current()) const& {
    return Base::map(std::move(function), where);
  }

  template <class G>
  auto map(G function, Where where = Where::current()) && {
    if constexpr (Flat<Out> && RecordFunction<G, Out> && Flat<ResultOf<G, Out>>) {
      using Both = Composed<F, G, In, Out>;
      using Fused = Mapped<In, Both, Time>;
      using Result = Stream<ResultOf<G, Out>, Time>;
      const StreamRef& own = Access::core(static_cast<const Base&>(*this));
      const std::shared_ptr<Node> node = node_.lock();
      if (!node || !node->readers.empty() || !own.unique()) {
        return Fused(Base::map(std::move(function), where));
      }
      const auto fused = make_emitting<ResultOf<G, Out>>(
          own, MapBody<In, ResultOf<G, Out>, Both>{
                   {std::move(node->body.function), std::move(function)}});
      return Fused(Access::make<Result>(fuse_inline(upstream_, own, node.get(), {"Map", where},
                                                    type_name<ResultOf<G, Out>>(), fused)),
                   upstream_, fused);
    } else {
      return Base::map(std::move(function), where);
    }
  }

 private:
  StreamRef upstream_;
  std::weak_ptr<Node> node_;
};

template <class T, class Time>
class StatelessOperators {
 public:
  /// Replaces each record by `function(record)`. A view in the result is copied, so a function that
  /// returns `std::string_view` makes a stream of `std::string`. The result is a `Stream`.
  template <class F>
  auto map(F function, Where where = Where::current()) const {
    static_assert(RecordFunction<F, T>, "map's function takes one record, as View<T> or auto");
    using Out = ResultOf<F, T>;
    static_assert(Record<Out>, "map's function must return a record; to only look, use inspect");
    const StreamRef input = with_room_inline(core());
    const auto node = make_emitting<Out>(input, MapBody<T, Out, F>{std::move(function)});
    return Mapped<T, F, Time>(add<Out>(input, {"Map", where}, node), input, node);
  }

  /// Keeps the records for which `predicate(record)` is true.
  template <class F>
  Stream<T, Time> filter(F predicate, Where where = Where::current()) const {
    static_assert(RecordFunction<F, T>, "filter's function takes one record, as View<T> or auto");
    return add<T>(core(), {"Filter", where},
                  make_emitting<T>(core(), FilterBody<T, F>{std::move(predicate)}));
  }

  /// Calls `function(record, Emitter<U>&)`, which gives any number of records. All that one call
  /// gives is sent at once, whatever the memory budget; for a long expansion, return a range.
  template <Record U, class F>
  Stream<U, Time> flat_map(F function, Where where = Where::current()) const {
    static_assert(std::invocable<F&, Argument<T>, Emitter<U>&>,
                  "flat_map<U>'s function takes (View<T> record, auto& out) and calls out.give");
    auto body = [each = std::move(function)](const RawBatch& batch, std::size_t first,
                                             Emitter<U>& out, auto& kernel) mutable {
      return kernel.template for_each<T>(batch, first,
                                         [&](const auto& record) { each(record, out); });
    };
    const StreamRef input = with_room_inline(core());
    return add<U>(input, {"FlatMap", where}, make_emitting<U>(input, std::move(body)));
  }

  /// Replaces each record by the items of the range `function(record)`. The range may be lazy and
  /// of any length: it is paused whenever the output is out of credit.
  template <class F>
  auto flat_map(F function, Where where = Where::current()) const {
    static_assert(RecordFunction<F, T>,
                  "flat_map's function takes one record and returns a range; for a function that "
                  "takes (record, out), name the output type: flat_map<U>");
    using Expansion = Expand<T, Time, F>;
    return self(this).template unary<typename Expansion::Out>(
        {"FlatMap", where}, Expansion(std::move(function)), Wake::never);
  }

  /// Calls `function(record)` or `function(time, record)` for each record, and passes all on.
  template <class F>
  Stream<T, Time> inspect(F function, Where where = Where::current()) const {
    static_assert(
        RecordFunction<F, T> || std::invocable<F&, const Time&, Argument<T>>,
        "inspect's function takes (record) or (time, record), the record as View<T> or auto");
    auto look = [each = std::move(function)](const Word* words, const RawBatch& batch) mutable {
      [[maybe_unused]] const Time time = decode<Time>(words);
      for (const auto& record : records_of<T>(batch)) {
        if constexpr (RecordFunction<F, T>) {
          each(record);
        } else {
          each(time, record);
        }
      }
    };
    return add<T>(core(), {"Inspect", where},
                  std::make_shared<Inspector<decltype(look)>>(std::move(look)));
  }

  /// Calls `function(time, records)` for each batch, and passes all on. `records` is a range of
  /// views, and a `std::span` for trivially copyable records.
  template <class F>
  Stream<T, Time> inspect_batch(F function, Where where = Where::current()) const {
    static_assert(std::invocable<F&, const Time&, Records<T>>,
                  "inspect_batch's function takes (time, auto records)");
    auto look = [all = std::move(function)](const Word* time, const RawBatch& batch) mutable {
      all(decode<Time>(time), records_of<T>(batch));
    };
    return add<T>(core(), {"Inspect", where},
                  std::make_shared<Inspector<decltype(look)>>(std::move(look)));
  }

 private:
  const StreamRef& core() const { return Access::core(self(this)); }

  template <class U>
  static Stream<U, Time> add(const StreamRef& input, Name name,
                             const std::shared_ptr<InlineOperator>& reader) {
    return Access::make<Stream<U, Time>>(
        add_inline(input, std::move(name), type_name<U>(), reader));
  }
};

}  // namespace detail
}  // namespace millrace
