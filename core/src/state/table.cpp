#include <millrace/state/table.hpp>

namespace millrace::detail {

std::size_t PackedKeys<std::string>::append(std::string_view text) {
  const std::size_t size = text.size();
  if (used + size > letters.size()) {
    letters.resize(std::bit_ceil(used + size));
  }
  text.copy(&letters[used], size);
  return std::exchange(used, used + size);
}

std::span<const std::uint8_t> Hits::misses() {
  const std::size_t count = count_;
  std::size_t size = 0;
  for (std::size_t first = 0; first < count; first += 64) {
    const std::size_t part = std::min<std::size_t>(count - first, 64);
    std::uint64_t bits = 0;
    for (std::size_t i = 0; i < part; i += 8) {
      // The product gathers the low bit of each byte.
      bits |= (load<std::uint64_t>(&hits_[first + i]) * 0x0102040810204080 >> 56) << i;
    }
    for (bits = ~bits & ~std::uint64_t{0} >> (64 - part); bits != 0; bits &= bits - 1) {
      misses_[size++] = static_cast<std::uint8_t>(first + std::countr_zero(bits));
    }
  }
  return {misses_.data(), size};
}

TableSlots::TableSlots() { reset(0); }
TableSlots::TableSlots(TableSlots&&) noexcept = default;
TableSlots& TableSlots::operator=(TableSlots&&) noexcept = default;
TableSlots::~TableSlots() = default;

void TableSlots::reset(std::size_t keys) {
  constexpr std::size_t kLeastSlots = 16;
  // A lookup is fastest if it ends at its first slot. Tiny tables are many, and large ones leave
  // the caches, so only the others have slots to spare.
  const std::size_t spacing = keys <= 64 || keys > kCachedSlots ? 2 : keys <= 1024 ? 8 : 4;
  const std::size_t count = std::bit_ceil(std::max(spacing * keys, kLeastSlots));
  most = count / spacing;
  slots.assign(count, 0);
  mask = static_cast<std::uint32_t>(count - 1);
  shift = static_cast<std::uint32_t>(64 - std::countr_zero(count));
}

void TableSlots::clear() {
  reset(std::exchange(size, 0));
  erased.clear();
}

// No entry is erased at this point, or it would have been taken.
void TableSlots::grow(HashAt hash_at) {
  if (size > std::size_t{1} << 30) {
    fail_state_too_large("2^30 keys");
  }
  reset(size);
  constexpr std::uint32_t kAhead = 64;  // Their cache misses overlap.
  std::array<std::uint64_t, kAhead> hashes;
  for (std::uint32_t first = 0; first < size; first += kAhead) {
    const auto count = static_cast<std::uint32_t>(std::min<std::size_t>(kAhead, size - first));
    for (std::uint32_t i = 0; i < count; ++i) {
      hashes[i] = hash_at(first + i);
      __builtin_prefetch(&slots[hashes[i] >> shift], 1);
    }
    for (std::uint32_t i = 0; i < count; ++i) {
      std::size_t at = hashes[i] >> shift;
      while (slots[at] != 0) {
        at = (at + 1) & mask;
      }
      slots[at] = tag_of(hashes[i]) | (first + i + 1);
    }
  }
}

void TableSlots::erase(std::uint32_t index, HashAt hash_at) {
  std::size_t hole = index < size ? hash_at(index) >> shift : 0;
  while (index >= size || (slots[hole] & mask) != index + 1) {
    if (index >= size || slots[hole] == 0) {
      fail("a table has no entry " + std::to_string(index) +
           " to erase: the others keep their numbers when one is erased");
    }
    hole = (hole + 1) & mask;
  }
  // Each later slot of the run moves back into the hole, unless that lies before its home.
  for (std::size_t at = (hole + 1) & mask; slots[at] != 0; at = (at + 1) & mask) {
    const std::size_t home = hash_at((slots[at] & mask) - 1) >> shift;
    if (((at - home) & mask) >= ((at - hole) & mask)) {
      slots[std::exchange(hole, at)] = slots[at];
    }
  }
  slots[hole] = 0;
  erased.push_back(index);
}

}  // namespace millrace::detail
