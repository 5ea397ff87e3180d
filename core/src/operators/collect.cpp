#include <millrace/dataflow/dataflow.hpp>
#include <millrace/operators/collect.hpp>

#include <fmt/core.h>

namespace millrace::detail {
namespace {

bool follows_broadcast(const Graph& graph, NodeId node) {
  for (;; node = graph.nodes[node].inputs[0]) {
    const std::string& name = graph.nodes[node].name.text;
    if (name == "Broadcast" || name == "Exchange" || name == "Gather" ||
        graph.nodes[node].inputs.size() != 1 || graph.nodes[node].inputs[0] >= node) {
      return name == "Broadcast";
    }
  }
}

}  // namespace

std::shared_ptr<std::size_t> collected_count(const ScopeCore& scope, const void* vector) {
  auto count = std::make_shared<std::size_t>();
  if (is_saved(scope)) {
    auto& all = scope.flow->checkpoints->collected;
    const auto known = std::ranges::find(all, vector, [](const auto& own) { return own.first; });
    if (known != all.end()) {
      return known->second.lock();
    }
    all.emplace_back(vector, count);
  }
  return count;
}

void add_collected(const StreamCore& stream, SavedPart* part, Schema records) {
  std::shared_ptr<SavedPart> owned(part);
  part->series.push_back(std::move(records));
  part->spread = follows_broadcast(stream.scope.flow->graph, stream.node) ? Spread::same_worker
                                                                          : Spread::anywhere;
  part->lasts = true;
  stream.scope.flow->checkpoints->add(*stream.producers[0], stream.node, std::move(owned));
}

void refuse_collecting(const StreamCore& stream, std::string_view reason) {
  fail(fmt::format("collect, which is operator {}, cannot be part of a checkpoint: {}",
                   stream.scope.flow->graph.nodes[stream.node].label(), reason));
}

}  // namespace millrace::detail
