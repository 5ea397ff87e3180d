// Operators with logic of your own, for the common shapes. `OperatorBuilder` covers the others, and
// says when logic runs. Logic may return true to be kept alive after its inputs have ended.
#pragma once

#include <millrace/dataflow/notifications.hpp>
#include <millrace/operators/operator_builder.hpp>

namespace millrace::detail {

template <class T, class Time>
class GenericOperators {
 public:
  /// One input and one output: `logic(InputPort<T, Time>&, OutputPort<U, Time>&)`.
  template <Record U, class F>
  Stream<U, Time> unary(Name name, F logic, Wake wake = Wake::always) const {
    static_assert(std::invocable<F&, InputPort<T, Time>&, OutputPort<U, Time>&>,
                  "unary's logic takes (auto& input, auto& output)");
    OperatorBuilder<Time> builder(self(this).scope(), std::move(name));
    auto& input = builder.input(self(this), wake);
    auto output = builder.template output<U>();
    builder.build([&input, &port = output.port, run = std::move(logic)]() mutable {
      return run(input, port);
    });
    return output.stream;
  }

  /// Two inputs and one output: `logic(first, second, output)`.
  template <Record U, Record T2, class F>
  Stream<U, Time> binary(const Stream<T2, Time>& other, Name name, F logic,
                         Wake wake = Wake::always) const {
    static_assert(
        std::invocable<F&, InputPort<T, Time>&, InputPort<T2, Time>&, OutputPort<U, Time>&>,
        "binary's logic takes (auto& first, auto& second, auto& output)");
    OperatorBuilder<Time> builder(self(this).scope(), std::move(name));
    auto& first = builder.input(self(this), wake);
    auto& second = builder.input(other, wake);
    auto output = builder.template output<U>();
    builder.build([&first, &second, &port = output.port, run = std::move(logic)]() mutable {
      return run(first, second, port);
    });
    return output.stream;
  }

  /// One input and no output: `logic(InputPort<T, Time>&)`.
  template <class F>
  void sink(Name name, F logic, Wake wake = Wake::always) const {
    static_assert(std::invocable<F&, InputPort<T, Time>&>, "sink's logic takes (auto& input)");
    OperatorBuilder<Time> builder(self(this).scope(), std::move(name));
    auto& input = builder.input(self(this), wake);
    builder.build([&input, run = std::move(logic)]() mutable { return run(input); });
  }
};

}  // namespace millrace::detail
