// What the built-in operators share. Each is a function, to which a method of `Stream` or `Scope`
// forwards.
#pragma once

#include <millrace/dataflow/ports.hpp>
#include <millrace/operators/worker.hpp>

namespace millrace {

template <Record T, Timestamp Time = Epoch>
class Stream;

namespace detail {

using Where = std::source_location;

/// How the runtime's own operators get at the untyped insides of streams and scopes.
struct Access {
  template <class Handle>
  static const auto& core(const Handle& handle) {
    return handle.core_;
  }
  template <class Handle, class Core>
  static Handle make(Core core) {
    return Handle(std::move(core));
  }
};

/// What a function of one record is called with.
template <class T>
using Argument = std::conditional_t<Columnar<T>, View<T>, const T&>;

/// A function that can be called with a view of a `T`. Take `View<T>` or `auto`, not `T`, where the
/// two differ.
template <class F, class T>
concept RecordFunction = std::invocable<F&, Argument<T>>;

/// What such a function returns, as a record.
template <class F, class T>
using ResultOf = Owned<std::invoke_result_t<F&, Argument<T>>>;

}  // namespace detail
}  // namespace millrace
