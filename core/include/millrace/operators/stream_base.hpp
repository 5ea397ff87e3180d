// What the families of operators share. Each family is a base class of `Stream`, in its own file.
#pragma once

#include <millrace/dataflow/ports.hpp>
#include <millrace/dataflow/worker.hpp>

namespace millrace {

template <Record T, Timestamp Time = Epoch>
class Stream;

namespace detail {

using Where = std::source_location;

/// How operators get at the untyped insides of streams and scopes.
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

/// The stream that a family of operators is a base of.
template <template <class, class> class Family, class T, class Time>
const Stream<T, Time>& self(const Family<T, Time>* family) {
  return static_cast<const Stream<T, Time>&>(*family);
}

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
