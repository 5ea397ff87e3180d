// Reading one of Arrow's arrays that another program made. Arrow does not say how long its buffers
// are; all else is checked before it is used.
#pragma once

#include <millrace/arrow/types.hpp>

namespace millrace::detail {

/// The shape of an array's buffers. Rows count from the array's own offset.
class ArrowSource {
 public:
  enum class Kind : std::uint8_t { null, boolean, scalar, text, list, record, choice, dictionary };
  struct Run {
    std::size_t first;
    std::size_t count;
  };

  /// `path` names the column in errors.
  ArrowSource(const ArrowType& type, std::string path);

  [[noreturn]] void refuse(std::string_view problem) const;
  /// Throws unless it has this shape and these rows. The other functions rely on that.
  void check(const ArrowArray* array, Run rows) const;

  /// How many rows from the first are all null, or all not.
  [[nodiscard]] std::size_t alike(const ArrowArray& array, Run rows, bool& present) const;

  [[nodiscard]] static bool bit(const ArrowArray& array, std::size_t buffer, std::size_t row) {
    const std::size_t at = static_cast<std::size_t>(array.offset) + row;
    return (static_cast<const std::uint8_t*>(array.buffers[buffer])[at / 8] >> (at % 8) & 1) != 0;
  }
  [[nodiscard]] const std::byte* value(const ArrowArray& array, std::size_t row) const {
    return static_cast<const std::byte*>(array.buffers[1]) +
           (static_cast<std::size_t>(array.offset) + row) * width_;
  }
  /// The letters or items of these rows, unless it `has_views`.
  [[nodiscard]] Run items(const ArrowArray& array, Run rows) const;
  /// Writes where each row's items end, counting on from `before`.
  void write_ends(const ArrowArray& array, Run rows, std::uint32_t before,
                  std::uint32_t* ends) const;
  [[nodiscard]] std::string_view text(const ArrowArray& array, std::size_t row) const;
  /// A row's number in the dictionary.
  [[nodiscard]] std::size_t entry(const ArrowArray& array, std::size_t row) const;
  /// Which of a union's children has a row, and where.
  [[nodiscard]] std::pair<std::size_t, std::size_t> member(const ArrowArray& array,
                                                           std::size_t row) const;

  [[nodiscard]] bool has_views() const { return kind == Kind::text && width_ == kViewBytes; }

  Kind kind = Kind::null;
  Schema scalar;  // For a dictionary, that of its numbers.
  std::string path;

 private:
  static constexpr std::size_t kViewBytes = 16;

  std::size_t width_ = 0;  // Of a value, an offset or a view. A list of fixed size has none.
  std::size_t fixed_items_ = 0;
  std::int64_t buffers_ = 0;
  std::int64_t children_;
  std::vector<int> type_ids_;
};

}  // namespace millrace::detail
