// Numbers and times whose types are known only as schemas: exact conversions, and ISO 8601 text.
#pragma once

#include <millrace/containers/schema.hpp>

namespace millrace::detail {

__extension__ using Wide = __int128;

/// Whether it is an integer of any meaning, or a civil date, which counts as its days since 1970.
bool is_whole(const Schema& schema);

/// Reads and writes one such type.
class WholeType {
 public:
  explicit WholeType(const Schema& schema);

  [[nodiscard]] Wide load(const std::byte* from) const;
  /// Returns false if it is out of range.
  [[nodiscard]] bool store(Wide value, std::byte* to) const {
    if (value < least_ || value > most_) [[unlikely]] {
      return false;
    }
    if (bytes_ == sizeof(std::int64_t)) [[likely]] {
      std::memcpy(to, &value, sizeof(std::int64_t));
    } else {
      store_other(value, to);
    }
    return true;
  }

 private:
  static_assert(std::endian::native == std::endian::little);

  void store_other(Wide value, std::byte* to) const;

  Wide least_ = 0;
  Wide most_ = 0;
  std::uint32_t bytes_;
  bool civil_;
};

class ScalarConversion {
 public:
  /// None if values of the one type are never of the other.
  static std::optional<ScalarConversion> between(const Schema& from, const Schema& to);

  /// Whether the bytes stay as they are.
  [[nodiscard]] bool copies() const { return copies_; }
  /// Returns false if the value has no exact equal. Floating-point targets round instead.
  [[nodiscard]] bool convert(const std::byte* from, std::byte* to) const;

 private:
  ScalarConversion() = default;

  std::optional<WholeType> from_whole_;
  std::optional<WholeType> to_whole_;
  std::uint32_t from_bytes_ = 0;
  std::uint32_t to_bytes_ = 0;
  Wide multiplier_ = 1;
  Wide divisor_ = 1;
  bool copies_ = false;
};

/// Appends a date or a time point as in `2025-03-04T10:00:00.250Z`. Returns false for any other
/// value, and for one outside the years 0 to 9999.
bool append_iso_time(std::string& out, const Schema& schema, const std::byte* value);

}  // namespace millrace::detail
