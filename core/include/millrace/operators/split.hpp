// Dividing a stream: into several streams, or over later times.
#pragma once

#include <millrace/operators/generic.hpp>

namespace millrace::detail {

template <class T, class Time>
class SplitOperators {
  using Streams = std::vector<Stream<T, Time>>;
  using Two = std::pair<Stream<T, Time>, Stream<T, Time>>;

 public:
  /// From 1 to 4,096 streams. Each record goes to number `choose(record)`, on its own worker; a
  /// number that names no part is an error. A part whose readers are slow holds up all.
  template <class F>
  Streams partition(std::size_t parts, F choose, Where where = Where::current()) const {
    static_assert(RecordFunction<F, T>,
                  "partition's function takes one record, as View<T> or auto");
    static_assert(std::integral<ResultOf<F, T>>, "partition's function returns a part's number");
    if (parts == 0 || parts > kMostParts) {
      fail("partition makes from 1 to 4,096 streams");
    }
    return split({"Partition", where}, parts, by_record(std::move(choose)));
  }

  /// The records for which `predicate(record)` is true, and the others.
  template <class F>
  Two branch(F predicate, Where where = Where::current()) const {
    static_assert(RecordFunction<F, T>, "branch's function takes one record, as View<T> or auto");
    const Streams both = split({"Branch", where}, 2,
                               by_record([test = std::move(predicate)](Argument<T> record) mutable {
                                 return test(record) ? 0 : 1;
                               }));
    return {both[0], both[1]};
  }

  /// The records at times for which `predicate(time)` is true, and the others. Nothing is copied.
  template <std::predicate<const Time&> F>
  Two branch_when(F predicate, Where where = Where::current()) const {
    const Streams both = split(
        {"BranchWhen", where}, 2, [test = std::move(predicate)](auto& batch, auto& ports) mutable {
          ports[test(batch.time()) ? 0 : 1]->at(batch).give_batch(std::move(batch));
        });
    return {both[0], both[1]};
  }

  /// Moves records to the time `later(time)` or `later(time, record)`; one before their own is an
  /// error. They are sent at once, and it is their new time that has to complete.
  template <class F>
  Stream<T, Time> delay(F later, Where where = Where::current()) const {
    constexpr bool kByRecord = std::is_invocable_r_v<Time, F&, const Time&, Argument<T>>;
    static_assert(kByRecord || std::is_invocable_r_v<Time, F&, const Time&>,
                  "delay's function takes (time) or (time, record), and returns a time");
    auto logic = [time_of = std::move(later), order = Vec<std::pair<Time, std::size_t>>()](
                     auto& input, auto& output) mutable {
      for (auto& batch : input) {
        if constexpr (kByRecord) {
          order.clear();
          for (std::size_t i = 0; i < batch.size(); ++i) {
            order.emplace_back(time_of(batch.time(), batch[i]), i);
          }
          give_by_time(batch, order, output);
        } else {
          const auto capability = output.retain(batch, time_of(batch.time()));
          output.at(capability).give_batch(std::move(batch));
        }
      }
    };
    return self(this).template unary<T>({"Delay", where}, std::move(logic), Wake::never);
  }

 private:
  static constexpr std::size_t kMostParts = 4096;

  template <class F>
  static auto by_record(F choose) {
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

  // Sorted, so that times which alternate do not make a batch of each record.
  static void give_by_time(const auto& batch, auto& order, auto& output) {
    if (!std::is_sorted(order.begin(), order.end())) {
      std::sort(order.begin(), order.end());
    }
    const RawBatch raw = RawBatch::of(batch.buffer(), batch.size());
    for (auto next = order.begin(); next != order.end();) {
      const Time time = next->first;
      const auto capability = output.retain(batch, time);
      for (auto session = output.at(capability); next != order.end() && next->first == time;
           ++next) {
        session.give(pass_on<T>(raw, batch[next->second]));
      }
    }
  }

  template <class Deal>
  Streams split(Name name, std::size_t parts, Deal deal) const {
    OperatorBuilder<Time> builder(self(this).scope(), std::move(name));
    auto& input = builder.input(self(this), Wake::never);
    Streams streams;
    std::vector<OutputPort<T, Time>*> outputs;
    for (std::size_t part = 0; part < parts; ++part) {
      const auto output = builder.template output<T>();
      streams.push_back(output.stream);
      outputs.push_back(&output.port);
    }
    builder.build([&input, ports = std::move(outputs), each = std::move(deal)]() mutable {
      for (auto& batch : input) {
        each(batch, ports);
      }
    });
    return streams;
  }
};

}  // namespace millrace::detail
