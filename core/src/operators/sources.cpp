#include <millrace/operators/scope.hpp>

namespace millrace::detail {
namespace {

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

}  // namespace

StreamRef deal_batches(const StreamRef& input, Name name, std::string_view type) {
  const Relay relay = add_relay(input->scope, std::move(name), type);
  feed(input->scope, *relay.edge, input,
       std::make_shared<BatchDealer>(*relay.edge, input->scope.building().fabric().peers()));
  return relay.output;
}

template Stream<std::string, Epoch> SourceOperators<Epoch>::read_pieces(const TextFiles&,
                                                                        Where) const;

}  // namespace millrace::detail
