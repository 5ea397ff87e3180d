#include <millrace/progress/time_sets.hpp>

#include <algorithm>

namespace millrace::detail {
namespace {

struct ScalarOrder {
  static constexpr std::size_t stride = 2;
  static int compare(const Word* a, const Word* b) { return *a == *b ? 0 : *a < *b ? -1 : 1; }
};

struct GeneralOrder {
  std::size_t stride;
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
  words_.resize(kept);
  words_.insert(words_.begin() + static_cast<std::ptrdiff_t>(place), time, time + width);
  return true;
}

bool TimeAntichain::contains(const TimeDomain& domain, const Word* time) const {
  bool found = false;
  for_each(domain, [&](const Word* own) { found = found || domain.compare(own, time) == 0; });
  return found;
}

bool TimeAntichain::same_general(const TimeDomain& domain, const TimeAntichain& other) const {
  for (std::size_t at = 0; at < words_.size(); at += domain.words) {
    if (domain.compare(&words_[at], &other.words_[at]) != 0) {
      return false;
    }
  }
  return true;
}

template <class Order>
std::int64_t TimeCounts::update_in(Order order, const Word* time, std::int64_t delta) {
  const std::size_t stride = order.stride;
  // Times mostly come in at the end and go out at the start.
  std::size_t at = words_.size();
  int side = empty() ? 1 : order.compare(time, &words_[at - stride + 1]);
  if (side > 0) {
    words_.push_back(static_cast<Word>(delta));
    for (std::size_t i = 1; i < stride; ++i) {
      words_.push_back(time[i - 1]);
    }
    return 0;
  }
  at -= stride;
  for (std::size_t low = first_, probe = first_; side != 0 && low < at;) {
    if (const int found = order.compare(time, &words_[probe + 1]); found > 0) {
      low = probe + stride;
    } else {
      at = probe;
      side = found;
    }
    probe = low + (at - low) / stride / 2 * stride;
  }

  const auto word = [&](std::size_t index) {
    return words_.begin() + static_cast<std::ptrdiff_t>(index);
  };
  const bool nearer_start = at - first_ < words_.size() - at - stride;
  if (side != 0) {
    if (nearer_start && first_ != 0) {
      std::copy(word(first_), word(at), word(first_ - stride));
      first_ -= stride;
      at -= stride;
    } else {
      words_.insert(word(at), stride, 0);
    }
    words_[at] = static_cast<Word>(delta);
    std::copy_n(time, stride - 1, word(at + 1));
    return 0;
  }

  const auto before = static_cast<std::int64_t>(words_[at]);
  words_[at] += static_cast<Word>(delta);
  if (words_[at] == 0) {
    if (nearer_start || at == first_) {
      std::copy_backward(word(first_), word(at), word(at + stride));
      drop_first(stride);
    } else {
      words_.erase(word(at), word(at + stride));
    }
  }
  return before;
}

std::int64_t TimeCounts::update_anywhere(const TimeDomain& domain, const Word* time,
                                         std::int64_t delta) {
  return domain.scalar
             ? update_in(ScalarOrder{}, time, delta)
             : update_in(GeneralOrder{1 + domain.words, domain.general_compare}, time, delta);
}

}  // namespace millrace::detail
