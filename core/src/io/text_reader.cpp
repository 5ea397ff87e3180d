#include <millrace/io/descriptor_watch.hpp>
#include <millrace/io/text_reader.hpp>
#include <millrace/io/words.hpp>

#include "io/text_plan.hpp"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

namespace millrace {
namespace detail {
namespace {

// A piece and its column table fit in one pooled buffer.
constexpr std::size_t kPieceBytes = kBufferBytes - 1024;
// Read beyond a part, in the hope that its last record ends there.
constexpr std::size_t kOvershootBytes = 256;
// A window that one long record has grown past this is given back afterwards.
constexpr std::size_t kKeptWindowBytes = std::size_t{16} << 20;
constexpr std::size_t kQuotedBytes = 80;
constexpr std::uint64_t kNoEnd = ~std::uint64_t{0};
constexpr std::size_t kNotFound = std::string_view::npos;

/// Bytes that were read and not yet handed on. It grows by `realloc`, which moves pages rather than
/// copy them, and touches none that it does not need.
class TextWindow {
 public:
  TextWindow() { reserve(2 * kPieceBytes); }
  TextWindow(const TextWindow&) = delete;
  TextWindow& operator=(const TextWindow&) = delete;
  ~TextWindow() { std::free(data_); }

  [[nodiscard]] std::string_view text() const { return {data_, size_}; }
  char* room(std::size_t bytes) {
    if (size_ + bytes > capacity_) {
      reserve(2 * (size_ + bytes));
    }
    return data_ + size_;
  }
  void filled(std::size_t bytes) { size_ += bytes; }
  void drop(std::size_t bytes) {
    if (bytes != 0) {
      size_ -= bytes;
      std::memmove(data_, data_ + bytes, size_);
      if (capacity_ > kKeptWindowBytes && size_ <= kPieceBytes) {
        reserve(2 * kPieceBytes);
      }
    }
  }

 private:
  void reserve(std::size_t bytes) {
    void* const moved = std::realloc(data_, bytes);
    if (moved == nullptr) {
      throw std::bad_alloc();
    }
    data_ = static_cast<char*>(moved);
    capacity_ = bytes;
  }

  char* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace

struct TextReader::State {
  using Kind = TextFile::Kind;

  [[nodiscard]] const TextFile& file() const { return plan->files[file_index]; }

  [[nodiscard]] bool ends_record(char byte) const {
    return cut == Cut::white_space ? is_white(byte)
                                   : byte == '\n' || (byte == '\r' && form.cr_ends_lines);
  }
  /// The first and the last end of a record in the window, at or after `from`.
  [[nodiscard]] std::size_t first_end(std::size_t from) const {
    const std::string_view text = window.text();
    if (cut == Cut::lines && !form.cr_ends_lines) {
      return text.find('\n', from);
    }
    while (from < text.size() && !ends_record(text[from])) {
      ++from;
    }
    return from < text.size() ? from : kNotFound;
  }
  [[nodiscard]] std::size_t last_end(std::size_t from) const {
    const std::string_view text = window.text();
    if (first_end(from) == kNotFound) {
      return kNotFound;
    }
    std::size_t at = text.size() - 1;
    while (!ends_record(text[at])) {
      --at;
    }
    return at;
  }

  /// Part `p` of file `f` is worker `(f + p) % peers`'s, whatever the sizes of the other files.
  /// `f` counts from standard input, if that is among them: under MPI only worker 0 is sure of it.
  bool start_next_part() {
    const std::uint64_t part_bytes = plan->options.part_bytes;
    for (; file_index < plan->files.size(); ++file_index, part = kNoEnd) {
      part = part == kNoEnd ? (index + plan->input_index + peers - file_index % peers) % peers
                            : part + peers;
      const bool in_parts = file().kind == Kind::parts;
      if (in_parts ? part * part_bytes < file().size : part == 0 && file().kind != Kind::spent) {
        if (opened.get() < 0) {
          opened = file().open();
          watcher.emplace(opened.get(), kit::Ready::to_read, stop);
        }
        begin = part * part_bytes;
        end = in_parts ? std::min(begin + part_bytes, file().size) : kNoEnd;
        position = begin == 0 ? 0 : begin - 1;
        skipping = begin != 0;
        examined = begin != 0;
        form = file().form;
        return true;
      }
      watcher.reset();
      opened = OpenFile();
      counted_bytes = counted_lines = 0;
    }
    return false;
  }

  /// Appends to the window. Gives zero at the end of the file, and nothing if it would have to
  /// wait.
  std::optional<std::size_t> fill() {
    const std::size_t held = window.text().size();
    std::uint64_t wanted = held < kPieceBytes / 2 ? kPieceBytes - held : kPieceBytes;
    if (file().kind == Kind::parts) {
      wanted = std::min(wanted, file().size - position);
      wanted = position < end ? std::min(wanted, end - position + kOvershootBytes) : wanted;
    } else if (left_before_stop) {
      wanted = std::min(wanted, *left_before_stop);
    }
    const bool seeks = file().kind != Kind::stream;
    if (!seeks && !watcher->ready()) {
      return std::nullopt;
    }
    char* const to = window.room(wanted);
    ssize_t got = 0;
    do {
      got = seeks ? ::pread(opened.get(), to, wanted, static_cast<off_t>(file().base + position))
                  : ::read(opened.get(), to, wanted);
    } while (got < 0 && errno == EINTR);
    if (got < 0 && errno == EAGAIN) {
      return std::nullopt;
    }
    if (got < 0) {
      fail_errno("cannot read " + file().name);
    }
    if (got == 0 && wanted != 0 && file().kind == Kind::parts) {
      fail(fmt::format("{} became shorter while it was being read", file().name));
    }
    const auto bytes = static_cast<std::size_t>(got);
    plan->bytes_read->fetch_add(
        std::clamp(position + bytes, begin, end) - std::clamp(position, begin, end),
        std::memory_order_relaxed);
    position += bytes;
    window.filled(bytes);
    if (left_before_stop) {
      *left_before_stop -= bytes;
    }
    return bytes;
  }

  /// After a request to stop, only what a pipe held at that moment is still read.
  bool stopped() {
    if (!left_before_stop && stop && stop->requested()) {
      int waiting = 0;
      const bool pipe = !file().sized && ::ioctl(opened.get(), FIONREAD, &waiting) == 0;
      left_before_stop = pipe ? waiting : 0;
    }
    return left_before_stop == 0U;
  }

  /// Looks at a file's start once enough of it is there, which for a pipe is one record.
  bool examine(bool at_end) {
    if (file().kind != Kind::parts) {
      if (!at_end && window.text().size() < kHeadBytes && first_end(0) == kNotFound) {
        return false;
      }
      form = examine_head(window.text(), file().name);
    }
    mark_bytes = form.mark_bytes;
    examined = true;
    return true;
  }

  /// The whole records of this part in the window, of which the bytes before `fresh` end none.
  std::string_view take_records(std::size_t fresh, bool at_end) {
    const std::string_view text = window.text();
    const std::uint64_t origin = position - text.size();
    // The first end of a record at or after the part's last byte is the end of its last record.
    const std::size_t last_byte = end - 1 < origin ? 0 : end - 1 - origin;
    std::size_t from = 0;
    if (skipping) {
      const std::size_t skipped = first_end(0);
      if (skipped == kNotFound || skipped >= last_byte) {
        reading = !at_end && position < end;
        spent = text.size();
        return {};
      }
      skipping = false;
      from = fresh = skipped + 1;
    }
    const std::size_t closing = first_end(std::max(fresh, last_byte));
    reading = closing == kNotFound && !at_end;
    const std::size_t last = reading ? last_end(fresh) : std::min(closing, text.size() - 1);
    const std::size_t to = last == kNotFound ? from : last + 1;
    spent = reading ? to : text.size();
    if (to > from) {
      from += std::exchange(mark_bytes, 0);
    }
    return text.substr(from, to - from);
  }

  /// The lines that end before the first line of this part, which is not the file's first part.
  std::uint64_t lines_before_part() {
    std::array<char, kPieceBytes> block;
    while (counted_bytes < begin - 1) {
      const ssize_t got = ::pread(opened.get(), block.data(),
                                  std::min<std::uint64_t>(block.size(), begin - 1 - counted_bytes),
                                  static_cast<off_t>(file().base + counted_bytes));
      if (got <= 0) {
        fail(fmt::format("cannot read {} again to count its lines", file().name));
      }
      counted_lines += static_cast<std::uint64_t>(std::count_if(
          block.begin(), block.begin() + got, [this](char byte) { return ends_record(byte); }));
      counted_bytes += static_cast<std::uint64_t>(got);
    }
    return counted_lines + 1;  // And the one whose end was skipped.
  }

  std::shared_ptr<const TextPlan> plan;
  Cut cut;
  std::size_t index;
  std::size_t peers;
  std::optional<StopSignal> stop;
  std::optional<std::uint64_t> left_before_stop;

  std::size_t file_index = 0;
  OpenFile opened;
  std::optional<kit::DescriptorWatch> watcher;
  TextForm form;
  std::uint64_t counted_bytes = 0;
  std::uint64_t counted_lines = 0;

  std::uint64_t part = kNoEnd;
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::uint64_t position = 0;  // Of the byte after the window.
  bool reading = false;
  bool skipping = false;
  bool examined = false;
  std::size_t mark_bytes = 0;  // To leave out of the first record.

  TextWindow window;
  std::size_t spent = 0;  // At the front of the window, and on loan until the next read.
};

TextReader::TextReader(const TextFiles& files, Cut cut, std::size_t index, std::size_t peers,
                       std::optional<StopSignal> stop)
    : state_(new State{files.plan_, cut, index, peers, std::move(stop)}),
      longest_bytes_(files.plan_->options.longest_bytes) {}

TextReader::~TextReader() = default;

TextReader::Status TextReader::read(const Activator& activator) {
  State& state = *state_;
  text_ = {};
  state.window.drop(std::exchange(state.spent, 0));
  if (!state.reading) {
    if (!state.start_next_part()) {
      return Status::ended;
    }
    state.reading = true;
    line_.in_part_ = 0;
  }
  if (state.stopped()) {
    return Status::ended;
  }
  std::size_t fresh = state.window.text().size();
  // A byte-order mark and a carriage return are no part of the record.
  if (fresh > longest_bytes_ + 4) {
    ++line_.in_part_;
    fail_too_long();
  }
  const std::optional<std::size_t> got = state.fill();
  if (!got) {
    if (state.left_before_stop) {
      return Status::ended;
    }
    state.watcher->wait(activator);
    return Status::waiting;
  }
  if (!state.examined) {
    if (!state.examine(*got == 0)) {
      return Status::more;
    }
    fresh = 0;
  }
  cr_ends_lines_ = state.form.cr_ends_lines;
  text_ = state.take_records(fresh, *got == 0);
  return Status::more;
}

void TextReader::fail_too_long() const {
  const bool lines = state_->cut == Cut::lines;
  fail(fmt::format("{}: a {} is longer than the limit of {} bytes",
                   lines ? line_.where() : state_->file().name, lines ? "line" : "word",
                   longest_bytes_));
}

}  // namespace detail

std::size_t Line::file() const { return reader_->state_->file_index; }

bool Line::first() const { return in_part_ == 1 && reader_->state_->begin == 0; }

std::uint64_t Line::number() const {
  return in_part_ + (reader_->state_->begin == 0 ? 0 : reader_->state_->lines_before_part());
}

std::string Line::where() const {
  return fmt::format("{}:{}", reader_->state_->file().name, number());
}

void Line::fail(std::string_view problem) const {
  std::size_t shown = std::min(text_.size(), detail::kQuotedBytes);
  while (shown != 0 && shown < text_.size() && (text_[shown] & 0xC0) == 0x80) {
    --shown;  // Not in the middle of a UTF-8 character.
  }
  std::string quoted;
  for (const char byte : text_.substr(0, shown)) {
    const auto code = static_cast<unsigned char>(byte);
    const bool control = (code < 0x20 && byte != '\t') || code == 0x7F;
    quoted += control ? fmt::format("\\x{:02X}", code) : std::string(1, byte);
  }
  detail::fail(
      fmt::format("{}: {}: '{}{}'", where(), problem, quoted, shown < text_.size() ? "..." : ""));
}

}  // namespace millrace
