// What the benchmark would measure on machines larger than the one that runs the tests.
#include <boost/json.hpp>
#include <set>

#include "numa_bench/sampling.hpp"
#include "support/catch.hpp"
#include "support/shell.hpp"

namespace numa_schedule_tests {

namespace bench = millrace::cli::numa_bench;
namespace json = boost::json;

json::value schedule_for(const std::string& machine, const std::string& flags) {
  return json::parse(
      support::Shell()
          .run("millrace numa-bench --dry-run --json --input '" + machine + "' " + flags)
          .out);
}

TEST_CASE("a quick run covers every node of 8 or 24 with samples that are long enough") {
  const auto [machine, nodes, sockets] = GENERATE(table<std::string, std::size_t, std::size_t>(
      {{"package:2 numa:4 l3:3 core:8 pu:2", 8, 2},
       {"package:24 numa:1 l3:1 core:8 pu:2", 24, 24}}));
  const json::value schedule = schedule_for(machine, "--quick");
  const json::value& stages = schedule.at("stages");
  CHECK(stages.at("cores").at("cpu_nodes").as_array().size() == nodes);
  CHECK(stages.at("nodes").at("cpu_nodes").as_array().size() == nodes);
  CHECK(stages.at("nodes").at("memory_nodes").as_array().size() == nodes);
  CHECK(stages.at("machine").at("memory_nodes").as_array().size() == nodes);
  CHECK(stages.at("machine").at("sockets").as_array().size() == sockets);
  for (const auto& [stage, least_s] : {std::pair("cores", 1e-4),
                                       {"nodes", 4e-3},
                                       {"machine", 4e-3},
                                       {"queues", 2e-3},
                                       {"scaling", 0.02}}) {
    CHECK(stages.at(stage).at("sample_seconds").as_double() >= least_s);
  }
  CHECK(schedule.at("seconds").as_double() < 11);
  CHECK(
      schedule_for(machine, "").at("stages").at("machine").at("trials").to_number<std::size_t>() >=
      sockets * sockets);
  CHECK(schedule_for(machine, "--exhaustive").at("notes").as_array().empty());
}

TEST_CASE("scaling tries exactly one L3 group and one node and one socket") {
  const json::value schedule = schedule_for("package:2 numa:2 l3:3 core:6 pu:2", "--quick");
  const auto counts =
      json::value_to<std::set<int>>(schedule.at("stages").at("scaling").at("workers"));
  CHECK(std::ranges::includes(counts, std::set{1, 6, 18, 36, 72}));
}

TEST_CASE("buffers outgrow a node's caches but take at most half of its memory") {
  const auto buffer_mib = [](const std::string& memory) {
    const std::string machine =
        "package:2 numa:1(memory=" + memory + ") l3:12(size=32000000) core:2 pu:1";
    return schedule_for(machine, "--quick").at("buffer_bytes").as_int64() >> 20;
  };
  CHECK(buffer_mib("64000000000") == 2048);
  CHECK(buffer_mib("300000000") == 128);
}

TEST_CASE("a large machine is sampled from every L3 group and every class of pair comes first") {
  const auto machine = millrace::Topology::from("package:2 numa:4 l3:3 core:8 pu:2");
  const std::size_t limit = GENERATE(48, 128, 384);
  const std::vector<bench::Cpu> sample = bench::sample_cpus(machine.cpus(), limit);
  std::set<int> caches;
  for (const bench::Cpu& cpu : sample) caches.insert(cpu.cache);
  CHECK(caches.size() == 24);
  // One sibling, for the class of its pair, until every core is in.
  CHECK(std::ranges::count(sample, 1, &bench::Cpu::sibling) == (limit == 384 ? 192 : 1));
  CHECK((sample.size() + 24 > limit && sample.size() <= limit + 5));

  const std::vector<bench::CpuPair> pairs = bench::all_pairs_among(sample);
  std::set<std::pair<int, int>> distinct;
  std::set<millrace::Distance> first_classes;
  for (const auto& [a, b] : pairs) {
    if (distinct.size() < 5) first_classes.insert(millrace::detail::distance_between(a, b));
    distinct.insert(std::minmax(a.id, b.id));
  }
  CHECK(first_classes.size() == 5);
  CHECK(pairs.size() == sample.size() * (sample.size() - 1) / 2);
  CHECK(distinct.size() == pairs.size());
}

}  // namespace numa_schedule_tests
