#include <millrace/support/short_text.hpp>

#include <fmt/format.h>

namespace millrace::detail {

void ShortText::add(std::string_view text) {
  const std::size_t copied = text.copy(letters_.data() + size_, letters_.size() - size_);
  size_ += copied;
  if (copied < text.size()) {
    std::string_view("...").copy(&letters_[size_ - 3], 3);
  }
}

void ShortText::add_signed(std::int64_t number) { add(fmt::format_int(number).c_str()); }

void ShortText::add_unsigned(std::uint64_t number) { add(fmt::format_int(number).c_str()); }

}  // namespace millrace::detail
