#include <millrace/containers/untyped.hpp>

#include "checkpoint/log.hpp"
#include "checkpoint/log_format.hpp"

namespace millrace::detail {
namespace {

constexpr std::size_t kLogChunkBytes = std::size_t{1} << 20;
// A log may be this much longer than twice what is in use.
constexpr std::uint64_t kLogSlackBytes = std::uint64_t{1} << 20;

}  // namespace

LogWriter::LogWriter(std::string folder, Fabric& fabric, DiskQueue& queue)
    : folder_(std::move(folder)), worker_(fabric.index()), queue_(queue) {
  pool = &fabric.pool();
}

void LogWriter::go_on(const Manifest::Worker& saved, LoadedLog loaded) {
  std::uint64_t staying = 0;
  for (auto& [number, section] : loaded.continued) {
    staying += section.bytes_before = section.logged_bytes;
  }
  // Either way, no table's number may be given to another.
  last_section_ = loaded.last_section;
  if (2 * staying > saved.log_bytes) {
    log_ = saved.log;
    posted_bytes_ = used_bytes_ = saved.log_bytes;
    doubtful_bytes_ = std::min(saved.doubtful_bytes, saved.log_bytes);
    sections_ = std::move(loaded.continued);
    sections_changed_ = true;
  }
}

Manifest::Worker LogWriter::save(std::uint64_t number, std::span<const OwnedPart> parts) {
  number_ = number;
  if (posted_bytes_ == 0 || posted_bytes_ > 2 * used_bytes_ + kLogSlackBytes ||
      doubtful_bytes_ > 2 * (posted_bytes_ - doubtful_bytes_) + kLogSlackBytes) {
    log_ = number;
    posted_bytes_ = doubtful_bytes_ = 0;
    sections_.clear();
  }
  const std::uint64_t bytes_before = posted_bytes_;
  Manifest::Worker result;
  for (part_ = 0; part_ < parts.size(); ++part_) {
    if (parts[part_].alive()) {
      saved_ = parts[part_].part.get();
      parts[part_].part->save(*this);
    }
    result.shares.push_back({.note = std::exchange(note.bytes, {})});
    time = {};
    tag = 0;
  }
  list_sections(result);
  post_pending();
  if (posted_bytes_ != bytes_before) {
    files_.push_back(log_path(folder_, log_, worker_));
    if (bytes_before == 0) {
      files_.push_back(folder_);
    }
  }
  for (std::string& path : std::exchange(files_, {})) {
    queue_.post([own = std::move(path)](Disk& disk) { disk.sync(own); });
  }
  result.log = posted_bytes_ != 0 ? log_ : 0;
  result.log_bytes = posted_bytes_;
  result.sections_at = sections_at_;
  result.doubtful_bytes = doubtful_bytes_;
  return result;
}

void LogWriter::list_sections(Manifest::Worker& result) {
  sections_changed_ |= std::erase_if(sections_, [&](const auto& own) {
                         return own.second.checkpoint != number_;
                       }) != 0;
  std::vector<std::uint64_t> numbers;
  used_bytes_ = 0;
  for (auto& [number, section] : sections_) {
    const std::uint64_t outdated = section.logged_records - section.records;
    const std::uint64_t added =
        section.logged_bytes - std::exchange(section.bytes_before, section.logged_bytes);
    doubtful_bytes_ += outdated != std::exchange(section.outdated_before, outdated) ? added : 0;
    const double share = static_cast<double>(std::min(section.records, section.logged_records)) /
                         static_cast<double>(std::max<std::uint64_t>(section.logged_records, 1));
    const auto bytes =
        static_cast<std::uint64_t>(share * static_cast<double>(section.logged_bytes));
    result.shares[section.part].records += section.records;
    result.shares[section.part].bytes += bytes;
    used_bytes_ += bytes + sizeof(number);
    numbers.push_back(number);
  }
  if (std::exchange(sections_changed_, false) && posted_bytes_ + pending_.size() != 0) {
    sections_at_ = posted_bytes_ + pending_.size();
    const auto body = std::as_bytes(std::span(numbers));
    append(kLoggedSections, numbers.size(), body.size(),
           [&](std::byte* to) { std::ranges::copy(body, to); });
  }
}

bool LogWriter::continues(std::uint64_t& section, std::uint32_t series, std::size_t records) {
  const std::string_view stamp(reinterpret_cast<const char*>(time.data()), time.size());
  section_ = sections_.find(section);
  // A table takes its number along when it is moved to another state or time.
  const auto is_in_place = [&](const LogSection& own) {
    return own.part == part_ && own.series == series && own.tag == tag && own.time == stamp;
  };
  const bool known = section_ != sections_.end() && is_in_place(section_->second);
  if (!known) {
    section_ = sections_.try_emplace(sections_.end(), section = ++last_section_,
                                     LogSection{0, part_, series, tag, std::string(stamp)});
    sections_changed_ = true;
  }
  section_->second.checkpoint = number_;
  section_->second.records = records;
  return known;
}

void LogWriter::write(const RawBatch& batch) {
  if (batch.count != 0) {
    const Schema& schema = saved_->series[section_->second.series];
    append(kLoggedRecords, batch.count, compacted_bytes(schema, batch, kMostAlignment),
           [&](std::byte* to) { compact_batch(schema, batch, to, kMostAlignment); });
    section_->second.logged_records += batch.count;
  }
}

void LogWriter::erase(std::span<const std::uint32_t> numbers) {
  while (!numbers.empty()) {
    const auto some = numbers.first(std::min(numbers.size(), kBufferBytes));
    append(kLoggedErasures, some.size(), some.size_bytes(),
           [&](std::byte* to) { std::ranges::copy(std::as_bytes(some), to); });
    numbers = numbers.subspan(some.size());
  }
}

void LogWriter::sync(const std::string& path) {
  files_.push_back(path);
  if (std::ranges::count(known_files_, path) == 0) {
    files_.push_back(folder_of(known_files_.emplace_back(path)));
  }
}

void LogWriter::append(std::uint32_t kind, std::size_t count, std::size_t bytes,
                       FunctionRef<void(std::byte*)> fill) {
  LogHead head{.kind = kind, .count = static_cast<std::uint32_t>(count), .body_bytes = bytes};
  if (kind != kLoggedSections) {
    head.section = section_->first;
    head.part = part_;
    head.series = section_->second.series;
    head.tag = tag;
    head.time_bytes = static_cast<std::uint32_t>(time.size());
    section_->second.logged_bytes += head.bytes();
  }
  const std::size_t start = pending_.size();
  pending_.resize(start + head.bytes());
  const auto entry = std::as_writable_bytes(std::span(pending_)).subspan(start);
  std::memcpy(entry.data(), &head, sizeof(head));
  std::ranges::copy(time.first(head.time_bytes), entry.data() + sizeof(head));
  fill(entry.data() + head.body_at());
  head.checksum = entry_checksum(entry, log_seed(log_, worker_, posted_bytes_ + start));
  std::memcpy(entry.data(), &head.checksum, sizeof(head.checksum));
  if (pending_.size() >= kLogChunkBytes) {
    post_pending();
    pending_.reserve(kLogChunkBytes + 2 * kBufferBytes);
  }
}

void LogWriter::post_pending() {
  const std::uint64_t offset = std::exchange(posted_bytes_, posted_bytes_ + pending_.size());
  std::string chunk;
  chunk.swap(pending_);
  if (!chunk.empty()) {
    queue_.post([path = log_path(folder_, log_, worker_), offset,
                 bytes = std::move(chunk)](Disk& disk) { disk.write(path, offset, bytes); });
  }
}

}  // namespace millrace::detail
