// `queue`: batches from one thread to another, over the bare fabric.
#include "link.hpp"
#include "workers.hpp"

namespace bench::queue {

constexpr std::size_t batch_words = 256;
// A channel has no flow control. The peers' queues hold this many batches too.
constexpr std::size_t most_in_flight = 128;

struct Link {
  mr::Fabric& fabric;
  mr::Channel<u64> channel = fabric.channel<u64>();

  void send(auto&& fill) {
    while (fabric.pool().stats().used_bytes >= most_in_flight * mr::kBufferBytes) channel.pull();
    mr::Buffer buffer = fabric.pool().acquire(batch_words * sizeof(u64));
    buffer.resize(batch_words * sizeof(u64));
    fill(reinterpret_cast<u64*>(buffer.data()));
    channel.to(1).give_batch({std::move(buffer), batch_words});
  }

  void receive(auto&& read) {
    for (;;) {
      if (const auto batch = channel.pull()) return read(&(*batch)[0]);
    }
  }
};

void run(const Args& args) {
  execute<mr::Fabric>(args, [&](mr::Fabric& fabric) {
    Link link{fabric};
    return stream<batch_words, CountingWatch>(args, fabric.index(), link);
  });
}

const Workload workload("queue", run);

}  // namespace bench::queue
