#include <fmt/core.h>

#include <algorithm>

#include "support/catch.hpp"
#include "support/shell.hpp"

namespace numa_report_tests {

using support::says;

// A made-up run with two sockets: 20 ns within one and `far_ns` between them, give or take 1.
std::string made_up_run(int cpus, int far_ns, const std::string& text = "made up") {
  std::string list;
  std::string rows;
  for (int a = 0; a < cpus; ++a) {
    list += fmt::format(R"({0}{{"cpu":{1},"core":{1},"l3":{2},"node":{2},"socket":{2}}})",
                        a == 0 ? "" : ",", a, a * 2 / cpus);
    for (int b = a + 1; b < cpus; ++b) {
      const bool near = a * 2 / cpus == b * 2 / cpus;
      const int ns = near ? 20 : far_ns;
      rows += fmt::format(R"({}{{"from_cpu":{},"to_cpu":{},"class":"{}","unit":"ns","median":{},)"
                          R"("min":{},"max":{},"samples":7,"verified":false,"placement":"{}"}})",
                          rows.empty() ? "" : ",", a, b, near ? "same L3" : "other socket", ns,
                          ns - 1, ns + 1, text);
    }
  }
  return fmt::format(
      R"({{"format":"millrace-numa-bench","version":1,"label":"{0}",)"
      R"("machine":{{"{0}":"{0}"}},"notes":["{0}"],"cpus":[{1}],)"
      R"("core_latency":[{2}],"memory_latency":[],"memory_bandwidth":[],"queues":[],)"
      R"("scaling":[{{"policy":"{0}","workers":1,"processes":1,"unit":"{0}",)"
      R"("median":5,"min":4,"max":6,"samples":5,"verified":true,"placement":"{0}"}}],)"
      R"("recommended_flags":"{0}"}})",
      text, list, rows);
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  return text.replace(text.find(from), from.size(), to);
}

TEST_CASE("a saved run is drawn as a matrix and summed up by class") {
  const support::Shell shell;
  shell.write("a.json", "\xef\xbb\xbf" + made_up_run(4, 100));
  const std::string out = shell.run("millrace numa-report a.json").out;
  CHECK_THAT(out, says("    2   100   100     -  20.0"));
  CHECK_THAT(out, says("other socket  4      100 ns (100-100)"));
  CHECK_THAT(out, says("NO") && !says("\x1b"));
}

TEST_CASE("a run of 384 CPUs fits a terminal and makes a small self-contained page") {
  const support::Shell shell;
  shell.write("a.json", made_up_run(384, 200));
  std::istringstream out(shell.run("millrace numa-report a.json --html a.html").out);
  std::size_t lines = 0;
  for (std::string line; std::getline(out, line); ++lines) CHECK(line.size() <= 100);
  CHECK((lines > 32 && lines < 100));
  const std::string page = shell.read("a.html");
  CHECK(page.size() < 100'000);
  CHECK_THAT(page, says("M192 0.5h192") && says("node 1"));
  CHECK_THAT(page, !says("<script") && !says("src=") && !says("href=") && !says("url("));
}

TEST_CASE("two runs are compared figure by figure") {
  const support::Shell shell;
  shell.write("a.json", made_up_run(4, 100));
  shell.write("b.json", made_up_run(8, 150));
  const std::string out = shell.run("millrace numa-report a.json b.json --html both.html").out;
  CHECK_THAT(out, says("+50.0% worse") && says("+0.0% within spread"));
  CHECK_THAT(shell.run("millrace numa-report b.json a.json").out, says("-33.3% better"));
  CHECK_THAT(shell.read("both.html"), says("A: One way") && says("B: One way"));
}

TEST_CASE("a run of the first release with a wild range is inconclusive") {
  const support::Shell shell;
  shell.write("a.json", made_up_run(2, 547));
  shell.write("b.json", replaced(made_up_run(2, 547), "\"max\":548", "\"max\":6800000"));
  CHECK_THAT(shell.run("millrace numa-report a.json b.json").out,
             says("noisy unverified  +0.0% inconclusive"));
}

TEST_CASE("text in a saved run stays text") {
  const support::Shell shell;
  shell.write("a.json", made_up_run(4, 100, R"(=1,\"<b>\u001b)"));
  CHECK_THAT(shell.run("millrace numa-report a.json --html a.html --csv a.csv").out,
             says("=1,\"<b>?") && !says("\x1b"));
  CHECK_THAT(shell.read("a.html"), says("=1,&#34;&#60;b&#62;?") && !says("<b>"));
  CHECK_THAT(shell.read("a.csv"), says(R"(,"'=1,""<b>?")"));
}

TEST_CASE("a damaged run is an error that says what is wrong") {
  const support::Shell shell;
  const std::string good = made_up_run(4, 100);
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "not JSON"},
      {good.substr(0, 200), "not JSON"},
      {"[]", "'format' is missing"},
      {replaced(good, "\"version\":1", "\"version\":2"), "version 2"},
      {replaced(good, "\"median\":20", "\"median\":-3"), "row 1 of core_latency, 'median'"},
      {replaced(good, "\"median\":20", R"("median":"20")"), "'median' should be"},
      {replaced(good, "\"median\":20", R"("noisy":1,"median":20)"), "'noisy' should be"},
      {replaced(good, "\"queues\"", R"("cache_sweep":{},"queues")"), "'cache_sweep' should be"},
      {replaced(good, "\"to_cpu\":1", "\"to_cpu\":77"), "CPU 77"}};
  for (const auto& [text, message] : cases) {
    shell.write("a.json", text);
    const support::Outcome outcome = shell.run("millrace numa-report a.json");
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.err, says(message));
  }
  CHECK_THAT(shell.run("millrace numa-report a.json --html a.json").err, says("overwrite"));
}

}  // namespace numa_report_tests
