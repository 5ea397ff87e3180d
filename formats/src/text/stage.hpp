// The columns of rows that were parsed and not yet sent. They keep their memory.
#pragma once

#include <millrace/containers/column_table.hpp>
#include <millrace/formats/table_reader.hpp>

namespace millrace::detail {

class Stage {
 public:
  Stage(const Schema& schema, Pool& pool);

  /// Adds that many bytes to a column. They may move when it grows again, and 16 more may be
  /// written.
  std::byte* extend(std::size_t column, std::size_t bytes) {
    const std::size_t before = std::exchange(sizes_[column], sizes_[column] + bytes);
    if (kLead + before + bytes + kShortTextBytes > memory_[column].size()) [[unlikely]] {
      grow(column);
    }
    return memory_[column].data() + kLead + before;
  }
  /// Adds an end, after `items` more items, to a column of them.
  void add_end(std::size_t column, std::size_t items) {
    auto* const end = reinterpret_cast<std::uint32_t*>(extend(column, sizeof(std::uint32_t)));
    end[0] = end[-1] + static_cast<std::uint32_t>(items);
  }
  /// Adds a string to its two columns.
  void add_text(std::size_t column, std::string_view text) {
    copy_text(extend(column + 1, text.size()), text);
    const auto end = static_cast<std::uint32_t>(sizes_[column + 1]);
    std::memcpy(extend(column, sizeof(end)), &end, sizeof(end));
  }
  /// Takes that many bytes off a column.
  void shorten(std::size_t column, std::size_t bytes) { sizes_[column] -= bytes; }

  /// What has been added is that many whole rows.
  void commit(std::size_t rows) {
    rows_ += rows;
    committed_bytes_ = 0;
    for (std::size_t column = 0; column < sizes_.size(); ++column) {
      committed_bytes_ += committed_[column] = sizes_[column];
    }
  }
  /// Drops what was added since.
  void roll_back() { std::ranges::copy(committed_, sizes_.begin()); }

  [[nodiscard]] bool empty() const { return rows_ == 0; }
  /// How much more fits in a pooled buffer with the rows that it has.
  [[nodiscard]] std::size_t room() const {
    return capacity_ - std::min(capacity_, committed_bytes_);
  }
  /// Whether what was added since does.
  [[nodiscard]] bool fits() const;
  /// Sends its rows, and keeps nothing.
  void send(RowSink& sink);

 private:
  // Zeros, for a column of ends to start from.
  static constexpr std::size_t kLead = 16;

  void grow(std::size_t column);

  ColumnPlacer placer_;
  Pool& pool_;
  std::vector<std::vector<std::byte>> memory_;
  std::vector<std::size_t> sizes_;
  std::vector<std::size_t> committed_;
  std::vector<std::byte*> starts_;
  std::size_t committed_bytes_ = 0;
  std::size_t capacity_ = 0;
  std::size_t rows_ = 0;
};

}  // namespace millrace::detail
