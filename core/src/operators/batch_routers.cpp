#include <millrace/dataflow/dataflow.hpp>
#include <millrace/operators/exchange.hpp>

#include <algorithm>
#include <numeric>

namespace millrace::detail {
namespace {

void send_whole(Edge& edge, std::size_t to, const Word* time, const RawBatch& batch) {
  if (to != edge.consumer().dataflow.fabric().index() && batch.exclusive() &&
      batch.block->destroy != nullptr) {
    batch.block->handed_over = true;  // So that the receiver may move the objects out.
  }
  edge.send(to, time, edge.keep(batch));
}

class BatchRouter final : public Receiver {
 public:
  BatchRouter(Edge& edge, std::vector<std::size_t> workers)
      : edge_(&edge), workers_(std::move(workers)) {}

  void push(const Word* time, const RawBatch& batch) override {
    if (workers_.size() == 1) {
      return send_whole(*edge_, workers_[0], time, batch);
    }
    const Sealed kept = edge_->keep(batch);
    for (const std::size_t to : workers_) {
      edge_->send(to, time, kept);
    }
  }

 private:
  Edge* edge_;
  std::vector<std::size_t> workers_;
};

class BatchDealer final : public Receiver {
 public:
  BatchDealer(Edge& edge, std::size_t peers) : edge_(&edge), peers_(peers) {}

  void push(const Word* time, const RawBatch& batch) override {
    edge_->send(turn_++ % peers_, time, edge_->keep(batch));
  }

 private:
  Edge* edge_;
  std::size_t peers_;
  std::size_t turn_ = 0;
};

/// A worker has room while fewer of this one's batches wait for it than its window allows.
///
/// This worker's own window is one batch. Another's starts at two. It doubles when that worker has
/// run dry since it was filled, as a fast one does while this one is busy with a slow batch, and
/// shrinks while that worker keeps batches waiting.
class Balancer final : public Receiver {
 public:
  explicit Balancer(Edge& edge) : edge_(edge) {
    edge.accept_remote(Edge::Traffic::balanced);
    const Fabric& fabric = edge.consumer().dataflow.fabric();
    const auto cluster_of = fabric.shortcuts().cluster_of;
    const std::size_t own = fabric.index();
    for (std::size_t i = 0; i < fabric.peers(); ++i) {
      targets_.push_back({static_cast<std::uint32_t>((own + i) % fabric.peers())});
    }
    targets_[0].window = 1;
    std::ranges::stable_sort(targets_.begin() + 1, targets_.end(), {}, [&](const Target& target) {
      return std::pair(fabric.distance(target.worker),
                       !cluster_of.empty() && cluster_of[target.worker] != cluster_of[own]);
    });
  }

  void push(const Word* time, const RawBatch& batch) override {
    auto next = std::ranges::find_if(targets_, [this](Target& target) { return has_room(target); });
    Target& target = next != targets_.end() ? *next : targets_[0];
    send_whole(edge_, target.worker, time, batch);
    target.filled = edge_.unanswered(target.worker) >= target.window;
    if (std::none_of(next, targets_.end(), [this](Target& other) { return has_room(other); })) {
      edge_.throttle();
    }
  }

 private:
  static constexpr std::uint16_t kLeastWindow = 2;
  static constexpr std::uint16_t kMostWindow = 32;

  struct Target {
    std::uint32_t worker;
    std::uint16_t window = kLeastWindow;
    bool filled = false;
  };

  bool has_room(Target& target) {
    const std::size_t waiting = edge_.unanswered(target.worker);
    if (target.filled && waiting < target.window && &target != targets_.data()) {
      target.filled = false;
      const int window = waiting == 0                  ? 2 * target.window
                         : 2 * waiting > target.window ? target.window - 1
                                                       : target.window;
      target.window = std::clamp(static_cast<std::uint16_t>(window), kLeastWindow, kMostWindow);
    }
    return waiting < target.window;
  }

  Edge& edge_;
  std::vector<Target> targets_;
};

}  // namespace

std::shared_ptr<Receiver> make_balancer(Edge& edge) { return std::make_shared<Balancer>(edge); }

std::shared_ptr<Receiver> make_dealer(Edge& edge) {
  return std::make_shared<BatchDealer>(edge, edge.consumer().dataflow.fabric().peers());
}

std::shared_ptr<Receiver> make_multicaster(Edge& edge, std::vector<std::size_t> workers) {
  // Programs gather one batch from each worker, and expect that.
  edge.apart = Edge::Apart::senders;
  return std::make_shared<BatchRouter>(edge, std::move(workers));
}

std::shared_ptr<Receiver> make_batch_router(Edge& edge, std::optional<std::size_t> worker) {
  std::vector<std::size_t> workers(worker ? 1 : edge.consumer().dataflow.fabric().peers());
  std::iota(workers.begin(), workers.end(), worker.value_or(0));
  return make_multicaster(edge, std::move(workers));
}

}  // namespace millrace::detail
