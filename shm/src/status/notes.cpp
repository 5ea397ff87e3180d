#include "status/notes.hpp"

#include <millrace/dataflow/dataflow.hpp>

#include <cstring>

namespace millrace::detail {

NoteWriter::NoteWriter(NoteHead& head, int descriptor, std::size_t offset, std::size_t capacity)
    : head_(head), descriptor_(descriptor), offset_(offset), capacity_(capacity) {
  Machine::fetch_add(head_.sequence, 1, std::memory_order_relaxed);
  Machine::fence(std::memory_order_seq_cst);  // SYNC note-changing
}

NoteWriter::~NoteWriter() {
  write_out();
  Machine::store(head_.bytes, static_cast<std::uint32_t>(failed_ ? 0 : bytes_),
                 std::memory_order_relaxed);
  Machine::fetch_add(head_.sequence, 1, std::memory_order_release);  // SYNC note-written
}

void NoteWriter::write_out() {
  const auto at = static_cast<off_t>(offset_ + bytes_ - buffered_);
  failed_ = failed_ || (buffered_ != 0 && ::pwrite(descriptor_, buffer_.data(), buffered_, at) !=
                                              static_cast<ssize_t>(buffered_));
  buffered_ = 0;
}

void NoteWriter::append(const void* data, std::size_t bytes) {
  if (buffered_ + bytes > buffer_.size()) {
    write_out();
  }
  std::copy_n(static_cast<const char*>(data), bytes, buffer_.data() + buffered_);
  buffered_ += bytes;
  bytes_ += bytes;
}

void NoteWriter::add(const ReportTotals& totals) {
  if (bytes_ + sizeof(totals) <= capacity_) {
    append(&totals, sizeof(totals));
  }
}

void NoteWriter::add(ReportEntry entry, const Operator& about, std::string_view time) {
  const Name& name = about.dataflow.graph.nodes[about.node].name;
  std::string_view file = name.where.file_name();
  file.remove_prefix(file.size() - std::min(file.size(), kLongestNameBytes));
  const std::array<std::string_view, 4> texts{about.dataflow.name(), name.text, file, time};
  entry.number = about.number();
  entry.line = name.where.line();
  std::size_t bytes = sizeof(entry);
  for (std::size_t i = 0; i < texts.size(); ++i) {
    entry.text_bytes[i] = static_cast<std::uint16_t>(std::min(texts[i].size(), kLongestNameBytes));
    bytes += entry.text_bytes[i];
  }
  if (bytes_ + bytes <= capacity_) {
    append(&entry, sizeof(entry));
    for (std::size_t i = 0; i < texts.size(); ++i) {
      append(texts[i].data(), entry.text_bytes[i]);
    }
  }
}

std::optional<std::string> read_note(NoteHead& head, int descriptor, std::size_t offset,
                                     std::size_t capacity) {
  const auto before = Machine::load(head.sequence, std::memory_order_acquire);  // SYNC note-written
  const std::size_t bytes = Machine::load(head.bytes, std::memory_order_relaxed);
  if (before == 0 || before % 2 != 0 || bytes > capacity) {
    return std::nullopt;
  }
  std::string note(bytes, '\0');
  const ssize_t got = ::pread(descriptor, note.data(), bytes, static_cast<off_t>(offset));
  Machine::fence(std::memory_order_seq_cst);  // SYNC note-changing
  if (got != static_cast<ssize_t>(bytes) ||
      Machine::load(head.sequence, std::memory_order_relaxed) != before) {
    return std::nullopt;
  }
  return note;
}

std::vector<NamedEntry> parse_entries(std::string_view bytes) {
  std::vector<NamedEntry> entries;
  while (bytes.size() >= sizeof(ReportEntry)) {
    ReportEntry fixed;
    std::memcpy(&fixed, bytes.data(), sizeof(fixed));
    bytes.remove_prefix(sizeof(fixed));
    if (fixed.kind > ReportEntry::Kind::late ||
        fixed.hold > static_cast<std::uint8_t>(Hold::Kind::backpressure)) {
      break;
    }
    NamedEntry entry{fixed};
    const std::array texts{&entry.dataflow, &entry.name, &entry.file, &entry.time};
    for (std::size_t i = 0; i < texts.size(); ++i) {
      if (fixed.text_bytes[i] > bytes.size()) {
        return entries;
      }
      *texts[i] = bytes.substr(0, fixed.text_bytes[i]);
      bytes.remove_prefix(fixed.text_bytes[i]);
    }
    entries.push_back(std::move(entry));
  }
  return entries;
}

}  // namespace millrace::detail
