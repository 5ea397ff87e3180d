#include "text/stage.hpp"

#include <numeric>

namespace millrace::detail {

Stage::Stage(const Schema& schema, Pool& pool)
    : placer_(schema),
      pool_(pool),
      memory_(placer_.columns()),
      sizes_(placer_.columns()),
      committed_(sizes_.size()),
      starts_(sizes_.size()) {
  // No sizes leave larger gaps than twice those between empty columns.
  capacity_ = kBufferBytes - std::min(2 * placer_.bytes(sizes_), kBufferBytes / 2);
}

void Stage::grow(std::size_t column) {
  if (sizes_[column] > kMaxBufferBytes) {
    fail("a row is over the limit of 2 GiB");
  }
  const std::size_t needed = kLead + sizes_[column] + kShortTextBytes;
  memory_[column].resize(std::max(needed + needed / 2, 2 * kBufferBytes));
}

bool Stage::fits() const {
  return std::accumulate(sizes_.begin(), sizes_.end(), std::size_t{0}) <= capacity_;
}

void Stage::send(RowSink& sink) {
  if (rows_ != 0) {
    const std::size_t bytes = placer_.bytes(committed_);
    Buffer buffer = pool_.acquire(bytes);
    placer_.place(committed_, buffer.data(), starts_.data());
    for (std::size_t column = 0; column < starts_.size(); ++column) {
      if (committed_[column] != 0) {
        std::memcpy(starts_[column], memory_[column].data() + kLead, committed_[column]);
      }
    }
    buffer.resize(bytes);
    sink.take({std::move(buffer), std::exchange(rows_, 0)});
  }
  std::ranges::fill(sizes_, 0);
  commit(0);
}

}  // namespace millrace::detail
