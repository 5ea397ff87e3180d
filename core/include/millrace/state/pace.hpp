// Work that stops under backpressure, and goes on later.
#pragma once

#include <millrace/dataflow/ports.hpp>

namespace millrace::kit {

/// Tells an operator with much to send when to return. It is then run again. Make one for each run.
class Pace {
 public:
  template <Record T, Timestamp Time>
  explicit Pace(OutputPort<T, Time>& output) : owner_(&output.core().owner()) {}

  /// Ask before each piece of work. It is true when the operator's outputs are out of credit, and
  /// after 65,536 pieces. Several can be asked for at once.
  [[nodiscard]] bool pause(std::size_t pieces = 1) {
    if (left_ <= 0) [[unlikely]] {
      yield();
      return true;
    }
    left_ -= static_cast<std::ptrdiff_t>(pieces);
    return owner_->blocked();
  }

 private:
  [[gnu::noinline]] void yield() const { owner_->activator.activate(); }

  const detail::Operator* owner_;
  // Inlined readers take no credit, so this is what lets the worker's other tasklets run.
  std::ptrdiff_t left_ = std::ptrdiff_t{1} << 16;
};

}  // namespace millrace::kit
