// How far earlier runs have come with parts that workers take turns at.
//
// Each worker does its parts in order, so one place for each worker says all that is done. A run
// with another number of workers skips what any earlier one has done. Those places are kept for
// each number of workers that there has been.
#pragma once

#include <millrace/dataflow/saved_part.hpp>

#include <map>

namespace millrace::detail {

/// A worker has done its parts before this one, and this one up to `offset`.
struct Place {
  auto operator<=>(const Place&) const = default;
  void write(ByteWriter& note) const;
  static Place read(ByteReader& note);

  std::uint64_t file = 0;
  std::uint64_t part = 0;
  std::uint64_t offset = 0;  // Zero if it has not begun.
  std::uint64_t lines = 0;
};

class Turns {
 public:
  void save(ByteWriter& note, const Place& own, std::size_t index) const;
  void restore(Notes& notes);

  /// Where to go on in a part, or nothing if it is done. Among `n` workers it is number
  /// `owner(n)`'s.
  [[nodiscard]] std::optional<Place> rest_of(std::uint64_t file, std::uint64_t part,
                                             FunctionRef<std::size_t(std::size_t)> owner) const;
  /// All parts before this one are done.
  [[nodiscard]] const Place& floor() const { return floor_; }

 private:
  void add_run(const std::vector<Place>& places);

  std::map<std::size_t, std::vector<Place>> runs_;  // By their numbers of workers.
  Place floor_;
};

}  // namespace millrace::detail
