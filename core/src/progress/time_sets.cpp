#include <millrace/progress/time_sets.hpp>

#include <algorithm>
#include <map>

namespace millrace::detail {
namespace {

constexpr std::size_t kLeastCountWords = 16;
constexpr std::size_t kMostRunEntries = CountRun::kMostEntries;

struct ScalarOrder {
  static constexpr std::uint16_t stride = 2;
  static int compare(const Word* a, const Word* b) { return *a == *b ? 0 : *a < *b ? -1 : 1; }
};

struct GeneralOrder {
  std::uint16_t stride;
  int (*compare)(const Word*, const Word*);
};

void add_positive(const TimeDomain& domain, const CountRun& run, TimeAntichain& times) {
  run.for_each(domain, [&](const Word* time, std::int64_t count) {
    if (count > 0) {
      times.insert(domain, time);
    }
    return true;
  });
}

}  // namespace

bool TimeAntichain::insert_general(const TimeDomain& domain, const Word* time) {
  const std::size_t width = domain.words;
  std::size_t place = 0;
  for (; place < words_.size() && domain.compare(&words_[place], time) <= 0; place += width) {
    if (domain.less_equal(&words_[place], time)) {
      return false;
    }
  }
  std::size_t kept = place;
  for (std::size_t at = place; at < words_.size(); at += width) {
    if (!domain.less_equal(time, &words_[at])) {
      std::memmove(&words_[kept], &words_[at], width * sizeof(Word));
      kept += width;
    }
  }
  words_.resize(kept + width);
  std::copy_backward(words_.begin() + place, words_.begin() + kept, words_.end());
  std::copy_n(time, width, words_.begin() + place);
  return true;
}

bool TimeAntichain::contains(const TimeDomain& domain, const Word* time) const {
  bool found = false;
  for_each(domain, [&](const Word* own) { found = found || domain.compare(own, time) == 0; });
  return found;
}

bool TimeAntichain::same_as(const TimeDomain& domain, std::span<const Word> other) const {
  if (words_.size() != other.size()) {
    return false;
  }
  for (std::size_t at = 0; at < words_.size(); at += domain.words) {
    if (domain.compare(&words_[at], &other[at]) != 0) {
      return false;
    }
  }
  return true;
}

void CountRun::make_room(std::size_t words) {
  const std::size_t used = end_ - first_;
  if (2 * (used + words) <= capacity_) {
    std::copy(words_ + first_, words_ + end_, words_);
  } else {
    const std::size_t capacity = std::max(kLeastCountWords, std::bit_ceil(2 * (used + words)));
    Word* larger = ArenaAllocator<Word>().allocate(capacity);
    std::copy(words_ + first_, words_ + end_, larger);
    if (words_ != nullptr) {
      ArenaAllocator<Word>().deallocate(words_, capacity_);
    }
    words_ = larger;
    capacity_ = static_cast<std::uint16_t>(capacity);
  }
  first_ = 0;
  end_ = static_cast<std::uint16_t>(used);
}

CountRun CountRun::split(std::size_t words) {
  CountRun rest;
  rest.make_room(words);
  std::copy_n(words_ + end_ - words, words, rest.words_);
  rest.end_ = static_cast<std::uint16_t>(words);
  end_ -= rest.end_;
  return rest;
}

template <class Order>
std::int64_t CountRun::update_in(Order order, const Word* time, std::int64_t delta) {
  const std::uint16_t stride = order.stride;
  if (end_ + stride > capacity_) {
    make_room(stride);
  }
  // Times mostly come in at the end and go out at the start, so those are looked at first.
  std::uint32_t at = end_;
  int side = empty() ? 1 : order.compare(time, &words_[at - stride + 1]);
  if (side <= 0) {
    at -= stride;
    for (std::uint32_t low = first_, probe = first_; side != 0 && low < at;) {
      if (const int found = order.compare(time, &words_[probe + 1]); found > 0) {
        low = probe + stride;
      } else {
        at = probe;
        side = found;
      }
      probe = low + (at - low) / stride / 2 * stride;
    }
  }

  const bool nearer_start = at - first_ < end_ - at;
  if (side != 0) {
    if (nearer_start && first_ >= stride) {
      std::copy(words_ + first_, words_ + at, words_ + first_ - stride);
      first_ -= stride;
      at -= stride;
    } else {
      std::copy_backward(words_ + at, words_ + end_, words_ + end_ + stride);
      end_ += stride;
    }
    words_[at] = static_cast<Word>(delta);
    std::copy_n(time, stride - 1, words_ + at + 1);
    return 0;
  }

  const auto before = static_cast<std::int64_t>(words_[at]);
  words_[at] += static_cast<Word>(delta);
  if (words_[at] == 0 && nearer_start) {
    std::copy_backward(words_ + first_, words_ + at, words_ + at + stride);
    first_ += stride;
  } else if (words_[at] == 0) {
    std::copy(words_ + at + stride, words_ + end_, words_ + at);
    end_ -= stride;
  }
  return before;
}

std::int64_t CountRun::update(const TimeDomain& domain, const Word* time, std::int64_t delta) {
  if (domain.scalar) {
    return update_in(ScalarOrder{}, time, delta);
  }
  const auto stride = static_cast<std::uint16_t>(1 + domain.words);
  return update_in(GeneralOrder{stride, domain.general_compare}, time, delta);
}

std::int64_t CountRun::update_scalar(Word time, std::int64_t delta) {
  std::int64_t before = 0;
  return update_at_end(time, delta, before) ? before : update_in(ScalarOrder{}, &time, delta);
}

struct TimeCounts::Later : Packed {
  struct Run {
    CountRun counts;
    TimeAntichain earliest{};  // For a partial order, unless it has `changed`.
    bool changed = true;
  };
  using Key = SmallVec<Word, 2>;
  struct Before {
    using is_transparent = void;
    static const Word* time_of(const Key& key) { return key.data(); }
    static const Word* time_of(const Word* time) { return time; }
    bool operator()(const auto& a, const auto& b) const {
      return domain->compare(time_of(a), time_of(b)) < 0;
    }
    const TimeDomain* domain;
  };

  explicit Later(const TimeDomain& domain) : runs(Before{&domain}) {}

  /// A run has the times from its key up to the next one.
  std::map<Key, Run, Before, ArenaAllocator<std::pair<const Key, Run>>> runs;

  /// For a scalar domain: the run of the last change, and its times. Changes come in streaks, at a
  /// few places: where each worker has got to.
  struct Finger {
    CountRun* run = nullptr;  // Null for the first, which moves with its `TimeCounts`.
    Word from = 1;
    Word last = 0;
  };
  std::array<Finger, 2> fingers{};
};

// Only a run that may split or vanish needs the general way.
[[gnu::noinline]] std::int64_t TimeCounts::update_among_many(Word time, std::int64_t delta) {
  CountRun* run = &first_;
  if (later_ != nullptr) {
    auto& [newer, older] = later_->fingers;
    if (time < newer.from || time > newer.last) {
      std::swap(newer, older);
    }
    if (time < newer.from || time > newer.last) {
      const auto next = later_->runs.upper_bound(&time);
      newer = {nullptr, 0, next == later_->runs.end() ? ~Word{0} : next->first[0] - 1};
      if (next != later_->runs.begin()) {
        newer.run = &std::prev(next)->second.counts;
        newer.from = std::prev(next)->first[0];
      }
    }
    run = newer.run != nullptr ? newer.run : run;
  }
  const std::size_t entries = run->words().size() / ScalarOrder::stride;
  if (entries < kMostRunEntries && (entries > 1 || later_ == nullptr)) [[likely]] {
    return run->update_scalar(time, delta);
  }
  return update(kDomain<Word>, &time, delta);
}

std::int64_t TimeCounts::update(const TimeDomain& domain, const Word* time, std::int64_t delta) {
  CountRun* run = &first_;
  decltype(later_->runs.begin()) place;
  if (later_ != nullptr) {
    place = later_->runs.begin();
    if (domain.compare(time, place->first.data()) >= 0) {
      place = std::prev(later_->runs.upper_bound(time));
      place->second.changed = true;
      run = &place->second.counts;
    }
  }
  const std::int64_t before = run->update(domain, time, delta);
  if (run->words().size() > kMostRunEntries * (1 + domain.words)) {
    split(domain, *run, time);
  } else if (run->empty() && later_ != nullptr) {
    run->swap(place->second.counts);  // The first run takes over from the next.
    later_->runs.erase(place);
    later_->fingers = {};
    if (later_->runs.empty()) {
      drop_later();
    }
  }
  return before;
}

void TimeCounts::split(const TimeDomain& domain, CountRun& run, const Word* newest) {
  if (later_ == nullptr) {
    later_ = new Later(domain);
  }
  // Times that come in order leave full runs behind.
  const std::size_t stride = 1 + domain.words;
  const bool at_end = domain.compare(newest, run.words().last(domain.words).data()) == 0;
  CountRun rest = run.split((at_end ? kMostRunEntries / 8 : kMostRunEntries / 2) * stride);
  Later::Key key(rest.words().subspan(1, domain.words));
  later_->runs.emplace(std::move(key), Later::Run{std::move(rest)});
  later_->fingers = {};
}

void TimeCounts::drop_later() { delete std::exchange(later_, nullptr); }

Earliest TimeCounts::first_positive() const {
  Earliest found;
  for_each(kDomain<Word>, [&](const Word* time, std::int64_t count) {
    found = count > 0 ? Earliest{*time, true} : found;
    return !found.exists;
  });
  return found;
}

void TimeCounts::add_earliest(const TimeDomain& domain, TimeAntichain& times) {
  if (domain.total) {
    return for_each(domain, [&](const Word* time, std::int64_t count) {
      return count <= 0 || (times.insert(domain, time), false);
    });
  }
  add_positive(domain, first_, times);
  if (later_ == nullptr) {
    return;
  }
  for (auto& [key, run] : later_->runs) {
    if (std::exchange(run.changed, false)) {
      run.earliest.clear();
      add_positive(domain, run.counts, run.earliest);
    }
    run.earliest.for_each(domain, [&](const Word* time) { times.insert(domain, time); });
  }
}

void TimeCounts::for_each_later(const TimeDomain& domain,
                                FunctionRef<bool(const Word*, std::int64_t)> visit) const {
  for (const auto& [key, run] : later_->runs) {
    if (!run.counts.for_each(domain, visit)) {
      return;
    }
  }
}

}  // namespace millrace::detail
