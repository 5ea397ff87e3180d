// One program's handle on a stream's file: its mappings and its locks.
//
// A program is alive for as long as it holds the lock on its seat's byte. These are locks of an
// open file description, which the kernel drops at death and which need no process ids.
#pragma once

#include "streams/layout.hpp"

#include <millrace/shm/streams/raw.hpp>

#include <sys/stat.h>
#include <vector>

namespace millrace::detail::streams {

inline constexpr std::string_view kFilePrefix = "millrace-stream.";

inline constexpr std::string_view kRemovedText =
    "its file was removed while in use (systemd does that at logout, unless RemoveIPC=no)";

class Mapping {
 public:
  Mapping() = default;
  Mapping(int descriptor, std::size_t offset, std::size_t bytes, bool writable);
  Mapping(Mapping&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), bytes_(other.bytes_) {}
  Mapping& operator=(Mapping other) noexcept {
    std::swap(data_, other.data_);
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  [[nodiscard]] std::byte* data() const { return data_; }
  /// Becomes private memory in one step, with copies of these parts of it and zeros between.
  void make_private(std::span<const std::span<const std::byte>> parts);

 private:
  std::byte* data_ = nullptr;
  std::size_t bytes_ = 0;
};

/// A whole lane, with a private copy of its entry that was checked against the file.
struct LaneMemory {
  [[nodiscard]] LaneControl& control() const {
    return *reinterpret_cast<LaneControl*>(mapping.data());
  }
  [[nodiscard]] BatchSlot& slot(std::uint64_t position) const {
    return reinterpret_cast<BatchSlot*>(mapping.data() + kControlBytes)[position % kSlots];
  }
  [[nodiscard]] std::byte* buffer(std::size_t index) const {
    return mapping.data() + kBuffersOffset + index * entry.stride;
  }
  /// Whether the batch at `position` is committed.
  [[nodiscard]] bool holds(std::uint64_t position) const {
    return acquired(slot(position).stamp) == BatchSlot::stamp_of(position);  // SYNC batch-sent
  }
  /// Where the records of that batch are, or null if they would leave their slot or buffer.
  [[nodiscard]] const std::byte* locate(std::uint64_t position, std::uint32_t place,
                                        std::size_t bytes) const {
    const std::uint32_t index = place >> BatchSlot::kOffsetBits;
    const std::size_t offset = (place & (bit(BatchSlot::kOffsetBits) - 1)) * BatchSlot::kOffsetUnit;
    if (index == BatchSlot::kInline) {
      const auto* start = reinterpret_cast<const std::byte*>(&slot(position));
      return offset != 0 && offset + bytes <= sizeof(BatchSlot) ? start + offset : nullptr;
    }
    return index < entry.buffers && offset + bytes <= entry.stride ? buffer(index) + offset
                                                                   : nullptr;
  }

  Mapping mapping;
  LaneEntry entry{};
  std::size_t index = 0;
};

class StreamFile {
 public:
  enum class Open : std::uint8_t { create, existing, read_only };

  /// Checks the name, and that the file is this user's own or `group`'s. Without a `group` to
  /// check, as for a listing, any owner will do.
  StreamFile(std::string_view name, Open how, std::optional<std::string_view> group);
  StreamFile(const StreamFile&) = delete;
  StreamFile& operator=(const StreamFile&) = delete;
  ~StreamFile();

  [[nodiscard]] bool exists() const { return descriptor_ >= 0; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] struct stat status() const;
  /// False in a forked child, which shares the locks and so must leave them alone.
  [[nodiscard]] bool opened_here() const;

  /// Throws `Error` with the stream's name and then `problem`.
  [[noreturn]] void refuse(std::string_view problem) const;
  [[noreturn]] void damaged(std::string_view what) const;

  bool try_lock_control(Timeout timeout);
  void unlock(std::size_t byte) noexcept;
  /// Shows that this program lives. All workers of a group hold the same byte.
  void hold(std::size_t byte);
  /// Whether any program, this one included, holds the byte.
  [[nodiscard]] bool held(std::size_t byte) const;
  [[nodiscard]] bool any_seat_held() const;

  /// Maps the header. Returns false if no one has finished writing it, and throws if the file is
  /// something else, or of another version.
  bool map_header();
  /// Writes a new header, under the control lock.
  void initialise();
  /// Takes the file's name away, under the control lock. A sticky folder lets only its owner do so;
  /// for anyone else, this returns false.
  bool try_unlink();
  /// The same, or else it empties the file, which is then as good as new. Nobody may hold a seat.
  void unlink_or_empty();
  /// Whether it has lost its name, so that no other program can attach.
  [[nodiscard]] bool removed() const { return status().st_nlink == 0; }

  [[nodiscard]] StreamHeader& header() const {
    return *reinterpret_cast<StreamHeader*>(header_.data());
  }
  // Checked values of the header.
  [[nodiscard]] std::size_t publishers() const;
  [[nodiscard]] std::size_t lanes() const;
  [[nodiscard]] std::string schema_text() const;
  [[nodiscard]] Schema schema() const;
  /// Under the control lock, before any publisher has attached.
  void set_field_names(const std::string& names);
  [[nodiscard]] LaneEntry entry(std::size_t lane) const;

  /// `offset` is from a checked entry.
  LaneControl& control(std::size_t lane, std::uint64_t offset);
  [[nodiscard]] LaneMemory map_lane(std::size_t lane) const;

  /// Copies a range that may not be reserved. Through a mapping that would take memory, and raise
  /// SIGBUS if there is none.
  [[nodiscard]] bool read(std::size_t offset, std::span<std::byte> into) const;

  /// Throws, with the bytes needed and free, unless that many can be reserved.
  void check_space(std::size_t bytes) const;
  void resize(std::size_t bytes);
  /// Backs a range with memory, so that writing to it cannot raise SIGBUS.
  void reserve(std::size_t offset, std::size_t bytes);
  /// Gives a range's memory back. It reads as zeros afterwards.
  void discard(std::size_t offset, std::size_t bytes) noexcept;

 private:
  struct MappedControl {
    std::uint64_t offset = 0;
    Mapping mapping;
  };

  void open(Open how, std::optional<std::string_view> group);
  [[nodiscard]] bool locked_by_others(std::size_t byte, std::size_t count) const;
  [[noreturn]] void fail_space(std::size_t bytes) const;

  std::string name_;
  std::string path_;
  int descriptor_ = -1;
  bool writable_;
  pid_t process_ = ::getpid();
  std::optional<std::size_t> held_;
  Mapping header_;
  std::vector<MappedControl> controls_;
};

/// Releases the control lock, if it got it.
class ControlLock {
 public:
  ControlLock(StreamFile& file, Timeout timeout)
      : file_(file.try_lock_control(timeout) ? &file : nullptr) {}
  ControlLock(const ControlLock&) = delete;
  ControlLock& operator=(const ControlLock&) = delete;
  ~ControlLock() {
    if (file_ != nullptr) {
      file_->unlock(kControlLock);
    }
  }
  explicit operator bool() const { return file_ != nullptr; }

 private:
  StreamFile* file_;
};

}  // namespace millrace::detail::streams
