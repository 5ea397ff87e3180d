#include <millrace/io/file_in_order.hpp>
#include <millrace/io/text_places.hpp>
#include <millrace/io/text_reader.hpp>
#include <millrace/io/text_window.hpp>
#include <millrace/io/words.hpp>
#include <millrace/support/printable.hpp>

#include <millrace/io/text_plan.hpp>

#include <fmt/core.h>
#include <unistd.h>
#include <algorithm>
#include <array>

namespace millrace {
namespace detail {
namespace {

// A piece and its column table fit in one pooled buffer.
constexpr std::size_t kPieceBytes = kBufferBytes - 1024;
// Read beyond a part, in the hope that its last record ends there.
constexpr std::size_t kOvershootBytes = 256;
constexpr std::uint64_t kNoEnd = ~std::uint64_t{0};
constexpr std::size_t kNotFound = std::string_view::npos;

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

  bool start_next_part() {
    const std::uint64_t part_bytes = plan->options.part_bytes;
    for (; file_index < plan->files.size(); ++file_index, part = kNoEnd) {
      part = part == kNoEnd ? first_own_part(*plan, file_index, index, peers) : part + peers;
      const bool in_parts = file().kind == Kind::parts && !follows;
      std::optional<Place> rest = Place{};
      while (places && part * part_bytes <= file().size &&
             !(rest = places->rest_of(file_index, part))) {
        part += peers;
      }
      if (rest &&
          (in_parts ? part * part_bytes < file().size : part == 0 && file().kind != Kind::spent)) {
        if (!in_parts) {
          in_order.emplace(file(), follows, stop);
        } else if (opened.get() < 0) {
          opened = file().open();
        }
        begin = part * part_bytes;
        end = in_parts ? std::min(begin + part_bytes, file().size) : kNoEnd;
        position = begin == 0 ? 0 : begin - 1;
        skipping = begin != 0;
        examined = begin != 0;
        form = file().form;
        go_on_from(*rest);
        return true;
      }
      in_order.reset();
      opened = OpenFile();
      counted_bytes = counted_lines = 0;
    }
    return false;
  }

  void go_on_from(const Place& rest) {
    first_line = rest.lines;
    if (follows && places) {
      places->find_followed(*in_order);
    }
    if (rest.offset == 0) {
      return;
    }
    if (in_order) {
      std::string head(kHeadBytes, '\0');
      head.resize(in_order->read_at(head, file().base));
      form = examine_head(head, file().name);
      in_order->seek(rest.offset);
    }
    plan->bytes_read->fetch_add(rest.offset - begin, std::memory_order_relaxed);
    position = rest.offset;
    skipping = false;
    examined = true;
  }

  /// What it has handed on.
  [[nodiscard]] Place place(std::uint64_t lines) const {
    if (restarts || !reading) {
      return {file_index, part == kNoEnd || restarts ? 0 : part + 1};
    }
    const std::uint64_t held = window.text().size() - spent;
    const std::uint64_t offset = (in_order ? in_order->offset() : position) - held;
    return skipping || !examined ? Place{file_index, part} : Place{file_index, part, offset, lines};
  }

  /// Appends to the window.
  FileInOrder::Status fill(const Activator& own) {
    const std::size_t held = window.text().size();
    std::uint64_t wanted = held < kPieceBytes / 2 ? kPieceBytes - held : kPieceBytes;
    std::size_t bytes = 0;
    auto status = FileInOrder::Status::more;
    if (in_order) {
      status = in_order->read(window.room(wanted), bytes, own);
    } else if (stop && stop->requested()) {
      status = FileInOrder::Status::stopped;
    } else {
      wanted = std::min(wanted, file().size - position);
      bytes = position < end ? std::min(wanted, end - position + kOvershootBytes) : wanted;
      file().read_exactly(opened, window.room(bytes), position);
      status = bytes != 0 ? status : FileInOrder::Status::ended;
    }
    plan->bytes_read->fetch_add(
        std::clamp(position + bytes, begin, end) - std::clamp(position, begin, end),
        std::memory_order_relaxed);
    position += bytes;
    window.filled(bytes);
    return status;
  }

  /// Looks at a file's start once enough of it is there, which for a pipe is one record.
  bool examine(bool at_end) {
    if (in_order) {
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
  bool follows;
  std::optional<TextPlaces> places;  // If it is saved.
  std::uint64_t first_line = 0;      // In its part.

  std::size_t file_index = 0;
  OpenFile opened;
  std::optional<FileInOrder> in_order;  // In place of that, unless it is read in parts.
  bool restarts = false;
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

  TextWindow window{2 * kPieceBytes};
  std::size_t spent = 0;  // At the front of the window, and on loan until the next read.
};

TextReader::TextReader(const TextFiles& files, Cut cut, std::size_t index, std::size_t peers,
                       std::optional<StopSignal> stop, bool follows)
    : state_(new State{files.plan(), cut, index, peers, std::move(stop), follows}),
      longest_bytes_(files.plan()->options.longest_bytes) {
  if (follows) {
    check_followable(*files.plan());
  }
}

TextReader::~TextReader() = default;

class TextReader::Saved final : public SavedPart {
 public:
  explicit Saved(std::shared_ptr<TextReader> reader)
      : SavedPart("position"), reader_(std::move(reader)), state_(*reader_->state_) {
    lasts = true;
    settings = state_.follows ? "followed"
                              : fmt::format("parts of {} bytes", state_.plan->options.part_bytes);
  }

  void save(Saving& saving) override {
    state_.places->save(saving.note, place(), state_.in_order ? &*state_.in_order : nullptr);
  }
  void restore(Notes& notes) override { state_.places->restore(notes); }
  [[nodiscard]] std::uint64_t progress() const override {
    const Place own = place();
    return own.file + own.part + own.offset;
  }

 private:
  [[nodiscard]] Place place() const { return state_.place(reader_->line_.in_part_); }

  std::shared_ptr<TextReader> reader_;
  State& state_;
};

void TextReader::keep(const std::shared_ptr<TextReader>& reader, Operator& owner) {
  State& state = *reader->state_;
  state.places.emplace(owner, *state.plan, state.follows);
  state.stop.reset();  // The stream must not end at a request to stop.
  add_part(owner, std::make_shared<Saved>(reader));
}

TextReader::Status TextReader::read(const Activator& activator) {
  State& state = *state_;
  text_ = {};
  state.window.drop(std::exchange(state.spent, 0));
  if (std::exchange(state.restarts, false)) {
    state.reading = true;
    state.examined = false;
    line_.in_part_ = 0;
  }
  if (!state.reading) {
    if (!state.start_next_part()) {
      return Status::ended;
    }
    state.reading = true;
    line_.in_part_ = state.first_line;
  }
  std::size_t fresh = state.window.text().size();
  // A byte-order mark and a carriage return are no part of the record.
  if (fresh > longest_bytes_ + 4) {
    ++line_.in_part_;
    fail_too_long();
  }
  const FileInOrder::Status status = state.fill(activator);
  if (status == FileInOrder::Status::stopped || status == FileInOrder::Status::waiting) {
    return status == FileInOrder::Status::stopped ? Status::ended : Status::waiting;
  }
  if (status == FileInOrder::Status::cut) {
    warn_of_cut(state.file().name, state.window.text());
    state.window.clear();
    state.restarts = true;
    return Status::more;
  }
  const bool at_end = status != FileInOrder::Status::more;
  state.restarts = status == FileInOrder::Status::restarted;
  if (!state.examined) {
    if (!state.examine(at_end)) {
      return Status::more;
    }
    fresh = 0;
  }
  cr_ends_lines_ = state.form.cr_ends_lines;
  text_ = state.take_records(fresh, at_end);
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
  detail::fail(fmt::format("{}: {}: {}", where(), problem, detail::quoted_start(text_)));
}

}  // namespace millrace
