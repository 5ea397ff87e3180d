// Whether a sender should combine its records by key before they cross the exchange.
//
// A trial counts records and the results that they leave. If those are nearly as many, the next
// records are passed on as they come. A hot key among them would then swamp its worker, so some of
// those batches are combined within themselves, and all are for as long as that finds repeats.
#pragma once

#include <cstddef>

namespace millrace::detail {

/// A sender that has this many keys for one time sends them on without waiting for its end.
inline constexpr std::size_t kMostSenderKeys = std::size_t{1} << 18;

class Combining {
 public:
  explicit Combining(std::size_t peers) : peers_(peers) {}

  /// A batch went into `tables` tables, where that many keys were new.
  void folded(std::size_t records, std::size_t results, std::size_t tables = 1);
  /// A table will get no more records, so a trial has seen what it saved.
  void table_sent() {
    if (records_ >= kTrialRecords) {
      judge();
    }
  }

  [[nodiscard]] bool passes() const { return to_pass_on_ != 0; }
  [[nodiscard]] bool looks_for_repeats() const { return blind_batches_ == 0; }
  /// A batch was passed on as that many results.
  void passed(std::size_t records, std::size_t results);

 private:
  static constexpr std::size_t kTrialRecords = std::size_t{1} << 13;

  void judge();

  std::size_t peers_;
  std::size_t records_ = 0;  // In this trial.
  std::size_t results_ = 0;
  std::size_t switches_ = 0;                        // From one table to another.
  std::size_t most_results_ = kMostSenderKeys / 8;  // Of a trial.
  std::size_t to_pass_on_ = 0;
  std::size_t blind_batches_ = 0;
};

}  // namespace millrace::detail
