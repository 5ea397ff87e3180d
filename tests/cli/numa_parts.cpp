// The benchmark's inner loops, and how it judges its samples.
#include <unistd.h>

#include <cmath>
#include <map>
#include <set>
#include <sstream>
#include <thread>

#include "numa_bench/measure/kernels.hpp"
#include "numa_bench/measure/noise.hpp"
#include "support/catch.hpp"

namespace numa_parts_tests {

using namespace millrace::cli::numa_bench;
using support::says;

TEST_CASE("every loop computes its formula and counts as STREAM does, at every width") {
  struct Expected {
    double of_2_5_7;
    std::size_t bytes_an_element;
  };
  const std::map<std::string_view, Expected> expected{
      {"read", {2, 8}},      {"write", {3, 8}},    {"copy", {5, 16}},    {"scale", {15, 16}},
      {"add", {12, 24}},     {"triad", {26, 24}},  {"mix_1:1", {5, 16}}, {"mix_2:1", {7, 24}},
      {"mix_3:1", {14, 32}}, {"write_nt", {3, 8}}, {"copy_nt", {5, 16}}, {"triad_nt", {26, 24}}};
  constexpr std::size_t length = 3 * block_bytes / sizeof(double);
  for (std::size_t width = 16; width <= widest_vector_bytes(); width *= 2) {
    for (const Operation& operation : operations()) {
      CAPTURE(width, operation.name);
      alignas(block_bytes) std::array<std::array<double, length>, 3> arrays{};
      arrays[0].fill(2);
      arrays[1].fill(5);
      arrays[2].fill(7);
      const std::span a = std::as_writable_bytes(std::span(arrays[0]));
      run_loop(operation, a, a.size(), width);
      CHECK(std::ranges::count(arrays[0], expected.at(operation.name).of_2_5_7) == length);
      CHECK(std::ranges::count(arrays[1], 5) == length);
      CHECK(operation.counted * sizeof(double) == expected.at(operation.name).bytes_an_element);
    }
    for (std::size_t i = 0; i < length; ++i) {
      alignas(block_bytes) std::array<std::uint64_t, length> words{};
      words[i] = 42;
      CHECK(run_loop(operation_named("read"), std::as_writable_bytes(std::span(words)), 0, width) ==
            42);
    }
  }
}

TEST_CASE("a chain visits every line once, also where they are no power of two") {
  const std::size_t lines = GENERATE(64, 96);
  std::vector<std::uint64_t> memory(lines * 8);
  const void* start = link_lines(std::as_writable_bytes(std::span(memory)), 64);
  std::set<const void*> seen;
  for (std::size_t step = 0; step < lines; ++step) seen.insert(chase(start, step));
  CHECK(seen.size() == lines);
  CHECK(chase(start, lines) == start);
}

TEST_CASE("a figure is noisy if its samples were preempted or disagree") {
  const std::vector<double> steady{100, 101, 99, 102, 100};
  CHECK_FALSE(judge({steady, {0, 0.01, 0, 0, 0.5}}).noisy());
  CHECK_THAT(judge({steady, {0, 0.5, 0, 0, 0.5}}).noise, says("preempted for 20%"));
  CHECK_THAT(judge({{100, 150, 60, 140, 70}, std::vector(5, 0.0)}).noise, says("disagree by 70%"));

  const Figure rescued = judge({{50, 51, 6.8e6, 52, 53, 54}, {0, 0, 0.99, 0, 0, 0}});
  CHECK_FALSE(rescued.noisy());
  CHECK(rescued.max == 54);
}

TEST_CASE("one preempted thread spoils an exchange but hardly a sum over many") {
  std::vector<Samples> threads(100, {std::vector(5, 1.0), std::vector(5, 0.0)});
  threads[7].lost.assign(5, 0.5);
  CHECK(judge(total_of(threads)).median == 100);
  CHECK_FALSE(judge(total_of(threads)).noisy());
  CHECK(judge(total_of(threads, true)).noisy());
}

TEST_CASE("time off the CPU counts as lost") {
  LostTime watch;
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  CHECK(watch.lap() > 0.05);
}

TEST_CASE("stolen time is read for the chosen CPUs and one tick of it is no evidence") {
  std::istringstream stat(
      "cpu  9 9 9 9 9 9 9 9 0 0\ncpu1 100 20 30 999 9 9 9 40 0 0\ncpu10 7 7 7 7 7 7 7 7 0 0\nintr "
      "5\n");
  const auto ticks_per_s = static_cast<double>(::sysconf(_SC_CLK_TCK));
  const CpuTime time = CpuTime::read(stat, {1});
  CHECK(std::lround(time.busy_s * ticks_per_s) == 150);
  CHECK(std::lround(time.stolen_s * ticks_per_s) == 40);
  CHECK_THAT(theft_in(0.6, 1, 2), says("stole 30%"));
  CHECK(theft_in(0.1, 1, 2).empty());
  CHECK(theft_in(1 / ticks_per_s, 2 / ticks_per_s, 1).empty());
}

}  // namespace numa_parts_tests
