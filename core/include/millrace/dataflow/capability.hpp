// Capabilities: the right to send at a time. They stay on their worker's thread.
#pragma once

#include <millrace/dataflow/operator.hpp>
#include <millrace/progress/frontier.hpp>

namespace millrace {
namespace detail {

[[noreturn]] void fail_time_backwards(const TimeDomain& domain, const Word* from, const Word* to);
[[noreturn]] void fail_no_capability();

struct CapabilityAccess;

}  // namespace detail

/// The right to send on one output at one time, or later. Until it is dropped, no frontier
/// downstream passes its time. Copies hold the time too. One that outlives its dataflow is empty.
template <Timestamp Time = Epoch>
class Capability {
 public:
  /// An empty capability, which holds nothing.
  Capability() = default;
  Capability(const Capability& other) : words_(other.words_) { acquire(other.link_.output); }
  Capability(Capability&& other) noexcept { take(other); }
  Capability& operator=(Capability other) noexcept {
    drop();
    take(other);
    return *this;
  }
  ~Capability() { drop(); }

  /// Whether it holds a time.
  explicit operator bool() const { return link_.output != nullptr; }
  /// The time that it holds.
  [[nodiscard]] Time time() const { return detail::decode<Time>(words_.data()); }

  /// A new capability for `later`, which must not be before this one's time.
  [[nodiscard]] Capability delayed(const Time& later) const {
    check(later);
    Capability result;
    result.words_ = detail::encode(later);
    result.acquire(link_.output);
    return result;
  }

  /// Moves this capability on to `later`, which must not be before its time.
  void downgrade(const Time& later) {
    check(later);
    if (later != time()) {
      const auto before = std::exchange(words_, detail::encode(later));
      link_.output->move(before.data(), words_.data());
    }
  }

  /// Gives the time up. Afterwards the capability is empty.
  void drop() noexcept {
    if (detail::OutputBase* output = link_.output) {
      output->unlink(link_);
      output->update(words_.data(), -1);
    }
  }

 private:
  friend struct detail::CapabilityAccess;

  void check(const Time& later) const {
    if (!*this) [[unlikely]] {
      detail::fail_no_capability();
    }
    if (!less_equal(time(), later)) [[unlikely]] {
      detail::fail_time_backwards(detail::kDomain<Time>, words_.data(),
                                  detail::encode(later).data());
    }
  }
  void acquire(detail::OutputBase* output) {
    if (output != nullptr) {
      output->link(link_);
      output->update(words_.data(), 1);
    }
  }
  void take(Capability& other) noexcept {
    words_ = other.words_;
    if (detail::OutputBase* output = other.link_.output) {
      output->unlink(other.link_);
      output->link(link_);
    }
  }

  detail::TimeWords<Time> words_{};
  detail::CapabilityLink link_{.time = words_.data()};
};

/// Capabilities of one output for the times of an antichain.
template <Timestamp Time = Epoch>
class CapabilitySet {
 public:
  CapabilitySet() = default;
  /// A set that holds only `first`.
  explicit CapabilitySet(Capability<Time> first) { insert(std::move(first)); }

  /// Adds it unless one for an earlier or equal time is held, and drops those for later times.
  void insert(Capability<Time> capability) {
    const Time time = capability.time();
    if (capability && covering(time) == nullptr) {
      std::erase_if(held_, [&](const auto& own) { return less_equal(time, own.time()); });
      held_.push_back(std::move(capability));
    }
  }

  /// A new capability for `time`, which must not be before all that are held.
  [[nodiscard]] Capability<Time> delayed(const Time& time) const {
    if (held_.empty()) {
      detail::fail_no_capability();
    }
    const Capability<Time>* found = covering(time);
    return (found != nullptr ? *found : held_.front()).delayed(time);
  }

  /// Moves on to exactly the times of a `Frontier` or `Antichain`.
  template <class Times>
    requires requires(const Times& times) { Time(times[times.size()]); }
  void downgrade(const Times& times) {
    detail::Vec<Capability<Time>> next;
    next.reserve(times.size());
    for (std::size_t i = 0; i < times.size(); ++i) {
      next.push_back(delayed(times[i]));
    }
    held_.swap(next);
  }

  /// Drops them all.
  void clear() { held_.clear(); }
  [[nodiscard]] bool empty() const { return held_.empty(); }
  [[nodiscard]] std::size_t size() const { return held_.size(); }
  [[nodiscard]] auto begin() const { return held_.begin(); }
  [[nodiscard]] auto end() const { return held_.end(); }

 private:
  const Capability<Time>* covering(const Time& time) const {
    const auto found =
        std::find_if(begin(), end(), [&](const auto& own) { return less_equal(own.time(), time); });
    return found == end() ? nullptr : &*found;
  }

  detail::Vec<Capability<Time>> held_;
};

namespace detail {

struct CapabilityAccess {
  /// A new capability. An `initial` one is already counted.
  template <Timestamp Time>
  static Capability<Time> make(OutputBase& output, const Time& time, bool initial = false) {
    Capability<Time> capability;
    capability.words_ = encode(time);
    if (initial) {
      output.link(capability.link_);
    } else {
      capability.acquire(&output);
    }
    return capability;
  }

  /// An empty capability that still tells a time.
  template <Timestamp Time>
  static Capability<Time> label(const Time& time) {
    Capability<Time> capability;
    capability.words_ = encode(time);
    return capability;
  }

  template <Timestamp Time>
  static const OutputBase* output_of(const Capability<Time>& capability) {
    return capability.link_.output;
  }
};

}  // namespace detail
}  // namespace millrace
