// Routing, builders and containers of your own.
#pragma once

#include <millrace/containers/builder.hpp>
#include <millrace/operators/stream_base.hpp>

namespace millrace {

/// Turns records of type `T` into containers, as `BatchBuilder` does.
///
/// - `activate()` comes before the first of a run of records: the moment to take up storage.
/// - `give(record)` takes a view of one.
/// - `extract()` returns a full container, if there is one. It is asked after each record.
/// - `finish()` returns the others, one for each call, until there is none.
/// - `relax()` ends the run. The records of a run have one time.
///
/// A container comes as a `std::optional` or as a pointer, whose target is copied before the next
/// call and so can be used again. It is a `Batch`, or any record type.
template <class B, class T>
concept ContainerBuilder = requires(B& builder, detail::Argument<T> record) {
  builder.activate();
  builder.give(record);
  static_cast<bool>(builder.extract());
  *builder.extract();
  { builder.finish() } -> std::same_as<decltype(builder.extract())>;
  builder.relax();
};

namespace detail {

template <class Container>
struct ContainedRecord {
  using type = Container;
};
template <class T>
struct ContainedRecord<Batch<T>> {
  using type = T;
};

/// Has a builder for each worker that it has sent to. All are relaxed between activations.
template <class T, class Time, class Choose, class Make>
class BuildingRouter final : public Receiver, private Flushable {
  using Builder = std::invoke_result_t<Make&, BufferSource&>;
  static_assert(ContainerBuilder<Builder, T>,
                "a builder has activate(), give(record), extract(), finish() and relax()");
  using Container = std::remove_cvref_t<decltype(*std::declval<Builder&>().extract())>;

 public:
  using Out = typename ContainedRecord<Container>::type;

  BuildingRouter(Edge& edge, Choose&& choose, Make&& make)
      : edge_(&edge),
        fabric_(&fabric_of(edge)),
        choose_(std::move(choose)),
        make_(std::move(make)),
        lanes_(fabric_->peers()) {}

  void push(const Word* time, const RawBatch& batch) override {
    if (const Time now = decode<Time>(time); now != time_) {
      flush();
      time_ = now;
    }
    flush_later(*edge_, *this);
    for (const auto& record : records_of<T>(batch)) {
      const auto to = [&](std::size_t worker) {
        Builder& builder = active_builder(worker);
        builder.give(record);
        while (auto full = builder.extract()) {
          put(worker, *full);
        }
      };
      choose_(record, FunctionRef<void(std::size_t)>(to));
    }
  }

 private:
  struct Lane {
    std::unique_ptr<Builder> builder;
    Filler<Out> containers;
    bool active = false;
  };

  Builder& active_builder(std::size_t worker) {
    if (worker >= lanes_.size()) [[unlikely]] {
      fail("route's function named a worker that does not exist: an index must be below peers()");
    }
    Lane& lane = lanes_[worker];
    if (!std::exchange(lane.active, true)) {
      if (!lane.builder) {
        lane.builder.reset(new Builder(make_(fabric_->pool())));  // It may be immovable.
      }
      lane.builder->activate();
    }
    return *lane.builder;
  }

  void put(std::size_t worker, auto& container) {
    if constexpr (std::same_as<Container, Batch<Out>>) {
      const std::size_t count = container.size();
      ship(worker, {std::move(container).buffer(), count});
    } else {
      lanes_[worker].containers.put(
          fabric_->pool(), [&](Sealed full) { ship(worker, std::move(full)); }, container);
    }
  }
  void ship(std::size_t worker, Sealed batch) {
    if (batch.count != 0) {
      edge_->send(worker, encode(time_).data(), std::move(batch));
    }
  }

  void flush() override {
    for (std::size_t worker = 0; worker < lanes_.size(); ++worker) {
      if (Lane& lane = lanes_[worker]; std::exchange(lane.active, false)) {
        while (auto rest = lane.builder->finish()) {
          put(worker, *rest);
        }
        ship(worker, lane.containers.seal());
        lane.builder->relax();
      }
    }
  }

  Edge* edge_;
  Fabric* fabric_;
  Choose choose_;
  Make make_;
  Time time_{};
  std::vector<Lane> lanes_;
};

template <class T, class Time, class F, class Make>
auto add_building_router(const Stream<T, Time>& stream, Name name, F choose, Make make) {
  constexpr bool kOwnBatches =
      !std::same_as<std::invoke_result_t<Make&, BufferSource&>, BatchBuilder<T>>;
  using Built = BuildingRouter<T, Time, F, Make>;
  using Out = typename Built::Out;
  const StreamRef& input = Access::core(stream);
  const Relay relay = add_relay(input->scope, std::move(name), type_name<Out>(),
                                kOwnBatches ? nullptr : merge_for<Out>());
  relay.edge->apart = kOwnBatches ? Edge::Apart::batches : Edge::Apart::nothing;
  feed(input->scope, *relay.edge, input,
       std::make_shared<Built>(*relay.edge, std::move(choose), std::move(make)));
  return Access::make<Stream<Out, Time>>(relay.output);
}

template <class T, class Time, class F, class Make>
auto add_route(const Stream<T, Time>& input, F choose, Make make, Where where) {
  static_assert(std::invocable<F&, Argument<T>, FunctionRef<void(std::size_t)>>,
                "route's function takes (View<T> record, auto to) and calls to(worker)");
  require_can_travel<typename BuildingRouter<T, Time, F, Make>::Out>(
      input.scope().worker().fabric());
  return add_building_router(input, {"Route", where}, std::move(choose), std::move(make));
}

template <class T, class Time, class Make>
auto add_pack(const Stream<T, Time>& input, Make make, Where where) {
  return add_building_router(
      input, {"Pack", where}, [own = input.scope().index()](const auto&, auto to) { to(own); },
      std::move(make));
}

}  // namespace detail
}  // namespace millrace
