// Two windowed aggregates of the program's own: one is a fold, and the other a whole operator.
#pragma once

#include <millrace/millrace.hpp>

#include <algorithm>
#include <cmath>

namespace readings {

namespace mr = millrace;

struct Reading {
  std::chrono::sys_seconds at;
  std::uint32_t sensor;
  float value;
};

struct Moments {
  double count;
  double mean;
  double squares;  // The sum of the squared distances from the mean.

  void add(const Moments& more) {
    const double gap = more.mean - mean;
    const double share = more.count / (count + more.count);
    squares += more.squares + gap * gap * count * share;
    mean += gap * share;
    count += more.count;
  }
};

struct Spread {
  double mean;
  double deviation;
};

struct SpreadFold : mr::kit::PlainFold<Moments> {
  using Result = Spread;

  static void add(Moments& state, bool fresh, const Reading& reading) {
    merge(state, fresh, {1, reading.value, 0});
  }
  static void merge(Moments& state, bool fresh, const Moments& more) {
    fresh ? void(state = more) : state.add(more);
  }
  static Spread result(const Moments& state) {
    return {state.mean, std::sqrt(state.squares / state.count)};
  }
};

struct Median {
  std::chrono::sys_seconds start;
  std::uint32_t sensor;
  float value;
};

/// Each sensor's lower median in each window. No partial result would be smaller than the values,
/// so it is no fold. The stream's times are seconds, and none is after its readings'.
inline mr::Stream<Median> medians(const mr::Stream<Reading>& readings, std::chrono::seconds size) {
  using Values = std::vector<float, mr::WorkerAllocator<float>>;
  using Sensors = mr::kit::Table<std::uint32_t, Values>;
  const auto by_sensor = readings.exchange_by(mr::get<&Reading::sensor>());

  mr::OperatorBuilder builder(readings.scope(), "Medians");
  auto& input = builder.input(by_sensor, mr::Wake::while_holding);
  auto output = builder.output<Median>();
  auto& windows = builder.state<mr::kit::PerTime<mr::Epoch, Sensors>>("windows");
  builder.build([&input, &port = output.port, &windows, length = mr::Epoch(size.count())] {
    mr::kit::Pace pace(port);
    const auto send = [&](const mr::Capability<>& last, Sensors& sensors, std::size_t& done) {
      const std::chrono::sys_seconds start(std::chrono::seconds(last.time() + 1 - length));
      for (; done < sensors.size() && !pace.pause(); ++done) {
        Values& values = sensors.value(done);
        const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
        std::ranges::nth_element(
            values, middle, [](float a, float b) { return std::is_lt(std::strong_order(a, b)); });
        port.at(last).give(start, sensors.key(done), *middle);
      }
      return done == sensors.size();
    };
    if (!windows.for_each_complete(input, send)) {
      return;
    }
    for (auto& batch : input) {
      for (const Reading& reading : batch) {
        const auto second = static_cast<mr::Epoch>(reading.at.time_since_epoch().count());
        const mr::Epoch last = second - second % length + length - 1;
        windows.at(last, port, batch)[reading.sensor].push_back(reading.value);
      }
    }
  });
  return output.stream;
}

}  // namespace readings
