#include <millrace/state/store.hpp>

#include <fmt/core.h>

namespace millrace::detail {

void fail_state_too_large(std::string_view limit) {
  fail(
      fmt::format("a keyed operator's state is past its limit of {} on one worker: use more "
                  "workers, or smaller epochs or windows",
                  limit));
}

void grow_column(FlatArray<std::byte>& memory, Cursor& column, std::size_t bytes) {
  // Zeros come first, for a column of offsets to start from. A short text is written as 16 bytes.
  constexpr std::size_t kMargins = kMostAlignment + kShortTextBytes;
  constexpr std::size_t kMostBytes = (std::size_t{1} << 32) - kMargins;
  const auto used = static_cast<std::size_t>(column.at - column.begin);
  if (used + bytes >= kMostBytes) {
    fail_state_too_large("4 GiB for one field");
  }
  if (memory.empty()) {
    std::memset(memory.extend(kMostAlignment), 0, kMostAlignment);
  }
  memory.truncate(kMostAlignment + used);  // Only that much is moved, and the rest stays untouched.
  memory.extend(bytes + kShortTextBytes + 1);
  memory.extend(memory.capacity() - memory.size());
  column.begin = memory.data() + kMostAlignment;
  column.at = column.begin + used;
  column.end = memory.data() + std::min(memory.size(), kMostBytes + kMargins) - kShortTextBytes;
}

}  // namespace millrace::detail
