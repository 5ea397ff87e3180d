// A part has the rows that follow its line endings, and the one that it holds the file's first row
// with. Its worker reads on past its end to finish the last.
#include "csv/splitter.hpp"
#include "text/unpacked_file.hpp"

#include <millrace/io/text_places.hpp>
#include <millrace/state/per_time.hpp>
#include <millrace/support/printable.hpp>

#include <fmt/core.h>

namespace millrace::detail {
namespace {

constexpr std::size_t kMostLoadedBytes = std::size_t{16} << 20;
// Loaded beyond a part, in the hope that its last row ends there.
constexpr std::size_t kOvershootBytes = 512;
constexpr std::size_t kNoLastRow = ~std::size_t{0} / 2;

}  // namespace

class TableReader::State {
 public:
  template <class Options>
  State(const TextFiles& files, const Schema& schema, const Options& options, Place place)
      : plan_(files.plan()),
        live_(options.live),
        index_(place.index),
        peers_(place.peers),
        part_bytes_(std::min(plan_->options.part_bytes, kMostLoadedBytes)),
        parser_(make_parser(schema, options, place.pool)),
        divides_(peers_ > 1 || place.saved),
        scout_(divides_ ? make_parser(schema, options, place.pool) : nullptr) {
    if (follows()) {
      check_followable(*plan_);
    }
  }

  Status load(PartSummary& summary, const Activator& own) {
    loader_ = own;
    if (!find_own_part(to_load_, true) || stopped()) {
      return Status::ended;
    }
    if (loaded_count_ == loaded_.size()) {
      return Status::waiting;
    }
    const TextFile& file = plan_->files[to_load_.file];
    if (std::exchange(scouted_.file, to_load_.file) != to_load_.file) {
      scouted_.open(file, *scout_);
    }
    TextWindow& window = loaded_[(first_loaded_ + loaded_count_++) % loaded_.size()];
    const std::uint64_t begin = *to_load_.part * part_bytes_;
    const std::size_t bytes = std::min<std::uint64_t>(part_bytes_, file.size - begin);
    const std::size_t wanted = std::min<std::uint64_t>(bytes + kOvershootBytes, file.size - begin);
    window.clear();
    file.read_exactly(scouted_.opened, window.room(wanted), begin);
    window.filled(wanted);
    plan_->bytes_read->fetch_add(bytes, std::memory_order_relaxed);

    const RowSyntax& syntax = scouted_.syntax;
    const std::string_view text = window.text().substr(0, bytes);
    summary = {to_load_.file, file.size, *to_load_.part, count_lines(text, syntax.newline), {}};
    if (syntax.delimiter != 0 && begin + bytes > syntax.head_bytes) {
      const bool first = begin <= syntax.head_bytes;
      const auto ends = quotings_after(text.substr(first ? syntax.head_bytes - begin : 0), syntax);
      std::ranges::transform(ends, summary.quoting.begin(),
                             [](Quoting end) { return static_cast<std::uint8_t>(end); });
    }
    *to_load_.part += peers_;
    return Status::more;
  }

  void learn(const PartSummary& summary) {
    if (summary.file >= plan_->files.size() ||
        summary.file_bytes != plan_->files[summary.file].size) {
      fail(
          "the workers found different files, or one that is changing: make one TextFiles before "
          "execute");
    }
    if (summary.file >= to_read_.file && to_read_.file < plan_->files.size()) {
      heard_.emplace(std::pair(summary.file, summary.part), summary);
    }
  }

  Status read(RowSink& sink, const Activator& own, bool heard_all) {
    if (!reading_) {
      if (!find_own_part(to_read_, false) || (in_parts(to_read_.file) && stopped())) {
        return end();
      }
      if (!(in_parts(to_read_.file) ? start_part(heard_all) : start_whole())) {
        return Status::waiting;
      }
    }
    if (begun_ && last_start_ >= 0 && !needs_more_) {
      const std::size_t bytes =
          parser_->parse({window_.text(), static_cast<std::size_t>(last_start_), ends_file_}, sink);
      window_.drop(bytes);
      last_start_ -= static_cast<std::ptrdiff_t>(bytes);
      needs_more_ = bytes == 0;
      tried_bytes_ = window_.text().size();
      if (!needs_more_) {
        return Status::more;
      }
    }
    if (begun_ && (last_start_ < 0 || ends_file_)) {
      finish_part();
      return Status::more;
    }
    if (window_.text().size() > plan_->options.longest_bytes && begun_ &&
        tried_bytes_ > plan_->options.longest_bytes) {
      fail_row(
          parser_->file, parser_->line, "",
          fmt::format("a row is longer than the limit of {} bytes, or a quote in it never closes",
                      plan_->options.longest_bytes));
    }
    return whole_ ? fill_whole(own) : fill_part();
  }

  void flush(RowSink& sink) { parser_->stage.send(sink); }

  [[nodiscard]] bool can_pause() const { return !restarts_ && !was_cut_; }

  /// Returns the settings that a checkpoint notes.
  std::string keep(const Operator& owner) {
    places_.emplace(owner, *plan_, follows());
    if (live_) {
      live_->stop.reset();  // The stream must not end at a request to stop.
    }
    return follows() ? "followed" : fmt::format("parts of {} bytes", part_bytes_);
  }

  /// All before it has been parsed.
  [[nodiscard]] detail::Place place() const {
    const detail::Place start{to_read_.file, to_read_.part.value_or(0)};
    if (reading_ && begun_ && !whole_ && last_start_ < 0) {
      return {start.file, start.part + 1};
    }
    if (!reading_ || !begun_) {
      return reading_ && rest_.offset != 0 ? rest_ : start;
    }
    return rest_.offset != 0 ? rest_
                             : detail::Place{start.file, start.part,
                                             position_ - window_.text().size(), parser_->line};
  }

  void save(ByteWriter& note) {
    places_->save(note, place(), whole_ ? &whole_->file() : nullptr);
    const Prefix known = current_.file == to_read_.file ? before_ : Prefix{to_read_.file};
    const Prefix own = std::max(known, floor_);
    for (const std::uint64_t number :
         {own.file, own.parts, own.lines, static_cast<std::uint64_t>(own.quoting)}) {
      note.add(number);
    }
  }

  void restore(Notes& notes) {
    places_->restore(notes);
    std::vector<Prefix> all;
    for (ByteReader& note : notes.by_worker) {
      all.push_back({note.number(), note.number(), note.number(),
                     static_cast<Quoting>(note.number() % kQuotings)});
    }
    floor_ = follows() ? Prefix{} : std::ranges::min(all);
    to_load_.file = to_read_.file = floor_.file;
  }

 private:
  struct Position {
    std::size_t file = 0;
    std::optional<std::uint64_t> part;
  };

  /// What the first parts of a file add up to.
  struct Prefix {
    auto operator<=>(const Prefix&) const = default;

    std::uint64_t file = 0;
    std::uint64_t parts = 0;
    std::uint64_t lines = 0;
    Quoting quoting = Quoting::cell_start;
  };

  /// A file that is read in parts.
  struct Opened {
    void open(const TextFile& own, RowParser& parser) {
      opened = own.open();
      parser.file = own.name;
      TextWindow head(UnpackedFile::kReadBytes);
      const std::size_t mark = own.form.mark_bytes;
      for (std::uint64_t wanted = UnpackedFile::kReadBytes;; wanted *= 4) {
        const std::size_t bytes = std::min(wanted, own.size - mark);
        head.clear();
        own.read_exactly(opened, head.room(bytes), mark);
        head.filled(bytes);
        if (const auto found = parser.begin(head.text(), own.form.cr_ends_lines ? '\r' : '\n',
                                            bytes == own.size - mark, true)) {
          syntax = *found;
          syntax.head_bytes += mark;
          return;
        }
      }
    }

    std::size_t file = ~std::size_t{0};
    OpenFile opened;
    RowSyntax syntax;
  };

  [[nodiscard]] bool stopped() const { return live_ && live_->stop && live_->stop->requested(); }
  [[nodiscard]] bool follows() const { return live_ && live_->follow; }

  [[nodiscard]] std::optional<detail::Place> rest_of(const Position& at) const {
    return places_ ? places_->rest_of(at.file, *at.part) : detail::Place{};
  }

  [[nodiscard]] bool in_parts(std::size_t file) const {
    return divides_ && plan_->files[file].kind == TextFile::Kind::parts && !follows();
  }

  /// After a request to stop, the loader may still be waiting for room.
  Status end() {
    to_read_.file = plan_->files.size();
    loader_.activate();
    return Status::ended;
  }

  /// Moves on to this worker's next part or whole file, unless it stands at one.
  bool find_own_part(Position& at, bool only_parts) const {
    for (; at.file < plan_->files.size(); ++at.file, at.part.reset()) {
      const TextFile& file = plan_->files[at.file];
      at.part = at.part.value_or(first_own_part(*plan_, at.file, index_, peers_));
      if (at.file == floor_.file && *at.part < floor_.parts) {
        *at.part += (floor_.parts - *at.part + peers_ - 1) / peers_ * peers_;
      }
      if (in_parts(at.file)
              ? *at.part * part_bytes_ < file.size
              : !only_parts && at.part == 0U && file.kind != TextFile::Kind::spent && rest_of(at)) {
        return true;
      }
    }
    return false;
  }

  bool start_part(bool heard_all) {
    const TextFile& file = plan_->files[to_read_.file];
    if (std::exchange(current_.file, to_read_.file) != to_read_.file) {
      current_.open(file, *parser_);
      heard_.erase(heard_.begin(), heard_.lower_bound({to_read_.file, 0}));
      before_ = to_read_.file == floor_.file ? floor_ : Prefix{to_read_.file};
    }
    // It waits for its own summary too, which shows that the part is loaded.
    for (;; ++before_.parts) {
      const auto next = heard_.find({to_read_.file, before_.parts});
      if (next == heard_.end()) {
        if (heard_all && !stopped()) {
          fail(fmt::format(
              "the workers disagree on the size of {}: make one TextFiles before execute",
              file.name));
        }
        return false;
      }
      if (before_.parts == to_read_.part) {
        break;
      }
      before_.lines += next->second.lines;
      before_.quoting =
          static_cast<Quoting>(next->second.quoting[static_cast<std::size_t>(before_.quoting)]);
      heard_.erase(next);
    }
    window_.swap(loaded_[first_loaded_]);
    first_loaded_ = (first_loaded_ + 1) % loaded_.size();
    --loaded_count_;
    loader_.activate();

    const RowSyntax& syntax = current_.syntax;
    const std::uint64_t begin = before_.parts * part_bytes_;
    const std::string_view text = window_.text().substr(0, part_bytes_);
    position_ = begin + window_.text().size();
    const bool first = begin < syntax.head_bytes || begin == 0;
    const std::size_t start =
        first ? syntax.head_bytes - begin : first_row_start(before_.quoting, text, syntax);
    const std::size_t skipped = std::min(start, text.size());
    parser_->line = 1 + before_.lines + count_lines(text.substr(0, skipped), syntax.newline);
    last_start_ = start <= text.size() ? static_cast<std::ptrdiff_t>(text.size() - start) : -1;
    window_.drop(skipped);
    ends_file_ = position_ == file.size;
    needs_more_ = false;
    // A part that a checkpoint has is still loaded, since its summary serves later ones.
    if (const auto rest = rest_of(to_read_); !rest) {
      last_start_ = -1;
    } else if (rest->offset != 0) {
      const std::size_t done = rest->offset - (begin + skipped);
      last_start_ -= static_cast<std::ptrdiff_t>(done);
      window_.drop(std::min(done, window_.text().size()));
      parser_->line = rest->lines;
    }
    return reading_ = begun_ = true;
  }

  Status fill_part() {
    const TextFile& file = plan_->files[to_read_.file];
    const std::size_t bytes =
        std::min<std::uint64_t>(window_.text().size() + kOvershootBytes, file.size - position_);
    file.read_exactly(current_.opened, window_.room(bytes), position_);
    window_.filled(bytes);
    position_ += bytes;
    ends_file_ = position_ == file.size;
    needs_more_ = false;
    return Status::more;
  }

  bool start_whole() {
    whole_.emplace(*plan_, plan_->files[to_read_.file], live_);
    parser_->file = plan_->files[to_read_.file].name;
    restart();
    rest_ = *rest_of(to_read_);
    if (places_ && follows()) {
      places_->find_followed(whole_->file());
    }
    return reading_ = true;
  }

  void restart() {
    window_.clear();
    position_ = 0;
    rest_ = {};
    begun_ = ends_file_ = restarts_ = false;
    tried_bytes_ = 0;
    last_start_ = kNoLastRow;
  }

  Status fill_whole(const Activator& own) {
    using Read = UnpackedFile::Status;
    const std::size_t held_before = window_.text().size();
    const Read status = std::exchange(was_cut_, false) ? Read::cut : whole_->read(window_, own);
    position_ += window_.text().size() - held_before;
    if (begun_) {
      skip_to_rest();
    }
    was_cut_ = status == Read::cut && window_.text().size() > tried_bytes_;  // Whole rows go first.
    if (status == Read::cut && window_.text().size() <= tried_bytes_) {
      warn_of_cut(parser_->file, window_.text());
      restart();
      return Status::more;
    }
    ends_file_ = status == Read::ended || status == Read::restarted;
    restarts_ = status == Read::restarted;
    // A long row is looked at again only when it has doubled, or when nothing more comes for now.
    const std::size_t held = window_.text().size();
    const bool news = status == Read::more
                          ? held >= 2 * tried_bytes_ || held > plan_->options.longest_bytes
                          : held > tried_bytes_ || ends_file_;
    if (news && !begun_) {
      begin_whole(status != Read::more);
    }
    needs_more_ = !news;
    if (news || status == Read::more || was_cut_) {
      return Status::more;
    }
    return status == Read::stopped ? end() : Status::waiting;
  }

  void begin_whole(bool paused) {
    const TextFile& file = plan_->files[to_read_.file];
    const std::string_view head = window_.text();
    tried_bytes_ = head.size();
    if (!ends_file_ && head.size() < kHeadBytes && (!paused || head.find('\n') == head.npos)) {
      tried_bytes_ = paused ? head.size() : 0;
      return;
    }
    const TextForm form = examine_head(head, file.name);
    const char newline = form.cr_ends_lines ? '\r' : '\n';
    const bool patient = file.kind != TextFile::Kind::stream && !follows();
    if (const auto syntax =
            parser_->begin(head.substr(form.mark_bytes), newline, ends_file_, patient)) {
      const std::size_t skipped = form.mark_bytes + syntax->head_bytes;
      parser_->line = 1 + count_lines(head.substr(0, skipped), newline);
      window_.drop(skipped);
      begun_ = true;
      skip_to_rest();
    }
  }

  /// Drops the rows of a whole file that a checkpoint has.
  void skip_to_rest() {
    if (rest_.offset == 0) {
      return;
    }
    if (rest_.offset > position_ && !whole_->packed()) {
      whole_->file().seek(position_ = rest_.offset);
      window_.clear();
    }
    const std::uint64_t start = position_ - window_.text().size();
    window_.drop(std::min(position_, std::max(rest_.offset, start)) - start);
    tried_bytes_ = 0;
    if (rest_.offset <= position_) {
      parser_->line = std::exchange(rest_, {}).lines;
    }
  }

  void finish_part() {
    if (restarts_) {
      return restart();
    }
    whole_.reset();
    reading_ = false;
    *to_read_.part += peers_;
  }

  std::shared_ptr<const TextPlan> plan_;
  std::optional<LiveOptions> live_;
  std::size_t index_;
  std::size_t peers_;
  std::size_t part_bytes_;
  std::unique_ptr<RowParser> parser_;
  bool divides_;

  // Loading. It may be a file ahead, and so has a parser of its own for headers.
  std::unique_ptr<RowParser> scout_;
  Activator loader_;
  Position to_load_;
  Opened scouted_;
  std::array<TextWindow, 2> loaded_{TextWindow(kOvershootBytes), TextWindow(kOvershootBytes)};
  std::size_t first_loaded_ = 0;
  std::size_t loaded_count_ = 0;

  // Reading.
  Position to_read_;
  Opened current_;
  ArenaMap<std::pair<std::uint64_t, std::uint64_t>, PartSummary> heard_;
  Prefix before_;  // The current part.
  Prefix floor_;   // A checkpoint has all of that.
  std::optional<TextPlaces> places_;
  detail::Place rest_;  // Where a checkpoint goes on in a whole file, until the window is there.
  std::optional<UnpackedFile> whole_;
  TextWindow window_{4 * UnpackedFile::kReadBytes};
  std::uint64_t position_ = 0;  // Of the byte after the window, in the unpacked file.
  std::ptrdiff_t last_start_ = 0;
  std::size_t tried_bytes_ = 0;  // So much of the window holds no whole row.
  bool reading_ = false;
  bool begun_ = false;  // The window starts with a row.
  bool needs_more_ = false;
  bool ends_file_ = false;
  bool restarts_ = false;
  bool was_cut_ = false;
};

void fail_row(std::string_view file, std::uint64_t line, std::string_view column,
              std::string_view problem) {
  fail(fmt::format("{}:{}: {}{}", file, line,
                   column.empty() ? "" : "column " + quoted_start(column) + ": ", problem));
}

TableReader::TableReader(const TextFiles& files, const Schema& schema, const CsvOptions& options,
                         Place place)
    : state_(new State(files, schema, options, place)) {}
TableReader::TableReader(const TextFiles& files, const Schema& schema, const JsonOptions& options,
                         Place place)
    : state_(new State(files, schema, options, place)) {}
TableReader::~TableReader() = default;

class TableReader::Saved final : public SavedPart {
 public:
  explicit Saved(std::shared_ptr<TableReader> reader)
      : SavedPart("position"), reader_(std::move(reader)) {
    lasts = true;
  }

  void save(Saving& saving) override { reader_->state_->save(saving.note); }
  void restore(Notes& notes) override { reader_->state_->restore(notes); }
  [[nodiscard]] std::uint64_t progress() const override {
    const detail::Place own = reader_->state_->place();
    return own.file + own.part + own.offset;
  }

 private:
  std::shared_ptr<TableReader> reader_;
};

void TableReader::keep(const std::shared_ptr<TableReader>& reader, Operator& owner) {
  const auto part = std::make_shared<Saved>(reader);
  part->settings = reader->state_->keep(owner);
  add_part(owner, part);
}

TableReader::Status TableReader::load(PartSummary& summary, const Activator& own) {
  return state_->load(summary, own);
}
void TableReader::learn(const PartSummary& summary) { state_->learn(summary); }
TableReader::Status TableReader::read(RowSink& sink, const Activator& own, bool heard_all) {
  return state_->read(sink, own, heard_all);
}
bool TableReader::can_pause() const { return state_->can_pause(); }

void TableReader::flush(RowSink& sink) { state_->flush(sink); }

}  // namespace millrace::detail
