// One worker's log of saved records. Each checkpoint appends what has changed, and names the length
// that counts. docs/checkpoint-format.md has the format.
//
// Records that were replaced or taken back stay in it. Once they are most of it, the next
// checkpoint starts a new log with all that is in use, so writing costs in proportion to changes.
#pragma once

#include <millrace/checkpoint/manifest.hpp>

#include "checkpoint/disk_queue.hpp"

#include <map>

namespace millrace::detail {

/// A part, and the operator that it belongs to.
struct OwnedPart {
  /// Whether what it refers to still exists.
  [[nodiscard]] bool alive() const { return part->lasts || owner->logic != nullptr; }

  Operator* owner;
  NodeId node;
  std::shared_ptr<SavedPart> part;
};

/// What a log has of one table or list.
struct LogSection {
  std::uint64_t checkpoint = 0;  // The last that has mentioned it.
  std::uint32_t part = 0;
  std::uint32_t series = 0;
  std::uint32_t tag = 0;
  std::string time;
  std::uint64_t records = 0;  // In use.
  std::uint64_t logged_records = 0;
  std::uint64_t logged_bytes = 0;
  // At the checkpoint before:
  std::uint64_t outdated_before = 0;
  std::uint64_t bytes_before = 0;
};

/// A worker's own log, as it has been read.
struct LoadedLog {
  std::map<std::uint64_t, LogSection> continued;
  std::uint64_t last_section = 0;
};

class LogWriter final : private Saving {
 public:
  LogWriter(std::string folder, Fabric& fabric, DiskQueue& queue);

  /// Appends to the log that `saved` names, if most of that can stay.
  void go_on(const Manifest::Worker& saved, LoadedLog loaded);
  /// Saves all parts. The result holds once the queue is done.
  Manifest::Worker save(std::uint64_t number, std::span<const OwnedPart> parts);

 private:
  bool continues(std::uint64_t& section, std::uint32_t series, std::size_t records) override;
  void write(const RawBatch& batch) override;
  void erase(std::span<const std::uint32_t> numbers) override;
  void sync(const std::string& path) override;

  void append(std::uint32_t kind, std::size_t count, std::size_t bytes,
              FunctionRef<void(std::byte*)> fill);
  void post_pending();
  void list_sections(Manifest::Worker& result);

  std::string folder_;
  std::size_t worker_;
  DiskQueue& queue_;

  std::uint64_t log_ = 0;
  std::uint64_t posted_bytes_ = 0;
  std::uint64_t used_bytes_ = 0;  // What a new log would take.
  // What was written along with replacements. Records differ in size, so all of it may be outdated.
  std::uint64_t doubtful_bytes_ = 0;
  std::uint64_t sections_at_ = 0;
  std::string pending_;
  std::map<std::uint64_t, LogSection> sections_;
  std::uint64_t last_section_ = 0;
  bool sections_changed_ = false;
  std::vector<std::string> files_;  // To sync.
  std::vector<std::string> known_files_;

  // What is being written.
  std::uint64_t number_ = 0;
  std::uint32_t part_ = 0;
  const SavedPart* saved_ = nullptr;
  std::map<std::uint64_t, LogSection>::iterator section_;
};

/// Hands each part the records of a checkpoint that are this worker's. The result is empty unless
/// there are as many workers.
LoadedLog load_logs(const std::string& folder, const Manifest& manifest,
                    std::span<const OwnedPart> parts, Fabric& fabric);

}  // namespace millrace::detail
