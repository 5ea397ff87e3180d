// State that an operator has declared by name, so that the runtime can list it and tell its size.
#pragma once

#include <millrace/support/arena.hpp>

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>

namespace millrace {
namespace kit {

/// One named state of an operator on one worker, from `Worker::states`.
struct StateInfo {
  std::string dataflow;               ///< The dataflow's name.
  std::string operator_name;          ///< The operator's name.
  std::uint64_t operator_number = 0;  ///< The same on all workers.
  std::string name;                   ///< The state's name, which no other of that operator has.
  std::size_t entries = 0;            ///< Its `size()`: keys, records or the like.
  std::size_t bytes = 0;              ///< The memory that it keeps.
};

/// What an operator can declare as named state: anything with a `size()`. Its memory is `bytes()`
/// if it has that, and otherwise its items' own size. Neither may allocate.
template <class S>
concept Sized = std::is_object_v<S> && requires(const S& state) {
  { state.size() } -> std::convertible_to<std::size_t>;
};

}  // namespace kit

namespace detail {

template <class S>
std::size_t bytes_held_by(const S& state) {
  if constexpr (requires { state.bytes(); }) {
    return state.bytes();
  } else if constexpr (requires { state.capacity() * sizeof(typename S::value_type); }) {
    return state.capacity() * sizeof(typename S::value_type);
  } else if constexpr (requires { state.size() * sizeof(typename S::value_type); }) {
    return state.size() * sizeof(typename S::value_type);
  } else {
    return sizeof(S);
  }
}

/// A value in a table that tells what memory it has beyond its own size.
template <class S>
concept OwnsMemory = requires(const S& state) {
  { state.bytes() } -> std::same_as<std::size_t>;
};

template <class S>
std::size_t memory_owned_by([[maybe_unused]] const S& state) {
  if constexpr (OwnsMemory<S>) {
    return state.bytes();
  } else {
    return 0;
  }
}

struct StateSize {
  std::size_t entries = 0;
  std::size_t bytes = 0;
};

class NamedState : public Packed {
 public:
  NamedState();
  NamedState(const NamedState&) = delete;
  NamedState& operator=(const NamedState&) = delete;
  virtual ~NamedState();

  [[nodiscard]] virtual StateSize size() const = 0;

  std::string name;
  std::unique_ptr<NamedState> next;  // Of the same operator.
};

template <class S>
struct NamedStateOf final : NamedState {
  template <class... Args>
  explicit NamedStateOf(Args&&... args) : state(std::forward<Args>(args)...) {}
  [[nodiscard]] StateSize size() const override { return {state.size(), bytes_held_by(state)}; }

  S state;
};

}  // namespace detail
}  // namespace millrace
