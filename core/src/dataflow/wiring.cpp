#include <millrace/dataflow/worker_core.hpp>

#include <fmt/core.h>
#include <algorithm>

namespace millrace::detail {
namespace {

// Each inlined operator is a stack frame of the push, and of the graph's destruction.
constexpr std::uint32_t kMaxInlineDepth = 128;

class PassOn final : public InlineOperator {
 public:
  explicit PassOn(const TimeMap* map) : map_(map) {}
  void push(const Word* time, const RawBatch& batch) override {
    if (map_ == nullptr) {
      readers.push(time, batch);
    } else if (std::array<Word, kMaxTimeWords> mapped; map_->apply(time, mapped.data())) {
      readers.push(mapped.data(), batch);
    }
  }
  Buffer lend(std::size_t bytes) override { return readers.lend(bytes); }

 private:
  const TimeMap* map_;
};

class RelayLogic final : public Logic {
 public:
  explicit RelayLogic(Edge& edge) : edge_(&edge) {}
  bool run() override {
    if (edge_->remote()) {
      edge_->regroup();
    }
    while (const auto item = edge_->pull()) {
      edge_->relay(item->source, item->time.data(), item->batch);
    }
    return false;
  }

  Tee readers;

 private:
  Edge* edge_;
};

std::string_view type_of(const StreamCore& stream) {
  const auto& types = stream.scope.flow->graph.nodes[stream.node].output_types;
  return types.size() == 1 ? types[0] : "records";
}

StreamRef after(const StreamCore& input, Name name, std::string_view type, Tee& readers) {
  Dataflow& flow = input.scope.building();
  StreamRef output(input);
  output->node = flow.graph.add_node(std::move(name), input.scope.id);
  output->readers = &readers;
  ++output->inline_depth;
  flow.graph.nodes[output->node].inputs.push_back(input.node);
  flow.graph.nodes[output->node].output_types.push_back(type);
  return output;
}

}  // namespace

template class Shared<std::shared_ptr<Dataflow>>;
template class Shared<StreamCore>;

Dataflow& ScopeCore::building() const {
  if (flow == nullptr || flow->state() != FlowState::building) {
    fail("a scope or stream can be used only inside the function that builds its dataflow");
  }
  return *flow;
}

ScopeCore ScopeCore::nest(const Name& name, const TimeDomain& inner) const {
  auto& scopes = building().graph.scopes;
  scopes.push_back({name.text, id, inner.name});
  return {flow, owner, &inner, static_cast<std::uint32_t>(scopes.size() - 1),
          depth + (inner.name != domain->name ? 1 : 0)};
}

Location ScopeCore::add_location(NodeId node) const {
  return building().add_location(*domain, depth, node);
}

void ScopeCore::add_initial_capability(const OutputBase& output) const {
  building().progress.add_initial_capability(output.location());
}

Scheduler& ScopeCore::scheduler() const { return flow->worker().scheduler; }

Fabric& ScopeCore::fabric() const { return building().fabric(); }

Fabric& fabric_of(const Edge& edge) { return edge.consumer().dataflow.fabric(); }

void flush_later(const Edge& edge, Flushable& holder) {
  edge.consumer().dataflow.flush_later(holder);
}

void add_probe(const StreamCore& stream, const std::shared_ptr<ProbeState>& probe) {
  stream.readers_in(stream.scope);
  stream.scope.flow->watchers.add_probe(probe, stream.location);
}

void connect_feedback(const Relay& feedback, const StreamRef& records) {
  const ScopeCore& scope = feedback.output->scope;
  if (!scope.building().graph.nodes[feedback.output->node].inputs.empty()) {
    fail_port(feedback.edge->consumer(), "is connected already; concat the streams first");
  }
  feed(scope, *feedback.edge, records);
}

Tee& StreamCore::readers_in(const ScopeCore& expected) const {
  const Graph& graph = scope.building().graph;
  if (readers == nullptr) {
    fail(
        fmt::format("the stream of {} was moved into another map; do not move a stream that has "
                    "other readers",
                    graph.nodes[node].label()));
  }
  if (expected.flow != scope.flow || expected.id != scope.id) {
    fail(
        fmt::format("the stream of {} belongs to scope \"{}\", not \"{}\"; bring it there with "
                    "enter or leave",
                    graph.nodes[node].label(), graph.scopes[scope.id].name,
                    expected.flow->graph.scopes[expected.id].name));
  }
  return *readers;
}

StreamRef with_room_inline(const StreamRef& input) {
  if (input->inline_depth < kMaxInlineDepth) {
    return input;
  }
  const Relay relay = add_relay(input->scope, "Queue", type_of(*input));
  feed(input->scope, *relay.edge, input);
  mark_incidental(*relay.output);
  return relay.output;
}

void mark_incidental(const StreamCore& stream) {
  stream.scope.building().graph.nodes[stream.node].incidental = true;
}

bool is_saved(const ScopeCore& scope) { return scope.building().checkpoints != nullptr; }

void refuse_mutable(const ScopeCore& scope, const Name& name) {
  if (is_saved(scope)) {
    fail(
        "operator " + GraphNode{name}.label() +
        " cannot be part of a checkpoint: its function is mutable, so it may keep state that has "
        "no name. Make it const, and keep state in a state_machine or with OperatorBuilder::state");
  }
}

StreamRef add_inline(const StreamRef& input, Name name, std::string_view output_type,
                     const std::shared_ptr<InlineOperator>& reader) {
  const StreamRef source = with_room_inline(input);
  source->readers_in(source->scope).add(reader);
  return after(*source, std::move(name), output_type, reader->readers);
}

StreamRef fuse_inline(const StreamRef& upstream, const StreamRef& input, const Receiver* replaced,
                      Name name, std::string_view output_type,
                      const std::shared_ptr<InlineOperator>& reader) {
  Tee& readers = upstream->readers_in(input->scope);
  readers.remove(replaced);
  readers.add(reader);
  input->readers = nullptr;
  StreamRef output = after(*input, std::move(name), output_type, reader->readers);
  output->inline_depth = input->inline_depth;
  return output;
}

StreamRef concatenate(const ScopeCore& scope, std::span<const StreamRef> inputs, Name name,
                      std::string_view type) {
  if (inputs.empty()) {
    return add_relay(scope, std::move(name), type).output;
  }
  Dataflow& flow = scope.building();
  const auto reader = std::make_shared<PassOn>(nullptr);
  StreamRef output({scope, flow.graph.add_node(std::move(name), scope.id)});
  output->location = scope.add_location(output->node);
  output->readers = &reader->readers;
  flow.graph.nodes[output->node].output_types.push_back(type);
  for (const StreamRef& given : inputs) {
    const StreamRef input = with_room_inline(given);
    input->readers_in(scope).add(reader);
    flow.add_path(input->location, output->location);
    flow.graph.nodes[output->node].inputs.push_back(input->node);
    output->inline_depth = std::max(output->inline_depth, input->inline_depth + 1);
    std::ranges::copy(input->producers, std::back_inserter(output->producers));
  }
  auto& producers = output->producers;
  std::ranges::sort(producers, {}, &Operator::node);
  producers.resize(producers.size() - std::ranges::unique(producers).size());
  return output;
}

StreamRef cross_scope(const StreamRef& input, const ScopeCore& target, bool entering,
                      std::unique_ptr<TimeMap> map, std::source_location where) {
  Dataflow& flow = target.building();
  const ScopeCore& source = input->scope;
  const auto& scopes = flow.graph.scopes;
  if (source.flow != target.flow || source.id == target.id ||
      (entering ? scopes[target.id].parent != source.id : scopes[source.id].parent != target.id)) {
    fail(fmt::format("a stream of scope \"{}\" cannot {} \"{}\": it crosses one scope at a time",
                     source.flow->graph.scopes[source.id].name, entering ? "enter" : "leave to",
                     scopes[target.id].name));
  }
  StreamRef output = add_inline(input, {entering ? "Enter" : "Leave", where}, type_of(*input),
                                std::make_shared<PassOn>(map.get()));
  output->scope = target;
  flow.graph.nodes[output->node].scope = entering ? target.id : source.id;
  if (map) {
    const Location before = std::exchange(output->location, target.add_location(output->node));
    flow.add_path(before, output->location, std::move(map));
  }
  return output;
}

Operator& add_operator(const ScopeCore& scope, Name name) {
  Dataflow& flow = scope.building();
  return flow.add_operator(flow.graph.add_node(std::move(name), scope.id));
}

Edge& add_input(const ScopeCore& scope, Operator& consumer) {
  return scope.building().add_edge(consumer, scope.add_location(consumer.node));
}

void feed(const ScopeCore& scope, Edge& edge, const StreamRef& input,
          std::shared_ptr<Receiver> router) {
  if (router) {
    edge.accept_remote();
  }
  feed_through(scope, edge, input, std::move(router));
}

void feed_through(const ScopeCore& scope, Edge& edge, const StreamRef& input,
                  std::shared_ptr<Receiver> receiver) {
  Dataflow& flow = scope.building();
  if (Tee& readers = input->readers_in(scope); receiver) {
    readers.add(std::move(receiver));
  } else {
    readers.add(edge);
  }
  flow.add_path(input->location, edge.location());
  flow.graph.nodes[edge.consumer().node].inputs.push_back(input->node);
  edge.throttled = input->producers;
}

StreamRef add_output(const ScopeCore& scope, std::unique_ptr<OutputBase> output,
                     std::string_view type) {
  Operator& owner = output->owner();
  owner.location = output->location();
  scope.building().graph.nodes[owner.node].output_types.push_back(type);
  owner.outputs.push_back(output.get());
  Tee& readers = output.release()->readers;
  return StreamRef({scope, owner.node, owner.location, SmallVec(&owner), &readers});
}

Relay add_relay(const ScopeCore& scope, Name name, std::string_view type, Merge merge) {
  Operator& relay = add_operator(scope, std::move(name));
  Edge& edge = add_input(scope, relay);
  edge.wake = Wake::never;
  edge.merge = merge;
  auto logic = std::make_unique<RelayLogic>(edge);
  Tee& readers = logic->readers;
  relay.logic = std::move(logic);
  relay.location = edge.location();
  relay.relay = &readers;
  scope.flow->graph.nodes[relay.node].output_types.push_back(type);
  return {&edge, StreamRef({scope, relay.node, relay.location, SmallVec(&relay), &readers})};
}

}  // namespace millrace::detail
