#include <millrace/operators/keyed/combining.hpp>

#include <algorithm>

namespace millrace::detail {

void Combining::folded(std::size_t records, std::size_t results, std::size_t tables) {
  constexpr std::size_t kManySwitches = 64;
  records_ += records;
  results_ += results;
  switches_ += tables - 1;
  // One table starts with a new key for each record, and pays only once it has most of them. It
  // outlasts a trial, so each is longer than the last.
  if (records_ >= kTrialRecords && (switches_ >= kManySwitches || results_ >= most_results_)) {
    most_results_ = std::min(2 * most_results_, kMostSenderKeys);
    judge();
  }
}

void Combining::judge() {
  constexpr std::size_t kPassedForEachTried = 32;
  to_pass_on_ = 4 * results_ > 3 * records_ ? kPassedForEachTried * records_ : 0;
  records_ = results_ = switches_ = 0;
}

void Combining::passed(std::size_t records, std::size_t results) {
  constexpr std::size_t kBlindBatches = 15;
  constexpr std::size_t kChanceRepeats = 4;
  to_pass_on_ -= std::min(to_pass_on_, records);
  if (blind_batches_ != 0) {
    --blind_batches_;
    return;
  }
  const std::size_t repeats = records - results;
  if (repeats <= std::max(kChanceRepeats, records / (4 * peers_))) {
    blind_batches_ = kBlindBatches;  // No key has a quarter of a worker's share.
  } else if (3 * repeats > records) {
    to_pass_on_ = 0;
  }
}

}  // namespace millrace::detail
