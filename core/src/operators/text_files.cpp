#include "operators/text_plan.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>
#include <algorithm>
#include <array>

namespace millrace {
namespace detail {
namespace {

constexpr std::size_t kLargestPartBytes = std::size_t{1} << 40;
constexpr std::size_t kLongestRecordBytes = std::size_t{2000} << 20;

/// Whether it reads as 16-bit units whose low byte is at `low`. In Latin scripts nearly all units
/// are ASCII; in the others at least the spaces and line ends are, and few other units have a byte
/// that looks like one. A stray zero byte in 8-bit text meets neither test.
bool reads_as_utf16(std::string_view head, std::size_t low) {
  const auto separates = [](char byte) { return byte == ' ' || byte == '\n'; };
  std::size_t ascii = 0;
  std::size_t separators = 0;
  std::size_t strays = 0;
  for (std::size_t at = 0; at + 1 < head.size(); at += 2) {
    if (head[at + 1 - low] == 0) {
      ascii += head[at + low] != 0 ? 1 : 0;
      separators += separates(head[at + low]) ? 1 : 0;
    } else {
      strays += (separates(head[at]) ? 1 : 0) + (separates(head[at + 1]) ? 1 : 0);
    }
  }
  const bool cut_short = head.size() % 2 != 0 && separates(head.back());
  return (ascii > 1 && ascii * 10 >= head.size() / 2 * 9) || (separators > strays && !cut_short) ||
         (separators > 3 && separators * 2 > strays);
}

void refuse_compressed(std::string_view head, const std::string& name) {
  using namespace std::string_view_literals;
  static constexpr std::pair<std::string_view, std::string_view> kMagic[] = {
      {"\x1F\x8B\x08", "gzip"}, {"\x28\xB5\x2F\xFD", "zstd"}, {"\xFD\x37zXZ\0"sv, "xz"}};
  for (const auto& [magic, program] : kMagic) {
    if (head.starts_with(magic)) {
      fail(fmt::format("{0} is compressed with {1}: pipe it through `{1} -dc`", name, program));
    }
  }
}

using FileIdentity = std::pair<dev_t, ino_t>;

TextFile inspect_path(const std::string& path, const TextOptions& options,
                      std::vector<FileIdentity>& streams) {
  TextFile file{path == "-" ? "standard input" : path, named_descriptor(path, STDIN_FILENO)};
  const bool open_already = file.descriptor >= 0;
  struct stat status{};
  if (open_already ? ::fstat(file.descriptor, &status) != 0
                   : ::stat(path.c_str(), &status) != 0 ||
                         ::faccessat(AT_FDCWD, path.c_str(), R_OK, AT_EACCESS) != 0) {
    fail_errno("cannot read " + file.name);
  }
  if (S_ISDIR(status.st_mode)) {
    fail(fmt::format("cannot read {}: it is a directory; name the files in that folder instead",
                     file.name));
  }
  if (open_already || !S_ISREG(status.st_mode)) {
    const FileIdentity identity{status.st_dev, status.st_ino};
    if (std::ranges::count(streams, identity) != 0) {
      file.kind = TextFile::Kind::spent;
      return file;
    }
    streams.push_back(identity);
  }
  // Opening a named pipe to look at it would release its writer, and then break the pipe.
  if (!S_ISREG(status.st_mode) || status.st_size == 0) {
    file.sized = S_ISREG(status.st_mode);
    return file;
  }
  const OpenFile opened = file.open();
  const off_t base = std::clamp<off_t>(::lseek(opened.get(), 0, SEEK_CUR), 0, status.st_size);
  file.base = static_cast<std::uint64_t>(base);
  file.size = static_cast<std::uint64_t>(status.st_size - base);
  std::array<char, kHeadBytes> head;
  const ssize_t got = ::pread(opened.get(), head.data(), head.size(), base);
  if (got < 0) {
    fail_errno("cannot read " + file.name);
  }
  const auto head_bytes = static_cast<std::size_t>(got);
  file.form = examine_head({head.data(), head_bytes}, file.name);
  const bool size_is_true = head_bytes == std::min<std::uint64_t>(file.size, kHeadBytes);
  file.kind = size_is_true && file.size > options.part_bytes ? TextFile::Kind::parts
                                                             : TextFile::Kind::whole;
  return file;
}

}  // namespace

TextForm examine_head(std::string_view head, const std::string& name) {
  using namespace std::string_view_literals;
  head = head.substr(0, kHeadBytes);
  refuse_compressed(head, name);
  const auto refuse = [&](std::string_view encoding) {
    fail(fmt::format("{0} is {1} text: convert it with `iconv -f {1} -t UTF-8`", name, encoding));
  };
  if (head.starts_with("\xFF\xFE\0\0"sv) || head.starts_with("\0\0\xFE\xFF"sv)) {
    refuse("UTF-32");
  }
  if (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF")) {
    refuse("UTF-16");
  }
  if (head.find('\0') != std::string_view::npos) {
    const bool big_endian = head.find('\0') % 2 == 0;
    if (reads_as_utf16(head, big_endian ? 1 : 0)) {
      const bool wide = head.substr(big_endian ? 0 : 2).starts_with("\0\0"sv);
      refuse(fmt::format("UTF-{}{}", wide ? 32 : 16, big_endian ? "BE" : "LE"));
    }
    if (reads_as_utf16(head, big_endian ? 0 : 1)) {
      refuse(big_endian ? "UTF-16LE" : "UTF-16BE");
    }
  }
  return {.mark_bytes = head.starts_with("\xEF\xBB\xBF") ? 3U : 0U,
          .cr_ends_lines = head.find('\n') == std::string_view::npos && !head.empty() &&
                           head.find('\r') < head.size() - 1};
}

OpenFile TextFile::open() const {
  // Without O_NONBLOCK, opening a named pipe waits for its writer.
  OpenFile file(descriptor >= 0 ? ::fcntl(descriptor, F_DUPFD_CLOEXEC, 3)
                                : open_file(name.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY));
  if (file.get() < 0) {
    fail_errno("cannot read " + name);
  }
  return file;
}

}  // namespace detail

TextFiles::TextFiles(const std::vector<std::string>& paths, const TextOptions& options) {
  if (options.part_bytes == 0 || options.part_bytes > detail::kLargestPartBytes) {
    detail::fail("TextOptions::part_bytes must be from 1 byte to 1 TiB");
  }
  if (options.longest_bytes == 0 || options.longest_bytes > detail::kLongestRecordBytes) {
    detail::fail("TextOptions::longest_bytes must be from 1 byte to 2,000 MiB");
  }
  std::vector<detail::TextFile> files;
  std::vector<detail::FileIdentity> streams;
  for (const std::string& path : paths) {
    files.push_back(detail::inspect_path(path, options, streams));
  }
  const auto plan = std::make_shared<detail::TextPlan>();
  plan->options = options;
  const auto input = std::ranges::find(files, STDIN_FILENO, &detail::TextFile::descriptor);
  plan->input_index = input == files.end() ? 0 : static_cast<std::size_t>(input - files.begin());
  plan->files = std::move(files);
  plan_ = plan;
}

std::optional<std::uint64_t> TextFiles::total_bytes() const {
  std::uint64_t total = 0;
  for (const detail::TextFile& file : plan_->files) {
    if (!file.sized) {
      return std::nullopt;
    }
    total += file.size;
  }
  return total;
}

std::uint64_t TextFiles::bytes_read() const {
  return plan_->bytes_read->load(std::memory_order_relaxed);
}

}  // namespace millrace
