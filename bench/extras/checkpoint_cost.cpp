// What checkpoints cost: checkpoint_cost [runtime flags] --checkpoint FOLDER nexmark|resting MIB.
#include <fmt/core.h>
#include <millrace/checkpoint/manifest.hpp>

#include "nexmark/queries.hpp"

#include <filesystem>

namespace checkpoint_cost {

using namespace nexmark;
using U64 = std::uint64_t;
using Seconds = std::chrono::duration<double>;

double seconds_since(mr::Clock::time_point start) {
  return Seconds(mr::Clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// `config` with a folder that no run has used.
mr::Config afresh(mr::Config config) {
  static int runs = 0;
  config.checkpoint += fmt::format("/cost-{}-{}", ::getpid(), ++runs);
  return config;
}

mr::detail::Manifest newest(const mr::Config& config) {
  const std::string folder = mr::detail::list_dataflows(config.checkpoint).at(0);
  return mr::detail::Manifest::read(folder, mr::detail::list_checkpoints(folder).at(0));
}

// Making events would take most of the time. So one epoch of them is made beforehand, and sent
// again and again with later times and ids.
constexpr U64 kEvents = 40'000;
constexpr U64 kEpochMs = kEvents / kUsual.events_per_ms;

void move_on(Person& person) { person.id += kEvents / 50; }
void move_on(Auction& auction) { auction.seller += kEvents / 50; }
void move_on(Bid& bid) { bid.auction += 3 * kEvents / 50; }

template <class T>
struct Feed {
  void send(U64 round) {
    for (T& event : events) {
      input.send(event);
      move_on(event);
      event.date_time += std::chrono::milliseconds(kEpochMs);
    }
    input.advance_to((round + 1) * kEpochMs);
  }
  std::vector<T> events;
  mr::Input<T> input;
};

/// Returns the checksum of this worker's results.
U64 run_query(mr::Worker& worker, int query, U64 rounds) {
  std::tuple<Feed<Person>, Feed<Auction>, Feed<Bid>> feeds;
  for (U64 number = worker.index(); number < kEvents; number += worker.peers()) {
    if ((number % 50 > 3) == (query == 5)) {
      std::visit([&]<class T>(T event) { std::get<Feed<T>>(feeds).events.push_back(event); },
                 make_event(kUsual, number));
    }
  }
  U64 checksum = 0;
  mr::Probe<> probe;
  auto flow = worker.dataflow("nexmark", [&](mr::Scope<>& scope) {
    const Events all =
        std::apply([&](auto&... feed) { return Events{scope.from(feed.input)...}; }, feeds);
    const auto weigh = [&](const auto& result) { checksum += mr::hash(result); };
    query == 5 ? void(q5(all).inspect(weigh).probe(probe))
               : void(q8(all).inspect(weigh).probe(probe));
  });
  std::apply([](auto&... feed) { (feed.input.resume(), ...); }, feeds);
  for (U64 round = 0; round < rounds; ++round) {
    std::apply([&](auto&... feed) { (feed.send(round), ...); }, feeds);
    worker.run_until(probe, (round + 1) * kEpochMs);
  }
  flow.wait();
  return checksum;
}

void measure_query(const mr::Config& config, int query, U64 rounds) {
  std::array<std::vector<double>, 2> rates;
  std::vector<double> checkpoints;
  std::optional<std::vector<U64>> expected;
  for (int run = 0; run < 14; ++run) {
    mr::Config own = afresh(config);
    own.checkpoint = run % 2 == 0 ? "" : own.checkpoint;
    const auto start = mr::Clock::now();
    const auto sums =
        mr::execute(own, [&](mr::Worker& worker) { return run_query(worker, query, rounds); });
    rates[run % 2].push_back(static_cast<double>(rounds * kEvents) / seconds_since(start) / 1e6);
    if (sums != expected.value_or(sums)) {
      throw mr::Error("the checksums differ");
    }
    expected = sums;
    if (run % 2 != 0) {
      checkpoints.push_back(static_cast<double>(newest(own).number));
      std::filesystem::remove_all(own.checkpoint);
    }
  }
  fmt::print("query {}: {:.1f} M events/s without, {:.1f} with {} checkpoints: {:.0f}%\n", query,
             median(rates[0]), median(rates[1]), median(checkpoints),
             100 * median(rates[1]) / median(rates[0]));
}

/// Running counts, whose entries have 16 bytes.
class Counts {
 public:
  explicit Counts(mr::Worker& worker)
      : worker_(worker), flow_(worker.dataflow("resting", [this](mr::Scope<>& scope) {
          scope.from(input_).by_key().running().count().probe(probe_);
        })) {
    input_.resume();
  }

  /// Changes `count` scattered keys of `keys` in one epoch.
  void change(U64 count, U64 keys) {
    for (U64 i = worker_.index(); i < count; i += worker_.peers()) {
      input_.send((sent_ + i) * 1'000'003 % keys);
    }
    sent_ += count;
    input_.advance_to(input_.time() + 1);
    worker_.run_until(probe_, input_.time());
  }

  /// The same at a steady rate. Returns the longest time from when an epoch was due to its end.
  double flow_for(int seconds, U64 changes_per_second, U64 keys) {
    constexpr int kEpochsPerSecond = 100;
    double longest = 0;
    auto due = mr::Clock::now();
    for (int epoch = 0; epoch < seconds * kEpochsPerSecond; ++epoch) {
      change(changes_per_second / kEpochsPerSecond, keys);
      longest = std::max(longest, seconds_since(due));
      worker_.run_until([] { return false; }, due += 1000ms / kEpochsPerSecond);
    }
    return longest;
  }

 private:
  mr::Worker& worker_;
  mr::Input<U64> input_;
  mr::Probe<> probe_;
  mr::Flow flow_;
  U64 sent_ = 0;
};

U64 log_bytes(const mr::detail::Manifest& manifest) {
  U64 bytes = 0;
  for (const auto& worker : manifest.workers) {
    bytes += worker.log_bytes;
  }
  return bytes;
}

/// Runs `body(worker)` and then fails, which leaves the checkpoint unfinished.
void run_and_crash(const mr::Config& config, const std::function<void(mr::Worker&)>& body) {
  try {
    mr::execute(config, body);
  } catch (const mr::Error& error) {
    if (!std::string_view(error.what()).ends_with("crash")) {
      throw;
    }
  }
}

void measure_resting(mr::Config config, U64 keys) {
  constexpr int kSeconds = 6;
  config = afresh(config);
  run_and_crash(config, [&](mr::Worker& worker) {
    Counts counts(worker);
    for (U64 filled = 0; filled < keys; filled += 1 << 20) {
      counts.change(std::min<U64>(keys - filled, 1 << 20), keys);
    }
    counts.flow_for(kSeconds, 0, keys);
    for (const U64 rate : {1'000, 100'000, 1'000'000}) {
      counts.flow_for(2, rate, keys);
      const mr::detail::Manifest before = newest(config);
      const double longest = counts.flow_for(kSeconds, rate, keys);
      const mr::detail::Manifest after = newest(config);
      if (worker.index() == 0) {
        fmt::print("{} changes a second: {:.0f} KiB a checkpoint, longest epoch {:.1f} ms\n", rate,
                   static_cast<double>(log_bytes(after) - log_bytes(before)) / 1024 /
                       static_cast<double>(after.number - before.number),
                   1e3 * longest);
        std::fflush(stdout);
      }
    }
    counts.change(0, keys);
    throw mr::Error("crash");
  });
  const std::size_t writers = newest(config).workers.size();
  for (const std::size_t workers : {writers, writers == 1 ? 2 : writers / 2, writers}) {
    const std::size_t before = newest(config).workers.size();
    config.workers = workers;
    const auto start = mr::Clock::now();
    run_and_crash(config, [&](mr::Worker& worker) {
      Counts counts(worker);
      counts.change(0, keys);
      const double resumed = seconds_since(start);
      const double longest = counts.flow_for(2 * kSeconds, 1'000, keys);
      if (worker.index() == 0) {
        fmt::print(
            "from {} workers to {}: the first epoch after {:.1f} s, the longest then {:.0f} ms\n",
            before, workers, resumed, 1e3 * longest);
        std::fflush(stdout);
      }
      counts.change(0, keys);
      throw mr::Error("crash");
    });
  }
  std::filesystem::remove_all(config.checkpoint);
}

}  // namespace checkpoint_cost

int main(int argc, char** argv) try {
  using namespace checkpoint_cost;
  const auto config = mr::Config::from_args(argc, argv);
  const auto& words = config.arguments;
  if (config.checkpoint.empty() || words.empty() ||
      words.size() != (words[0] == "nexmark"   ? 1U
                       : words[0] == "resting" ? 2U
                                               : 0U)) {
    throw mr::Error(
        "usage: checkpoint_cost [runtime flags] --checkpoint FOLDER nexmark|resting MIB");
  }
  if (words[0] == "nexmark") {
    measure_query(config, 5, 2'000);
    measure_query(config, 8, 20'000);
  } else {
    measure_resting(config, mr::detail::parse_count("MIB", words[1], 1, 1 << 20) << 16);
  }
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
