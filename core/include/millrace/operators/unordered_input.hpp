// An input whose times open and close in any order.
#pragma once

#include <millrace/operators/input_core.hpp>

namespace millrace {

/// Like `Input`, but each record is sent at the time of a capability, and a time stays open for as
/// long as a capability for it or for an earlier one is held. It stays on its worker's thread.
template <Record T, Timestamp Time = Epoch>
class UnorderedInput {
 public:
  UnorderedInput() = default;
  UnorderedInput(UnorderedInput&&) noexcept = default;
  /// Closes the input. During an exception it makes the dataflow fail instead.
  ~UnorderedInput() {
    if (state_ && std::uncaught_exceptions() > exceptions_) {
      state_->abandon();
    } else if (state_) {
      state_->close_quietly();
    }
  }

  /// Hands over the capability for the minimum time, from which `delayed` makes all others. Call it
  /// once, after the dataflow has been built.
  [[nodiscard]] Capability<Time> take_capability() {
    if (state_->check_open() && !state_->first) {
      detail::fail("this input's first capability was taken already: copy or delay that one");
    }
    return std::move(state_->first);
  }

  /// Sends a record at the time of one of this input's capabilities, waiting as `Input::send` does.
  /// A run of records with one time travels as one batch.
  template <class... Args>
  void send(const Capability<Time>& capability, Args&&... args) {
    State& state = *state_;
    if (!state.filling || state.filling.time() != capability.time() || !state.owns(capability))
        [[unlikely]] {
      if (!state.start(capability)) {
        return;
      }
    }
    bool shipped = false;
    const auto ship = [&](const detail::Sealed& full) {
      state.ship(detail::encode(capability.time()).data(), full.raw());
      state.filling = capability;  // An operator may have sent at another time meanwhile.
      shipped = true;
    };
    state.filler.put(state, ship, std::forward<Args>(args)...);
    if (shipped || std::exchange(state.cut_short, false)) {
      state.pace(true);
    }
  }

  /// Promises that no more records come at all, and empties the capabilities that are still held.
  void close() { state_->close(); }

 private:
  friend class Scope<Time>;

  struct State final : detail::InputCore {
    void open() {
      add_initial_capability();
      first =
          detail::CapabilityAccess::make<Time>(*output_, TimestampTraits<Time>::minimum(), true);
    }

    [[nodiscard]] bool owns(const Capability<Time>& capability) const {
      return capability && detail::CapabilityAccess::output_of(capability) == output_;
    }
    /// Starts a batch. Returns false if the dataflow was cancelled.
    bool start(const Capability<Time>& capability) {
      if (!check_open()) {
        return false;
      }
      if (!owns(capability)) {
        detail::fail("this capability is empty, or belongs to another input or operator");
      }
      cut_short = !filler.empty();
      ship_rest();
      filling = capability;
      return true;
    }

    void ship_rest() override {
      const Capability<Time> held = std::move(filling);
      if (const detail::Sealed batch = filler.seal(); batch.count != 0) {
        ship(detail::encode(held.time()).data(), batch.raw());
      }
    }
    void release() override {
      filler.seal();
      while (output_ != nullptr && output_->capabilities() != nullptr) {
        auto& link = *const_cast<detail::CapabilityLink*>(output_->capabilities());
        output_->unlink(link);
        output_->update(link.time, -1);
      }
    }

    detail::Filler<T> filler;
    Capability<Time> first;
    Capability<Time> filling;  // Holds the time of the records in `filler`.
    bool cut_short = false;
  };

  detail::StreamRef attach(const detail::ScopeCore& scope, Name name) {
    auto stream = detail::InputCore::attach(state_, scope, std::move(name), detail::type_name<T>());
    state_->open();
    return stream;
  }

  std::shared_ptr<State> state_ = std::make_shared<State>();
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace millrace
