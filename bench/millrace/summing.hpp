// A dataflow from an input of numbers to their sum, which several workloads run.
#pragma once

#include "workers.hpp"

namespace bench {

class Summing {
 public:
  /// The records pass through `middle(stream)`.
  Summing(const Args& args, mr::Worker& worker, auto middle)
      : worker_(worker),
        buffer_(args.number("batch")),
        flow_(worker.dataflow("sum", [&](mr::Scope<>& scope) {
          middle(scope.from(input_))
              .inspect_batch([this](mr::Epoch, std::span<const u64> all) { total_ += sum(all); })
              .probe(probe_);
        })) {}

  /// Sends the numbers from `first` up to `end` as one epoch, and waits for it.
  void epoch(u64 first, u64 end) {
    while (first < end) {
      const std::span batch(buffer_.data(), std::min(buffer_.size(), end - first));
      std::iota(batch.begin(), batch.end(), first);
      input_.send_all(batch);
      first += batch.size();
    }
    input_.advance_to(input_.time() + 1);
    worker_.run_until(probe_, input_.time());
  }

  /// Times epochs of `records` each.
  Report measure(const Args& args) {
    const u64 records = args.number("records");
    Report report = time_rounds<CountingWatch>(args, [&](u64 round) {
      const u64 first = first_record(round, worker_.index(), worker_.peers(), records);
      epoch(first, first + records);
    });
    report.checksum = finish();
    return report;
  }

  /// Ends the dataflow, and returns this worker's sum.
  u64 finish() {
    flow_.wait();
    return total_;
  }

 private:
  mr::Worker& worker_;
  std::vector<u64> buffer_;
  u64 total_ = 0;
  mr::Input<u64> input_;
  mr::Probe<> probe_;
  mr::Flow flow_;
};

inline constexpr auto exchanged = [](const mr::Stream<u64, mr::Epoch>& stream) {
  return stream.exchange([](u64 x) { return mr::hash(x); });
};

}  // namespace bench
