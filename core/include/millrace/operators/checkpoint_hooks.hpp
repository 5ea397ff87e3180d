// What built-in operators need for checkpoints, beyond the public kit.
#pragma once

#include <millrace/operators/stream_base.hpp>

namespace millrace::detail {

Operator& operator_of(auto& output) { return output.core().owner(); }

/// The operator that sends `stream`, which must be a scheduled one.
template <class T, class Time>
Operator& operator_of_stream(const Stream<T, Time>& stream) {
  return *Access::core(stream)->producers[0];
}

/// Whether a checkpoint waits for the dataflow to drain.
bool is_paused(auto& output) { return operator_of(output).paused; }

template <class Time>
bool is_saved(const Scope<Time>& scope) {
  return is_saved(Access::core(scope));
}

template <class T, class Time>
void mark_incidental(const Stream<T, Time>& stream) {
  mark_incidental(*Access::core(stream));
}

/// A capability of the operator's first output, while it is restored and no frontier has moved.
template <class Time>
Capability<Time> restored_capability(const Operator& owner,
                                     const Time& time = TimestampTraits<Time>::minimum()) {
  return CapabilityAccess::make(*owner.outputs[0], time);
}

/// Refuses checkpoints if the user's function can change itself.
template <class F, class... Args, class Time>
void require_const(const Scope<Time>& scope, const char* name, Where where) {
  if constexpr (!std::is_empty_v<F> && !std::invocable<const F&, Args...>) {
    refuse_mutable(Access::core(scope), {name, where});
  }
}

}  // namespace millrace::detail
