// Writing and reading the notes of a status segment. Writing allocates nothing.
#pragma once

#include "status/layout.hpp"

#include <optional>
#include <string>
#include <vector>

namespace millrace::detail {

class Operator;

/// Replaces a note, and publishes the new one when it is destroyed.
class NoteWriter {
 public:
  NoteWriter(NoteHead& head, int descriptor, std::size_t offset, std::size_t capacity);
  NoteWriter(const NoteWriter&) = delete;
  NoteWriter& operator=(const NoteWriter&) = delete;
  ~NoteWriter();

  // What does not fit the capacity is left out whole.
  void add(const ReportTotals& totals);
  /// Fills in the number, names and place of `about`, and reads nothing of it that changes.
  void add(ReportEntry entry, const Operator& about, std::string_view time);

 private:
  void append(const void* data, std::size_t bytes);
  void write_out();

  NoteHead& head_;
  int descriptor_;
  std::size_t offset_;
  std::size_t capacity_;
  std::size_t bytes_ = 0;
  std::size_t buffered_ = 0;
  bool failed_ = false;
  std::array<char, 4096> buffer_;
};

/// Nothing if there is no such note, or if it changed meanwhile.
std::optional<std::string> read_note(NoteHead& head, int descriptor, std::size_t offset,
                                     std::size_t capacity);

struct NamedEntry : ReportEntry {
  std::string dataflow;
  std::string name;
  std::string file;
  std::string time;
};

/// The entries up to the first that is cut short or makes no sense.
std::vector<NamedEntry> parse_entries(std::string_view bytes);

}  // namespace millrace::detail
