#include <millrace/containers/hash.hpp>
#include <millrace/io/file_in_order.hpp>
#include <millrace/support/printable.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <filesystem>

namespace millrace::detail {
namespace {

constexpr Clock::duration kFollowPoll = std::chrono::milliseconds(10);

struct stat status_of(const OpenFile& file) {
  struct stat status{};
  ::fstat(file.get(), &status);
  return status;
}

std::uint64_t size_of(const OpenFile& file) {
  return static_cast<std::uint64_t>(status_of(file).st_size);
}

}  // namespace

void warn_of_cut(std::string_view file, std::string_view rest) {
  if (!rest.empty()) {
    warn(fmt::format("{} was cut short in the middle of {}, which is left out", file,
                     quoted_start(rest)));
  }
}

void check_followable(const TextPlan& plan) {
  if (plan.files.size() != 1) {
    fail("a source can follow one file: make a source for each, and concat them");
  }
}

FileInOrder::FileInOrder(const TextFile& file, bool follows, std::optional<StopSignal> stop)
    : file_(file),
      opened_(file.open()),
      stop_(std::move(stop)),
      watch_(opened_.get(), kit::Ready::to_read, stop_),
      follows_(follows && file.sized),
      position_(file.base) {
  last_read_.reserve(2 * kRememberedBytes);
}

std::size_t FileInOrder::read_at(std::span<char> room, std::uint64_t position) const {
  for (;;) {
    const ssize_t got =
        ::pread(opened_.get(), room.data(), room.size(), static_cast<off_t>(position));
    if (got >= 0) {
      return static_cast<std::size_t>(got);
    }
    if (errno != EINTR) {
      fail_errno("cannot read " + file_.name);
    }
  }
}

void FileInOrder::seek(std::uint64_t offset) {
  position_ = file_.base + offset;
  last_read_.resize(std::min<std::uint64_t>(offset, kRememberedBytes));
  last_read_.resize(read_at(last_read_, position_ - last_read_.size()));
}

FileInOrder::Identity FileInOrder::identity(std::uint64_t offset) const {
  std::array<char, kHeadBytes> before;
  const std::size_t wanted = std::min<std::uint64_t>(offset, before.size());
  const std::size_t got = read_at(std::span(before).first(wanted), file_.base + offset - wanted);
  return {status_of(opened_).st_ino, hash_bytes(before.data(), got)};
}

bool FileInOrder::find_again(const Identity& wanted, std::uint64_t offset) {
  std::error_code ignored;
  const auto path = std::filesystem::canonical(file_.name, ignored);
  for (std::filesystem::directory_iterator next(path.parent_path(), ignored), end;
       !ignored && next != end && status_of(opened_).st_ino != wanted.inode;
       next.increment(ignored)) {
    struct stat status{};
    if (::stat(next->path().c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
        status.st_ino == wanted.inode) {
      opened_ = OpenFile(open_file(next->path().c_str(), O_RDONLY));
      warn(printable(file_.name + " was rotated meanwhile: the rest of " + next->path().string() +
                     " is read first, and no file that came between the two"));
    }
  }
  // A copy of the folder has other numbers, so the bytes decide.
  return identity(offset).hash == wanted.hash;
}

// After a request to stop, only what a pipe or a followed file held at that moment is still read.
void FileInOrder::note_stop() {
  if (left_before_stop_ || !stop_ || !stop_->requested()) {
    return;
  }
  int waiting = 0;
  left_before_stop_ = !file_.sized && ::ioctl(opened_.get(), FIONREAD, &waiting) == 0 ? waiting : 0;
  if (follows_) {
    note_successor();
    const std::uint64_t size = size_of(opened_);
    *left_before_stop_ = size >= position_ ? size - position_ : size;
    for (const OpenFile& next : successors_) {
      *left_before_stop_ += size_of(next);
    }
  }
}

FileInOrder::Status FileInOrder::read(std::span<char> room, std::size_t& filled,
                                      const Activator& own) {
  note_stop();
  if (left_before_stop_ == 0U) {
    return Status::stopped;
  }
  room = room.first(std::min<std::uint64_t>(room.size(), left_before_stop_.value_or(room.size())));
  std::size_t got = 0;
  Status status = Status::more;
  if (follows_) {
    status = follow(room, got, own);
  } else if (file_.kind == TextFile::Kind::stream) {
    status = read_pipe(room, got, own);
  } else {
    const bool bounded = file_.kind == TextFile::Kind::parts;
    room = room.first(
        bounded ? std::min<std::uint64_t>(room.size(), file_.base + file_.size - position_)
                : room.size());
    got = read_at(room, position_);
    if (got == 0 && bounded && !room.empty()) {
      fail(fmt::format("{} became shorter while it was being read", file_.name));
    }
    status = got != 0 ? Status::more : Status::ended;
  }
  position_ += got;
  filled += got;
  if (left_before_stop_) {
    *left_before_stop_ -= got;
  }
  return status == Status::waiting && left_before_stop_ ? Status::stopped : status;
}

FileInOrder::Status FileInOrder::read_pipe(std::span<char> room, std::size_t& filled,
                                           const Activator& own) {
  if (watch_.ready()) {
    const ssize_t got = ::read(opened_.get(), room.data(), room.size());
    if (got >= 0) {
      filled = static_cast<std::size_t>(got);
      return got != 0 ? Status::more : Status::ended;
    }
    if (errno != EAGAIN && errno != EINTR) {
      fail_errno("cannot read " + file_.name);
    }
  }
  watch_.wait(own);
  return Status::waiting;
}

// Each is opened as soon as it is seen, since the next rotation may come before it is read.
void FileInOrder::note_successor() {
  struct stat named{};
  const struct stat newest = status_of(successors_.empty() ? opened_ : successors_.back());
  if (file_.descriptor >= 0 || ::stat(file_.name.c_str(), &named) != 0 || !S_ISREG(named.st_mode) ||
      (named.st_ino == newest.st_ino && named.st_dev == newest.st_dev)) {
    return;
  }
  OpenFile next(open_file(file_.name.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY));
  if (next.get() >= 0) {
    successors_.push_back(std::move(next));
  } else if (errno != ENOENT) {
    fail_errno("cannot read the new " + file_.name);
  }
}

FileInOrder::Status FileInOrder::follow(std::span<char> room, std::size_t& filled,
                                        const Activator& own) {
  note_successor();
  const bool replaced =
      std::ranges::any_of(successors_, [](const OpenFile& next) { return size_of(next) != 0; });
  const std::size_t got = read_at(room, position_);
  std::array<char, kRememberedBytes> again;
  const std::size_t same =
      read_at(std::span(again).first(last_read_.size()), position_ - last_read_.size());
  const bool cut = std::string_view(again.data(), same) != last_read_;
  if (cut || (got == 0 && replaced)) {
    if (!cut) {
      opened_ = std::move(successors_.front());
      successors_.pop_front();
    }
    position_ = 0;
    last_read_.clear();
    return cut ? Status::cut : Status::restarted;
  }
  if (got == 0) {
    // Timers cannot be withdrawn, so only one is set at a time.
    if (const Clock::time_point now = Clock::now(); next_look_ <= now) {
      own.activate_at(next_look_ = now + kFollowPoll);
    }
    return Status::waiting;
  }
  const std::size_t fresh = std::min(got, kRememberedBytes);
  last_read_.append(room.data() + got - fresh, fresh);
  last_read_.erase(0, last_read_.size() - std::min(last_read_.size(), kRememberedBytes));
  filled = got;
  return Status::more;
}

}  // namespace millrace::detail
