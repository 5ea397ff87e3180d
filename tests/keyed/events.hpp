// Generated events, and a way to run them through an operator and see what it sends when.
#pragma once

#include "support/groups.hpp"

#include <map>
#include <random>
#include <set>

namespace keyed {
using namespace support;

struct Event {
  std::string key;
  U64 value;
  U64 time;
};
using Events = mr::Stream<Event>;

inline constexpr auto kKey = [](mr::View<Event> event) { return mr::get<&Event::key>(event); };
inline constexpr auto kValue = [](mr::View<Event> event) { return mr::get<&Event::value>(event); };
inline constexpr auto kTime = [](mr::View<Event> event) { return mr::get<&Event::time>(event); };

/// Keys are of every length from 0 to past what is stored inline.
inline std::string key_named(U64 number) {
  return number == 0 ? "" : std::string(number % 23, 'k') + std::to_string(number);
}

/// In order of time, with gaps.
inline std::vector<Event> make_events(std::size_t count, U64 keys, U64 times, U64 seed = 1) {
  std::mt19937_64 random(seed);
  std::vector<Event> events;
  U64 time = 0;
  for (std::size_t i = 0; i < count; ++i) {
    time += random() % count < times / 2 ? 1 + random() % 3 : 0;
    events.push_back({key_named(random() % keys), random() % 1000, time});
  }
  return events;
}

/// A result as its time and its text, which keeps the number of types in the tests small.
using Line = std::pair<U64, std::string>;
using Lines = std::vector<Line>;

inline std::string text(std::string_view value) { return std::string(value) + ' '; }
inline std::string text(U64 value) { return std::to_string(value) + ' '; }
template <class... Parts>
  requires(sizeof...(Parts) > 1)
std::string text(const Parts&... parts) {
  return (text(parts) + ...);
}
inline constexpr auto kPairText = [](const auto& pair) { return text(pair.first, pair.second); };

inline Lines sorted(Lines lines) {
  std::sort(lines.begin(), lines.end());
  return lines;
}

/// Deals the events out to the workers, and returns what `build` makes of them. An event is sent
/// at its time rounded down to a multiple of `step`.
inline Lines run(const mr::Config& config, const std::vector<Event>& events,
                 mr::FunctionRef<mr::Stream<std::string>(const Events&)> build, U64 step = 1) {
  return merged(mr::execute(config, [&](mr::Worker& worker) {
    Lines lines;
    mr::Input<Event> input;
    auto flow = worker.dataflow("keyed", [&](mr::Scope<>& scope) {
      build(scope.from(input)).inspect([&](U64 time, std::string_view line) {
        lines.emplace_back(time, line);
      });
    });
    for (std::size_t i = worker.index(); i < events.size(); i += worker.peers()) {
      input.advance_to(events[i].time / step * step);
      input.send(events[i]);
      if (i % 97 == 0) {
        worker.step();
      }
    }
    flow.wait();
    return lines;
  }));
}

}  // namespace keyed
