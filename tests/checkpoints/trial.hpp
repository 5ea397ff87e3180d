// Runs a program in the simulator, with crashes and with other numbers of workers after each.
#pragma once

#include <millrace/checkpoint/manifest.hpp>
#include <millrace/simulate.hpp>

#include "support/groups.hpp"

#include <fmt/core.h>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>

namespace checkpoint_tests {

using namespace std::chrono_literals;
using support::error_of;
using support::says;
using support::U64;
using Lines = std::vector<std::string>;
using Program = std::function<void(mr::Worker&)>;

/// Syncing a real disk would take most of these tests' time.
struct UnsyncedDisk : mr::detail::Disk {
  void sync(const std::string& /*path*/) override {}
};

class Folder {
 public:
  Folder() { support::expect(::mkdtemp(path_.data()) != nullptr); }
  Folder(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(path_); }

  std::string operator/(const std::string& name) const { return path_ + '/' + name; }

  [[nodiscard]] Lines sorted_lines(const std::string& name) const {
    Lines lines;
    std::ifstream file(*this / name);
    for (std::string line; std::getline(file, line);) {
      lines.push_back(line);
    }
    std::ranges::sort(lines);
    return lines;
  }
  void write(const std::string& name, const std::string& text) const {
    std::ofstream(*this / name, std::ios::binary) << text;
  }

  [[nodiscard]] std::string dataflow() const { return *this / "saved/dataflow-1-1"; }
  [[nodiscard]] mr::detail::Manifest newest() const {
    return mr::detail::Manifest::read(dataflow(), mr::detail::list_checkpoints(dataflow()).at(0));
  }

  /// A simulation that takes its checkpoints here.
  [[nodiscard]] mr::Simulation simulation(std::size_t workers, U64 seed = 0) const {
    static UnsyncedDisk disk;
    return {.seed = seed,
            .workers = workers,
            .checkpoint = *this / "saved",
            .checkpoint_every = 0ms,
            .disk = &disk};
  }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "millrace-checkpoints-XXXXXX";
};

inline U64 from_environment(const char* name, U64 usual) {
  const char* const text = std::getenv(name);
  return text != nullptr ? std::strtoull(text, nullptr, 10) : usual;
}

/// Returns false if it crashed.
inline bool run_until_crash(const mr::Simulation& simulation, const Program& program) {
  const std::string error = error_of([&] { mr::simulate(simulation, program); });
  if (!error.empty() && error.find("as asked") == std::string::npos) {
    throw std::runtime_error(error);
  }
  return error.empty();
}

/// Crashes `program` until it gets to its end, and checks that the file `out` of `folder` then has
/// the lines of an undisturbed run. With `fixed_workers`, their number stays the same.
inline void check_crashes(const Folder& folder, const Program& program, U64 seeds,
                          bool fixed_workers = false) {
  mr::simulate({.workers = 2}, program);
  const Lines expected = folder.sorted_lines("out");
  REQUIRE(!expected.empty());
  const U64 first = from_environment("MILLRACE_SEED", 0);
  seeds = from_environment("MILLRACE_SEEDS", seeds);
  U64 resumed = 0;
  for (U64 seed = first; seed < first + seeds; ++seed) {
    INFO("MILLRACE_SEED=" << seed);
    std::filesystem::remove_all(folder / "saved");
    std::mt19937_64 random(seed);
    std::size_t workers = 1 + random() % 4;
    for (U64 turns = 10;; turns += turns / 4) {
      mr::Simulation simulation = folder.simulation(workers, random());
      simulation.memory_bytes = 64 << 10;
      simulation.as_processes = random() % 2 == 0;
      simulation.checkpoint_every = std::chrono::microseconds(random() % 3 * 20);
      simulation.crash_after_turns = (turns + random() % turns) * workers;
      if (run_until_crash(simulation, program)) {
        break;
      }
      const auto numbers = mr::detail::list_checkpoints(folder.dataflow());
      resumed += !numbers.empty() && numbers[0] > 1 && !folder.newest().finished ? 1 : 0;
      workers = fixed_workers ? workers : random() % 16 == 0 ? 9 : 1 + random() % 4;
    }
    const Lines found = folder.sorted_lines("out");
    Lines differing;
    std::ranges::set_symmetric_difference(found, expected, std::back_inserter(differing));
    INFO(found.size() << " lines in place of " << expected.size());
    differing.resize(std::min<std::size_t>(differing.size(), 8));
    CAPTURE(differing);
    REQUIRE(differing.empty());
  }
  CHECK(resumed >= seeds);  // Or it would show nothing.
}

/// A program whose dataflow writes `build(scope)` to the file `out`.
template <class Build>
Program writing(const Folder& folder, Build build) {
  return [&folder, build](mr::Worker& worker) {
    auto flow = worker.dataflow(
        "test", [&](mr::Scope<>& scope) { build(scope).write_lines(folder / "out"); });
  };
}

/// The same for `build(numbers)`, where each of `rounds` times has `each` numbers from an `Input`.
template <class Build>
Program feeding(const Folder& folder, U64 rounds, U64 each, Build build) {
  return [=, &folder](mr::Worker& worker) {
    mr::Input<U64> input;
    auto flow = worker.dataflow(
        "test", [&](mr::Scope<>& scope) { build(scope.from(input)).write_lines(folder / "out"); });
    for (U64 round = input.resume().value_or(rounds); round < rounds; ++round) {
      for (U64 number = round * each + worker.index(); number < (round + 1) * each;
           number += worker.peers()) {
        input.send(number);
      }
      input.advance_to(round + 1);
      worker.step();
    }
  };
}

inline std::string contents(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

inline mr::Stream<std::string> totals(const mr::Stream<U64>& numbers) {
  return numbers.by_key([](U64 number) { return number % 50; })
      .running()
      .reduce(std::identity{}, std::plus{})
      .map([](const auto& sum) { return fmt::format("{} {}", sum.first, sum.second); });
}

/// Leaves a folder with two checkpoints from the middle of a run.
inline void crash_half_way(const Folder& folder, const Program& program, std::size_t workers = 2) {
  for (U64 turns = 100;; turns += 20) {
    std::filesystem::remove_all(folder / "saved");
    mr::Simulation simulation = folder.simulation(workers);
    simulation.crash_after_turns = turns;
    REQUIRE(!run_until_crash(simulation, program));
    const auto numbers = mr::detail::list_checkpoints(folder.dataflow());
    if (numbers.size() == 2 && numbers[1] > 2) {
      return;
    }
  }
}

}  // namespace checkpoint_tests
