#include "status/tailed_file.hpp"

#include <millrace/error.hpp>
#include <millrace/io/kernel_handles.hpp>

#include "named/segment.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#include <array>
#include <cstring>

namespace millrace::detail {

TailedFile::TailedFile(std::string_view flag, std::string path, std::string_view head,
                       std::string_view tail)
    : path_(std::move(path)),
      tail_(tail),
      size_limit_(file_size_limit()),
      descriptor_(open_file(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK, 0666)) {
  struct stat facts{};
  std::string problem;
  if (descriptor_ < 0) {
    problem = std::strerror(errno);
  } else if (::fstat(descriptor_, &facts) != 0 || !S_ISREG(facts.st_mode)) {
    problem = "it must be a regular file, not a pipe or device";
  } else if (const int error = write(0, head)) {
    problem = std::strerror(error);
  }
  if (!problem.empty()) {
    if (descriptor_ >= 0) {
      ::close(descriptor_);
    }
    fail(fmt::format("{} cannot write '{}': {}", flag, path_, problem));
  }
}

TailedFile::~TailedFile() { ::close(descriptor_); }

int TailedFile::write(std::uint64_t offset, std::string_view first, std::string_view second) const {
  std::array texts{first, second, tail_};
  const std::uint64_t end = offset + first.size() + second.size() + tail_.size();
  if (end > size_limit_) {
    return EFBIG;
  }
  for (std::uint64_t at = offset; at < end;) {
    std::array<iovec, 3> parts{};
    for (std::size_t i = 0; i < parts.size(); ++i) {
      parts[i] = {const_cast<char*>(texts[i].data()), texts[i].size()};
    }
    const ssize_t result = ::pwritev(descriptor_, parts.data(), 3, static_cast<off_t>(at));
    if (const int error = errno; result < 0 && error != EINTR) {
      end_at(offset);
      return error;
    }
    auto written = static_cast<std::size_t>(std::max<ssize_t>(result, 0));
    at += written;
    for (std::string_view& text : texts) {
      const std::size_t part = std::min(written, text.size());
      text.remove_prefix(part);
      written -= part;
    }
  }
  return 0;
}

void TailedFile::end_at(std::uint64_t offset) const {
  // The tail has been there before, so it has room. If not, there is nothing more to try.
  if (::pwrite(descriptor_, tail_.data(), tail_.size(), static_cast<off_t>(offset)) >= 0) {
    [[maybe_unused]] const int result =
        ::ftruncate(descriptor_, static_cast<off_t>(offset + tail_.size()));
  }
}

}  // namespace millrace::detail
