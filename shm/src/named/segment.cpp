#include "named/segment.hpp"

#include <millrace/error.hpp>
#include <millrace/io/kernel_handles.hpp>

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <algorithm>
#include <memory>
#include <utility>

namespace millrace::detail {
namespace {

constexpr int kSegmentOpenFlags = O_RDWR | O_NOFOLLOW | O_NONBLOCK;

struct stat segment_facts(int descriptor) {
  struct stat facts{};
  ::fstat(descriptor, &facts);
  return facts;
}

struct flock segment_lock(short type, std::uint32_t lock) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = lock, .l_len = 1};
}

}  // namespace

std::string segment_folder() {
  const char* chosen = std::getenv("MILLRACE_SHM_DIR");
  return chosen != nullptr && *chosen != 0 ? chosen : "/dev/shm";
}

std::vector<std::string> list_segments(std::string_view prefix) {
  std::vector<std::string> names;
  const auto close = [](DIR* opened) { ::closedir(opened); };
  const std::unique_ptr<DIR, decltype(close)> folder(::opendir(segment_folder().c_str()));
  while (const dirent* entry = folder ? ::readdir(folder.get()) : nullptr) {
    if (std::string_view(entry->d_name).starts_with(prefix)) {
      names.emplace_back(entry->d_name);
    }
  }
  std::ranges::sort(names);
  return names;
}

std::uint64_t file_size_limit() {
  rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
  ::getrlimit(RLIMIT_FSIZE, &limit);
  return limit.rlim_cur;
}

std::optional<NamedSegment> NamedSegment::create(const std::string& name) {
  std::string path = segment_folder() + '/' + name;
  const int descriptor = open_file(path.c_str(), kSegmentOpenFlags | O_CREAT | O_EXCL, 0600);
  if (descriptor < 0) {
    if (errno == EEXIST) {
      return std::nullopt;
    }
    fail_errno(fmt::format("cannot create {} (MILLRACE_SHM_DIR chooses another folder)", path));
  }
  NamedSegment segment(std::move(path), descriptor);
  ::fchmod(descriptor, 0600);  // Whatever the umask.
  // Until it is locked it looks like the remains of a crash.
  if (!segment.try_lock(kOwnerLock) || !segment.linked()) {
    return std::nullopt;
  }
  return segment;
}

std::optional<NamedSegment> NamedSegment::open(const std::string& name) {
  std::string path = segment_folder() + '/' + name;
  const int descriptor = open_file(path.c_str(), kSegmentOpenFlags);
  if (descriptor < 0) {
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) {
      fail_errno(fmt::format("cannot open {}", path));
    }
    return std::nullopt;
  }
  NamedSegment segment(std::move(path), descriptor);
  if (!S_ISREG(segment_facts(descriptor).st_mode)) {
    return std::nullopt;
  }
  return segment;
}

NamedSegment::NamedSegment(NamedSegment&& other) noexcept
    : path_(std::move(other.path_)),
      descriptor_(std::exchange(other.descriptor_, -1)),
      mapping_(std::exchange(other.mapping_, {})) {}

NamedSegment& NamedSegment::operator=(NamedSegment other) noexcept {
  path_.swap(other.path_);
  std::swap(descriptor_, other.descriptor_);
  std::swap(mapping_, other.mapping_);
  return *this;
}

NamedSegment::~NamedSegment() {
  if (!mapping_.empty()) {
    ::munmap(mapping_.data(), mapping_.size());
  }
  if (descriptor_ >= 0) {
    ::close(descriptor_);
  }
}

std::size_t NamedSegment::size() const {
  return static_cast<std::size_t>(segment_facts(descriptor_).st_size);
}

bool NamedSegment::mine() const { return segment_facts(descriptor_).st_uid == ::geteuid(); }

bool NamedSegment::linked() const { return segment_facts(descriptor_).st_nlink != 0; }

void NamedSegment::reserve(std::size_t bytes, std::string_view purpose) const {
  if (const std::uint64_t limit = file_size_limit(); bytes > limit) {
    fail(fmt::format("{} needs {} bytes, but files are limited to {}: raise `ulimit -f`", purpose,
                     bytes, limit));
  }
  do {
    errno = ::posix_fallocate(descriptor_, 0, static_cast<off_t>(bytes));
  } while (errno == EINTR);
  if (errno == ENOSPC) {
    struct statvfs space{};
    ::fstatvfs(descriptor_, &space);
    fail(
        fmt::format("{} needs {} bytes of shared memory, but {} has {} bytes free: make it larger "
                    "(for Docker, with --shm-size), or choose another folder with MILLRACE_SHM_DIR",
                    purpose, bytes, segment_folder(), space.f_bavail * space.f_frsize));
  }
  if (errno != 0) {
    fail_errno(fmt::format("cannot reserve {} bytes for {}", bytes, purpose));
  }
}

std::span<std::byte> NamedSegment::map(std::size_t bytes) {
  void* pages = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0);
  if (pages == MAP_FAILED) {
    fail_errno(fmt::format("cannot map {} bytes of {}", bytes, path_));
  }
  if (!mapping_.empty()) {
    ::munmap(mapping_.data(), mapping_.size());
  }
  return mapping_ = {static_cast<std::byte*>(pages), bytes};
}

bool NamedSegment::try_lock(std::uint32_t lock) const {
  struct flock range = segment_lock(F_WRLCK, lock);
  if (::fcntl(descriptor_, F_OFD_SETLK, &range) == 0) {
    return true;
  }
  if (errno != EAGAIN && errno != EACCES) {
    fail_errno(fmt::format("cannot lock {}", path_));
  }
  return false;
}

void NamedSegment::unlock(std::uint32_t lock) const {
  struct flock range = segment_lock(F_UNLCK, lock);
  ::fcntl(descriptor_, F_OFD_SETLK, &range);
}

bool NamedSegment::locked_by_other(std::uint32_t lock) const {
  struct flock range = segment_lock(F_WRLCK, lock);
  return ::fcntl(descriptor_, F_OFD_GETLK, &range) != 0 || range.l_type != F_UNLCK;
}

// Once it has lost its name, that name may be another segment's.
bool NamedSegment::remove() const { return linked() && ::unlink(path_.c_str()) == 0; }

}  // namespace millrace::detail
