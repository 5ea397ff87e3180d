#include "status/trace_file.hpp"

#include <millrace/json/text.hpp>
#include <millrace/support/printable.hpp>

#include "status/layout.hpp"

#include <fmt/format.h>
#include <sys/mman.h>
#include <cstring>

namespace millrace::detail {
namespace {

constexpr std::size_t kTraceRingBytes = std::size_t{256} << 10;
constexpr std::size_t kLeastTraceBytes = std::size_t{1} << 20;
constexpr std::string_view kTraceHead = R"([{"ph":"M","name":"process_labels","pid":0,"args":{}})";
constexpr std::string_view kTraceTail = "\n]\n";
constexpr std::int32_t kReachedLimit = -1;

/// One event's JSON. It has room for the fixed text and five names, each escaped to twice its size.
class TraceLine {
 public:
  TraceLine& raw(std::string_view text) {
    size_ += text.copy(letters_.data() + size_, letters_.size() - size_);
    return *this;
  }
  TraceLine& number(std::uint64_t value) { return raw(fmt::format_int(value).c_str()); }
  TraceLine& escaped(std::string_view text) {
    escape_json(text.substr(0, kLongestNameBytes), Unprintable::question_mark,
                [this](std::string_view piece) { raw(piece); });
    return *this;
  }
  TraceLine& microseconds(Clock::duration time) {
    const auto ns = static_cast<std::uint64_t>(std::chrono::nanoseconds(time).count());
    return number(ns / 1000).raw(".").raw(fmt::format_int(1000 + ns % 1000).c_str() + 1);
  }
  [[nodiscard]] std::string_view view() const { return {letters_.data(), size_}; }

 private:
  std::array<char, 512 + 10 * kLongestNameBytes> letters_;
  std::size_t size_ = 0;
};

void describe_event(const Event& event, TraceLine& line) {
  const auto mark = [&](std::string_view name, std::string_view text = {}) -> TraceLine& {
    line.raw(R"("ph":"i","s":"t","name":")").raw(name).escaped(text);
    return line.raw(R"(","args":{"dataflow":")").escaped(event.dataflow);
  };
  switch (event.kind) {
    case Event::Kind::dataflow_started:
      mark("dataflow started").raw("\"}");
      break;
    case Event::Kind::dataflow_ended:
      mark("dataflow ", event.text).raw("\"}");
      break;
    case Event::Kind::operator_started:
      line.raw(R"("ph":"B","cat":"operator","name":")").escaped(event.operator_name);
      line.raw(R"(","args":{"dataflow":")").escaped(event.dataflow).raw(R"(","at":")");
      line.escaped(event.file.substr(event.file.rfind('/') + 1)).raw(":").number(event.line);
      line.raw("\"}");
      break;
    case Event::Kind::operator_stopped:
      line.raw(R"("ph":"E","args":{"records":)").number(event.records).raw("}");
      break;
    case Event::Kind::batch_sent:
      mark("send").raw(R"(","operator":")").escaped(event.operator_name);
      line.raw(R"(","to":)").number(event.peer).raw(R"(,"records":)").number(event.records);
      line.raw("}");
      break;
    case Event::Kind::probe_moved:
      mark("probe").raw(R"(","frontier":")").escaped(event.text).raw("\"}");
      break;
    case Event::Kind::wait_started:
      line.raw(R"("ph":"B","cat":"wait","name":"waiting")");
      break;
    case Event::Kind::wait_ended:
      line.raw(R"("ph":"E")");
      break;
  }
}

std::size_t checked_trace_limit(std::size_t bytes) {
  if (bytes < kLeastTraceBytes) {
    fail(fmt::format("--trace-limit must be at least 1M, not {} bytes", bytes));
  }
  return bytes;
}

}  // namespace

struct alignas(kApartBytes) TraceFile::Shared {
  std::uint64_t end;     // Of the file's events. The locks guard it.
  std::int32_t stopped;  // Why no more is written: an `errno`, or `kReachedLimit`.
};

struct alignas(kApartBytes) TraceFile::Ring {
  std::uint64_t written;  // Always between two events.
  std::uint64_t flushed;
  std::array<char, kTraceRingBytes> text;
};

TraceFile::TraceFile(std::string path, std::size_t limit_bytes, std::size_t workers)
    : limit_bytes_(checked_trace_limit(limit_bytes)),
      workers_(workers),
      file_("--trace", std::move(path), kTraceHead, kTraceTail) {
  const std::size_t bytes = sizeof(Shared) + workers * sizeof(Ring);
  void* pages = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    fail_errno(fmt::format("cannot map {} bytes for --trace", bytes));
  }
  shared_.reset(static_cast<Shared*>(pages), [bytes](Shared* start) { ::munmap(start, bytes); });
  shared_->end = kTraceHead.size();
}

TraceFile::Ring& TraceFile::ring(std::size_t worker) const {
  return reinterpret_cast<Ring*>(shared_.get() + 1)[worker];
}

EventListener TraceFile::listener_for(std::size_t worker, std::size_t process, Numbering first) {
  const std::string who = fmt::format(",\n{{\"pid\":{},\"tid\":{},", ::getpid(), ::gettid());
  append(worker,
         fmt::format(R"({0}"ph":"M","name":"process_name","args":{{"name":"process {1}"}}}})"
                     R"({0}"ph":"M","name":"thread_name","args":{{"name":"worker {2}"}}}})"
                     R"({0}"ph":"M","name":"thread_sort_index","args":{{"sort_index":{2}}}}})",
                     who, first.process + process, first.worker + worker));
  return [this, worker, who](const Event& event) {
    if (Machine::load(shared_->stopped, std::memory_order_relaxed) == 0) {
      TraceLine line;
      line.raw(who).raw(R"("ts":)").microseconds(event.time - start_).raw(",");
      describe_event(event, line);
      append(worker, line.raw("}").view());
    }
  };
}

void TraceFile::append(std::size_t worker, std::string_view text) {
  Ring& own = ring(worker);
  const std::uint64_t start = Machine::load(own.written, std::memory_order_relaxed);
  const auto flushed = Machine::load(own.flushed, std::memory_order_acquire);  // SYNC trace-flushed
  if (start + text.size() - flushed > kTraceRingBytes) {
    flush(worker);
  }
  const std::size_t at = start % kTraceRingBytes;
  const std::size_t before_wrap = text.copy(&own.text[at], kTraceRingBytes - at);
  text.substr(before_wrap).copy(own.text.data(), text.size());
  Machine::store(own.written, start + text.size(), std::memory_order_release);  // SYNC trace-text
}

void TraceFile::flush(std::size_t worker) {
  Ring& own = ring(worker);
  const std::lock_guard among_threads(mutex_);
  const auto written = Machine::load(own.written, std::memory_order_acquire);  // SYNC trace-text
  const std::uint64_t flushed = Machine::load(own.flushed, std::memory_order_relaxed);
  if (written == flushed) {
    return;
  }
  // This lock ends with its process, and the next writer covers what a dead one left half-written.
  int stopped = 0;
  do {
    stopped = ::lockf(file_.descriptor(), F_LOCK, 0) == 0 ? 0 : errno;
  } while (stopped == EINTR);
  if (const int earlier = Machine::load(shared_->stopped, std::memory_order_relaxed)) {
    stopped = earlier;
  }
  const std::size_t bytes = written - flushed;
  if (stopped == 0 && shared_->end + bytes + kTraceTail.size() > limit_bytes_) {
    stopped = kReachedLimit;
  }
  if (stopped == 0) {
    const std::string_view all(own.text.data(), own.text.size());
    const std::string_view first = all.substr(flushed % kTraceRingBytes, bytes);
    stopped = file_.write(shared_->end, first, all.substr(0, bytes - first.size()));
  }
  Machine::store(own.flushed, written, std::memory_order_release);  // SYNC trace-flushed
  if (stopped == 0) {
    shared_->end += bytes;
  } else {
    Machine::store(shared_->stopped, stopped, std::memory_order_relaxed);
  }
  [[maybe_unused]] const int unlocked = ::lockf(file_.descriptor(), F_ULOCK, 0);
}

std::string TraceFile::finish() {
  for (std::size_t worker = 0; worker < workers_; ++worker) {
    flush(worker);
  }
  file_.end_at(shared_->end);
  if (shared_->stopped == 0) {
    return {};
  }
  return fmt::format("the trace in '{}' ends early: {}", printable(file_.path()),
                     shared_->stopped == kReachedLimit
                         ? fmt::format("it reached --trace-limit, {} bytes", limit_bytes_)
                         : std::strerror(shared_->stopped));
}

}  // namespace millrace::detail
