// Which numbers of a range one worker has yet to send, and how far it is with items of its own.
#pragma once

#include <millrace/io/turns.hpp>

namespace millrace::detail {

/// Its numbers count from the range's start.
class RangeShare final : public SavedPart {
 public:
  /// With a `part` of zero, each worker has one run. Otherwise they take turns at parts.
  RangeShare(std::uint64_t first, std::uint64_t size, std::uint64_t part, std::size_t index,
             std::size_t peers);

  /// Moves `next` and `end` on to another stretch, unless there is none.
  bool advance();

  std::uint64_t next = 0;
  std::uint64_t end = 0;

 private:
  using Stretch = std::pair<std::uint64_t, std::uint64_t>;

  void save(Saving& saving) override;
  void restore(Notes& notes) override;
  [[nodiscard]] std::uint64_t progress() const override { return next; }
  /// Takes this worker's even share of `all`.
  void divide(const std::vector<Stretch>& all);

  std::uint64_t size_;
  std::uint64_t part_size_;
  std::size_t index_;
  std::size_t peers_;
  std::vector<Stretch> later_;  // The next is at the back.
  Turns turns_;
  std::uint64_t next_part_;
  Place place_;  // Without its offset.
};

/// For `Scope::from_range`.
class ItemCount final : public SavedPart {
 public:
  ItemCount();

  const Operator* owner = nullptr;
  std::uint64_t sent = 0;
  bool ended = false;

 private:
  void save(Saving& saving) override;
  void restore(Notes& notes) override;
  [[nodiscard]] std::uint64_t progress() const override { return sent; }
};

}  // namespace millrace::detail
