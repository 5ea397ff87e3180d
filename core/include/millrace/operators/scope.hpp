// Scopes: where streams start, loops are closed and other scopes nest.
#pragma once

#include <millrace/operators/feeder.hpp>
#include <millrace/operators/input.hpp>
#include <millrace/operators/replay.hpp>
#include <millrace/operators/sources.hpp>
#include <millrace/operators/unordered_input.hpp>

namespace millrace {

/// A loop's back edge, from `Scope::feedback`.
template <Record T, Timestamp Time = Epoch>
class Feedback {
 public:
  /// What has gone round, at its later time.
  [[nodiscard]] Stream<T, Time> stream() const {
    return detail::Access::make<Stream<T, Time>>(relay_.output);
  }

  /// Sends `records` round. Call it once. A record whose time would overflow is dropped.
  void connect(const Stream<T, Time>& records) const {
    const detail::ScopeCore& scope = relay_.output->scope;
    if (!scope.building().graph.nodes[relay_.output->node].inputs.empty()) {
      detail::fail_port(relay_.edge->consumer(), "is connected already; concat the streams first");
    }
    detail::feed(scope, *relay_.edge, detail::Access::core(records));
  }

 private:
  friend class Scope<Time>;
  explicit Feedback(detail::Relay relay) : relay_(std::move(relay)) {}

  detail::Relay relay_;
};

/// A part of a dataflow whose streams share one type of time. It is a handle for building the
/// graph, valid only while that is built. `Worker::dataflow` makes the outermost one.
template <Timestamp Time>
class Scope : public detail::SourceOperators<Time>, public detail::ReplayOperators<Time> {
 public:
  /// The type of its streams' times.
  using time_type = Time;

  /// The worker that is building it.
  [[nodiscard]] Worker& worker() const { return core_.flow->worker(); }
  /// This worker's number, from 0.
  [[nodiscard]] std::size_t index() const { return worker().index(); }
  /// The number of workers.
  [[nodiscard]] std::size_t peers() const { return worker().peers(); }

  /// The stream of what is sent to `input`, on each worker.
  template <Record T>
  Stream<T, Time> from(Input<T, Time>& input,
                       detail::Where where = detail::Where::current()) const {
    auto core =
        detail::InputCore::attach(input.state_, core_, {"Input", where}, detail::type_name<T>());
    input.state_->start();
    return detail::Access::make<Stream<T, Time>>(std::move(core));
  }

  /// The same for an input that has several times open at once.
  template <Record T>
  Stream<T, Time> from(UnorderedInput<T, Time>& input,
                       detail::Where where = detail::Where::current()) const {
    return detail::Access::make<Stream<T, Time>>(input.attach(core_, {"UnorderedInput", where}));
  }

  /// The stream of what another thread sends to `feeder`. A worker with nothing to feed closes it.
  template <Record T>
  Stream<T, Time> from(Feeder<T, Time>& feeder,
                       detail::Where where = detail::Where::current()) const {
    return feeder.attach(*this, {"Feeder", where});
  }

  /// The records and the frontier of the stream that other programs publish as `name`. Each of its
  /// lanes is read by one worker, in place. If a publisher dies, the dataflow finishes with what
  /// was sent and then fails.
  template <Record T>
  Stream<T, Time> subscribe(std::string_view name,
                            detail::Where where = detail::Where::current()) const {
    return detail::NamedStreams<T, Time>::subscribe(core_, name, {}, where);
  }
  /// The same, with options.
  template <Record T>
  Stream<T, Time> subscribe(std::string_view name, const SubscribeOptions& options,
                            detail::Where where = detail::Where::current()) const {
    return detail::NamedStreams<T, Time>::subscribe(core_, name, options, where);
  }

  /// An operator with no input: `logic(Capability<Time>&, OutputPort<T, Time>&)`. The capability
  /// starts at the minimum time. For as long as the logic keeps it, it must ask for its next run
  /// through `output.activator()`, unless it returns because `output.throttled()`.
  template <Record T, class F>
  Stream<T, Time> source(Name name, F logic) const {
    static_assert(std::invocable<F&, Capability<Time>&, OutputPort<T, Time>&>,
                  "source's logic takes (auto& capability, auto& output)");
    OperatorBuilder<Time> builder(*this, std::move(name));
    auto output = builder.template output<T>();
    builder.build([capability = builder.capability(output.port), &port = output.port,
                   run = std::move(logic)]() mutable {
      if (capability) {
        run(capability, port);
      }
    });
    return output.stream;
  }

  /// The records of any number of streams; of none, an empty stream.
  template <Record T>
  Stream<T, Time> concat(const std::vector<Stream<T, Time>>& streams,
                         detail::Where where = detail::Where::current()) const {
    std::vector<detail::StreamRef> inputs;
    for (const auto& stream : streams) {
      inputs.push_back(detail::Access::core(stream));
    }
    return detail::Access::make<Stream<T, Time>>(
        detail::concatenate(core_, inputs, {"Concat", where}, detail::type_name<T>()));
  }

  /// A back edge that adds `delay` to the time of each record that goes round.
  template <Record T>
  Feedback<T, Time> feedback(const Summary<Time>& delay,
                             detail::Where where = detail::Where::current()) const {
    return Feedback<T, Time>(detail::add_feedback(core_, {"Feedback", where},
                                                  detail::type_name<T>(), detail::merge_for<T>(),
                                                  std::make_unique<detail::Advance<Time>>(delay)));
  }

  /// Returns `build(inner)`, where `inner` is a scope whose time is this one's paired with a
  /// `Counter`, as a `Product` or as `Lexicographic`.
  template <Timestamp Counter = std::uint32_t, template <class, class> class Order = Product,
            class Build>
  auto nested(const Name& name, Build&& build) const {
    using Inner = Order<Time, Counter>;
    static_assert(Timestamp<Inner>, "scopes are nested too deeply: a time has at most 512 bytes");
    static_assert(std::invocable<Build&, Scope<Inner>&>,
                  "a scope is built by a function of (auto& scope)");
    auto inner = detail::Access::make<Scope<Inner>>(core_.nest(name, detail::kDomain<Inner>));
    return build(inner);
  }

  /// Returns `build(inner)`, where `inner` is a scope with the same time. It costs nothing to run.
  template <std::invocable<Scope&> Build>
  auto region(const Name& name, Build&& build) const {
    Scope inner(core_.nest(name, detail::kDomain<Time>));
    return build(inner);
  }

  /// Brings a stream in from the scope around this one. In a nested scope its counter starts at
  /// the minimum.
  template <Record T, Timestamp Outer>
  Stream<T, Time> enter(const Stream<T, Outer>& stream,
                        detail::Where where = detail::Where::current()) const {
    std::unique_ptr<detail::TimeMap> map;
    if constexpr (!std::same_as<Outer, Time>) {
      static_assert(
          requires(Time time) { requires std::same_as<decltype(time.outer), Outer>; },
          "a stream enters one scope at a time");
      map = std::make_unique<detail::Enter<Time>>();
    }
    return detail::Access::make<Stream<T, Time>>(
        detail::cross_scope(detail::Access::core(stream), core_, true, std::move(map), where));
  }

 private:
  friend struct detail::Access;
  friend class Worker;

  explicit Scope(detail::ScopeCore core) : core_(std::move(core)) {}

  detail::ScopeCore core_;
};

}  // namespace millrace
