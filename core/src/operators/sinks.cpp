#include <millrace/dataflow/dataflow.hpp>
#include <millrace/operators/sinks.hpp>

#include <fmt/core.h>

namespace millrace::detail {

void add_collected(const StreamCore& stream, SavedPart* part, Schema records) {
  std::shared_ptr<SavedPart> owned(part);
  part->series.push_back(std::move(records));
  part->spread = Spread::anywhere;
  part->lasts = true;
  stream.scope.flow->checkpoints->add(*stream.producers[0], stream.node, std::move(owned));
}

void refuse_collecting(const StreamCore& stream, std::string_view reason) {
  fail(fmt::format("collect, which is operator {}, cannot be part of a checkpoint: {}",
                   stream.scope.flow->graph.nodes[stream.node].label(), reason));
}

}  // namespace millrace::detail
