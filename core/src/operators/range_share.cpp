#include <millrace/operators/range_share.hpp>

#include <fmt/core.h>

namespace millrace::detail {

RangeShare::RangeShare(std::uint64_t first, std::uint64_t size, std::uint64_t part,
                       std::size_t index, std::size_t peers)
    : SavedPart("position"),
      size_(size),
      part_size_(part),
      index_(index),
      peers_(peers),
      next_part_(index) {
  lasts = true;
  settings = fmt::format("{} numbers from {}", size, static_cast<std::int64_t>(first));
  if (part == 0) {
    divide({{0, size}});
  } else {
    settings += fmt::format(" in parts of {}", part);
  }
}

void RangeShare::divide(const std::vector<Stretch>& all) {
  std::uint64_t total = 0;
  for (const auto& [first, last] : all) {
    total += last - first;
  }
  std::uint64_t skipped = total / peers_ * index_ + std::min<std::uint64_t>(index_, total % peers_);
  std::uint64_t wanted = total / peers_ + (index_ < total % peers_ ? 1 : 0);
  later_.clear();
  for (const auto& [first, last] : all) {
    const std::uint64_t from = first + std::min(skipped, last - first);
    const std::uint64_t count = std::min(wanted, last - from);
    skipped -= from - first;
    wanted -= count;
    if (count != 0) {
      later_.insert(later_.begin(), {from, from + count});
    }
  }
}

bool RangeShare::advance() {
  if (part_size_ == 0) {
    if (later_.empty()) {
      return false;
    }
    std::tie(next, end) = later_.back();
    later_.pop_back();
    return true;
  }
  const std::uint64_t parts = size_ / part_size_ + (size_ % part_size_ != 0 ? 1 : 0);
  for (; next_part_ < parts; next_part_ += peers_) {
    const std::uint64_t part = next_part_;
    if (const auto rest = turns_.rest_of(0, part, [=](std::size_t all) { return part % all; })) {
      const std::uint64_t first = part * part_size_;
      next = first + rest->offset;
      end = first + std::min(part_size_, size_ - first);
      if (next != end) {
        place_ = *rest;
        next_part_ += peers_;
        return true;
      }
    }
  }
  place_ = {.file = 1};
  return false;
}

void RangeShare::save(Saving& saving) {
  if (part_size_ != 0) {
    const std::uint64_t offset = place_.file == 0 ? next - place_.part * part_size_ : 0;
    return turns_.save(saving.note, {place_.file, place_.part, offset}, index_);
  }
  saving.note.add(next);
  saving.note.add(end);
  for (auto own = later_.rbegin(); own != later_.rend(); ++own) {
    saving.note.add(own->first);
    saving.note.add(own->second);
  }
}

void RangeShare::restore(Notes& notes) {
  if (part_size_ != 0) {
    turns_.restore(notes);
    next_part_ += turns_.floor().part / peers_ * peers_;
    next_part_ = turns_.floor().file != 0 ? size_ : next_part_;
    return;
  }
  std::vector<Stretch> all;
  for (std::size_t worker = 0; worker < notes.by_worker.size(); ++worker) {
    for (ByteReader& note = notes.by_worker[worker];
         !note.empty() && (worker == index_ || !notes.same_workers());) {
      all.push_back({note.number(), note.number()});
    }
  }
  std::erase_if(all, [](const Stretch& own) { return own.first == own.second; });
  // With as many workers each keeps its own, as its watermark expects.
  notes.same_workers() ? later_.assign(all.rbegin(), all.rend()) : divide(all);
}

ItemCount::ItemCount() : SavedPart("position") { lasts = true; }

void ItemCount::save(Saving& saving) {
  saving.note.add(sent);
  saving.note.add(ended ? 1 : 0);
}

void ItemCount::restore(Notes& notes) {
  bool any_sent = false;
  bool all_ended = true;
  for (std::size_t worker = 0; worker < notes.by_worker.size(); ++worker) {
    const std::uint64_t count = notes.by_worker[worker].number();
    const bool through = notes.by_worker[worker].number() != 0;
    any_sent |= count != 0;
    all_ended &= through;
    if (worker == notes.index && notes.same_workers()) {
      sent = count;
      ended = through;
    }
  }
  if (!notes.same_workers() && any_sent && !all_ended) {
    fail_resume(*owner, fmt::format("each worker has items of its own, so it needs --workers {}. "
                                    "Scope::range and a map work with any number",
                                    notes.by_worker.size()));
  }
  ended |= all_ended && any_sent;
}

}  // namespace millrace::detail
