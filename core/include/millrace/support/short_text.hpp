// Text for reports and events, which must not allocate.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace millrace::detail {

/// What does not fit is dropped, and the text then ends in "...".
class ShortText {
 public:
  void add(std::string_view text);
  void add_signed(std::int64_t number);
  void add_unsigned(std::uint64_t number);
  [[nodiscard]] std::string_view view() const { return {letters_.data(), size_}; }

 private:
  std::array<char, 200> letters_;
  std::size_t size_ = 0;
};

}  // namespace millrace::detail
