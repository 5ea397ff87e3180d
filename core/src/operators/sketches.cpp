#include <millrace/operators/keyed/number_folds.hpp>
#include <millrace/operators/keyed/sketch_folds.hpp>

#include <fmt/core.h>
#include <cmath>
#include <numbers>

namespace millrace::detail {
namespace {

constexpr int kRegisterBits = 14;
constexpr std::size_t kRegisters = std::size_t{1} << kRegisterBits;
constexpr std::size_t kDenseWords = kRegisters / 4;
constexpr std::size_t kMostListedRegisters = 512;
constexpr int kGreatestRegister = 65 - kRegisterBits;

/// Calls `visit(number, value)` for each register that is not zero.
void for_each_register(std::span<const std::uint32_t> words, auto&& visit) {
  if (words.size() != kDenseWords) {
    for (const std::uint32_t word : words) {
      visit(word >> 8, static_cast<std::uint8_t>(word));
    }
    return;
  }
  const auto* const values = reinterpret_cast<const std::uint8_t*>(words.data());
  for (std::uint32_t number = 0; number < kRegisters; ++number) {
    if (values[number] != 0) {
      visit(number, values[number]);
    }
  }
}

}  // namespace

void fail_sum_overflows() {
  fail("a sum does not fit in 64 bits: convert its values to double first");
}

QuantileBuckets::QuantileBuckets(std::span<const double> ranks, double error) {
  if (!(error >= 1e-6 && error <= 0.5)) {
    fail(fmt::format("the error of quantiles must be from 0.000001 to 0.5, not {}", error));
  }
  for (const double rank : ranks) {
    if (!(rank >= 0 && rank <= 1)) {
      fail(fmt::format("a quantile must be from 0 to 1, not {}: the median is 0.5", rank));
    }
  }
  dropped_bits_ = 52 - static_cast<int>(std::ceil(-std::log2(error)));
}

void QuantileBuckets::find(const Occurrences<std::int64_t>& buckets, std::span<double> ranks) {
  sorted_.clear();
  for (const auto& [bucket, count] : buckets.partial()) {
    sorted_.emplace_back(bucket, count);
  }
  std::ranges::sort(sorted_);
  Diff total = 0;
  for (auto& [bucket, count] : sorted_) {
    count = total += count;
  }
  for (double& rank : ranks) {
    if (total <= 0) {
      rank = std::numeric_limits<double>::quiet_NaN();
      continue;
    }
    // 0.07 times 100 is a little more than 7.
    const double share = rank * static_cast<double>(total) * (1 - 0x1p-50);
    const Diff place = std::clamp<Diff>(static_cast<Diff>(std::ceil(share)), 1, total);
    const std::int64_t bucket =
        std::ranges::find_if(sorted_, [&](const auto& own) { return own.second >= place; })->first;
    const auto size = std::bit_cast<double>(std::abs(bucket) << dropped_bits_);
    rank = bucket < 0 ? -size : size;
  }
}

void DistinctSketch::add(std::uint64_t hash) {
  // The hash of an integer is too regular in its leading bits.
  hash = mix(mix(hash + kGolden) ^ hash >> 29) * 0xD6E8FEB86659FD93;
  const int zeros = std::countl_zero(hash << kRegisterBits);
  raise(static_cast<std::uint32_t>(hash >> (64 - kRegisterBits)),
        static_cast<std::uint8_t>(std::min(zeros + 1, kGreatestRegister)));
}

void DistinctSketch::raise(std::uint32_t number, std::uint8_t value) {
  if (words_.size() == kDenseWords) {
    std::uint8_t& own = reinterpret_cast<std::uint8_t*>(words_.data())[number];
    own = std::max(own, value);
    return;
  }
  const auto place = std::ranges::lower_bound(words_, number << 8);
  if (place != words_.end() && *place >> 8 == number) {
    *place = std::max(*place, number << 8 | value);
    return;
  }
  words_.insert(place, number << 8 | value);
  if (words_.size() == kMostListedRegisters) {
    std::array<std::uint32_t, kMostListedRegisters> listed;
    std::ranges::copy(words_, listed.begin());
    words_.assign(kDenseWords, 0);
    merge(listed);
  }
}

void DistinctSketch::merge(std::span<const std::uint32_t> other) {
  for_each_register(other,
                    [this](std::uint32_t number, std::uint8_t value) { raise(number, value); });
}

// Ertl's estimator, which needs no table of corrections. Registers that have run out of bits would
// take 2^50 values, and are left out of it.
std::uint64_t DistinctSketch::estimate() const {
  constexpr auto kAll = static_cast<double>(kRegisters);
  std::array<std::uint32_t, 256> counts{kRegisters};
  for_each_register(words_, [&](std::uint32_t /*number*/, std::uint8_t value) {
    ++counts[value];
    --counts[0];
  });
  if (counts[0] == kRegisters) {
    return 0;
  }
  double sum = 0;
  for (int value = kGreatestRegister; value >= 1; --value) {
    sum = (sum + counts[value]) / 2;
  }
  double power = counts[0] / kAll;
  sum += kAll * power;
  for (double weight = 1; power > 1e-30; weight *= 2) {
    power *= power;
    sum += kAll * power * weight;
  }
  return static_cast<std::uint64_t>(std::llround(kAll * kAll / (2 * std::numbers::ln2 * sum)));
}

}  // namespace millrace::detail
