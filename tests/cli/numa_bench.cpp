// These check what is measured and how it is reported, never how fast it is.
#include <sys/prctl.h>

#include <boost/json.hpp>
#include <future>
#include <set>
#include <thread>

#include <millrace/numa/binding.hpp>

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

void check_rows(const json::value& run) {
  for (const char* section : {"core_latency", "memory_latency", "memory_bandwidth",
                              "machine_bandwidth", "cache_sweep", "queues", "scaling"}) {
    for (const json::value& row : run.at(section).as_array()) {
      CAPTURE(json::serialize(row));
      const auto median = row.at("median").to_number<double>();
      CHECK(median > 0);
      CHECK(row.at("min").to_number<double>() <= median);
      CHECK(row.at("max").to_number<double>() >= median);
      CHECK(row.at("samples").as_int64() >= 5);
      CHECK(row.at("noisy").as_bool() == row.as_object().contains("noise"));
      CHECK_THAT(std::string(row.at("placement").as_string()), says("on CPU"));
    }
  }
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
  CHECK(outcome.err.starts_with("This will take about"));
  CHECK_THAT(outcome.err, says("measuring queues"));
  const json::value run = json::parse(outcome.out);
  check_rows(run);
  const bool two = run.at("cpus").as_array().size() == 2;
  CHECK(values_of(run.at("core_latency"), "from_cpu").size() == (two ? 2 : 0));
  CHECK(values_of(run.at("queues"), "from_cpu").size() == (two ? 2 : 1));
  CHECK(values_of(run.at("memory_latency"), "load_percent").size() == (two ? 9 : 1));
  for (const char* section : {"memory_bandwidth", "machine_bandwidth"}) {
    CHECK(
        std::ranges::includes(values_of(run.at(section), "operation"),
                              Words{"read", "write", "copy", "scale", "add", "triad", "mix_2:1"}));
  }
  CHECK(std::ranges::includes(values_of(run.at("machine_bandwidth"), "pattern"),
                              Words{"local", "interleaved"}));
  CHECK(values_of(run.at("cache_sweep"), "working_set_bytes").size() == 12);
  CHECK(run.at("cache_sweep").at(0).at("level") ==
        (run.at("caches").as_array().empty() ? "unknown" : "L1"));
  CHECK(values_of(run.at("queues"), "payload_bytes") == Words{"100", "8192", "40960"});
  CHECK(values_of(run.at("queues"), "mode") == Words{"threads", "processes"});
  CHECK(values_of(run.at("queues"), "recycling") == Words{"on", "off"});
  // A percentile needs enough messages, which a busy machine may not pass.
  const Words measures = values_of(run.at("queues"), "measure");
  CHECK(std::ranges::includes(measures, Words{"latency", "messages", "throughput"}));
  if (two && !values_of(run.at("queues"), "noisy").contains("true")) CHECK(measures.size() == 5);
  CHECK(values_of(run.at("scaling"), "workers").contains("1"));
  for (const char* fact : {"date", "host", "version", "governor", "huge_pages", "numa_balancing",
                           "buffers_in_huge_pages"}) {
    CHECK_FALSE(run.at("machine").at(fact).as_string().empty());
  }
  const bool one_node = millrace::Topology::local().nodes().size() == 1;
  CHECK((outcome.out.find("has one NUMA node") != std::string::npos) == one_node);
  CHECK(run.at("summary").at("headlines").at("machine_read").at("median") ==
        run.at("machine_bandwidth").at(0).at("median"));
  const std::string flags(run.at("recommended_flags").as_string());
  CHECK(flags.empty() == run.at("scaling").as_array().back().at("noisy").as_bool());
  CHECK(run.at("summary").at("recommended_flags") == run.at("recommended_flags"));
  CHECK(shell.run("millrace topology " + flags).status == 0);

  shell.write("run.json", outcome.out);
  CHECK_THAT(shell.run("millrace numa-report run.json --csv again.csv").out,
             says(flags.empty() ? "No flags are recommended" : "Recommended flags: " + flags));
  CHECK(shell.read("again.csv") == shell.read("run.csv"));
  CHECK_THAT(shell.read("run.html"), says("<polyline"));
}

TEST_CASE("beside programs that never yield its figures are marked and it recommends nothing") {
  const millrace::Topology topology = millrace::Topology::local();
  std::vector<std::jthread> hogs;
  for (std::size_t i = 0; i < 4; ++i) {
    hogs.emplace_back([&, i](const std::stop_token& stop) {
      const int cpu = topology.cpus()[i % std::min<std::size_t>(topology.cpus().size(), 2)].id;
      millrace::bind_thread(topology, {}, {.cpu = cpu});
      while (!stop.stop_requested()) {
      }
    });
  }
  const json::value run =
      json::parse(support::Shell()
                      .run("nice millrace numa-bench --quick --only scaling --json" + few_cpus(2))
                      .out);
  const json::value& row = run.at("scaling").as_array().back();
  CHECK(row.at("noisy") == true);
  CHECK(run.at("scaling").at(0).at("attempts").as_int64() > 1);
  CHECK(run.at("recommended_flags") == "");
  CHECK(run.at("summary").at("findings").at(0).at("kind") == "noise");
}

TEST_CASE("buffers that get no huge pages are said to have none") {
  REQUIRE(::prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) == 0);
  const std::string out =
      support::Shell().run("millrace numa-bench --quick --only caches --size 1M" + few_cpus(1)).out;
  ::prctl(PR_SET_THP_DISABLE, 0, 0, 0, 0);
  CHECK_THAT(out, says("buffers in huge pages: 0%") && says("A buffer had only 0%"));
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
    const std::string command = "millrace numa-bench --quick --only caches --size 1M" + few_cpus(1);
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
                                           {"--input pu:4", 2, "--dry-run"},
                                           {"--size 1024G", 1, "half of what is free"},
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
