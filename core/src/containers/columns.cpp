#include <millrace/containers/column_table.hpp>

#include <millrace/containers/filler.hpp>

#include <fmt/core.h>
#include <numeric>

namespace millrace::detail {
namespace {

std::size_t next_column_offset(std::size_t end, std::size_t alignment) {
  return (end + kLeadBytes + alignment - 1) & ~(alignment - 1);
}

}  // namespace

Buffer open_columns(BufferSource& source, std::span<Cursor> columns, const std::size_t* need,
                    const std::uint32_t* used, std::size_t alignment) {
  const std::size_t count = columns.size();
  // `copy_text` may write past a column's end.
  const std::size_t gap = kShortTextBytes + kLeadBytes + alignment;
  const std::size_t least =
      std::accumulate(need, need + count, count * (sizeof(ColumnExtent) + gap));
  Buffer buffer = source.acquire(least);

  // An eighth is shared evenly, so that a column that was empty last time does not end the batch.
  const std::size_t spare = buffer.capacity() - least;
  const std::size_t total = std::accumulate(used, used + count, count);
  const std::size_t even = spare / 8 / count;
  const std::size_t per_used = ((spare - even * count) << 16) / total;
  std::size_t end = count * sizeof(ColumnExtent);
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t offset = next_column_offset(end, alignment);
    const std::size_t room = need[i] + even + ((per_used * (std::size_t{used[i]} + 1)) >> 16);
    std::byte* begin = buffer.data() + offset;
    std::memset(begin - kLeadBytes, 0, kLeadBytes);
    columns[i] = {begin, begin, begin + room};
    end = offset + room + kShortTextBytes;
  }
  return buffer;
}

void seal_columns(Buffer& buffer, std::span<Cursor> columns, std::uint32_t* used,
                  std::size_t alignment) {
  std::size_t total = 0;
  for (std::size_t i = 0; i < columns.size(); ++i) {
    used[i] = static_cast<std::uint32_t>(columns[i].at - columns[i].begin);
    total += used[i];
  }
  // A batch with few records is closed up, so that it is also few bytes.
  const bool close_up = total <= kBufferBytes / 8;
  auto* table = reinterpret_cast<ColumnExtent*>(buffer.data());
  std::size_t end = columns.size() * sizeof(ColumnExtent);
  for (std::size_t i = 0; i < columns.size(); ++i) {
    auto offset = static_cast<std::size_t>(columns[i].begin - buffer.data());
    if (close_up) {
      offset = next_column_offset(end, alignment);
      std::memmove(buffer.data() + offset - kLeadBytes, columns[i].begin - kLeadBytes,
                   used[i] + kLeadBytes);
    }
    table[i] = {static_cast<std::uint32_t>(offset), used[i]};
    end = offset + used[i];
    columns[i] = {};
  }
  buffer.resize(end);
}

void fail_shared_record(std::string_view type) {
  fail(fmt::format(
      "a {} cannot be copied, and another reader has the same batch; give its stream one reader",
      type));
}

}  // namespace millrace::detail
