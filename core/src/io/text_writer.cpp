#include <millrace/containers/hash.hpp>
#include <millrace/dataflow/dataflow.hpp>
#include <millrace/io/descriptor_watch.hpp>
#include <millrace/io/disk.hpp>
#include <millrace/io/text_writer.hpp>

#include "io/descriptors.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>
#include <climits>
#include <filesystem>

namespace millrace::detail {
namespace {

// How often a named pipe that has no reader yet is tried again.
constexpr Clock::duration kReopenDelay = std::chrono::milliseconds(20);

}  // namespace

struct TextWriter::State {
  /// Returns false for a named pipe that nobody reads yet.
  bool open(int how = O_CREAT | O_TRUNC) {
    const int flags = how | O_WRONLY | O_NONBLOCK | O_NOCTTY;
    file = OpenFile(descriptor >= 0 ? ::fcntl(descriptor, F_DUPFD_CLOEXEC, 3)
                                    : open_file(name.c_str(), flags, 0666));
    struct stat status{};
    if (file.get() < 0) {
      const int cause = errno;
      if (cause == ENXIO && ::stat(name.c_str(), &status) == 0 && S_ISFIFO(status.st_mode)) {
        return false;
      }
      errno = cause;
      fail_errno("cannot write " + name);
    }
    watcher.emplace(file.get(), kit::Ready::to_write);
    ::fstat(file.get(), &status);
    socket = S_ISSOCK(status.st_mode);
    may_block = descriptor >= 0 && !S_ISREG(status.st_mode) && !socket;
    return true;
  }

  /// As `write`. The flags of an inherited descriptor are not ours to change, but a pipe that polls
  /// as writable has room for `PIPE_BUF` bytes.
  ssize_t write_some(std::string_view bytes) const {
    if (socket) {
      return ::send(file.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    }
    if (may_block && !watcher->ready()) {
      errno = EAGAIN;
      return -1;
    }
    return ::write(file.get(), bytes.data(),
                   may_block ? std::min<std::size_t>(bytes.size(), PIPE_BUF) : bytes.size());
  }

  std::string name;
  int descriptor = -1;
  OpenFile file;
  bool socket = false;
  bool may_block = false;
  bool closed = false;
  std::optional<kit::DescriptorWatch> watcher;
};

TextWriter::TextWriter(const std::string& path, std::string_view start)
    : state_(new State()), pending_(start) {
  state_->name = path == "-" ? "standard output" : path;
  state_->descriptor = named_descriptor(path, STDOUT_FILENO);
  // A descriptor that is open only for reading would never poll as writable.
  if (state_->open() && (::fcntl(state_->file.get(), F_GETFL) & O_ACCMODE) == O_RDONLY) {
    fail("cannot write " + state_->name + ": it is closed, or open only for reading");
  }
  pending_.reserve(3 * kBufferBytes);
}

TextWriter::TextWriter(const std::string& path, std::uint64_t bytes, std::string_view start)
    : state_(new State{path}), pending_(start), bytes_(bytes) {
  // By appending, it leaves no gap that would hide another program's cut.
  if (!state_->open(O_APPEND | O_CREAT) ||
      ::ftruncate(state_->file.get(), static_cast<off_t>(bytes)) != 0) {
    fail_errno("cannot write " + path);
  }
  pending_.reserve(3 * kBufferBytes);
}

TextWriter::~TextWriter() = default;

bool TextWriter::write(const Activator& own) {
  State& state = *state_;
  if (state.file.get() < 0 && !state.closed && !state.open()) {
    if (!own.pending()) {
      own.activate_after(kReopenDelay);
    }
    return false;
  }
  if (pending_.empty()) {
    return true;
  }
  const WriteSignalsHeld held;
  while (written_ < pending_.size()) {
    const ssize_t wrote = state.write_some(std::string_view(pending_).substr(written_));
    if (wrote >= 0) {
      written_ += static_cast<std::size_t>(wrote);
      bytes_ += static_cast<std::size_t>(wrote);
    } else if (errno == EAGAIN) {
      state.watcher->wait(own);
      return false;
    } else if (errno != EINTR) {
      fail_errno("cannot write " + state.name);
    }
  }
  pending_.clear();
  written_ = 0;
  return true;
}

void TextWriter::close() {
  state_->watcher.reset();
  if (!std::exchange(state_->closed, true) && ::close(state_->file.release()) != 0 &&
      errno != EINTR) {
    fail_errno("cannot write " + state_->name);
  }
}

TextOutput::TextOutput(const Operator& owner, const std::string& path, std::string_view start)
    : SavedPart("length"),
      owner_(owner),
      path_(path),
      start_(start),
      writes_(owner.dataflow.fabric().index() == 0) {
  lasts = true;
  struct stat status{};
  if (!is_saved(owner)) {
    begin();
  } else if (path != "/dev/null" &&
             (named_descriptor(path, STDOUT_FILENO) >= 0 ||
              (::stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)))) {
    refuse_checkpoints(owner, fmt::format("what is written to {} cannot be taken back after a "
                                          "crash. Give it the name of a regular file",
                                          path == "-" ? "standard output" : path));
  }
}

std::uint64_t TextOutput::end_hash() const {
  std::string end(std::min<std::uint64_t>(bytes_, 4096), '\0');
  end.resize(Disk::read(path_, bytes_ - end.size(), end));
  return millrace::hash(end);
}

void TextOutput::save(Saving& saving) {
  if (file && file->bytes() != bytes_ && path_ != "/dev/null") {
    if (struct stat status{}; ::stat(path_.c_str(), &status) != 0 ||
                              static_cast<std::uint64_t>(status.st_size) != file->bytes()) {
      fail(
          fmt::format("{} was moved, cut short or written to by another program, and checkpoints "
                      "need it as it was. Put it back. To rotate output, publish it instead",
                      path_));
    }
    bytes_ = file->bytes();
    hash_ = end_hash();
    saving.sync(path_);
  }
  saving.note.add(bytes_);
  saving.note.add(hash_);
}

void TextOutput::restore(Notes& notes) {
  bytes_ = notes.by_worker[0].number();
  hash_ = notes.by_worker[0].number();
  if (writes_ && bytes_ != 0 && ::access(path_.c_str(), F_OK) != 0) {
    fail_resume(owner_, fmt::format("it had written {} bytes, and there is no file {}. Give it the "
                                    "same file, or remove the checkpoint folder to start afresh",
                                    bytes_, std::filesystem::absolute(path_).string()));
  }
  if (writes_ && bytes_ != 0 && end_hash() != hash_) {
    fail_resume(owner_,
                fmt::format("{} no longer starts with the {} bytes that it had written. Put "
                            "it back, or remove the checkpoint folder to start afresh",
                            path_, bytes_));
  }
}

void TextOutput::begin() {
  if (writes_ && (!is_saved(owner_) || path_ == "/dev/null")) {
    file.emplace(path_, start_);
  } else if (writes_) {
    file.emplace(path_, bytes_, bytes_ == 0 ? start_ : "");
  }
}

}  // namespace millrace::detail
