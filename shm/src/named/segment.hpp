// Shared memory with a name, and locks that show who is still alive.
//
// A lock belongs to one `open` or `create`, not to a process id, so it works between containers,
// and the kernel drops it when the last process that has that descriptor or its mapping ends. A
// forked child shares its parent's locks. Only whoever holds `kOwnerLock` may remove the name.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace millrace::detail {

/// The folder of all named segments: `MILLRACE_SHM_DIR`, or else /dev/shm.
std::string segment_folder();

/// The names that start with `prefix`, in order.
std::vector<std::string> list_segments(std::string_view prefix);

class NamedSegment {
 public:
  static constexpr std::uint32_t kOwnerLock = 0;

  /// An empty segment with mode 0600, whose `kOwnerLock` the caller holds. Nothing if the name is
  /// taken, or if a collector got to the new segment first.
  static std::optional<NamedSegment> create(const std::string& name);
  /// Nothing if there is no such segment, or the caller may not use it.
  static std::optional<NamedSegment> open(const std::string& name);

  NamedSegment(NamedSegment&& other) noexcept;
  NamedSegment& operator=(NamedSegment other) noexcept;
  /// Unmaps it and drops its locks. The name stays.
  ~NamedSegment();

  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] std::size_t size() const;
  /// Whether it belongs to the caller's effective user.
  [[nodiscard]] bool mine() const;
  /// Whether it still has its name.
  [[nodiscard]] bool linked() const;

  /// Grows it to `bytes` and gives all of them pages, so that touching them never raises SIGBUS.
  /// Throws `Error` with the bytes that `purpose` needs and the bytes that are free.
  void reserve(std::size_t bytes, std::string_view purpose) const;
  /// Maps the first `bytes`, in place of any earlier mapping. They need not be reserved yet.
  std::span<std::byte> map(std::size_t bytes);

  /// Takes one of the segment's numbered locks. It never waits.
  [[nodiscard]] bool try_lock(std::uint32_t lock) const;
  void unlock(std::uint32_t lock) const;
  /// Whether another `open` or `create` holds it.
  [[nodiscard]] bool locked_by_other(std::uint32_t lock) const;

  /// Removes the name, and returns whether it still had it. The caller holds `kOwnerLock`.
  bool remove() const;

 private:
  NamedSegment(std::string path, int descriptor)
      : path_(std::move(path)), descriptor_(descriptor) {}

  std::string path_;
  int descriptor_;
  std::span<std::byte> mapping_;
};

/// The largest size that this process may give a file. Past it comes SIGXFSZ.
std::uint64_t file_size_limit();

}  // namespace millrace::detail
