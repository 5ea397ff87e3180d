#include <millrace/operators/exchange.hpp>

namespace millrace::detail {
namespace {

class BatchRouter final : public Receiver {
 public:
  BatchRouter(Edge& edge, std::size_t first, std::size_t end)
      : edge_(&edge), first_(first), end_(end) {}

  void push(const Word* time, const RawBatch& batch) override {
    const bool to_one_peer =
        end_ == first_ + 1 && first_ != edge_->consumer().dataflow.fabric().index();
    if (to_one_peer && batch.exclusive() && batch.block->destroy != nullptr) {
      batch.block->handed_over = true;  // So that the receiver may move the objects out.
    }
    const Sealed kept = edge_->keep(batch);
    for (std::size_t to = first_; to < end_; ++to) {
      edge_->send(to, time, kept);
    }
  }

 private:
  Edge* edge_;
  std::size_t first_;
  std::size_t end_;
};

}  // namespace

std::shared_ptr<Receiver> make_batch_router(Edge& edge, std::optional<std::size_t> worker) {
  const std::size_t peers = edge.consumer().dataflow.fabric().peers();
  return std::make_shared<BatchRouter>(edge, worker.value_or(0), worker ? *worker + 1 : peers);
}

}  // namespace millrace::detail
