#include "capture/format.hpp"

#include <millrace/io/kernel_handles.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <cerrno>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace millrace::detail {
namespace {

constexpr std::size_t kWriteBytes = std::size_t{256} << 10;

}  // namespace

std::uint64_t entry_checksum(std::span<const std::byte> entry, std::uint64_t previous) {
  const auto covered = entry.subspan(sizeof(EntryHead::checksum));
  return XXH3_64bits_withSeed(covered.data(), covered.size(), previous);
}

struct CaptureWriter::State {
  explicit State(const CaptureHeader& header)
      : schema(Schema::parse(header.record)), time_bytes(header.time_bytes) {
    if (header.part >= header.parts || header.parts > kMaxCaptureParts || time_bytes == 0 ||
        time_bytes > kMaxStoredTimeBytes || header.time.size() > Schema::kMaxTextBytes) {
      fail("a capture has at most 2^20 parts, and times of 1 to 512 bytes");
    }
  }

  void start(const CaptureHeader& header) {
    *out = kCaptureMagic;
    const bool named = !header.names.empty() && header.names.size() <= Schema::kMaxTextBytes;
    const std::uint32_t version = named ? kNamedCaptureVersion : kCaptureVersion;
    out->append(reinterpret_cast<const char*>(&version), sizeof(version));
    checksum = version;
    const HeaderFields fields{header.part, header.parts, header.time_bytes,
                              static_cast<std::uint32_t>(header.time.size())};
    const std::string texts = header.time + header.record + (named ? " " + header.names : "");
    append(EntryKind::header, 0, std::as_bytes(std::span(&fields, 1)), texts.size(),
           [&](std::byte* to) { std::memcpy(to, texts.data(), texts.size()); });
    flush();
  }

  /// The body is `first`, and then `rest_bytes` that `fill` writes.
  void append(EntryKind kind, std::size_t count, std::span<const std::byte> first,
              std::size_t rest_bytes, auto&& fill) {
    if (closed) {
      fail("this capture has ended or failed, and takes nothing more");
    }
    EntryHead head{0, kind, static_cast<std::uint32_t>(count), first.size() + rest_bytes};
    const std::size_t start = out->size();
    out->resize(start + sizeof(head) + head.body_bytes);
    const auto entry = std::as_writable_bytes(std::span(*out)).subspan(start);
    std::memcpy(entry.data(), &head, sizeof(head));
    fill(std::copy(first.begin(), first.end(), entry.data() + sizeof(head)));
    last_entry = written_bytes + start;
    checksum = entry_checksum(entry, checksum);
    std::memcpy(entry.data(), &checksum, sizeof(checksum));
  }

  void flush() {
    if (pending.empty()) {
      return;
    }
    const WriteSignalsHeld held;
    for (std::string_view rest = pending; !rest.empty();) {
      const ssize_t written = ::write(file.descriptor, rest.data(), rest.size());
      if (written < 0 && errno != EINTR) {
        fail_to_write();
      }
      rest.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(written, 0)));
    }
    written_bytes += pending.size();
    pending.clear();
  }

  [[noreturn]] void fail_to_write() {
    closed = true;
    fail_errno("cannot write the capture " + path);
  }

  Schema schema;
  std::size_t time_bytes;
  std::string path;
  CaptureFile file;
  std::string pending;  // Not yet in the file.
  std::string* out = &pending;
  std::uint64_t written_bytes = 0;
  std::uint64_t last_entry = 0;
  std::uint64_t checksum = 0;
  bool closed = false;
};

CaptureWriter::CaptureWriter(const std::string& path, const CaptureHeader& header)
    : state_(new State(header)) {
  state_->path = path;
  state_->pending.reserve(kWriteBytes + 2 * kBufferBytes);
  // Overwriting could leave parts of two runs side by side, which would read as one capture.
  state_->file.descriptor = open_file(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0666);
  if (state_->file.descriptor < 0 && errno == EEXIST) {
    fail(path + " exists, and a capture never overwrites; remove it or choose another path");
  }
  if (state_->file.descriptor < 0) {
    state_->fail_to_write();
  }
  state_->start(header);
}

CaptureWriter::CaptureWriter(const std::string& path, const CaptureHeader& header,
                             const CapturePlace& place)
    : state_(new State(header)) {
  if (!CaptureReader(path).seek(place, {})) {
    fail(fmt::format("the capture {} has changed since its checkpoint", path));
  }
  State& state = *state_;
  state.path = path;
  state.file.descriptor = open_file(path.c_str(), O_WRONLY | O_APPEND);
  if (state.file.descriptor < 0 ||
      ::ftruncate(state.file.descriptor, static_cast<off_t>(place.offset)) != 0) {
    state.fail_to_write();
  }
  state.written_bytes = place.offset;
  state.last_entry = place.last_entry;
  state.checksum = place.checksum;
}

CapturePlace CaptureWriter::flush() {
  state_->flush();
  return {state_->written_bytes, state_->last_entry, state_->checksum};
}

CaptureWriter::CaptureWriter(Capture& memory, const CaptureHeader& header)
    : state_(new State(header)) {
  state_->out = &memory.bytes;
  state_->start(header);
}

CaptureWriter::CaptureWriter(CaptureWriter&&) noexcept = default;
CaptureWriter::~CaptureWriter() = default;

void CaptureWriter::write_batch(std::span<const std::byte> time, const RawBatch& batch) {
  State& state = *state_;
  ensure(time.size() == state.time_bytes, "a captured batch has one time");
  if (batch.count == 0) {
    return;
  }
  const std::size_t bytes = compacted_bytes(state.schema, batch);
  if (bytes > kMaxBufferBytes) {
    fail(fmt::format("a batch of {} bytes is over a capture's limit of 2 GiB", bytes));
  }
  state.append(EntryKind::batch, batch.count, time, bytes,
               [&](std::byte* to) { compact_batch(state.schema, batch, to); });
  if (state.pending.size() >= kWriteBytes) {
    state.flush();
  }
}

void CaptureWriter::write_frontier(std::span<const std::byte> times) {
  State& state = *state_;
  ensure(times.size() % state.time_bytes == 0, "a captured frontier has whole times");
  const std::size_t count = times.size() / state.time_bytes;
  if (count > kMaxFrontierTimes) {
    fail(fmt::format("a frontier of {} times is over a capture's limit of 4,096", count));
  }
  state.append(EntryKind::frontier, count, times, 0, [](std::byte* /*to*/) {});
  state.flush();
  state.closed = times.empty();
  // Some file systems report a failed write only now.
  if (int& descriptor = state.file.descriptor; state.closed && descriptor >= 0) {
    if ((::fdatasync(descriptor) != 0 && errno != EINVAL) ||
        ::close(std::exchange(descriptor, -1)) != 0) {
      state.fail_to_write();
    }
  }
}

}  // namespace millrace::detail
