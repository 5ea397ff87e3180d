// Loops that store to addresses which they have just loaded.
//
// A processor holds a load back until it knows where earlier stores go: always under a hypervisor
// that disables speculative store bypass, and otherwise once it has seen them collide. A plain
// scatter then pays two load latencies for each item. Here a group of items takes each step
// together, and pays them once.
#pragma once

#include <array>
#include <cstddef>

namespace millrace::detail {

inline constexpr std::size_t kGroupItems = 8;

/// Calls `use(i, claim(find(i)))` for each `i` below `count`. Each function is called in order.
template <class Find, class Claim, class Use>
[[gnu::always_inline]] inline void in_groups(std::size_t count, Find find, Claim claim, Use use) {
  std::size_t first = 0;
  for (; first + kGroupItems <= count; first += kGroupItems) {
    std::array<decltype(find(first)), kGroupItems> found;
    std::array<decltype(claim(find(first))), kGroupItems> claimed;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kGroupItems; ++i) {
      found[i] = find(first + i);
    }
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kGroupItems; ++i) {
      claimed[i] = claim(found[i]);
    }
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kGroupItems; ++i) {
      use(first + i, claimed[i]);
    }
  }
  for (; first < count; ++first) {
    use(first, claim(find(first)));
  }
}

}  // namespace millrace::detail
