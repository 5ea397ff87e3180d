#include <millrace/containers/hash.hpp>
#include <millrace/io/text_plan.hpp>

#include "io/descriptors.hpp"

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

using namespace std::string_view_literals;

/// How a file starts that is not 8-bit text. A `?` stands for any byte but zero.
struct Signature {
  std::string_view start;
  std::string_view problem;  // `{0}` is the format.
  std::string_view format;
};

constexpr std::string_view kEncoded = "is {0} text: convert it with `iconv -f {0} -t UTF-8`";
constexpr std::string_view kCompressed = "is compressed with {0}: pipe it through `{0} -dc`";
constexpr std::string_view kBinary = "is {0}, not text";

constexpr std::string_view kGzipStart = "\x1F\x8B\x08";
constexpr std::string_view kZstdStart = "\x28\xB5\x2F\xFD";

constexpr Signature kSignatures[] = {
    {"\xFF\xFE\0\0"sv, kEncoded, "UTF-32"},
    {"\0\0\xFE\xFF"sv, kEncoded, "UTF-32"},
    {"\xFF\xFE", kEncoded, "UTF-16"},
    {"\xFE\xFF", kEncoded, "UTF-16"},
    {"?\0\0\0?\0\0\0"sv, kEncoded, "UTF-32LE"},
    {"\0\0\0?\0\0\0?"sv, kEncoded, "UTF-32BE"},
    {"?\0?\0?\0?\0"sv, kEncoded, "UTF-16LE"},
    {"\0?\0?\0?\0?"sv, kEncoded, "UTF-16BE"},
    {kGzipStart, kCompressed, "gzip"},
    {kZstdStart, kCompressed, "zstd"},
    {"\xFD\x37zXZ\0"sv, kCompressed, "xz"},
    {"BZh?1AY&SY", kCompressed, "bzip2"},
    {"\x04\x22\x4D\x18", kCompressed, "lz4"},
    {"PK\x03\x04", kBinary, "a zip archive or a spreadsheet"},
    {"PAR1\x15", kBinary, "a Parquet file"},
    {"ARROW1\0\0"sv, kBinary, "an Arrow file"},
    {"SQLite format 3\0"sv, kBinary, "an SQLite database"},
    {"\x89MRC\r\n", kBinary, "a millrace capture"},
};

bool starts_as(std::string_view head, const Signature& signature) {
  // Wide text may be shorter than its signature, and so may a pipe's first line.
  const bool wide = signature.problem == kEncoded && head.size() >= 4;
  const std::string_view start =
      signature.start.substr(0, wide ? head.size() : signature.start.size());
  return std::ranges::equal(start, head.substr(0, start.size()), [](char wanted, char byte) {
    return wanted == '?' ? byte != 0 : wanted == byte;
  });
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
  file.stamp = combine(combine(hash_bytes(head.data(), head_bytes), status.st_mtim.tv_sec),
                       status.st_mtim.tv_nsec);
  if (reads_compressed_files && compression_of({head.data(), head_bytes}) != Compression::none) {
    file.kind = TextFile::Kind::whole;
    return file;
  }
  file.form = examine_head({head.data(), head_bytes}, file.name);
  const bool size_is_true = head_bytes == std::min<std::uint64_t>(file.size, kHeadBytes);
  file.kind = size_is_true && file.size > options.part_bytes ? TextFile::Kind::parts
                                                             : TextFile::Kind::whole;
  return file;
}

}  // namespace

constinit bool reads_compressed_files = false;

Compression compression_of(std::string_view head) {
  return head.starts_with(kGzipStart)   ? Compression::gzip
         : head.starts_with(kZstdStart) ? Compression::zstd
                                        : Compression::none;
}

std::uint64_t first_own_part(const TextPlan& plan, std::size_t file, std::size_t index,
                             std::size_t peers) {
  return (index + plan.input_index + peers - (file + plan.first_reader) % peers) % peers;
}

TextForm examine_head(std::string_view head, const std::string& name) {
  head = head.substr(0, kHeadBytes);
  for (const Signature& signature : kSignatures) {
    if (starts_as(head, signature)) {
      fail(name + ' ' + fmt::format(fmt::runtime(signature.problem), signature.format));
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

void TextFile::read_exactly(const OpenFile& opened, std::span<char> room,
                            std::uint64_t offset) const {
  while (!room.empty()) {
    const ssize_t got =
        ::pread(opened.get(), room.data(), room.size(), static_cast<off_t>(base + offset));
    if (got == 0) {
      fail(fmt::format("{} became shorter while it was being read", name));
    }
    if (got < 0 && errno != EINTR) {
      fail_errno("cannot read " + name);
    }
    const auto bytes = static_cast<std::size_t>(std::max<ssize_t>(got, 0));
    room = room.subspan(bytes);
    offset += bytes;
  }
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

std::vector<TextFiles> TextFiles::one_by_one() const {
  constexpr std::size_t kMostAtOnce = 1024;
  if (plan_->files.size() > kMostAtOnce) {
    detail::fail(fmt::format("each_file reads at most {} files at once, not {}", kMostAtOnce,
                             plan_->files.size()));
  }
  std::vector<TextFiles> each(plan_->files.size(), *this);
  for (std::size_t i = 0; i < each.size(); ++i) {
    each[i].plan_.reset(new detail::TextPlan{
        plan_->options, {plan_->files[i]}, plan_->input_index, i, plan_->shared_bytes});
  }
  return each;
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
