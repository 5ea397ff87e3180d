// Every built-in operator gives an undisturbed run's results after any crashes.
#include "trial.hpp"

#include <fmt/ranges.h>
#include <deque>
#include <map>
#include <set>

namespace checkpoint_tests::operators {

constexpr U64 kRounds = 60;
constexpr U64 kEach = 12;
constexpr U64 kSeeds = 6;

struct Event {
  std::string key;
  U64 at;  // Not before the time that it is sent at.
  U64 value;
};

mr::Stream<Event> events(const mr::Stream<U64>& numbers, U64 salt = 0) {
  return numbers.map([salt](U64 number) {
    const U64 dice = mr::hash(mr::hash(number) + salt) >> 8;
    return Event{"key " + std::to_string(dice % 23 + number / 200 * 7),
                 number / kEach + dice / 23 % 9, dice / 207 % 50};
  });
}

constexpr auto kAt = mr::get<&Event::at>();
constexpr auto kValue = mr::get<&Event::value>();
constexpr auto kBoth = [](mr::View<Event> left, mr::View<Event> right) {
  return fmt::format("{} {} {} {} {}", mr::get<&Event::key>(left), kAt(left), kValue(left),
                     kAt(right), kValue(right));
};

template <class T, class Format>
mr::Stream<std::string> lines(const char* label, const mr::Stream<T>& stream, Format format) {
  return mr::kit::inlined<std::string>(stream, label, [=](mr::Epoch time, auto records, auto& out) {
    for (const auto& record : records) {
      out.give(fmt::format("{} at {}: {}", label, time, format(record)));
    }
  });
}

template <class T>
mr::Stream<std::string> lines(const char* label, const mr::Stream<T>& stream) {
  return lines(label, stream, std::identity{});
}

constexpr auto kWindowed = [](const auto& result) {
  const auto& [key, window, value] = result;
  return fmt::format("{} {} {} {}", key, window.start, window.end, value);
};

mr::Stream<std::string> all_of(const std::vector<mr::Stream<std::string>>& streams) {
  return streams[0].scope().concat(streams);
}

void check(const std::function<mr::Stream<std::string>(const mr::Stream<U64>&)>& build,
           bool fixed_workers = false) {
  const Folder folder;
  check_crashes(folder, feeding(folder, kRounds, kEach, build), kSeeds, fixed_workers);
}

TEST_CASE("aggregates and windows go on after crashes") {
  check([](const mr::Stream<U64>& numbers) {
    const auto keyed = events(numbers).by_key<&Event::key>();
    return all_of({
        lines("late", events(numbers.delay([](mr::Epoch time) { return time / 20 * 20 + 19; }))
                          .by_key<&Event::key>()
                          .count()),
        lines("running", keyed.running().summarize(mr::agg::count_distinct(kValue),
                                                   mr::agg::max(kValue), mr::agg::sum(kValue))),
        lines("distinct", keyed.running().distinct()),
        lines("sliding", keyed.sliding(12, 4, kAt).count(), kWindowed),
        lines("sessions", keyed.sessions(3, kAt).count(), kWindowed),
        keyed.by_time(kAt).count_windows(5, 2).reduce(kValue, std::plus{}).map(kWindowed),
    });
  });
}

TEST_CASE("joins go on after crashes") {
  check([](const mr::Stream<U64>& numbers) {
    const auto left = events(numbers).by_key<&Event::key>();
    const auto few = numbers.filter([](U64 number) { return number % 5 == 0; });
    const auto right = events(few, 1).by_key<&Event::key>();
    const auto early = events(few.filter([](U64 number) { return number < 100; }), 2);
    const auto text_of = [](mr::View<Event> own) { return kBoth(own, own); };
    // A match by event time is sent at any time that is not after its records'.
    return all_of({
        lines("running", left.running().join(right.running(), kBoth)),
        lines("windows", left.tumbling(10, kAt).anti_join(right.tumbling(10, kAt)), text_of),
        lines("shared", left.join(right.shared(), kBoth)),
        lines("early", left.join(early.by_key<&Event::key>().shared(), kBoth)),
        lines("sent", left.interval_join(right, -3, 4, kBoth)),
        left.by_time(kAt).interval_join(right.by_time(kAt), 1, 6, kBoth),
        left.by_time(kAt).asof_join(right.by_time(kAt), kBoth, 7),
        lines("latest", left.asof_join(right, kBoth)),
    });
  });
}

TEST_CASE("updates go on after crashes") {
  check([](const mr::Stream<U64>& numbers) {
    const auto counts = events(numbers).by_key<&Event::key>().updating().count();
    const auto count_of = [](const auto& pair) { return pair.second; };
    const auto by_count = counts.updates_by_key([](const auto& pair) { return pair.second % 4; });
    const auto others = numbers.filter([](U64 number) { return number % 97 == 0; })
                            .by_key([](U64 number) { return number % 4; })
                            .updating();
    // Within a time, a join's updates may cancel each other.
    const auto joined = by_count.semi_join(others)
                            .by_key([](const auto& update) { return update.first; })
                            .reduce([](const auto& update) { return update.second; }, std::plus{})
                            .filter([](const auto& sum) { return sum.second != 0; });
    return all_of(
        {lines("counts", counts), lines("sums", by_count.summarize(mr::agg::sum(count_of))),
         lines("most", by_count.summarize(mr::agg::max(count_of))), lines("joined", joined)});
  });
}

TEST_CASE("state machines and their timers go on after crashes") {
  check([](const mr::Stream<U64>& numbers) {
    const auto on_record = [](auto& context, mr::View<Event> event) {
      context.state().insert(kValue(event));
      context.set_timer(context.time() + 2);
    };
    const auto on_timer = [](auto& context) {
      context.give(fmt::format("{} {}", context.key(), context.state()));
      context.drop();
    };
    return lines("machine", events(numbers)
                                .delay([](mr::Epoch, mr::View<Event> event) { return kAt(event); })
                                .by_key<&Event::key>()
                                .state_machine<std::set<U64>, std::string>(on_record, on_timer));
  });
}

TEST_CASE("watermarks and loops go on after crashes") {
  check([](const mr::Stream<U64>& numbers) {
    const auto [on_time, late] = events(numbers).watermark(kAt, 10);
    const auto reached = numbers.delay([](mr::Epoch time) { return time / 15 * 15 + 14; })
                             .fixed_point([](const auto& found) {
                               return found.map([](U64 number) { return number / 3; });
                             });
    const auto counted = numbers.iterate([](const auto& round) {
      return round.by_key([](U64 number) { return number % 7; })
          .reduce(std::identity{}, std::plus{})
          .map([](const auto& sum) { return sum.second / 16; })
          .filter([](U64 number) { return number > 7; });
    });
    return all_of(
        {lines("window", on_time.by_key<&Event::key>().tumbling(8, kAt).count(), kWindowed),
         lines("late", late, kValue), lines("reached", reached), lines("loop", counted)});
  });
}

/// Sends each number whose remainder is new.
template <class Seen>
mr::Stream<std::string> remainders(const mr::Stream<U64>& numbers, bool by_key) {
  const auto rest = numbers.map([](U64 number) { return number * number % 397; });
  const auto own = by_key ? rest.exchange_by(std::identity{}) : rest.gather();
  mr::OperatorBuilder builder(numbers.scope(), "Remainders");
  auto& input = builder.input(own);
  auto output = builder.template output<std::string>();
  auto& seen =
      by_key ? builder.template state_by_key<Seen>("seen") : builder.template state<Seen>("seen");
  builder.build([&input, &port = output.port, &seen] {
    for (auto& batch : input) {
      for (const U64 number : batch) {
        if (++seen[number] == 1) {
          port.at(batch).give(std::to_string(number));
        }
      }
    }
  });
  return output.stream;
}

/// Sends the sum of each ten times.
mr::Stream<std::string> sums(const mr::Stream<U64>& numbers) {
  const auto all = numbers.gather();
  mr::OperatorBuilder builder(numbers.scope(), "Sums");
  auto& input = builder.input(all);
  auto output = builder.output<std::string>();
  auto& open = builder.state<mr::Notifications<mr::Epoch, std::deque<U64>>>("open");
  builder.build([&input, &port = output.port, &open] {
    for (auto& batch : input) {
      auto& kept = open.request(port.retain(batch, batch.time() / 10 * 10 + 9));
      kept.insert(kept.end(), batch.begin(), batch.end());
    }
    open.for_each_complete(input, [&](const auto& capability, const auto& kept) {
      port.at(capability).give(std::to_string(std::accumulate(kept.begin(), kept.end(), U64{})));
    });
  });
  return output.stream;
}

TEST_CASE("named state by key goes on with any number of workers") {
  check([](const mr::Stream<U64>& numbers) {
    return all_of({remainders<mr::kit::Table<U64, U64>>(numbers, true),
                   remainders<std::map<U64, U64>>(numbers, true)});
  });
}

TEST_CASE("other named state goes on with as many workers") {
  check(
      [](const mr::Stream<U64>& numbers) {
        return all_of({remainders<std::map<U64, U64>>(numbers, false), sums(numbers)});
      },
      true);
}

/// Sends each number that is in neither this generation nor the last, by the times of `open`.
mr::Stream<std::string> generations(const mr::Stream<U64>& numbers) {
  using Seen = mr::kit::Table<U64, U64>;
  using Kept = mr::kit::Store<U64>;
  const auto all = numbers.map([](U64 number) { return (mr::hash(number) >> 8) % 300; }).gather();
  mr::OperatorBuilder builder(numbers.scope(), "Generations");
  auto& input = builder.input(all);
  auto output = builder.output<std::string>();
  builder.build([&input, &port = output.port, &now = builder.state<Seen>("now"),
                 &old = builder.state<Seen>("old"), &list = builder.state<Kept>("list"),
                 &old_list = builder.state<Kept>("old list"),
                 &open = builder.state<mr::Notifications<mr::Epoch, std::set<U64>>>("open")] {
    for (auto& batch : input) {
      open.request(port.retain(batch)).insert(batch.begin(), batch.end());
    }
    open.for_each_complete(input, [&](const auto& capability, const auto& keys) {
      for (const U64 key : keys) {
        if (now[key]++ == 0 && old.find(key) == nullptr) {
          list.add(key);
          port.at(capability).give(fmt::format("{} {} {}", key, list[0], old_list.size()));
        }
      }
      if (capability.time() % 8 == 7) {
        std::swap(now, old);
        now.clear();
        old_list = std::exchange(list, {});
      }
    });
  });
  return output.stream;
}

TEST_CASE("tables and stores that change places come back at their new ones") {
  check(generations, true);
}

TEST_CASE("state from 64 workers goes to 3 and back") {
  const Folder folder;
  const Program program = feeding(folder, 60, 16, [](const mr::Stream<U64>& numbers) {
    return lines("running", events(numbers).by_key<&Event::key>().running().distinct());
  });
  mr::simulate({.workers = 2}, program);
  const Lines expected = folder.sorted_lines("out");
  std::set<std::size_t> writers;
  for (U64 run = 0;; ++run) {
    mr::Simulation simulation = folder.simulation(run % 2 == 0 ? 64 : 3, run);
    simulation.crash_after_turns = run % 2 == 0 ? 6000 + 1000 * run : 60 + 10 * run;
    if (run_until_crash(simulation, program)) {
      break;
    }
    if (const auto numbers = mr::detail::list_checkpoints(folder.dataflow()); numbers.size() > 1) {
      writers.insert(folder.newest().workers.size());
    }
  }
  CHECK(writers.size() == 2);
  CHECK(folder.sorted_lines("out") == expected);
}

}  // namespace checkpoint_tests::operators
