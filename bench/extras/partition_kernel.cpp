// Times the kernel of an exchange alone, on one core, for more destinations than there are workers
// here. Beside it are a plain loop, and one that combines writes in a staging area.
#include <millrace/containers/hash.hpp>
#include <millrace/containers/partition.hpp>

#include <chrono>
#include <cstdio>
#include <cstdlib>

namespace partition_kernel {

namespace mr = millrace;
using u64 = std::uint64_t;
using Partition = mr::detail::Partition<u64>;

constexpr std::size_t batch_records = 4096;
constexpr std::size_t batches = 32;
constexpr std::size_t staged_records = 16;

constexpr auto route = [](u64 record) { return mr::hash(record); };

class Trial {
 public:
  explicit Trial(std::size_t destinations) : partition_(destinations), stages_(destinations) {}

  void kernel(std::span<const u64> batch) {
    partition_.deal(
        {std::as_bytes(batch).data(), batch.size_bytes(), batch.size()}, route, pool_,
        [this](std::size_t, const mr::detail::Sealed& full) { shipped_ += full.count; });
  }

  void plain(std::span<const u64> batch) {
    const auto fillers = partition_.fillers();
    const bool by_mask = std::has_single_bit(fillers.size());
    for (const u64 record : batch) {
      const u64 key = route(record);
      fillers[by_mask ? key & (fillers.size() - 1) : key % fillers.size()].put(pool_, Ship{this},
                                                                               record);
    }
  }

  void combining(std::span<const u64> batch) {
    const mr::detail::Modulus modulus(stages_.size());
    std::array<u64, mr::detail::kTagRun> places{};
    for (; !batch.empty(); batch = batch.subspan(places.size())) {
      std::ranges::transform(batch.first(places.size()), places.begin(), route);
      modulus.reduce(places);
      for (std::size_t i = 0; i < places.size(); ++i) {
        Stage& stage = stages_[places[i]];
        stage.records[stage.size] = batch[i];
        if (++stage.size == staged_records) {
          partition_.fillers()[places[i]].put_many(pool_, Ship{this}, stage.records.begin(),
                                                   std::exchange(stage.size, 0));
        }
      }
    }
  }

  /// The median of several passes, in nanoseconds for each record.
  double time(void (Trial::*deal)(std::span<const u64>), std::span<const u64> records) {
    constexpr std::size_t repeats = 50;
    std::array<double, 9> times{};
    for (double& ns : times) {
      const auto start = std::chrono::steady_clock::now();
      for (std::size_t i = 0; i < repeats * batches; ++i) {
        (this->*deal)(records.subspan(i % batches * batch_records, batch_records));
      }
      const std::chrono::duration<double, std::nano> all = std::chrono::steady_clock::now() - start;
      ns = all.count() / static_cast<double>(repeats * records.size());
    }
    for (std::size_t to = 0; to < stages_.size(); ++to) {
      shipped_ += partition_.fillers()[to].seal().count + stages_[to].size;
    }
    if (shipped_ != times.size() * repeats * records.size()) {
      std::fputs("partition_kernel: records were lost\n", stderr);
      std::abort();
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

 private:
  struct Ship {
    Trial* trial;
    void operator()(const mr::detail::Sealed& full) const { trial->shipped_ += full.count; }
  };
  struct Stage {
    std::array<u64, staged_records> records;
    std::size_t size;
  };

  mr::Pool pool_;
  Partition partition_;
  std::vector<Stage> stages_;
  u64 shipped_ = 0;
};

}  // namespace partition_kernel

int main() {
  using namespace partition_kernel;
  std::vector<u64> records(batches * batch_records);
  for (u64 i = 0; u64 & record : records) record = mr::hash(mr::hash(++i));
  std::puts("| Destinations | millrace | Plain loop | Write combining |\n|--:|--:|--:|--:|");
  for (const std::size_t count : {2, 3, 4, 8, 64, 384}) {
    std::printf("| %zu", count);
    for (const auto deal : {&Trial::kernel, &Trial::plain, &Trial::combining}) {
      std::printf(" | %.2f", Trial(count).time(deal, records));
    }
    std::puts(" |");
  }
}
