#include <millrace/operators/feeder_link.hpp>
#include <millrace/scheduling/thread_queue.hpp>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>

namespace millrace::detail {
namespace {

constexpr std::size_t kParcels = 8;

struct alignas(kMostAlignment) Unit {
  std::array<std::byte, kMostAlignment> bytes;
};

struct Parcel {
  Block block;
  std::vector<Unit> storage = std::vector<Unit>(kBufferBytes / sizeof(Unit));
  std::size_t count = 0;
  std::array<Word, kMaxTimeWords> next_time{};

  void clear() noexcept {
    if (const auto destroy = std::exchange(block.destroy, nullptr)) {
      destroy(block.data, block.size);
    }
  }
};

enum class Ending : std::uint8_t { open, closed, failed };

}  // namespace

struct FeederLink::State {
  ~State() {
    for (Parcel& parcel : parcels) {
      parcel.clear();
    }
  }

  // Only the feeder's thread.
  bool refill(bool wait) {
    const auto collect = [this] {
      for (ThreadQueue* queue : {&emptied, &filled}) {
        // With the reader gone, no one else takes filled parcels.
        while (void* parcel = queue == &emptied || !reading ? queue->pop() : nullptr) {
          static_cast<Parcel*>(parcel)->clear();
          spare.push_back(static_cast<Parcel*>(parcel));
        }
      }
      return !spare.empty();
    };
    if (!spare.empty() || collect() || !wait) {
      return !spare.empty();
    }
    std::unique_lock lock(mutex);
    returned.wait(lock, collect);
    return true;
  }

  void notify() {
    const std::lock_guard lock(mutex);
    returned.notify_one();
  }

  std::array<Parcel, kParcels> parcels;
  ThreadQueue filled{kParcels + 128};
  ThreadQueue emptied{kParcels + 128};
  std::atomic<bool> reading{true};
  std::atomic<Ending> ending{Ending::open};
  std::mutex mutex;
  std::condition_variable returned;

  std::vector<Parcel*> spare;
  RemoteActivator worker;
  bool attached = false;
  bool closed = false;
};

FeederLink::FeederLink() : state_(new State()) {
  for (Parcel& parcel : state_->parcels) {
    state_->spare.push_back(&parcel);
  }
}

FeederLink::~FeederLink() = default;

void FeederLink::attach(RemoteActivator worker) {
  if (std::exchange(state_->attached, true) || state_->closed) {
    fail("this feeder is closed or feeds a stream already; give that stream more readers instead");
  }
  state_->worker = std::move(worker);
}

bool FeederLink::attached() const { return state_->attached; }

bool FeederLink::connected() const { return state_->reading; }

bool FeederLink::has_spare() { return state_->refill(false); }

Buffer FeederLink::acquire(std::size_t bytes) {
  if (!state_->attached || state_->closed) {
    fail(state_->closed ? "this feeder is closed"
                        : "this feeder feeds no dataflow yet: pass it to scope.from first");
  }
  if (bytes > kMaxBufferBytes) {
    fail("a record is over the limit of 2 GiB; split it");
  }
  state_->refill(true);
  Parcel& parcel = *state_->spare.back();
  const std::size_t units = (std::max(bytes, kBufferBytes) + sizeof(Unit) - 1) / sizeof(Unit);
  if (parcel.storage.size() != units) {
    parcel.storage = std::vector<Unit>(units);
  }
  state_->spare.pop_back();
  parcel.block = {.data = parcel.storage[0].bytes.data(),
                  .capacity = static_cast<std::uint32_t>(units * sizeof(Unit)),
                  .release =
                      [](Block* unsent) noexcept {
                        auto* own = reinterpret_cast<Parcel*>(unsent->token);
                        own->clear();
                        static_cast<State*>(unsent->owner)->spare.push_back(own);
                      },
                  .owner = &*state_,
                  .token = reinterpret_cast<std::uintptr_t>(&parcel)};
  return Buffer(&parcel.block);
}

void FeederLink::post(Sealed batch, std::span<const Word> next_time) {
  Block* block = batch.buffer ? batch.buffer.detach() : acquire(0).detach();
  auto* parcel = reinterpret_cast<Parcel*>(block->token);
  parcel->count = batch.count;
  std::ranges::copy(next_time, parcel->next_time.begin());
  state_->filled.push(parcel);
  state_->worker.activate();
}

void FeederLink::close(bool failed) {
  if (!std::exchange(state_->closed, true)) {
    state_->ending.store(failed ? Ending::failed : Ending::closed,
                         std::memory_order_release);  // SYNC feeder-ended
    std::exchange(state_->worker, {}).activate();
  }
}

FeederReader::~FeederReader() {
  if (link_) {
    link_->state_->reading = false;
    link_->state_->notify();
  }
}

bool FeederReader::read(FunctionRef<bool(const RawBatch&, const Word*)> each) {
  FeederLink::State& state = *link_->state_;
  const Ending ending = state.ending.load(std::memory_order_acquire);  // SYNC feeder-ended
  if (ending == Ending::failed) {
    fail("an exception left the scope of a feeder, so its input is incomplete");
  }
  // Bounded; a parcel that is posted after these comes with another activation.
  for (std::size_t i = 0; i <= kParcels; ++i) {
    auto* parcel = static_cast<Parcel*>(state.filled.pop());
    if (parcel == nullptr) {
      return ending == Ending::open;
    }
    const bool more =
        each({parcel->block.data, parcel->block.size, parcel->count}, parcel->next_time.data());
    state.emptied.push(parcel);
    state.notify();
    if (!more) {
      break;
    }
  }
  return true;
}

}  // namespace millrace::detail
