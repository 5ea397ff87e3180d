// Times the kernels of an exchange alone, on one core, for more destinations than there are workers
// here. Beside them is a plain loop that appends each record to its destination's buffer.
#include <millrace/containers/builder.hpp>
#include <millrace/containers/hash.hpp>
#include <millrace/containers/sorter.hpp>
#include <millrace/fabric/shortcuts.hpp>

#include <chrono>
#include <cstdio>
#include <cstdlib>

namespace partition_kernel {

namespace mr = millrace;
using mr::detail::RawBatch;
using mr::detail::Sealed;
using u64 = std::uint64_t;

constexpr std::size_t input_records = std::size_t{1} << 17;
constexpr std::size_t passes = 101;

struct Row {
  u64 key, value;
};

struct Route {
  u64 operator()(u64 record) const { return mr::hash(record); }
  u64 operator()(Row record) const { return mr::hash(record.key); }
  u64 operator()(std::string_view record) const { return mr::hash(record); }
};

template <class T>
class Trial final : public mr::detail::Partition::Sink {
 public:
  explicit Trial(std::size_t destinations)
      : partition_(route_.layout, destinations, pool_, *this),
        sorter_(route_, destinations, {}, pool_) {}

  /// The kernel that an exchange among that many workers uses.
  void kernel(const RawBatch& batch) {
    if (partition_.fillers().size() < mr::detail::Tuning().sorts_from) {
      return route_.deal(batch, partition_);
    }
    sorter_.add(batch);
    if (sorter_.full()) {
      finish_run();
    }
  }

  void plain(const RawBatch& batch) {
    const auto fillers = partition_.fillers();
    const bool by_mask = std::has_single_bit(fillers.size());
    for (const auto record : mr::detail::records_of<T>(batch)) {
      const u64 key = Route{}(record);
      const std::size_t to = by_mask ? key & (fillers.size() - 1) : key % fillers.size();
      mr::detail::append<T>(fillers[to].template cursors<T>(),
                            mr::detail::Partition::Renew{partition_, to}, record);
    }
  }

  /// One pass, in nanoseconds for each record.
  double time(void (Trial::*deal)(const RawBatch&), std::span<const mr::Batch<T>> batches) {
    const auto start = std::chrono::steady_clock::now();
    for (const mr::Batch<T>& batch : batches) {
      (this->*deal)(RawBatch::of(batch.buffer(), batch.size()));
    }
    const std::chrono::duration<double, std::nano> all = std::chrono::steady_clock::now() - start;
    return all.count() / input_records;
  }

  std::size_t finish() {
    finish_run();
    for (auto& filler : partition_.fillers()) shipped_ += filler.seal().count;
    return shipped_;
  }

 private:
  void ship_full(std::size_t /*to*/, Sealed full) override { shipped_ += full.count; }

  void finish_run() {
    if (!sorter_.empty()) {
      sorter_.finish(
          [this](Sealed full, std::span<const mr::detail::Portion>) { shipped_ += full.count; });
    }
  }

  mr::Pool pool_;
  mr::detail::FusedRoute<T, Route> route_{{}};
  mr::detail::Partition partition_;
  mr::detail::Sorter sorter_;
  u64 shipped_ = 0;
};

template <class T>
void print_cells(std::size_t destinations, T (*make)(u64)) {
  mr::Pool pool;
  mr::BatchBuilder<T> builder(pool);
  for (u64 i = 0; i < input_records; ++i) builder.give(make(mr::hash(mr::hash(i))));
  std::vector<mr::Batch<T>> batches;
  while (auto batch = builder.finish()) batches.push_back(std::move(*batch));
  Trial<T> first(destinations);
  Trial<T> second(destinations);
  std::array<double, passes> kernels{};
  std::array<double, passes> plains{};
  for (std::size_t i = 0; i < passes; ++i) {
    kernels[i] = first.time(&Trial<T>::kernel, batches);
    plains[i] = second.time(&Trial<T>::plain, batches);
  }
  if (first.finish() + second.finish() != 2 * passes * input_records) {
    std::fputs("partition_kernel: records were lost\n", stderr);
    std::abort();
  }
  std::ranges::sort(kernels);
  std::ranges::sort(plains);
  const double kernel = kernels[passes / 2];
  const double plain = plains[passes / 2];
  std::printf(" | %.2f / %.2f = %.1f", plain, kernel, plain / kernel);
}

}  // namespace partition_kernel

int main() {
  using namespace partition_kernel;
  std::puts("Nanoseconds a record: the plain loop's, over millrace's.\n");
  std::puts("| Destinations | 8 bytes | 16 bytes | Words |\n|--:|--:|--:|--:|");
  for (const std::size_t count : {2, 3, 4, 6, 8, 16, 24, 64, 384}) {
    std::printf("| %zu", count);
    print_cells<u64>(count, [](u64 n) { return n; });
    print_cells<Row>(count, [](u64 n) { return Row{n, n}; });
    print_cells<std::string>(count, [](u64 n) { return std::to_string(n).substr(0, 2 + n % 9); });
    std::puts(" |");
  }
}
