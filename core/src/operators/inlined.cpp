#include <millrace/operators/inlined.hpp>

#include <fmt/core.h>

namespace millrace::detail {

std::shared_ptr<InlineOperator> share(InlineOperator* made) {
  return std::shared_ptr<InlineOperator>(made);
}

std::shared_ptr<InlineOperator> share(PausingOperator* made) {
  return std::shared_ptr<PausingOperator>(made);
}

void EmitterCore::renew(const std::size_t* need) {
  filler->renew(*this, [this](const Sealed& full) { ship(full); }, need);
}

void EmitterCore::end(std::size_t taken, std::size_t offered) {
  if (taken == 0 || taken > offered) [[unlikely]] {
    fail(
        fmt::format("an inlined operator's logic says that it took {} of {} records; it must take "
                    "at least one",
                    taken, offered));
  }
  ship(filler->seal());
}

void EmitterCore::ship(const Sealed& full) {
  if (full.count != 0) {
    shipped_bytes_ += full.buffer.capacity();
    owner_->readers.push(time_, full.raw());
  }
}

Buffer EmitterCore::acquire(std::size_t bytes) {
  return owner_->readers.acquire(owner_->pool(), bytes);
}

}  // namespace millrace::detail
