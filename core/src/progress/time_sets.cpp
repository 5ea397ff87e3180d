#include <millrace/error.hpp>
#include <millrace/progress/time_sets.hpp>

#include <algorithm>

namespace millrace::detail {
namespace {

constexpr std::size_t kLeastCountWords = 16;
constexpr std::size_t kMostCountWords = std::size_t{1} << 31;

struct ScalarOrder {
  static constexpr std::uint32_t stride = 2;
  static int compare(const Word* a, const Word* b) { return *a == *b ? 0 : *a < *b ? -1 : 1; }
};

struct GeneralOrder {
  std::uint32_t stride;
  int (*compare)(const Word*, const Word*);
};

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

void TimeCounts::make_room(std::size_t words) {
  const std::uint32_t used = end_ - first_;
  if (2 * (used + words) <= capacity_) {
    std::copy(words_ + first_, words_ + end_, words_);
  } else {
    const std::size_t capacity = std::max(kLeastCountWords, std::bit_ceil(2 * (used + words)));
    if (capacity > kMostCountWords) {
      fail("the times that are open at one port take more than 8 GiB");
    }
    Word* larger = ArenaAllocator<Word>().allocate(capacity);
    std::copy(words_ + first_, words_ + end_, larger);
    if (words_ != nullptr) {
      ArenaAllocator<Word>().deallocate(words_, capacity_);
    }
    words_ = larger;
    capacity_ = static_cast<std::uint32_t>(capacity);
  }
  first_ = 0;
  end_ = used;
}

template <class Order>
std::int64_t TimeCounts::update_in(Order order, const Word* time, std::int64_t delta) {
  const std::uint32_t stride = order.stride;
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

std::int64_t TimeCounts::update_scalar_anywhere(Word time, std::int64_t delta) {
  return update_in(ScalarOrder{}, &time, delta);
}

std::int64_t TimeCounts::update(const TimeDomain& domain, const Word* time, std::int64_t delta) {
  if (domain.scalar) {
    return update_scalar(*time, delta);
  }
  const auto stride = static_cast<std::uint32_t>(1 + domain.words);
  return update_in(GeneralOrder{stride, domain.general_compare}, time, delta);
}

}  // namespace millrace::detail
