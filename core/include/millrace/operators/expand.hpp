// The logic of `flat_map` over a range. It must be able to pause in the middle of a range, so it is
// a scheduled operator that keeps its batch and a capability until it is through.
#pragma once

#include <millrace/operators/stream_base.hpp>
#include <millrace/state/pace.hpp>

#include <iterator>

namespace millrace::detail {

template <class T, class Time, class F>
class Expand {
  using Range = std::invoke_result_t<F&, Argument<T>>;
  static_assert(
      requires(Range& range) { std::ranges::begin(range) == std::ranges::end(range); },
      "flat_map's function must return a range");
  using Iterator = decltype(std::ranges::begin(std::declval<Range&>()));

 public:
  using Out = Owned<std::iter_value_t<Iterator>>;

  explicit Expand(F function) : function_(std::move(function)) {}
  // It is moved only before its first run.
  Expand(Expand&& other) noexcept : function_(std::move(other.function_)) {}

  void operator()(InputPort<T, Time>& input, OutputPort<Out, Time>& output) {
    kit::Pace pace(output);
    while (batch_ || (batch_ = input.next())) {
      if (!capability_) {
        capability_ = output.retain(*batch_);
        next_ = 0;
      }
      auto session = output.at(capability_);
      for (; next_ < batch_->size(); ++next_, current_.reset()) {
        if (!current_) {
          current_.emplace(function_, (*batch_)[next_]);
        }
        for (auto& [range, at] = *current_; at != std::ranges::end(range); ++at) {
          if (pace.pause()) {
            return;
          }
          session.give(*at);
        }
      }
      capability_.drop();
      batch_.reset();
    }
  }

 private:
  struct Current {
    Current(F& function, Argument<T> record)
        : range(function(record)), at(std::ranges::begin(range)) {}
    Range range;
    Iterator at;
  };

  F function_;
  std::optional<Received<T, Time>> batch_;
  Capability<Time> capability_;
  std::size_t next_ = 0;
  std::optional<Current> current_;
};

}  // namespace millrace::detail
