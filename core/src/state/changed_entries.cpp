#include <millrace/dataflow/saved_part.hpp>
#include <millrace/state/table.hpp>

namespace millrace::detail {

struct ChangedEntries::State {
  enum Mark : std::uint8_t {
    kFree,
    kSaved,
    // These three are listed.
    kChanged,
    kAdded,
    kFreed,
  };

  std::uint64_t section = 0;
  Vec<Mark> marks;
  Vec<std::uint32_t> listed;
  Vec<std::uint32_t> erased;  // Those that the log has.
};

ChangedEntries::ChangedEntries() = default;
ChangedEntries::ChangedEntries(ChangedEntries&&) noexcept = default;
ChangedEntries& ChangedEntries::operator=(ChangedEntries&&) noexcept = default;
ChangedEntries::~ChangedEntries() = default;

void ChangedEntries::touch_all(std::span<const std::uint32_t> entries) {
  auto& [section, marks, listed, erased] = *state_;
  for (const std::uint32_t entry : entries) {
    const std::uint32_t index = entry & ~kFreshEntry;
    if (index >= marks.size()) {
      marks.resize(std::size_t{index} + 1);
    }
    State::Mark& mark = marks[index];
    if (entry != index || mark == State::kSaved) {
      if (mark <= State::kSaved) {
        listed.push_back(index);
      }
      mark = entry != index ? State::kAdded : State::kChanged;
    }
  }
}

void ChangedEntries::touch_one(std::uint32_t entry) { touch_all({&entry, 1}); }

void ChangedEntries::note_erased(std::uint32_t index) {
  const State::Mark mark = std::exchange(state_->marks[index], State::kFreed);
  if (mark == State::kSaved) {
    state_->listed.push_back(index);
  }
  if (mark != State::kAdded) {
    state_->erased.push_back(index);
  }
}

void ChangedEntries::save(Saving& saving, std::uint32_t series, Extent extent,
                          FunctionRef<void(std::span<const std::uint32_t>)> write) {
  // Reading the entries must not count as a change.
  std::unique_ptr<State> state = state_ ? std::move(state_) : std::make_unique<State>();
  auto& [section, marks, listed, erased] = *state;
  if (saving.continues(section, series, extent.entries - extent.erased.size())) {
    saving.erase(erased);
    std::erase_if(listed, [&own = marks](std::uint32_t index) {
      own[index] = own[index] == State::kFreed ? State::kFree : State::kSaved;
      return own[index] == State::kFree;
    });
    write(listed);
  } else {
    constexpr std::size_t kRun = 1 << 16;
    marks.assign(extent.entries, State::kSaved);
    for (const std::uint32_t index : extent.erased) {
      marks[index] = State::kFree;
    }
    for (std::size_t first = 0; first < extent.entries; first += kRun) {
      listed.clear();
      for (std::size_t index = first; index < std::min(first + kRun, extent.entries); ++index) {
        if (marks[index] == State::kSaved) {
          listed.push_back(static_cast<std::uint32_t>(index));
        }
      }
      write(listed);
    }
  }
  listed.clear();
  erased.clear();
  state_ = std::move(state);
}

void ChangedEntries::load(const Piece& piece, const std::size_t& entries, FunctionRef<void()> add) {
  std::unique_ptr<State> state = std::move(state_);
  if (entries == 0) {
    state = std::make_unique<State>();
    state->section = piece.section;
  }
  add();
  if (state && state->section == piece.section) {
    state->marks.resize(entries, State::kSaved);
    state_ = std::move(state);
    *piece.continued = true;
  }
}

void SavedStart::note_loaded(const Piece& piece, std::size_t before, std::size_t after) {
  if (piece.section != 0 && (before == 0 || (section == piece.section && records == before))) {
    section = piece.section;
    records = after;
    *piece.continued = true;
  }
}

std::size_t SavedStart::extend(Saving& saving, std::uint32_t series, std::size_t size) {
  const std::size_t before = std::exchange(records, size);
  return size != 0 && saving.continues(section, series, size) ? before : 0;
}

}  // namespace millrace::detail
