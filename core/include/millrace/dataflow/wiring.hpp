// Building a graph without its types. All of this is in use only while a dataflow is being built.
#pragma once

#include <millrace/dataflow/operator.hpp>
#include <millrace/dataflow/probe.hpp>
#include <millrace/support/shared.hpp>

namespace millrace::detail {

extern template class Shared<std::shared_ptr<Dataflow>>;

struct ScopeCore {
  Dataflow* flow = nullptr;
  Shared<std::shared_ptr<Dataflow>> owner;  // So that a handle that is kept too long can say so.
  const TimeDomain* domain = nullptr;
  std::uint32_t id = 0;
  std::uint32_t depth = 0;

  /// Throws once the dataflow has been built.
  [[nodiscard]] Dataflow& building() const;
  [[nodiscard]] ScopeCore nest(const Name& name, const TimeDomain& inner) const;
  [[nodiscard]] Location add_location(NodeId node) const;
  /// Every worker must add the same.
  void add_initial_capability(const OutputBase& output) const;
  [[nodiscard]] Scheduler& scheduler() const;
  /// Throws as `building` does.
  [[nodiscard]] Fabric& fabric() const;
};

struct StreamCore {
  ScopeCore scope;
  NodeId node = 0;
  Location location = 0;  // Whose frontier is the stream's.
  /// The scheduled operators whose pushes reach it.
  SmallVec<Operator*> producers;
  Tee* readers = nullptr;  // Null once it has been fused into the next operator.
  std::uint32_t inline_depth = 0;

  /// Throws if the stream cannot get another reader, or is not in `expected`.
  Tee& readers_in(const ScopeCore& expected) const;
};

extern template class Shared<StreamCore>;
using StreamRef = Shared<StreamCore>;

Fabric& fabric_of(const Edge& edge);
/// Has the edge's dataflow flush `holder` before it next harvests progress.
void flush_later(const Edge& edge, Flushable& holder);

void add_probe(const StreamCore& stream, const std::shared_ptr<ProbeState>& probe);

/// Adds a reader that runs on the push path, and returns its output.
StreamRef add_inline(const StreamRef& input, Name name, std::string_view output_type,
                     const std::shared_ptr<InlineOperator>& reader);
/// The same for a reader of `upstream` that does the work of `replaced` too, and takes its place.
StreamRef fuse_inline(const StreamRef& upstream, const StreamRef& input, const Receiver* replaced,
                      Name name, std::string_view output_type,
                      const std::shared_ptr<InlineOperator>& reader);
/// `input`, after a queue if the push path has grown too long for the stack.
StreamRef with_room_inline(const StreamRef& input);
/// Says that the stream's operator depends on the number of workers, so that checkpoints ignore it.
void mark_incidental(const StreamCore& stream);
/// Whether the scope's dataflow takes checkpoints.
bool is_saved(const ScopeCore& scope);
/// If so, throws an `Error` that names the operator.
void refuse_mutable(const ScopeCore& scope, const Name& name);

StreamRef concatenate(const ScopeCore& scope, std::span<const StreamRef> inputs, Name name,
                      std::string_view type);
/// Takes a stream into a child of its scope, or out to the parent. A region's maps are null.
StreamRef cross_scope(const StreamRef& input, const ScopeCore& target, bool entering,
                      std::unique_ptr<TimeMap> map, std::source_location where);

Operator& add_operator(const ScopeCore& scope, Name name);
/// A new input of `consumer`, fed by nothing yet.
Edge& add_input(const ScopeCore& scope, Operator& consumer);
/// Feeds `edge` from `input`: through `router`, or else straight to this worker's queue.
void feed(const ScopeCore& scope, Edge& edge, const StreamRef& input,
          std::shared_ptr<Receiver> router = nullptr);
/// The same through a receiver that need not send to other workers.
void feed_through(const ScopeCore& scope, Edge& edge, const StreamRef& input,
                  std::shared_ptr<Receiver> receiver);
/// Hands `output` to its operator, and returns its stream.
StreamRef add_output(const ScopeCore& scope, std::unique_ptr<OutputBase> output,
                     std::string_view type);

/// An operator that passes on what its one input gets.
struct Relay {
  Edge* edge;
  StreamRef output;
};
Relay add_relay(const ScopeCore& scope, Name name, std::string_view type, Merge merge = nullptr);
/// The same on a loop's back edge, at the time that `map` gives.
Relay add_feedback(const ScopeCore& scope, Name name, std::string_view type, Merge merge,
                   std::unique_ptr<TimeMap> map);
/// Sends `records` round it.
void connect_feedback(const Relay& feedback, const StreamRef& records);

}  // namespace millrace::detail
