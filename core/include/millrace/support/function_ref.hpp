// A borrowed callable, for callbacks that do not outlive the call they are passed to.
#pragma once

#include <concepts>
#include <type_traits>
#include <utility>

namespace millrace {

template <class Signature>
class FunctionRef;

/// Refers to a callable without owning or allocating. Use it only as a parameter.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <std::invocable<Args...> F>
    requires(!std::same_as<std::remove_cvref_t<F>, FunctionRef>)
  FunctionRef(F&& callable)  // NOLINT(bugprone-forwarding-reference-overload)
      : object_(const_cast<void*>(reinterpret_cast<const void*>(&callable))),
        call_([](void* object, Args... args) -> Result {
          return (*reinterpret_cast<std::remove_reference_t<F>*>(object))(
              std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(object_, std::forward<Args>(args)...); }

 private:
  void* object_;
  Result (*call_)(void*, Args...);
};

}  // namespace millrace
