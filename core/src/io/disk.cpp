#include <millrace/error.hpp>
#include <millrace/io/disk.hpp>
#include <millrace/io/kernel_handles.hpp>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <filesystem>

namespace millrace::detail {
namespace {

OpenFile open_to(const char* verb, const std::string& path, int flags) {
  OpenFile file(open_file(path.c_str(), flags | O_NONBLOCK, 0666));
  if (file.get() < 0) {
    fail_errno(verb + path);
  }
  return file;
}

}  // namespace

Disk& Disk::real() {
  static Disk disk;
  return disk;
}

bool Disk::make_folder(const std::string& path) {
  const bool made = ::mkdir(path.c_str(), 0777) == 0;
  if (!made && errno != EEXIST) {
    fail_errno("cannot make the folder " + path);
  }
  return made;
}

void Disk::write(const std::string& path, std::uint64_t offset, std::string_view bytes) {
  OpenFile file = open_to("cannot write ", path, O_WRONLY | (offset == 0 ? O_CREAT | O_TRUNC : 0));
  const WriteSignalsHeld held;
  while (!bytes.empty()) {
    const ssize_t wrote =
        ::pwrite(file.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (wrote < 0 && errno != EINTR) {
      fail_errno("cannot write " + path);
    }
    const auto done = static_cast<std::size_t>(std::max<ssize_t>(wrote, 0));
    bytes.remove_prefix(done);
    offset += done;
  }
  // A network file system reports a failed write only now.
  if (::close(file.release()) != 0 && errno != EINTR) {
    fail_errno("cannot write " + path);
  }
}

void Disk::sync(const std::string& path) {
  if (::fsync(open_to("cannot sync ", path, O_RDONLY).get()) != 0 && errno != EINVAL) {
    fail_errno("cannot sync " + path);
  }
}

void Disk::rename(const std::string& from, const std::string& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) {
    fail_errno("cannot write " + to);
  }
}

void Disk::remove(const std::string& path) {
  if (::unlink(path.c_str()) != 0 && errno != ENOENT) {
    fail_errno("cannot remove " + path);
  }
}

std::vector<std::string> Disk::list(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator next(folder, error), end; !error && next != end;
       next.increment(error)) {
    names.push_back(next->path().filename());
  }
  if (error && error != std::errc::no_such_file_or_directory) {
    fail("cannot read the folder " + folder + ": " + error.message());
  }
  return names;
}

std::size_t Disk::read(const std::string& path, std::uint64_t offset, std::span<char> room) {
  const OpenFile file = open_to("cannot read ", path, O_RDONLY);
  std::size_t filled = 0;
  while (filled < room.size()) {
    const ssize_t got = ::pread(file.get(), &room[filled], room.size() - filled,
                                static_cast<off_t>(offset + filled));
    if (got == 0) {
      break;
    }
    if (got < 0 && errno != EINTR) {
      fail_errno("cannot read " + path);
    }
    filled += static_cast<std::size_t>(std::max<ssize_t>(got, 0));
  }
  return filled;
}

std::string folder_of(const std::string& path) {
  std::error_code ignored;  // Syncing the result then fails.
  return std::filesystem::canonical(path, ignored).parent_path();
}

}  // namespace millrace::detail
