// A worker's buffers. Only that worker's thread may touch its pool, and the pool must outlive them.
#pragma once

#include <millrace/containers/buffer.hpp>

#include <cstddef>
#include <cstdint>
#include <span>

namespace millrace {
namespace detail {

/// The sizes of pooled buffers. The smaller ones hold copies of batches that have to wait.
inline constexpr std::array<std::size_t, 4> kPooledBytes{kBufferBytes, 8192, 4096, 1024};

/// The place in `kPooledBytes` of the smallest that holds `bytes`, or else 0.
constexpr std::size_t pooled_size_for(std::size_t bytes) {
  return std::size_t{bytes <= kPooledBytes[1]} + std::size_t{bytes <= kPooledBytes[2]} +
         std::size_t{bytes <= kPooledBytes[3]};
}

constexpr std::size_t whole_lines(std::size_t bytes) {
  return (bytes + kCacheLineBytes - 1) & -kCacheLineBytes;
}

/// A buffer of up to `kSmallBytes`, from the thread's arena.
Buffer make_small_buffer(std::size_t bytes);

}  // namespace detail

/// Hands out buffers and takes them back, most recently used first.
///
/// It serves from its home region, which peers can read in place, and from private memory once that
/// is dry, so `acquire` never waits. Spare buffers past the cap go back to the system at once.
class Pool final : public BufferSource {
 public:
  /// What a pool is made with.
  struct Options {
    /// Page-aligned memory that outlives the pool. May be empty.
    std::span<std::byte> home;
    /// Whether `home` is a shared mapping, which is given back differently.
    bool home_is_shared = false;
    /// The most that is kept for reuse.
    std::size_t spare_cap_bytes = std::size_t{64} << 20;
    /// Whether `home` is in huge pages. It then keeps them: giving back a buffer would split one.
    bool home_is_huge = false;
  };

  /// What a pool holds, and how well it has recycled.
  struct Stats {
    std::size_t used_bytes = 0;   ///< In buffers that have not come back.
    std::size_t spare_bytes = 0;  ///< Kept for reuse.
    std::uint64_t recycled = 0;   ///< Buffers that were served from the spares.
    std::uint64_t fresh = 0;      ///< Buffers that needed new pages.
  };

  Pool() : Pool(Options{}) {}
  explicit Pool(const Options& options);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  ~Pool();

  Buffer acquire(std::size_t bytes) override;
  /// @private The same, but smaller than `kBufferBytes` if that is enough.
  Buffer acquire_fitting(std::size_t bytes);
  /// A buffer that holds a copy of `bytes`, and is small if they are few.
  Buffer copy(std::span<const std::byte> bytes);

  /// Gives the system the spares that no one has needed since the last call.
  void trim();
  /// Gives the system all spares.
  void relax();

  /// The region that peers can read in place.
  [[nodiscard]] std::span<std::byte> home() const { return options_.home; }
  /// Whether `data` lies in that region.
  [[nodiscard]] bool in_home(const std::byte* data) const {
    return data >= options_.home.data() && data < options_.home.data() + options_.home.size();
  }
  /// Its counts at this moment.
  [[nodiscard]] const Stats& stats() const { return stats_; }

 private:
  /// The buffers of one size from one region.
  struct Shelf {
    detail::Vec<detail::Block*> warm;  // Backed by pages, and ready for use.
    detail::Vec<std::byte*> cold;      // Given back to the system, or never used.
    std::size_t fewest_warm = 0;       // Since the last trim.
    std::size_t still_backed = 0;      // Cold ones that are smaller than a page, at most.
  };
  struct Region {
    std::array<Shelf, detail::kPooledBytes.size()> shelves;
    std::span<std::byte> untouched;
  };

  Buffer take_warm(Shelf& shelf);
  Buffer take_fresh(Region& region, std::size_t size);
  Buffer acquire_elsewhere(std::size_t size);
  Buffer acquire_large(std::size_t bytes);
  void cool(Region& region, std::size_t size, std::size_t count) noexcept;
  static void release_pooled(detail::Block* block) noexcept;
  static void release_large(detail::Block* block) noexcept;

  Options options_;
  Region home_;
  Region overflow_;
  detail::Vec<std::byte*> overflow_regions_;
  Stats stats_;
};

}  // namespace millrace
