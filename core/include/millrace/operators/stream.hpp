// Streams: the edges of a dataflow, and through their methods its operators.
#pragma once

#include <millrace/operators/capture.hpp>
#include <millrace/operators/exchange.hpp>
#include <millrace/operators/generic.hpp>
#include <millrace/operators/iterate.hpp>
#include <millrace/operators/keyed.hpp>
#include <millrace/operators/publish.hpp>
#include <millrace/operators/routing.hpp>
#include <millrace/operators/sinks.hpp>
#include <millrace/operators/split.hpp>
#include <millrace/operators/stateless.hpp>
#include <millrace/operators/watermark.hpp>

namespace millrace {

/// Records of type `T` at times of type `Time`, spread over the workers. It is a handle for
/// building a graph, valid only while that is built. It may have any number of readers.
template <Record T, Timestamp Time>
class Stream : public detail::StatelessOperators<T, Time>,
               public detail::CaptureOperators<T, Time>,
               public detail::ExchangeOperators<T, Time>,
               public detail::RoutingOperators<T, Time>,
               public detail::SplitOperators<T, Time>,
               public detail::LoopOperators<T, Time>,
               public detail::SinkOperators<T, Time>,
               public detail::KeyedOperators<T, Time>,
               public detail::WatermarkOperators<T, Time>,
               public detail::PublishOperators<T, Time>,
               public detail::GenericOperators<T, Time> {
 public:
  /// The type of its records.
  using record_type = T;
  /// The type of its times.
  using time_type = Time;

  /// The scope that it is in.
  [[nodiscard]] Scope<Time> scope() const {
    return detail::Access::make<Scope<Time>>(core_->scope);
  }

  /// The records of both streams.
  Stream concat(const Stream& other, detail::Where where = detail::Where::current()) const {
    const std::array inputs{core_, other.core_};
    return Stream(
        detail::concatenate(core_->scope, inputs, {"Concat", where}, detail::type_name<T>()));
  }

  /// Has `probe` watch this stream, and returns the stream.
  Stream probe(const Probe<Time>& probe) const {
    core_->readers_in(core_->scope);
    core_->scope.flow->add_probe(probe.state_, core_->location);
    return *this;
  }

  /// Takes the stream out to `outer`, the scope around its own. Leaving a nested scope drops the
  /// inner part of each time.
  template <Timestamp Outer>
  Stream<T, Outer> leave(const Scope<Outer>& outer,
                         detail::Where where = detail::Where::current()) const {
    std::unique_ptr<detail::TimeMap> map;
    if constexpr (!std::same_as<Outer, Time>) {
      static_assert(
          requires(Time time) { requires std::same_as<decltype(time.outer), Outer>; },
          "a stream leaves one scope at a time");
      map = std::make_unique<detail::Leave<Time>>();
    }
    return detail::Access::make<Stream<T, Outer>>(
        detail::cross_scope(core_, detail::Access::core(outer), false, std::move(map), where));
  }

 private:
  friend struct detail::Access;
  explicit Stream(detail::StreamRef core) : core_(std::move(core)) {}

  detail::StreamRef core_;
};

}  // namespace millrace
