// What the readers of lines and of rows share about checkpoints: whether their files are still the
// same, and where to go on in them.
#pragma once

#include <millrace/io/file_in_order.hpp>
#include <millrace/io/turns.hpp>

namespace millrace::detail {

class TextPlaces {
 public:
  /// Throws if `owner` reads a pipe or the like. `plan` must outlive it.
  TextPlaces(const Operator& owner, const TextPlan& plan, bool follows);

  /// `reading` is the file that `own` lies in, if that is open and read in order.
  void save(ByteWriter& note, const Place& own, const FileInOrder* reading);
  /// Throws if a file has changed.
  void restore(Notes& notes);

  /// Where to go on in a part, or nothing if it is done.
  [[nodiscard]] std::optional<Place> rest_of(std::uint64_t file, std::uint64_t part) const;
  [[nodiscard]] const Place& floor() const { return turns_.floor(); }
  /// Makes a file that is followed the one that was being read, though it may have been renamed.
  void find_followed(FileInOrder& file) const;

 private:
  const Operator& owner_;
  const TextPlan& plan_;
  bool follows_;
  std::size_t index_;
  Turns turns_;
  // A followed file's offsets start anew at each rotation.
  Place followed_;
  FileInOrder::Identity identity_;
};

}  // namespace millrace::detail
