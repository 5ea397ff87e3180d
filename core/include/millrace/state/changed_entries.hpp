// Which numbered entries of a table have changed since a checkpoint saved them.
#pragma once

#include <millrace/support/arena.hpp>
#include <millrace/support/function_ref.hpp>

#include <memory>
#include <span>
#include <utility>

namespace millrace::detail {

class Saving;
struct Piece;

/// It notes nothing, and takes no memory, until its table has been saved once.
class ChangedEntries {
 public:
  /// The entries that have ever been used, and those among them that are erased now.
  struct Extent {
    std::size_t entries;
    std::span<const std::uint32_t> erased;
  };

  ChangedEntries();
  ChangedEntries(ChangedEntries&&) noexcept;
  ChangedEntries& operator=(ChangedEntries&&) noexcept;
  ~ChangedEntries();

  explicit operator bool() const { return state_ != nullptr; }

  /// An entry may be about to change. Its top bit says that it is new.
  void touch(std::uint32_t entry) {
    if (state_) [[unlikely]] {
      touch_one(entry);
    }
  }
  void touch_all(std::span<const std::uint32_t> entries);
  void erase(std::uint32_t index) {
    if (state_) [[unlikely]] {
      note_erased(index);
    }
  }
  /// The table has been emptied.
  void clear() {
    if (state_) [[unlikely]] {
      *this = {};
    }
  }

  /// Has `write` save the entries that the log lacks, under their numbers.
  void save(Saving& saving, std::uint32_t series, Extent extent,
            FunctionRef<void(std::span<const std::uint32_t>)> write);
  /// Has `add` put the piece's records into a table that never erases, whose size is `entries`.
  void load(const Piece& piece, const std::size_t& entries, FunctionRef<void()> add);

 private:
  struct State;
  void touch_one(std::uint32_t entry);
  void note_erased(std::uint32_t index);

  std::unique_ptr<State> state_;
};

/// How much of a list that only grows is in the log.
struct SavedStart {
  SavedStart() = default;
  // Only one list can go on in a section.
  SavedStart(const SavedStart& /*other*/) {}
  SavedStart(SavedStart&& other) noexcept
      : section(std::exchange(other.section, 0)), records(std::exchange(other.records, 0)) {}
  SavedStart& operator=(SavedStart other) noexcept {
    section = other.section;
    records = other.records;
    return *this;
  }

  /// Returns the first of `size` records that must be written.
  std::size_t extend(Saving& saving, std::uint32_t series, std::size_t size);
  /// The piece has taken the list from `before` records to `after`.
  void note_loaded(const Piece& piece, std::size_t before, std::size_t after);

  std::uint64_t section = 0;
  std::size_t records = 0;
};

}  // namespace millrace::detail
