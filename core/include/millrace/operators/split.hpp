// Dividing a stream: into several streams, or over later times.
#pragma once

#include <millrace/operators/generic.hpp>

namespace millrace::detail {

/// Sorts the records of several batches by their new time, so that times which alternate do not
/// make a batch of each record.
template <class T, class Time, class TimeOf>
class DelayEach {
 public:
  explicit DelayEach(TimeOf time_of) : time_of_(std::move(time_of)) {}

  void operator()(InputPort<T, Time>& input, OutputPort<T, Time>& output) {
    for (auto& next : input) {
      const auto& batch = batches_.emplace_back(std::move(next));
      const auto number = static_cast<std::uint32_t>(batches_.size() - 1);
      for (std::uint32_t i = 0; i < batch.size(); ++i) {
        const Time time = time_of_(batch.time(), batch[i]);
        if (!less_equal(batch.time(), time)) [[unlikely]] {
          static_cast<void>(output.retain(batch, time));  // It throws.
        }
        order_.push_back({time, number, i});
      }
      bytes_ += batch.buffer().size();
      if (order_.size() >= wanted_records_ || bytes_ >= kMostBytes) {
        send(output);
      }
    }
    send(output);
  }

 private:
  // What it sends at once may go beyond the output's credit.
  static constexpr std::size_t kMostBytes = 8 * kBufferBytes;
  static constexpr std::size_t kMostTimes = 4096;

  struct Place {
    Time time;
    std::uint32_t batch;
    std::uint32_t record;

    bool operator<(const Place& other) const {
      return time != other.time ? time < other.time
                                : std::pair(batch, record) < std::pair(other.batch, other.record);
    }
  };

  void send(OutputPort<T, Time>& output) {
    const bool in_order = std::is_sorted(order_.begin(), order_.end());
    if (!in_order) {
      std::sort(order_.begin(), order_.end());
    }
    std::size_t times = 0;
    for (auto next = order_.begin(); next != order_.end(); ++times) {
      const Time time = next->time;
      const auto capability = output.retain(batches_[next->batch], time);
      for (auto session = output.at(capability); next != order_.end() && next->time == time;
           ++next) {
        const auto& batch = batches_[next->batch];
        session.give(pass_on<T>(RawBatch::of(batch.buffer(), batch.size()), batch[next->record]));
      }
    }
    if (times != 0) {
      wanted_records_ = in_order ? 0 : order_.size() * kMostTimes / times;
    }
    order_.clear();
    batches_.clear();
    bytes_ = 0;
  }

  TimeOf time_of_;
  Vec<Received<T, Time>> batches_;
  Vec<Place> order_;
  std::size_t bytes_ = 0;
  std::size_t wanted_records_ = 0;
};

template <class T, class Time>
using Streams = std::vector<Stream<T, Time>>;
template <class T, class Time>
using TwoStreams = std::pair<Stream<T, Time>, Stream<T, Time>>;

template <class T, class F>
auto by_record(F choose) {
  return [part_of = std::move(choose)](auto& batch, auto& ports) mutable {
    const RawBatch raw = RawBatch::of(batch.buffer(), batch.size());
    for (const auto& record : batch) {
      const auto part = static_cast<std::size_t>(part_of(record));
      if (part >= ports.size()) [[unlikely]] {
        fail("partition's function chose part " + std::to_string(part) + ", but there are only " +
             std::to_string(ports.size()) + ", numbered from 0");
      }
      ports[part]->at(batch).give(pass_on<T>(raw, record));
    }
  };
}

template <class T, class Time, class Deal>
Streams<T, Time> add_split(const Stream<T, Time>& stream, Name name, std::size_t parts, Deal deal) {
  OperatorBuilder<Time> builder(stream.scope(), std::move(name));
  auto& input = builder.input(stream, Wake::never);
  Streams<T, Time> streams;
  std::vector<OutputPort<T, Time>*> outputs;
  for (std::size_t part = 0; part < parts; ++part) {
    const auto output = builder.template output<T>();
    streams.push_back(output.stream);
    outputs.push_back(&output.port);
  }
  builder.own().reach = Reach::one_record;
  builder.build([&input, ports = std::move(outputs), each = std::move(deal)]() mutable {
    for (auto& batch : input) {
      each(batch, ports);
    }
  });
  return streams;
}

template <class T, class Time, class F>
Streams<T, Time> add_partition(const Stream<T, Time>& stream, std::size_t parts, F choose,
                               Where where) {
  constexpr std::size_t kMostParts = 4096;
  static_assert(RecordFunction<F, T>, "partition's function takes one record, as View<T> or auto");
  static_assert(std::integral<ResultOf<F, T>>, "partition's function returns a part's number");
  if (parts == 0 || parts > kMostParts) {
    fail("partition makes from 1 to 4,096 streams");
  }
  return add_split(stream, {"Partition", where}, parts, detail::by_record<T>(std::move(choose)));
}

template <class T, class Time, class F>
TwoStreams<T, Time> add_branch(const Stream<T, Time>& stream, F predicate, Where where) {
  static_assert(RecordFunction<F, T>, "branch's function takes one record, as View<T> or auto");
  const auto both =
      add_split(stream, {"Branch", where}, 2,
                detail::by_record<T>([test = std::move(predicate)](Argument<T> record) mutable {
                  return test(record) ? 0 : 1;
                }));
  return {both[0], both[1]};
}

template <class T, class Time, class F>
TwoStreams<T, Time> add_branch_when(const Stream<T, Time>& stream, F predicate, Where where) {
  const auto both =
      add_split(stream, {"BranchWhen", where}, 2,
                [test = std::move(predicate)](auto& batch, auto& ports) mutable {
                  ports[test(batch.time()) ? 0 : 1]->at(batch).give_batch(std::move(batch));
                });
  return {both[0], both[1]};
}

template <class T, class Time, class F>
Stream<T, Time> add_delay(const Stream<T, Time>& stream, F later, Where where) {
  constexpr bool kByRecord = std::is_invocable_r_v<Time, F&, const Time&, Argument<T>>;
  static_assert(kByRecord || std::is_invocable_r_v<Time, F&, const Time&>,
                "delay's function takes (time) or (time, record), and returns a time");
  if constexpr (kByRecord) {
    return keeps_nothing(
        stream.template unary<T>({"Delay", where}, DelayEach<T, Time, F>(std::move(later)),
                                 Wake::never),
        Reach::retimes);
  } else {
    auto logic = [time_of = std::move(later)](auto& input, auto& output) mutable {
      for (auto& batch : input) {
        const auto capability = output.retain(batch, time_of(batch.time()));
        output.at(capability).give_batch(std::move(batch));
      }
    };
    return keeps_nothing(stream.template unary<T>({"Delay", where}, std::move(logic), Wake::never),
                         Reach::retimes);
  }
}

}  // namespace millrace::detail
