#include <millrace/containers/merge.hpp>

namespace millrace::detail {

Sealed merge_flat(std::span<const Slice> slices, Pool& pool, std::size_t record_bytes) {
  Sealed merged;
  for (const Slice& slice : slices) {
    // They lie in many workers' memory, each too short for the processor to look ahead.
    const std::byte* const start = slice.batch.data + slice.first * record_bytes;
    for (std::size_t at = 0; at < slice.count * record_bytes; at += kCacheLineBytes) {
      __builtin_prefetch(start + at, 0, 2);
    }
    merged.count += slice.count;
  }
  merged.buffer = pool.acquire_fitting(merged.count * record_bytes);
  merged.buffer.resize(merged.count * record_bytes);
  std::byte* to = merged.buffer.data();
  for (const Slice& slice : slices) {
    to = std::copy_n(slice.batch.data + slice.first * record_bytes, slice.count * record_bytes, to);
  }
  return merged;
}

Buffer open_fitting_columns(Pool& pool, std::span<Cursor> columns, const std::size_t* need,
                            const std::uint32_t* used, std::size_t alignment) {
  struct Fitting final : BufferSource {
    explicit Fitting(Pool& given) : pool(given) {}
    Buffer acquire(std::size_t bytes) override { return pool.acquire_fitting(bytes); }
    Pool& pool;
  } source(pool);
  return open_columns(source, columns, need, used, alignment);
}

}  // namespace millrace::detail
