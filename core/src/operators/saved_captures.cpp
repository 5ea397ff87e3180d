#include <millrace/dataflow/dataflow.hpp>
#include <millrace/operators/saved_captures.hpp>

#include <fmt/core.h>
#include <unistd.h>

namespace millrace::detail {
namespace {

void note_place(ByteWriter& note, const CapturePlace& place, std::span<const std::byte> frontier) {
  note.add(place.offset);
  note.add(place.last_entry);
  note.add(place.checksum);
  note.add(frontier);
}

std::pair<CapturePlace, std::span<const std::byte>> noted_place(ByteReader& note) {
  const CapturePlace place{note.number(), note.number(), note.number()};
  const std::string_view frontier = note.text();
  return {place, std::as_bytes(std::span(frontier))};
}

}  // namespace

CaptureOutput::CaptureOutput(Operator& owner, const std::string& folder, CaptureHeader header,
                             TimeFormat times)
    : SavedPart("length"),
      folder_(folder),
      header_(std::move(header)),
      times_(std::move(times)),
      last_(times_.minimum.begin(), times_.minimum.end()) {
  lasts = true;
  settings = fmt::format("records of {}", header_.record);
  if (is_saved(owner)) {
    header_.parts = 1;
  } else {
    writer.emplace(prepare_capture_part(folder, header_.part), header_);
  }
}

CaptureOutput::CaptureOutput(Operator& owner, Capture& memory, CaptureHeader header,
                             TimeFormat times)
    : SavedPart("length"),
      header_(std::move(header)),
      times_(std::move(times)),
      last_(times_.minimum.begin(), times_.minimum.end()) {
  refuse_checkpoints(owner, "a capture in memory would be lost. Give it a folder");
  writer.emplace(memory, header_);
}

void CaptureOutput::advance(std::span<const std::byte> frontier) {
  if (!writer || std::ranges::equal(frontier, last_)) {
    return;
  }
  for (std::size_t at = 0; catching_up_ && at < frontier.size(); at += header_.time_bytes) {
    bool open = false;
    for (std::size_t own = 0; own < last_.size(); own += header_.time_bytes) {
      open |= times_.less_equal(&last_[own], &frontier[at]);
    }
    if (!open) {
      return;
    }
  }
  catching_up_ = false;
  writer->write_frontier(frontier);
  last_.assign(frontier.begin(), frontier.end());
}

void CaptureOutput::save(Saving& saving) {
  if (header_.part != 0) {
    return;
  }
  const std::string path = prepare_capture_part(folder_, 0);
  if (!writer && ::access(path.c_str(), F_OK) == 0) {
    fail(path + " exists, and a capture never overwrites; remove it or choose another path");
  }
  if (const CapturePlace place = writer ? writer->flush() : place_; place.offset != place_.offset) {
    place_ = place;
    saving.sync(path);
    saving.sync(folder_);
  }
  note_place(saving.note, place_, last_);
}

void CaptureOutput::restore(Notes& notes) {
  const auto [place, frontier] = noted_place(notes.by_worker[0]);
  place_ = place;
  last_.assign(frontier.begin(), frontier.end());
  catching_up_ = restored_ = true;
}

void CaptureOutput::begin() {
  if (header_.part != 0) {
    return;
  }
  const std::string path = prepare_capture_part(folder_, 0);
  if (place_.offset != 0) {
    writer.emplace(path, header_, place_);
    return;
  }
  if (restored_) {
    ::unlink(path.c_str());  // It was not there at the first checkpoint, so it is this program's.
  }
  writer.emplace(path, header_);
}

ReplayedParts::ReplayedParts(const Operator& owner, std::vector<CaptureReader> own)
    : SavedPart("position"), readers(std::move(own)), owner_(owner) {
  lasts = true;
}

void ReplayedParts::save(Saving& saving) {
  for (const CaptureReader& reader : readers) {
    saving.note.add(reader.header().part);
    saving.note.add(reader.header().parts);
    note_place(saving.note, reader.place(), reader.frontier());
  }
}

void ReplayedParts::restore(Notes& notes) {
  for (ByteReader& note : notes.by_worker) {
    while (!note.empty()) {
      const std::uint64_t part = note.number();
      const std::uint64_t parts = note.number();
      const auto [place, frontier] = noted_place(note);
      for (CaptureReader& reader : readers) {
        if (reader.header().parts != parts ||
            (reader.header().part == part && !reader.seek(place, frontier))) {
          fail_resume(owner_, fmt::format("the capture {} has changed since", reader.name()));
        }
      }
    }
  }
}

std::uint64_t ReplayedParts::progress() const {
  std::uint64_t sum = 0;
  for (const CaptureReader& reader : readers) {
    sum += reader.place().offset;
  }
  return sum;
}

}  // namespace millrace::detail
