#include <millrace/simd/grouped.hpp>
#include <millrace/state/key_index.hpp>

namespace millrace::detail {

std::size_t list_found(const std::uint32_t* found, std::size_t count, std::uint8_t* positions) {
  std::size_t size = 0;
  in_groups(
      count, [found](std::size_t i) { return found[i] != kNoIndex; },
      [&size](bool is) { return std::exchange(size, size + (is ? 1 : 0)); },
      [positions](std::size_t i, std::size_t at) { positions[at] = static_cast<std::uint8_t>(i); });
  return size;
}

void KeyIndex::clear() {
  slots_.clear();
  earlier_.clear();
  size_ = keys_ = most_keys_ = 0;
  mask_ = 0;
}

void KeyIndex::link(std::uint32_t latest) {
  if (earlier_.size() < size_) {
    std::fill_n(earlier_.extend(size_), size_, kNoIndex);
  }
  earlier_.emplace_back(latest);
}

void KeyIndex::rebuild(std::size_t records, TableSlots::HashAt hash_at) {
  constexpr std::size_t kSampleRecords = 4096;
  const std::size_t waiting = records - size_;
  // Of a long list, a sample shows whether most records bring a key of their own.
  const std::size_t more = size_ >= kSampleRecords && 8 * keys_ >= 7 * size_
                               ? waiting
                               : std::min(waiting, std::max(keys_, kSampleRecords));
  const std::size_t wanted = keys_ + std::max(more, std::min(waiting, kLookupRun));
  if (keys_ > std::size_t{1} << 30) {
    fail_state_too_large("2^30 keys");
  }
  const std::size_t spacing = wanted <= kCachedSlots / 8 ? 8 : 2;
  const std::size_t count = std::max(std::bit_ceil(spacing * wanted), slots_.size());

  FlatArray<std::uint32_t> latest;
  for (std::size_t at = 0; at < slots_.size(); ++at) {
    if (slots_[at] != 0) {
      latest.emplace_back((slots_[at] & mask_) - 1);
    }
  }
  slots_.clear();
  std::fill_n(slots_.extend(count), count, 0);
  most_keys_ = count / spacing;
  mask_ =
      static_cast<std::uint32_t>(std::min<std::size_t>(std::bit_ceil(4 * records) - 1, kNoIndex));

  const IndexView own = view();
  std::array<std::uint64_t, kLookupRun> hashes;
  for (std::size_t first = 0; first < latest.size(); first += kLookupRun) {
    const std::size_t part = std::min(kLookupRun, latest.size() - first);
    for (std::size_t i = 0; i < part; ++i) {
      hashes[i] = hash_at(latest[first + i]);
      __builtin_prefetch(&slots_[hashes[i] >> own.shift()], 1);
    }
    for (std::size_t i = 0; i < part; ++i) {
      slots_[own.search(hashes[i], [](std::uint32_t) { return false; })] =
          (static_cast<std::uint32_t>(hashes[i]) & ~mask_) | (latest[first + i] + 1);
    }
  }
}

}  // namespace millrace::detail
