// Operators with any number of inputs and outputs.
#pragma once

#include <millrace/operators/stream_base.hpp>

namespace millrace {

/// Declares an operator's ports and then gives it its logic.
///
/// The operator runs once at the start, and then when a batch arrives, a frontier moves or it is
/// activated. It is destroyed after a run that finds its inputs ended and leaves it no capability.
template <Timestamp Time = Epoch>
class OperatorBuilder {
 public:
  /// An output, and the stream of what is sent on it.
  template <Record T>
  struct Output {
    OutputPort<T, Time>& port;  ///< For the logic to send on.
    Stream<T, Time> stream;     ///< For other operators to read.
  };

  /// Starts an operator in `scope`. `build` must follow.
  OperatorBuilder(const Scope<Time>& scope, Name name)
      : scope_(detail::Access::core(scope)),
        operator_(&detail::add_operator(scope_, std::move(name))) {}
  OperatorBuilder(const OperatorBuilder&) = delete;
  OperatorBuilder& operator=(const OperatorBuilder&) = delete;

  /// A new input, which reads this worker's part of `stream`.
  template <Record T>
  InputPort<T, Time>& input(const Stream<T, Time>& stream, Wake wake = Wake::always) {
    detail::Edge& edge = detail::add_input(scope_, unbuilt());
    edge.wake = wake;
    edge.merge = detail::merge_for<T>();
    detail::feed(scope_, edge, detail::Access::core(stream));
    using Port = InputPort<T, Time>;
    static_assert(sizeof(Port) <= sizeof(edge.port_storage) &&
                  std::is_trivially_destructible_v<Port>);
    return *::new (edge.port_storage.data()) Port(edge);
  }

  /// A new output. Unless `connect` says otherwise, each input reaches it with no delay.
  template <Record T>
  Output<T> output() {
    auto* port = new OutputPort<T, Time>(unbuilt(), scope_.add_location(operator_->node));
    std::unique_ptr<detail::OutputBase> owned(port);
    paths_.push_back(&port->paths_);
    return {*port, detail::Access::make<Stream<T, Time>>(
                       detail::add_output(scope_, std::move(owned), detail::type_name<T>()))};
  }

  /// Promises that what arrives at `from` leads to nothing at `to` before `delay` has been added
  /// to its time; with `std::nullopt`, to nothing at all.
  template <Record T, Record U>
  void connect(const InputPort<T, Time>& from, OutputPort<U, Time>& to,
               const std::optional<Summary<Time>>& delay) {
    if (&from.edge_->consumer() != &unbuilt() || &to.owner() != operator_) {
      detail::fail_port(*operator_, "can connect only its own ports");
    }
    if (to.paths_.size() <= from.edge_->port()) {
      to.paths_.resize(from.edge_->port() + 1, Summary<Time>{});
    }
    to.paths_[from.edge_->port()] = delay;
  }

  /// A capability for the minimum time. Every worker must ask for the same ones.
  template <Record T>
  [[nodiscard]] Capability<Time> capability(OutputPort<T, Time>& port) {
    if (&port.owner() != &unbuilt()) {
      detail::fail_port(*operator_, "can have capabilities only for its own outputs");
    }
    scope_.building().add_initial_capability(port.location());
    return detail::CapabilityAccess::make<Time>(port, TimestampTraits<Time>::minimum(), true);
  }

  /// Runs the operator again, at once or by a timer.
  [[nodiscard]] Activator activator() const { return operator_->activator; }
  /// Runs it from another thread. Input that it leaves unread then keeps its senders waiting.
  [[nodiscard]] RemoteActivator remote_activator() const {
    operator_->waits_for_outside = true;
    return operator_->activator.remote();
  }

  /// Ends the declaration. `logic()` is one run; it may return true to be kept alive regardless.
  template <std::invocable F>
  void build(F logic) {
    struct Function final : detail::Logic {
      explicit Function(F&& given) : function(std::move(given)) {}
      bool run() override {
        if constexpr (std::is_void_v<std::invoke_result_t<F&>>) {
          function();
          return false;
        } else {
          return function();
        }
      }
      F function;
    };
    add_paths();
    operator_->logic = std::make_unique<Function>(std::move(logic));
  }

 private:
  detail::Operator& unbuilt() const {
    static_cast<void>(scope_.building());
    if (operator_->logic) {
      detail::fail_port(*operator_, "was built already; declare everything before build");
    }
    return *operator_;
  }

  void add_paths() {
    for (std::size_t i = 0; i < unbuilt().inputs.size(); ++i) {
      for (std::size_t o = 0; o < paths_.size(); ++o) {
        const bool declared = i < paths_[o]->size();
        if (!declared || (*paths_[o])[i]) {
          scope_.flow->add_path(
              operator_->inputs[i]->location(), operator_->outputs[o]->location(),
              declared ? std::make_unique<detail::Advance<Time>>(*(*paths_[o])[i]) : nullptr);
        }
      }
    }
  }

  detail::ScopeCore scope_;
  detail::Operator* operator_;
  detail::SmallVec<const detail::Vec<std::optional<Summary<Time>>>*> paths_;
};

}  // namespace millrace
