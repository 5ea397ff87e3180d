// Records that wait for the frontier to pass their event times, and then leave in that order.
//
// Most leave soon after they came, and are sorted all at once. Only those that have to stay go
// through a heap, so a file costs one sort and a far-off record costs nothing while it waits.
#pragma once

#include <millrace/progress/frontier.hpp>
#include <millrace/state/slots.hpp>

#include <boost/sort/pdqsort/pdqsort.hpp>

namespace millrace::detail {

template <class Time>
struct Timed {
  Time time;
  std::uint32_t slot;
};

template <class Time>
class TimeQueue {
 public:
  using Item = Timed<Time>;

  /// Only while none is ready.
  void push(const Item& item);
  /// Unless some are ready, makes those ready whose time is complete at both frontiers.
  void release(const Frontier<Time>& first, const Frontier<Time>& second);
  /// In order of time. They may be reordered within one.
  [[nodiscard]] std::span<Item> ready() const {
    return {ready_.data() + taken_, ready_.size() - taken_};
  }
  void pop() { ++taken_; }
  /// Of all that it has.
  [[nodiscard]] std::optional<Time> earliest() const;
  [[nodiscard]] std::size_t bytes() const {
    return sizeof(Item) * (arrived_.capacity() + staying_.capacity() + ready_.capacity());
  }

 private:
  FlatArray<Item> arrived_;
  Time earliest_arrived_{};
  Vec<Item> staying_;
  FlatArray<Item> ready_;
  std::size_t taken_ = 0;
};

template <class Time>
void TimeQueue<Time>::push(const Item& item) {
  earliest_arrived_ = arrived_.empty() ? item.time : std::min(earliest_arrived_, item.time);
  arrived_.emplace_back(item);
}

template <class Time>
void TimeQueue<Time>::release(const Frontier<Time>& first, const Frontier<Time>& second) {
  const auto complete = [&](const Time& time) {
    return first.complete(time) && second.complete(time);
  };
  const auto later = [](const Item& a, const Item& b) { return b.time < a.time; };
  const std::optional<Time> next = earliest();
  if (!ready().empty() || !next || !complete(*next)) {
    return;
  }
  std::swap(ready_, arrived_);
  arrived_.clear();
  taken_ = 0;
  std::size_t size = 0;
  for (const Item& item : ready()) {
    if (complete(item.time)) {
      ready_[size++] = item;
    } else {
      staying_.push_back(item);
      std::ranges::push_heap(staying_, later);
    }
  }
  ready_.truncate(size);
  for (; !staying_.empty() && complete(staying_.front().time); staying_.pop_back()) {
    ready_.emplace_back(staying_.front());
    std::ranges::pop_heap(staying_, later);
  }
  boost::sort::pdqsort_branchless(ready().begin(), ready().end(),
                                  [](const Item& a, const Item& b) { return a.time < b.time; });
}

template <class Time>
std::optional<Time> TimeQueue<Time>::earliest() const {
  if (!ready().empty()) {
    return ready().front().time;
  }
  if (staying_.empty()) {
    return arrived_.empty() ? std::nullopt : std::optional(earliest_arrived_);
  }
  return arrived_.empty() ? staying_.front().time
                          : std::min(earliest_arrived_, staying_.front().time);
}

extern template class TimeQueue<Epoch>;

}  // namespace millrace::detail
