#include "streams/file.hpp"

#include "named/segment.hpp"
#include "streams/waiting.hpp"

#include <millrace/io/kernel_handles.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <grp.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <algorithm>
#include <charconv>
#include <cstring>

namespace millrace::detail {

void check_stream_name(std::string_view name) {
  using streams::kMaxNameBytes;
  const auto plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
  };
  if (name.empty() || name.size() > kMaxNameBytes || !plain(name[0]) ||
      !std::ranges::all_of(name, [&](char c) { return plain(c) || c == '-' || c == '.'; })) {
    fail(fmt::format(
        "\"{}\" cannot name a stream: use 1 to {} letters, digits, '_', '-' and '.', and start "
        "with neither of the last two",
        name.substr(0, 2 * kMaxNameBytes), kMaxNameBytes));
  }
}

}  // namespace millrace::detail

namespace millrace::detail::streams {
namespace {

gid_t group_id(std::string_view text) {
  gid_t id = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), id);
  if (error == std::errc{} && end == text.end()) {
    return id;
  }
  std::vector<char> strings(std::size_t{1} << 20);
  ::group entry{};
  ::group* found = nullptr;
  ::getgrnam_r(std::string(text).c_str(), &entry, strings.data(), strings.size(), &found);
  if (found == nullptr) {
    fail(fmt::format("there is no Unix group \"{}\" to share a stream with", text));
  }
  return entry.gr_gid;
}

struct flock lock_of(short type, std::size_t byte, std::size_t count = 1) {
  return {.l_type = type,
          .l_whence = SEEK_SET,
          .l_start = static_cast<off_t>(byte),
          .l_len = static_cast<off_t>(count)};
}

}  // namespace

Mapping::Mapping(int descriptor, std::size_t offset, std::size_t bytes, bool writable)
    : bytes_(bytes) {
  void* data = ::mmap(nullptr, bytes, writable ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED,
                      descriptor, static_cast<off_t>(offset));
  if (data == MAP_FAILED) {
    fail_errno(fmt::format("cannot map {} bytes of a stream", bytes));
  }
  data_ = static_cast<std::byte*>(data);
}

void Mapping::make_private(std::span<const std::span<const std::byte>> parts) {
  Mapping copy;
  void* data = ::mmap(nullptr, bytes_, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data != MAP_FAILED) {
    copy.data_ = static_cast<std::byte*>(data);
    copy.bytes_ = bytes_;
    for (const std::span<const std::byte> part : parts) {
      std::ranges::copy(part, copy.data_ + (part.data() - data_));
    }
    data = ::mremap(data, bytes_, bytes_, MREMAP_MAYMOVE | MREMAP_FIXED, data_);
  }
  if (data == MAP_FAILED) {
    fail_errno("cannot copy the batches that are kept of a stream");
  }
  copy.data_ = nullptr;
}

Mapping::~Mapping() {
  if (data_ != nullptr) {
    ::munmap(data_, bytes_);
  }
}

StreamFile::StreamFile(std::string_view name, Open how, std::optional<std::string_view> group)
    : name_(name),
      path_(fmt::format("{}/{}{}", segment_folder(), kFilePrefix, name)),
      writable_(how != Open::read_only) {
  check_stream_name(name);
  try {
    open(how, group);
  } catch (...) {
    if (exists()) {
      ::close(descriptor_);
    }
    throw;
  }
}

StreamFile::~StreamFile() {
  if (exists()) {
    ::close(descriptor_);
  }
}

void StreamFile::open(Open how, std::optional<std::string_view> group) {
  const bool shared = group && !group->empty();
  const gid_t gid = shared ? group_id(*group) : 0;
  const int flags = (writable_ ? O_RDWR : O_RDONLY) | O_NOFOLLOW | O_NONBLOCK;
  while ((descriptor_ = open_file(path_.c_str(), flags)) < 0) {
    if (errno != ENOENT) {
      fail_errno(fmt::format("cannot open stream \"{}\" at {}", name_, path_));
    }
    if (how != Open::create) {
      return;
    }
    descriptor_ = open_file(path_.c_str(), flags | O_CREAT | O_EXCL, 0600);
    if (exists()) {
      break;
    }
    if (errno != EEXIST) {
      fail_errno(fmt::format("cannot create stream \"{}\" at {}", name_, path_));
    }
  }
  const struct stat file = status();
  if (!S_ISREG(file.st_mode)) {
    refuse(fmt::format("cannot be used: {} is not a regular file", path_));
  }
  if (file.st_uid != ::geteuid()) {
    if (group && (!shared || file.st_gid != gid || (file.st_mode & S_IRWXO) != 0)) {
      refuse(fmt::format("belongs to user {}; to share it, name the same Unix group on both sides",
                         file.st_uid));
    }
  } else if (how == Open::create && (shared || file.st_size == 0)) {
    if ((shared && ::fchown(descriptor_, file.st_uid, gid) != 0) ||
        ::fchmod(descriptor_, shared ? 0660 : 0600) != 0) {
      fail_errno(fmt::format("cannot set who may use stream \"{}\"", name_));
    }
  }
}

struct stat StreamFile::status() const {
  struct stat file{};
  if (::fstat(descriptor_, &file) != 0) {
    fail_errno("cannot examine " + path_);
  }
  return file;
}

bool StreamFile::opened_here() const { return process_ == ::getpid(); }

void StreamFile::refuse(std::string_view problem) const {
  fail(fmt::format("stream \"{}\" {}", name_, problem));
}

void StreamFile::damaged(std::string_view what) const {
  refuse(fmt::format("is damaged: {}. Stop its programs and run `millrace rm {}`", what, name_));
}

bool StreamFile::try_lock_control(Timeout timeout) {
  const Instant deadline = deadline_after(timeout);
  for (Timeout pause = std::chrono::microseconds(20);; pause += pause / 2) {
    struct flock lock = lock_of(F_WRLCK, kControlLock);
    if (::fcntl(descriptor_, F_OFD_SETLK, &lock) == 0) {
      return true;
    }
    if (errno != EAGAIN && errno != EACCES && errno != EINTR) {
      fail_errno("cannot lock " + path_);
    }
    if (now() >= deadline) {
      return false;
    }
    pause = std::min<Timeout>(pause, std::chrono::milliseconds(2));
    std::this_thread::sleep_for(pause);
  }
}

void StreamFile::unlock(std::size_t byte) noexcept {
  struct flock lock = lock_of(F_UNLCK, byte);
  ::fcntl(descriptor_, F_OFD_SETLK, &lock);
  if (held_ == byte) {
    held_.reset();
  }
}

void StreamFile::hold(std::size_t byte) {
  struct flock lock = lock_of(F_RDLCK, byte);
  if (::fcntl(descriptor_, F_OFD_SETLK, &lock) != 0) {
    fail_errno("cannot lock " + path_);
  }
  held_ = byte;
}

bool StreamFile::locked_by_others(std::size_t byte, std::size_t count) const {
  struct flock lock = lock_of(F_WRLCK, byte, count);
  // If the kernel cannot say, no one is taken for dead.
  return ::fcntl(descriptor_, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

bool StreamFile::held(std::size_t byte) const { return held_ == byte || locked_by_others(byte, 1); }

bool StreamFile::any_seat_held() const {
  return held_ || locked_by_others(kPublisherLocks, kLocksEnd - kPublisherLocks);
}

bool StreamFile::map_header() {
  struct {
    std::uint64_t magic = 0;
    std::uint32_t version = 0;
  } start;
  if (::pread(descriptor_, &start, sizeof start, 0) < 0) {
    fail_errno("cannot read " + path_);
  }
  if (start.magic == 0) {
    return false;
  }
  if (start.magic != kMagic) {
    damaged("its file does not start as a stream's does");
  }
  if (start.version != kVersion) {
    refuse(fmt::format(
        "has layout version {}, and this program has version {}; build both with one release",
        start.version, kVersion));
  }
  if (static_cast<std::size_t>(status().st_size) < kHeaderBytes) {
    damaged("its file is cut short");
  }
  header_ = Mapping(descriptor_, 0, kHeaderBytes, writable_);
  return true;
}

void StreamFile::initialise() {
  if (any_seat_held()) {
    damaged("it is in use and has no header");
  }
  try {
    // It never shrinks, since a program that only looks may have it mapped.
    const auto bytes = static_cast<std::size_t>(status().st_size);
    discard(0, bytes);
    if (bytes < kHeaderBytes) {
      resize(kHeaderBytes);
    }
    reserve(0, sizeof(StreamHeader));
  } catch (const Error&) {
    try_unlink();
    throw;
  }
  header_ = Mapping(descriptor_, 0, kHeaderBytes, true);
  std::memset(header_.data(), 0, sizeof(StreamHeader));  // Not every file system can discard.
  controls_.clear();
  header().version = kVersion;
  set_released(header().magic, kMagic);
}

bool StreamFile::try_unlink() {
  // If the name was taken from this file by hand, it may now be another's.
  if (removed() || ::unlink(path_.c_str()) == 0) {
    return true;
  }
  if (errno != EPERM && errno != EACCES) {
    fail_errno("cannot remove " + path_);
  }
  return false;
}

void StreamFile::unlink_or_empty() {
  if (!try_unlink()) {
    initialise();
  }
}

std::size_t StreamFile::publishers() const {
  const std::size_t count = acquired(header().publishers);
  if (count > kMaxPublishers) {
    damaged("it has too many publishers");
  }
  return count;
}

std::size_t StreamFile::lanes() const {
  const std::size_t count = acquired(header().lanes);
  if (count > kMaxLanes) {
    damaged("it has too many lanes");
  }
  return count;
}

std::string StreamFile::schema_text() const {
  const std::size_t bytes = acquired(header().schema_bytes);
  if (bytes > kMaxSchemaBytes) {
    damaged("its schema is too long");
  }
  std::string text(header().schema.data(), bytes);
  if (std::any_of(text.begin(), text.end(), [](char c) { return c <= ' ' || c > '~'; })) {
    damaged("its schema is not text");
  }
  return text;
}

Schema StreamFile::schema() const {
  const std::string text = schema_text();
  // They are read and not mapped, since their pages may never have been reserved.
  std::string names(kMaxNamesBytes, '\0');
  const bool whole = read(sizeof(StreamHeader), std::as_writable_bytes(std::span(names)));
  Schema parsed;
  try {
    parsed = Schema::parse(text);
  } catch (const Error& error) {
    damaged(error.what());
  }
  try {
    Schema named = parsed;
    named.read_names(whole ? names.c_str() : "");
    return named;
  } catch (const Error&) {
    return parsed;  // A program that only looks may have come while they were being written.
  }
}

void StreamFile::set_field_names(const std::string& names) {
  const std::size_t bytes = names.size() <= kMaxNamesBytes ? names.size() : 0;
  reserve(sizeof(StreamHeader), bytes + 1);
  auto* const to = reinterpret_cast<char*>(header_.data()) + sizeof(StreamHeader);
  to[names.copy(to, bytes)] = 0;
}

LaneEntry StreamFile::entry(std::size_t lane) const {
  LaneEntry& shared = header().lane[lane];
  const LaneEntry entry{
      acquired(shared.state),       relaxed(shared.publisher), relaxed(shared.worker),
      relaxed(shared.buffers),      relaxed(shared.offset),    relaxed(shared.stride),
      relaxed(shared.buffer_bytes), relaxed(shared.era),       relaxed(shared.cut)};
  if (entry.state == LaneEntry::kFree) {
    return {};
  }
  const auto size = static_cast<std::size_t>(status().st_size);
  if (entry.state > LaneEntry::kSuperseded || entry.publisher >= publishers() ||
      entry.buffers < 2 || entry.buffers > kMaxBuffers || entry.stride > 2 * kMaxBufferBytes ||
      entry.stride % kApartBytes != 0 || entry.buffer_bytes > entry.stride ||
      entry.offset % kPartBytes != 0 || entry.offset < kHeaderBytes || entry.offset > size ||
      lane_bytes(entry) > size - entry.offset) {
    damaged("a lane does not fit its file");
  }
  return entry;
}

LaneControl& StreamFile::control(std::size_t lane, std::uint64_t offset) {
  controls_.resize(std::max(controls_.size(), lane + 1));
  MappedControl& cached = controls_[lane];
  if (cached.offset != offset) {
    cached = {offset, Mapping(descriptor_, offset, kControlBytes, writable_)};
  }
  return *reinterpret_cast<LaneControl*>(cached.mapping.data());
}

LaneMemory StreamFile::map_lane(std::size_t lane) const {
  const LaneEntry checked = entry(lane);
  if (checked.state == LaneEntry::kFree) {
    damaged("a lane has vanished");
  }
  return {Mapping(descriptor_, checked.offset, lane_bytes(checked), writable_), checked, lane};
}

bool StreamFile::read(std::size_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t got = ::pread(descriptor_, into.data(), into.size(), static_cast<off_t>(offset));
    if (got <= 0) {
      return false;
    }
    offset += got;
    into = into.subspan(got);
  }
  return true;
}

void StreamFile::fail_space(std::size_t bytes) const {
  struct statvfs space{};
  ::fstatvfs(descriptor_, &space);
  refuse(fmt::format(
      "needs {} bytes in {}, where {} are free. Ask for less memory, run `millrace gc`, or "
      "enlarge it (in Docker, with --shm-size)",
      bytes, segment_folder(), space.f_bavail * space.f_frsize));
}

void StreamFile::check_space(std::size_t bytes) const {
  struct statvfs space{};
  if (::fstatvfs(descriptor_, &space) == 0 && space.f_blocks != 0 &&
      bytes > space.f_bavail * space.f_frsize) {
    fail_space(bytes);
  }
}

void StreamFile::resize(std::size_t bytes) {
  if (bytes > file_size_limit()) {
    refuse(fmt::format("needs a sparse file of {} bytes; raise `ulimit -f`, or lower largest_bytes",
                       bytes));
  }
  if (::ftruncate(descriptor_, static_cast<off_t>(bytes)) != 0) {
    fail_errno("cannot resize " + path_);
  }
}

void StreamFile::reserve(std::size_t offset, std::size_t bytes) {
  while (::fallocate(descriptor_, 0, static_cast<off_t>(offset), static_cast<off_t>(bytes)) != 0) {
    if (errno == ENOSPC || errno == ENOMEM) {
      fail_space(bytes);
    }
    if (errno != EINTR) {
      fail_errno("cannot reserve memory for " + path_);
    }
  }
}

void StreamFile::discard(std::size_t offset, std::size_t bytes) noexcept {
  ::fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
              static_cast<off_t>(bytes));
}

}  // namespace millrace::detail::streams
