#include <millrace/containers/column_table.hpp>
#include "capture/format.hpp"

#include <millrace/io/kernel_handles.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <cerrno>

namespace millrace::detail {
namespace {

constexpr std::size_t kReadBytes = std::size_t{128} << 10;

std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

struct CaptureReader::State {
  /// `count` bytes from `offset` on, valid until the next call.
  std::span<const std::byte> peek(std::uint64_t count) {
    if (count > size - offset) {
      fail(fmt::format("it ends after {} bytes, before its stream does", size));
    }
    if (offset + count > window_offset + window.size()) {
      refill(count);
    }
    return window.subspan(offset - window_offset, count);
  }

  // It is read and not mapped, so that a file that shrinks is an error and not a signal.
  void refill(std::size_t least) {
    storage.resize(std::max(storage.size(), std::min(std::max(least, kReadBytes), size - offset)));
    std::size_t filled = 0;
    while (filled < least) {
      const ssize_t got = ::pread(file.descriptor, &storage[filled], storage.size() - filled,
                                  static_cast<off_t>(offset + filled));
      if (got == 0) {
        fail("it shrank while it was read");
      }
      if (got < 0 && errno != EINTR) {
        fail_errno("it cannot be read");
      }
      filled += static_cast<std::size_t>(std::max<ssize_t>(got, 0));
    }
    window = std::span(storage).first(filled);
    window_offset = offset;
  }

  /// Calls `use(head, body)` for the entry at `offset`, and moves past it if that does not throw.
  void read_entry(auto&& use) {
    try {
      const auto head = load<EntryHead>(peek(sizeof(EntryHead)).data());
      if (head.body_bytes > kMaxBufferBytes + kMaxStoredTimeBytes) {
        fail("an entry is longer than any that is written");
      }
      const auto entry = peek(sizeof(head) + head.body_bytes);
      if (entry_checksum(entry, checksum) != head.checksum) {
        fail("an entry does not match its checksum");
      }
      use(head, entry.subspan(sizeof(head)));
      checksum = head.checksum;
      last_entry = std::exchange(offset, offset + entry.size());
    } catch (const Error& error) {
      fail_here(error.what());
    }
  }

  [[noreturn]] void fail_here(std::string_view problem) const {
    fail(fmt::format("the capture {} is truncated or damaged at offset {}: {}", name, offset,
                     problem));
  }

  void start() {
    const std::string_view preamble = as_text(peek(std::min(size, kPreambleBytes)));
    if (!kCaptureMagic.starts_with(preamble.substr(0, kCaptureMagic.size()))) {
      fail(name + " is not a millrace capture, or is damaged at offset 0");
    }
    if (preamble.size() < kPreambleBytes) {
      fail_here(fmt::format("it ends after {} bytes, before its header does", size));
    }
    const auto version = load<std::uint32_t>(&preamble[kCaptureMagic.size()]);
    if (version != kCaptureVersion && version != kNamedCaptureVersion) {
      fail(fmt::format(
          "the capture {} gives version {} at offset {}; this millrace reads only versions 1 and 2",
          name, version, kCaptureMagic.size()));
    }
    offset = kPreambleBytes;
    checksum = version;
    read_entry([&](const EntryHead& head, auto body) { take_header(head, body, version); });
  }

  void take_header(const EntryHead& head, std::span<const std::byte> body, std::uint32_t version) {
    if (head.kind != EntryKind::header || head.count != 0 || body.size() < sizeof(HeaderFields)) {
      fail("its first entry is not a header");
    }
    const auto fields = load<HeaderFields>(body.data());
    std::string_view texts = as_text(body.subspan(sizeof(fields)));
    std::string_view names;
    if (const std::size_t space = texts.find(' ');
        version == kNamedCaptureVersion && space != std::string_view::npos) {
      names = texts.substr(space + 1);
      texts = texts.substr(0, space);
    }
    // The texts appear in messages, so they must be safe to print.
    if (fields.part >= fields.parts || fields.parts > kMaxCaptureParts || fields.time_bytes == 0 ||
        fields.time_bytes > kMaxStoredTimeBytes ||
        fields.time_text_bytes > std::min(texts.size(), Schema::kMaxTextBytes) ||
        std::ranges::any_of(texts, [](char c) { return c <= ' ' || c > '~'; })) {
      fail("its header has a field that is out of range");
    }
    schema = Schema::parse(texts.substr(fields.time_text_bytes));
    schema.read_names(names);
    header = {schema.text(),     std::string(texts.substr(0, fields.time_text_bytes)),
              fields.time_bytes, fields.part,
              fields.parts,      schema.names()};
  }

  void check_open(const std::byte* time) const {
    bool open = less_equal == nullptr;
    for (std::size_t at = 0; !open && at < frontier.size(); at += header.time_bytes) {
      open = less_equal(&frontier[at], time);
    }
    if (!open) {
      fail("an entry has a time that is already complete");
    }
  }

  // The file aligns columns to at most 64 bytes, and the items of a list may want more.
  void realign(Sealed& batch, Pool& pool) const {
    bool wanted = false;
    for_each_column(schema,
                    [&](const Schema& item) { wanted |= item.bytes % kMostAlignment == 0; });
    if (wanted && !schema.flat()) {
      const std::size_t bytes = compacted_bytes(schema, batch.raw(), kMostAlignment);
      Buffer aligned = pool.acquire_fitting(bytes);
      aligned.resize(bytes);
      compact_batch(schema, batch.raw(), aligned.data(), kMostAlignment);
      batch.buffer = std::move(aligned);
    }
  }

  Entry take_batch(const EntryHead& head, std::span<const std::byte> body, Pool& pool) const {
    if (head.count == 0 || body.size() <= header.time_bytes) {
      fail("a batch has no records");
    }
    check_open(body.data());
    Entry entry{body.first(header.time_bytes),
                {pool.copy(body.subspan(header.time_bytes)), head.count}};
    validate_batch(schema, entry.batch.raw());
    validate_values(schema, entry.batch.raw());
    realign(entry.batch, pool);
    return entry;
  }

  Entry take_frontier(const EntryHead& head, std::span<const std::byte> body) {
    if (head.count > kMaxFrontierTimes ||
        body.size() != std::size_t{head.count} * header.time_bytes) {
      fail("a frontier has the wrong size");
    }
    if (head.count == 0 && offset + sizeof(head) != size) {
      fail("more bytes follow the end of its stream");
    }
    for (std::size_t at = 0; at < body.size(); at += header.time_bytes) {
      check_open(&body[at]);
    }
    frontier.assign(body.begin(), body.end());
    return {body, {}};
  }

  std::string name;
  CaptureFile file;
  std::size_t size = 0;
  std::size_t offset = 0;  // Of the next entry.
  std::size_t last_entry = 0;
  std::uint64_t checksum = 0;
  std::span<const std::byte> window;  // All of a part in memory, or the filled part of `storage`.
  std::size_t window_offset = 0;
  std::vector<std::byte> storage;

  CaptureHeader header;
  Schema schema;
  std::vector<std::byte> frontier;
  decltype(TimeFormat::less_equal) less_equal = nullptr;
};

CaptureReader::CaptureReader(const std::string& path) : state_(new State()) {
  state_->name = path;
  // Opening a pipe would otherwise wait for its writer.
  state_->file.descriptor = open_file(path.c_str(), O_RDONLY | O_NONBLOCK);
  struct stat status{};
  if (state_->file.descriptor < 0 || ::fstat(state_->file.descriptor, &status) != 0) {
    fail_errno("cannot open the capture " + path);
  }
  if (!S_ISREG(status.st_mode)) {
    fail(fmt::format("the capture {} is not a regular file", path));
  }
  state_->size = static_cast<std::size_t>(status.st_size);
  state_->start();
}

CaptureReader::CaptureReader(const Capture& memory, std::string name) : state_(new State()) {
  state_->name = std::move(name);
  state_->window = std::as_bytes(std::span(memory.bytes));
  state_->size = memory.bytes.size();
  state_->start();
}

CaptureReader::CaptureReader(CaptureReader&&) noexcept = default;
CaptureReader::~CaptureReader() = default;

const std::string& CaptureReader::name() const { return state_->name; }
const CaptureHeader& CaptureReader::header() const { return state_->header; }
const Schema& CaptureReader::schema() const { return state_->schema; }

void CaptureReader::expect_records(const Schema& records) {
  if (const std::string text = records.text(); text != header().record) {
    fail(fmt::format("the capture {} holds records of {}, not {}; replay it with their type{}",
                     name(), header().record, text, names_of_both(schema(), records)));
  }
  if (header().part == 0) {
    warn_of_swapped_fields("the capture " + name(), schema(), records);
  }
  state_->schema = records;
}

void CaptureReader::expect_times(const TimeFormat& times) {
  if (times.text != header().time || times.minimum.size() != header().time_bytes) {
    fail(fmt::format("the capture {} has times of {}, not {}; replay it in a scope of that time",
                     name(), header().time, times.text));
  }
  state_->frontier = times.minimum;
  state_->less_equal = times.less_equal;
}

CapturePlace CaptureReader::place() const {
  return {state_->offset, state_->last_entry, state_->checksum};
}

std::span<const std::byte> CaptureReader::frontier() const { return state_->frontier; }

bool CaptureReader::seek(const CapturePlace& place, std::span<const std::byte> frontier) {
  State& state = *state_;
  if (place.offset > state.size || place.last_entry + sizeof(EntryHead) > place.offset) {
    return false;
  }
  state.offset = state.last_entry = place.last_entry;
  state.checksum = load<EntryHead>(state.peek(sizeof(EntryHead)).data()).checksum;
  state.offset = place.offset;
  state.frontier.assign(frontier.begin(), frontier.end());
  return state.checksum == place.checksum;
}

CaptureReader::Entry CaptureReader::next(Pool& pool) {
  Entry entry;
  state_->read_entry([&](const EntryHead& head, std::span<const std::byte> body) {
    if (head.kind == EntryKind::batch) {
      entry = state_->take_batch(head, body, pool);
    } else if (head.kind == EntryKind::frontier) {
      entry = state_->take_frontier(head, body);
    } else {
      fail("an entry is of an unknown kind");
    }
  });
  return entry;
}

}  // namespace millrace::detail
