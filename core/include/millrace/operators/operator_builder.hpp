// Operators with any number of inputs and outputs.
#pragma once

#include <millrace/operators/checkpoint_hooks.hpp>
#include <millrace/state/saved_forms.hpp>

namespace millrace {
namespace detail {

/// The part of an `OperatorBuilder` that needs no types.
class BuilderCore {
 public:
  BuilderCore(const ScopeCore& scope, Name name);
  BuilderCore(const BuilderCore&) = delete;
  BuilderCore& operator=(const BuilderCore&) = delete;
  ~BuilderCore();

  [[nodiscard]] Operator& own() const { return *operator_; }
  /// Throws once it has been built.
  Operator& unbuilt() const;
  Edge& add_input(const StreamRef& stream, Wake wake, Merge merge);
  [[nodiscard]] Location add_location() const;
  // These take over the object that they are given.
  StreamRef add_output(OutputCore& output, std::string_view type);
  void add_state(NamedState* state, std::string_view name);
  void build(Logic* logic, bool is_const);
  /// With no `delay`, there is no path.
  void connect(const Edge& from, OutputCore& to, std::unique_ptr<TimeMap> delay);
  void add_initial_capability(const OutputCore& output) const;

 private:
  ScopeCore scope_;
  Operator* operator_;
  Vec<std::unique_ptr<TimeMap>> delays_;
};

template <class F>
struct FunctionLogic final : Logic {
  explicit FunctionLogic(F&& given) : function(std::move(given)) {}
  bool run() override {
    if constexpr (std::is_void_v<decltype(function())>) {
      function();
      return false;
    } else {
      return function();
    }
  }
  F function;
};

}  // namespace detail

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
      : core_(detail::Access::core(scope), std::move(name)) {}
  OperatorBuilder(const OperatorBuilder&) = delete;
  OperatorBuilder& operator=(const OperatorBuilder&) = delete;

  /// A new input, which reads this worker's part of `stream`.
  template <Record T>
  InputPort<T, Time>& input(const Stream<T, Time>& stream, Wake wake = Wake::always) {
    detail::Edge& edge =
        core_.add_input(detail::Access::core(stream), wake, detail::merge_for<T>());
    using Port = InputPort<T, Time>;
    static_assert(sizeof(Port) <= sizeof(edge.port_storage) &&
                  std::is_trivially_destructible_v<Port>);
    return *::new (edge.port_storage.data()) Port(edge);
  }

  /// A new output. Unless `connect` says otherwise, each input reaches it with no delay.
  template <Record T>
  Output<T> output() {
    auto& port = OutputPort<T, Time>::make(core_.own(), core_.add_location());
    return {port, detail::Access::make<Stream<T, Time>>(
                      core_.add_output(port.core(), detail::type_name<T>()))};
  }

  /// A new `S`, made of `args`, which the operator owns. The runtime knows it by `name`, which no
  /// other state of this operator may have: `Worker::states` lists it, and `millrace top` shows its
  /// size. It is destroyed just before the logic.
  ///
  /// A checkpoint saves it for this worker, so the number of workers cannot change unless it is
  /// empty.
  template <kit::Sized S, class... Args>
  S& state(std::string_view name, Args&&... args) {
    return keep(listed_state<S>(name, std::forward<Args>(args)...), name,
                detail::Spread::same_worker);
  }

  /// The same for a `kit::Table`, a map or a set, or for one of those at each open time, whose keys
  /// are those that `exchange_by` brings to this worker. After a checkpoint, each key goes to its
  /// worker among any number.
  template <kit::Sized S, class... Args>
  S& state_by_key(std::string_view name, Args&&... args) {
    static_assert(detail::KeeperOf<S>::type::kKeyed,
                  "state_by_key takes a kit::Table, a map or a set, or a Notifications or "
                  "kit::PerTime of one");
    return keep(listed_state<S>(name, std::forward<Args>(args)...), name, detail::Spread::by_key);
  }

  /// @private For the runtime: a state that its operator saves in a way of its own.
  template <class S, class... Args>
  S& listed_state(std::string_view name, Args&&... args) {
    auto* const named = new detail::NamedStateOf<S>(std::forward<Args>(args)...);
    core_.add_state(named, name);
    return named->state;
  }
  /// @private For the runtime.
  [[nodiscard]] detail::Operator& own() const { return core_.own(); }

  /// Promises that what arrives at `from` leads to nothing at `to` before `delay` has been added
  /// to its time; with `std::nullopt`, to nothing at all.
  template <Record T, Record U>
  void connect(const InputPort<T, Time>& from, OutputPort<U, Time>& to,
               const std::optional<Summary<Time>>& delay) {
    core_.connect(from.edge(), to.core(),
                  delay ? std::make_unique<detail::Advance<Time>>(*delay) : nullptr);
  }

  /// A capability for the minimum time. Every worker must ask for the same ones.
  template <Record T>
  [[nodiscard]] Capability<Time> capability(OutputPort<T, Time>& port) {
    core_.add_initial_capability(port.core());
    return detail::CapabilityAccess::make<Time>(port.core(), TimestampTraits<Time>::minimum(),
                                                true);
  }

  /// Runs the operator again, at once or by a timer.
  [[nodiscard]] Activator activator() const { return core_.own().activator; }
  /// Runs it from another thread. Input that it leaves unread then keeps its senders waiting.
  [[nodiscard]] RemoteActivator remote_activator() const {
    core_.own().waits_for_outside = true;
    return core_.own().activator.remote();
  }

  /// Ends the declaration. `logic()` is one run; it may return true to be kept alive regardless.
  /// A dataflow that takes checkpoints refuses logic that is `mutable`.
  template <std::invocable F>
  void build(F logic) {
    core_.build(new detail::FunctionLogic<F>(std::move(logic)), std::invocable<const F&>);
  }

 private:
  template <class S>
  S& keep(S& state, std::string_view name, detail::Spread spread) {
    detail::keep_state<Time>(own(), {name, own().reach, {}, spread},
                             typename detail::KeeperOf<S>::type{state, own()});
    return state;
  }

  detail::BuilderCore core_;
};

}  // namespace millrace
