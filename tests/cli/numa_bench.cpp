// These check what is measured and how it is reported, never how fast it is.
#include <boost/json.hpp>
#include <future>
#include <set>

#include <millrace/numa/topology.hpp>

#include "numa_bench/sampling.hpp"
#include "support/catch.hpp"
#include "support/deny.hpp"
#include "support/shell.hpp"

namespace numa_bench_tests {

namespace json = boost::json;
using support::says;

// The first one or two usable CPUs, so that the cases are alike on machines of any size.
std::string few_cpus(std::size_t count) {
  const millrace::Topology topology = millrace::Topology::local();
  std::vector<int> ids;
  for (const millrace::Topology::Cpu& cpu : topology.cpus()) {
    if (ids.size() < count) ids.push_back(cpu.id);
  }
  return " --cpus " + millrace::detail::format_index_list(ids);
}

std::set<std::string> values_of(const json::value& rows, const char* key) {
  std::set<std::string> values;
  for (const json::value& row : rows.as_array()) {
    const json::value& value = row.at(key);
    values.insert(value.is_string() ? std::string(value.get_string()) : json::serialize(value));
  }
  return values;
}

TEST_CASE("a quick run measures every section and can be drawn again") {
  using Words = std::set<std::string>;
  const support::Shell shell;
  const support::Outcome outcome = shell.run(
      "millrace numa-bench --quick --size 8M --payloads 100,8K,40K --json --csv run.csv "
      "--html run.html" +
      few_cpus(2));
  CAPTURE(outcome.err);
  REQUIRE(outcome.status == 0);
  CHECK_THAT(outcome.err, says("measuring queues"));
  const json::value run = json::parse(outcome.out);
  const std::size_t cpus = run.at("cpus").as_array().size();
  CHECK(run.at("core_latency").as_array().size() == cpus - 1);
  for (const char* section :
       {"core_latency", "memory_latency", "memory_bandwidth", "queues", "scaling"}) {
    for (const json::value& row : run.at(section).as_array()) {
      CAPTURE(json::serialize(row));
      const auto median = row.at("median").to_number<double>();
      CHECK(median > 0);
      CHECK(row.at("min").to_number<double>() <= median);
      CHECK(row.at("max").to_number<double>() >= median);
      CHECK(row.at("samples").as_int64() >= 5);
      CHECK_THAT(std::string(row.at("placement").as_string()), says("on CPU"));
    }
  }
  CHECK(values_of(run.at("memory_latency"), "load_threads").contains("0"));
  CHECK(values_of(run.at("memory_bandwidth"), "operation") == Words{"read", "write", "copy"});
  CHECK(values_of(run.at("queues"), "payload_bytes") == Words{"100", "8192", "40960"});
  CHECK(values_of(run.at("queues"), "mode") == Words{"threads", "processes"});
  CHECK(values_of(run.at("queues"), "recycling") == Words{"on", "off"});
  CHECK(values_of(run.at("scaling"), "workers").contains("1"));
  for (const char* fact : {"governor", "huge_pages", "numa_balancing"}) {
    CHECK_FALSE(run.at("machine").at(fact).as_string().empty());
  }
  const bool one_node = millrace::Topology::local().nodes().size() == 1;
  CHECK((outcome.out.find("has one NUMA node") != std::string::npos) == one_node);
  CHECK(shell.run("millrace topology " + std::string(run.at("recommended_flags").as_string()))
            .status == 0);

  shell.write("run.json", outcome.out);
  CHECK_THAT(shell.run("millrace numa-report run.json --csv again.csv").out,
             says("Recommended flags: --workers"));
  CHECK(shell.read("again.csv") == shell.read("run.csv"));
  CHECK_THAT(shell.read("run.html"), says("<polyline"));
}

TEST_CASE("a large machine is sampled from every L3 group and every class of pair comes first") {
  namespace bench = millrace::cli::numa_bench;
  const auto machine = millrace::Topology::from("package:2 numa:4 l3:3 core:8 pu:2");
  const std::size_t limit = GENERATE(48, 128, 384);
  const std::vector<bench::Cpu> sample = bench::sample_cpus(machine.cpus(), limit);
  std::set<int> caches;
  for (const bench::Cpu& cpu : sample) caches.insert(cpu.cache);
  CHECK(caches.size() == 24);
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

TEST_CASE("on one CPU the benchmark says what it cannot measure") {
  const support::Outcome outcome =
      support::Shell().run("millrace numa-bench --quick --only cores,queues" + few_cpus(1));
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.out, says("With one CPU"));
  CHECK_THAT(outcome.out, says("same CPU"));
}

TEST_CASE("figures are marked as unverified where the kernel will not say where pages are") {
  std::async(std::launch::async, [] {
    REQUIRE(support::deny_memory_binding());
    const std::string command = "millrace numa-bench --quick --only memory --size 1M" + few_cpus(1);
    const support::Outcome lenient = support::Shell().run(command + " --json");
    CHECK_THAT(lenient.out, says("Placement is not verified"));
    CHECK_THAT(lenient.out, !says("\"verified\": true"));
    CHECK(support::Shell().run(command + " --strict-placement").status == 1);
  }).get();
}

TEST_CASE("the benchmark refuses what it cannot do before it measures") {
  struct Case {
    std::string flags;
    int status;
    std::string message;
  };
  for (const Case& bad : std::vector<Case>{{"--only disks", 2, "--only"},
                                           {"--pairs 0", 2, "--pairs"},
                                           {"--pairs 0:0", 2, "different CPUs"},
                                           {"--payloads 0", 2, "--payloads"},
                                           {"--size 99999999999G", 2, "--size"},
                                           {"--quick --exhaustive", 2, "choose"},
                                           {"--cpus 60000", 1, "CPU 60000"},
                                           {"--memory-nodes 60000", 1, "node 60000"},
                                           {"--html no/such/folder.html", 1, "cannot write"}}) {
    const support::Outcome outcome = support::Shell().run("millrace numa-bench " + bad.flags);
    CHECK(outcome.status == bad.status);
    CHECK_THAT(outcome.err, says(bad.message) && !says("measuring"));
  }
  CHECK_THAT(support::Shell().run("HWLOC_SYNTHETIC=pu:4 millrace numa-bench").err,
             says("only this machine"));
}

}  // namespace numa_bench_tests
