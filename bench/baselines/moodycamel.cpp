// `queue` on moodycamel's ConcurrentQueue, with tokens, bulk calls and no allocation.
#include <concurrentqueue.h>

#include "link.hpp"

namespace bench::moody {

constexpr std::size_t batch_words = 256;

template <std::size_t BlockWords>
class Link {
 public:
  void send(auto&& fill) {
    fill(outgoing_.data());
    while (!queue_.try_enqueue_bulk(producer_, outgoing_.data(), batch_words)) continue;
  }

  void receive(auto&& read) {
    for (std::size_t got = 0; got < batch_words;) {
      got += queue_.try_dequeue_bulk_from_producer(producer_, &incoming_[got], batch_words - got);
    }
    read(incoming_.data());
  }

 private:
  static constexpr std::size_t capacity_words = 32768;

  struct Traits : moodycamel::ConcurrentQueueDefaultTraits {
    static constexpr std::size_t BLOCK_SIZE = BlockWords;
    static constexpr std::size_t EXPLICIT_INITIAL_INDEX_SIZE = 2 * capacity_words / BlockWords;
  };

  moodycamel::ConcurrentQueue<u64, Traits> queue_{capacity_words};
  alignas(128) moodycamel::ProducerToken producer_{queue_};
  alignas(128) std::array<u64, batch_words> outgoing_{};
  alignas(128) std::array<u64, batch_words> incoming_{};
};

template <std::size_t BlockWords>
void run(const Args& args) {
  Link<BlockWords> link;
  launch(args, [&](u64 side) { return stream<batch_words>(args, side, link); });
}

void queue(const Args& args) { args.text("blocks") == "small" ? run<256>(args) : run<4096>(args); }

const Workload workload("queue", queue);

}  // namespace bench::moody
