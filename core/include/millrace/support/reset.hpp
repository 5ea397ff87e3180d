// Emptying state that is used again.
#pragma once

namespace millrace::detail {

/// Leaves `state` as a new one, but with its memory if it has `clear()`.
template <class State>
void reset(State& state) {
  if constexpr (requires { state.clear(); }) {
    state.clear();
  } else {
    state = State{};
  }
}

}  // namespace millrace::detail
