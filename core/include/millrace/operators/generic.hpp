// Operators with logic of your own, for the common shapes. `OperatorBuilder` covers the others.
#pragma once

#include <millrace/dataflow/notifications.hpp>
#include <millrace/operators/operator_builder.hpp>

namespace millrace::detail {

/// For logic of the user's that is called from a mutable function of ours.
template <class F, class... Ports>
void note_constness(Operator& own) {
  own.reach = std::invocable<const F&, Ports&...> ? Reach::named_state : Reach::unknown;
}

/// Says of a built-in operator, which sends `stream`, that it keeps nothing once it is idle.
template <class T, class Time>
Stream<T, Time> keeps_nothing(Stream<T, Time> stream, Reach reach = Reach::one_record) {
  operator_of_stream(stream).reach = reach;
  return stream;
}

/// For logic that is its own keeper.
template <class Logic>
struct LogicKeeper {
  using Series = typename Logic::Series;

  void save(Saving& saving) { logic().save(saving); }
  void load(const Piece& piece) { logic().load(piece); }
  void restore(Notes& notes) { logic().restore(notes); }
  Logic& logic() { return static_cast<FunctionLogic<Logic>&>(*owner.logic).function; }

  const Operator& owner;
};

template <class Time, class Logic>
void build_saved(OperatorBuilder<Time>& builder, std::string settings, Logic logic) {
  keep_state<Time>(builder.own(), {"records", Reach::all_times, std::move(settings)},
                   LogicKeeper<Logic>{builder.own()});
  builder.build(std::move(logic));
}

template <class U, class T, class Time, class F>
Stream<U, Time> add_unary(const Stream<T, Time>& stream, Name name, F logic, Wake wake) {
  static_assert(std::invocable<F&, InputPort<T, Time>&, OutputPort<U, Time>&>,
                "unary's logic takes (auto& input, auto& output)");
  OperatorBuilder<Time> builder(stream.scope(), std::move(name));
  auto& input = builder.input(stream, wake);
  auto output = builder.template output<U>();
  note_constness<F, InputPort<T, Time>, OutputPort<U, Time>>(builder.own());
  builder.build(
      [&input, &port = output.port, run = std::move(logic)]() mutable { return run(input, port); });
  return output.stream;
}

template <class U, class T, class T2, class Time, class F>
Stream<U, Time> add_binary(const Stream<T, Time>& stream, const Stream<T2, Time>& other, Name name,
                           F logic, Wake wake) {
  static_assert(std::invocable<F&, InputPort<T, Time>&, InputPort<T2, Time>&, OutputPort<U, Time>&>,
                "binary's logic takes (auto& first, auto& second, auto& output)");
  OperatorBuilder<Time> builder(stream.scope(), std::move(name));
  auto& first = builder.input(stream, wake);
  auto& second = builder.input(other, wake);
  auto output = builder.template output<U>();
  note_constness<F, InputPort<T, Time>, InputPort<T2, Time>, OutputPort<U, Time>>(builder.own());
  builder.build([&first, &second, &port = output.port, run = std::move(logic)]() mutable {
    return run(first, second, port);
  });
  return output.stream;
}

template <class T, class Time, class F>
void add_sink(const Stream<T, Time>& stream, Name name, F logic, Wake wake) {
  static_assert(std::invocable<F&, InputPort<T, Time>&>, "sink's logic takes (auto& input)");
  OperatorBuilder<Time> builder(stream.scope(), std::move(name));
  auto& input = builder.input(stream, wake);
  note_constness<F, InputPort<T, Time>>(builder.own());
  builder.build([&input, run = std::move(logic)]() mutable { return run(input); });
}

template <class T, class Time, class F>
Stream<T, Time> add_source(const Scope<Time>& scope, Name name, F logic) {
  static_assert(std::invocable<F&, Capability<Time>&, OutputPort<T, Time>&>,
                "source's logic takes (auto& capability, auto& output)");
  OperatorBuilder<Time> builder(scope, std::move(name));
  auto output = builder.template output<T>();
  builder.build([capability = builder.capability(output.port), &port = output.port,
                 run = std::move(logic)]() mutable {
    if (capability) {
      run(capability, port);
    }
  });
  return output.stream;
}

}  // namespace millrace::detail
