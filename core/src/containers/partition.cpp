#include <millrace/containers/partition.hpp>

#include <bit>
#include <numeric>

namespace millrace::detail {

constinit const std::array<std::uint32_t, kTagRun> kRunPositions = [] {
  std::array<std::uint32_t, kTagRun> positions{};
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}();

inline std::uint64_t Modulus::remainder(std::uint64_t key) const {
  // The estimate of the quotient is at most one too small.
  __extension__ using Wide = unsigned __int128;
  const std::uint64_t rest =
      key - static_cast<std::uint64_t>(Wide{key} * inverse_ >> 64) * divisor_;
  return std::min(rest, rest - divisor_);
}

void Modulus::reduce(std::span<std::uint64_t> keys) const {
  const Modulus own = *this;  // The keys cannot alias a copy.
  if (std::has_single_bit(own.divisor_)) {
    for (std::uint64_t& key : keys) {
      key &= own.divisor_ - 1;
    }
  } else {
    for (std::uint64_t& key : keys) {
      key = own.remainder(key);
    }
  }
}

void Modulus::reduce(std::span<const std::uint64_t> keys, std::uint8_t* tags) const {
  if (std::has_single_bit(divisor_)) {
    auto tag = [mask = divisor_ - 1](std::uint64_t key) {
      return static_cast<std::uint8_t>(key & mask);
    };
    transform(simd_level(), keys.data(), keys.size(), tags, tag);
  } else {
    const Modulus own = *this;
    for (const std::uint64_t key : keys) {
      *tags++ = static_cast<std::uint8_t>(own.remainder(key));
    }
  }
}

}  // namespace millrace::detail
