// Map, filter, inspect and flat_map.
#pragma once

#include <millrace/operators/expand.hpp>
#include <millrace/operators/generic.hpp>
#include <millrace/operators/inlined.hpp>
#include <millrace/simd/select.hpp>

namespace millrace::detail {

template <class In, class Out, class F>
struct MapLogic {
  F function;
  Simd level = simd_level();

  std::size_t operator()(const auto& /*time*/, Records<In> records, Emitter<Out>& out) {
    if constexpr (Flat<In> && Flat<Out>) {
      std::size_t done = 0;
      do {
        const std::span<Out> room = out.core().template room<Out>(records.size() - done);
        transform(level, records.data() + done, room.size(), room.data(), function);
        out.core().filler->template filled<Out>(room.size());
        done += room.size();
      } while (done != records.size() && !out.throttled());
      return done;
    } else {
      return until_throttled(records, out, [&](const auto& record) { out.give(function(record)); });
    }
  }
};

template <class T, class F>
struct FilterLogic {
  F predicate;
  Simd level = simd_level();
  SelectKernel select = select_kernel(sizeof(T));

  void operator()(const auto& /*time*/, Records<T> records, Emitter<T>& out) {
    if constexpr (Flat<T> && kHasSelectKernel<T>) {
      auto tag = [this](const T& record) -> std::uint8_t { return predicate(record) ? 1 : 0; };
      alignas(64) std::array<std::uint8_t, kTagRun> tags;
      while (!records.empty()) {
        const std::span<T> room = out.core().template room<T>(std::min(records.size(), kTagRun));
        transform(level, records.data(), room.size(), tags.data(), tag);
        out.core().filler->template filled<T>(
            select(records.data(), tags.data(), room.size(), 1, room.data()));
        records = records.subspan(room.size());
      }
    } else {
      for (const auto& record : records) {
        if (predicate(record)) {
          out.give(pass_on<T>(*out.core().batch, record));
        }
      }
    }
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
  using Node = Inlined<In, Out, Time, MapLogic<In, Out, F>>;

 public:
  Mapped(const Base& stream, StreamRef upstream = {}, std::weak_ptr<InlineOperator> node = {})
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
      const std::shared_ptr<InlineOperator> node = node_.lock();
      if (!node || !node->readers.empty() || !own.unique()) {
        return Fused(Base::map(std::move(function), where));
      }
      require_const<G, Argument<Out>>(this->scope(), "Map", where);
      using Logic = MapLogic<In, ResultOf<G, Out>, Both>;
      const auto fused = detail::share(new Inlined<In, ResultOf<G, Out>, Time, Logic>(
          *own, Logic{{std::move(static_cast<Node&>(*node).logic.function), std::move(function)}}));
      return Fused(Access::make<Result>(fuse_inline(upstream_, own, node.get(), {"Map", where},
                                                    type_name<ResultOf<G, Out>>(), fused)),
                   upstream_, fused);
    } else {
      return Base::map(std::move(function), where);
    }
  }

 private:
  StreamRef upstream_;
  std::weak_ptr<InlineOperator> node_;
};

template <class T, class Time, class F>
auto add_map(const Stream<T, Time>& stream, F function, Where where) {
  static_assert(RecordFunction<F, T>, "map's function takes one record, as View<T> or auto");
  using Out = ResultOf<F, T>;
  static_assert(Record<Out>, "map's function must return a record; to only look, use inspect");
  require_const<F, Argument<T>>(stream.scope(), "Map", where);
  using Logic = MapLogic<T, Out, F>;
  const StreamRef input = with_room_inline(Access::core(stream));
  const auto node =
      detail::share(new Inlined<T, Out, Time, Logic>(*input, Logic{std::move(function)}));
  return Mapped<T, F, Time>(
      Access::make<Stream<Out, Time>>(add_inline(input, {"Map", where}, type_name<Out>(), node)),
      input, node);
}

template <class T, class Time, class F>
Stream<T, Time> add_filter(const Stream<T, Time>& input, F predicate, Where where) {
  static_assert(RecordFunction<F, T>, "filter's function takes one record, as View<T> or auto");
  require_const<F, Argument<T>>(input.scope(), "Filter", where);
  return detail::add_inlined<T>(input, {"Filter", where}, FilterLogic<T, F>{std::move(predicate)});
}

template <class U, class T, class Time, class F>
Stream<U, Time> add_flat_map(const Stream<T, Time>& input, F function, Where where) {
  static_assert(std::invocable<F&, Argument<T>, Emitter<U>&>,
                "flat_map<U>'s function takes (View<T> record, auto& out) and calls out.give");
  require_const<F, Argument<T>, Emitter<U>&>(input.scope(), "FlatMap", where);
  return detail::add_inlined<U>(
      input, {"FlatMap", where},
      [each = std::move(function)](const Time&, Records<T> records, Emitter<U>& out) mutable {
        return until_throttled(records, out, [&](const auto& record) { each(record, out); });
      });
}

template <class T, class Time, class F>
auto add_expansion(const Stream<T, Time>& input, F function, Where where) {
  static_assert(RecordFunction<F, T>,
                "flat_map's function takes one record and returns a range; for a function that "
                "takes (record, out), name the output type: flat_map<U>");
  require_const<F, Argument<T>>(input.scope(), "FlatMap", where);
  using Expansion = Expand<T, Time, F>;
  return keeps_nothing(input.template unary<typename Expansion::Out>(
      {"FlatMap", where}, Expansion(std::move(function)), Wake::never));
}

template <class T, class Time, class F>
Stream<T, Time> add_batch_inspector(const Stream<T, Time>& input, F function, Where where) {
  static_assert(std::invocable<F&, const Time&, Records<T>>,
                "inspect_batch's function takes (time, auto records)");
  auto look = [all = std::move(function)](const Word* time, const RawBatch& batch) mutable {
    all(decode<Time>(time), records_of<T>(batch));
  };
  return Access::make<Stream<T, Time>>(
      add_inline(Access::core(input), {"Inspect", where}, type_name<T>(),
                 detail::share(new Inspector<decltype(look)>(std::move(look)))));
}

template <class T, class Time, class F>
Stream<T, Time> add_inspector(const Stream<T, Time>& input, F function, Where where) {
  static_assert(
      RecordFunction<F, T> || std::invocable<F&, const Time&, Argument<T>>,
      "inspect's function takes (record) or (time, record), the record as View<T> or auto");
  auto look = [each = std::move(function)]([[maybe_unused]] const Time& time,
                                           Records<T> records) mutable {
    for (const auto& record : records) {
      if constexpr (RecordFunction<F, T>) {
        each(record);
      } else {
        each(time, record);
      }
    }
  };
  return add_batch_inspector(input, std::move(look), where);
}

}  // namespace millrace::detail
