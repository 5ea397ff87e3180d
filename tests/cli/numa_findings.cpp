// What numa-report makes of a made-up machine with eight nodes, healthy and with one fault or
// another.
#include <boost/json.hpp>
#include <map>
#include <set>

#include "support/catch.hpp"
#include "support/shell.hpp"

namespace numa_findings_tests {

namespace json = boost::json;
using support::says;

class MadeUp : public support::Shell {
 public:
  MadeUp() {
    const std::string text = run("python3 '" MILLRACE_MADE_UP_RUN "' --cores-per-l3 2").out;
    write("healthy.json", text);
    edited = json::parse(text);
  }

  /// The rows of `section` that have these labels.
  std::vector<json::object*> rows(const char* section, const json::object& labels) {
    std::vector<json::object*> found;
    for (json::value& row : edited.at(section).as_array()) {
      const auto fits = [&](const auto& label) { return row.at(label.key()) == label.value(); };
      if (std::all_of(labels.begin(), labels.end(), fits)) found.push_back(&row.as_object());
    }
    REQUIRE_FALSE(found.empty());
    return found;
  }

  void scale(const char* section, const json::object& labels, double factor, bool noisy = false) {
    for (json::object* row : rows(section, labels)) {
      for (const char* key : {"median", "min", "max"})
        row->at(key) = row->at(key).to_number<double>() * factor;
      row->at("noisy") = noisy;
    }
  }

  support::Outcome report(const std::string& words = "edited.json") const {
    write("edited.json", json::serialize(edited));
    return run("millrace numa-report " + words);
  }

  /// The terminal's summary, on one line.
  std::string summary() const {
    std::istringstream words(report().out);
    std::string text;
    for (std::string word; words >> word && word != "Machine";) text += word + " ";
    return text;
  }

  json::value edited;
};

TEST_CASE("a healthy machine has no findings and its eight nodes fit on two screens") {
  const MadeUp machine;
  CHECK_THAT(machine.summary(), says("Summary whole machine, read") &&
                                    says("Recommended flags: --workers 48") &&
                                    says("Nothing that was measured looks unwell") && !says("!"));
  std::istringstream out(machine.report("healthy.json --html page.html").out);
  std::size_t lines = 0;
  for (std::string line; std::getline(out, line); ++lines) CHECK(line.size() <= 100);
  CHECK(lines <= 80);
  CHECK(std::ranges::count(machine.report("healthy.json --details").out, '\n') > 500);

  const std::string page = machine.read("page.html");
  CHECK(page.find("Recommended flags") < page.find("<svg"));
  CHECK_THAT(page, says("L2, 1 MiB") && says("load, GB/s"));
}

TEST_CASE("a part that is slower than its peers is named") {
  MadeUp machine;
  machine.scale("memory_bandwidth", {{"memory_node", 5}}, 0.7);
  machine.scale("memory_bandwidth", {{"memory_node", 6}}, 0.92);
  machine.scale("memory_latency", {{"memory_node", 2}}, 1.4);
  machine.scale("machine_bandwidth", {{"from_socket", 1}, {"to_socket", 0}}, 0.5);
  machine.scale("machine_bandwidth", {{"pattern", "local"}}, 0.5);
  machine.scale("core_latency", {{"from_cpu", 9}}, 3);
  machine.scale("core_latency", {{"to_cpu", 9}}, 3);
  const std::string summary = machine.summary();
  CHECK_THAT(summary, says("Node 5 is slower than its peers: read") &&
                          says("Node 2 is slower than its peers: latency"));
  CHECK_THAT(summary, says("Socket 1 reads the memory of socket 0") && says("CPU 9: ") &&
                          says("All nodes at once read"));
  CHECK(std::ranges::count(summary, '!') == 5);
}

TEST_CASE("uneven memory and settings that cost speed are findings") {
  MadeUp machine;
  machine.edited.at("nodes").at(3).at("memory_bytes") = std::int64_t{64} << 30;
  machine.edited.at("nodes").at(0).at("memory_bytes") = std::int64_t{94} << 30;
  machine.edited.at("machine").at("governor") = "performance, powersave";
  machine.edited.at("machine").at("numa_balancing") = "on";
  machine.edited.as_object()["other_programs_cpus"] = 3.5;
  const std::string summary = machine.summary();
  CHECK_THAT(summary, says("node 3 has 64 GiB") && says("governor (performance, powersave)") &&
                          says("NUMA balancing is on") && says("kept 3.5 of the CPUs busy"));
  CHECK(std::ranges::count(summary, '!') == 4);
}

TEST_CASE("noisy figures are marked and nothing is concluded from them") {
  MadeUp machine;
  machine.scale("memory_bandwidth", {{"memory_node", 5}}, 0.5, true);
  machine.scale("scaling", {{"workers", 24}}, 1, true);
  CHECK_THAT(machine.summary(), says("figures are noisy") && says("No flags are recommended") &&
                                    !says("--workers") && !says("slower"));
  CHECK_THAT(machine.report().out, says("? "));
  const std::string compared = machine.report("healthy.json edited.json --details").out;
  CHECK_THAT(compared,
             says("-50.0% inconclusive") && says("+0.0% inconclusive") && !says("% worse"));
}

TEST_CASE("a run that is worse than a saved one by a given share fails") {
  MadeUp machine;
  const auto status = [&](const std::string& percent) {
    return machine.report("healthy.json edited.json --fail-if-worse " + percent).status;
  };
  machine.scale("queues", {{"measure", "p99.9"}}, 2);
  machine.scale("memory_latency", {{"memory_node", 1}}, 0.5);
  CHECK(status("10") == 0);
  SECTION("less bandwidth") {
    machine.scale("machine_bandwidth", {{"pattern", "local"}, {"operation", "triad"}}, 0.8);
    CHECK(status("25%") == 0);
    const support::Outcome outcome = machine.report("healthy.json edited.json --fail-if-worse 10");
    CHECK(outcome.status == 1);
    CHECK_THAT(outcome.out, says("machine_bandwidth local threads=48 triad is 20.0% worse"));
  }
  SECTION("more latency") {
    machine.scale("core_latency", {{"class", "other socket"}}, 1.2);
    CHECK(status("10") == 1);
  }
  SECTION("a lost node") {
    machine.edited.at("nodes").as_array().pop_back();
    CHECK(status("10") == 1);
  }
  SECTION("noise") {
    machine.scale("machine_bandwidth", {{"pattern", "local"}}, 0.5, true);
    CHECK(status("10") == 3);
  }
  SECTION("other programs") {
    machine.scale("machine_bandwidth", {{"pattern", "local"}}, 0.5);
    machine.edited.as_object()["other_programs_cpus"] = 4;
    CHECK(status("10") == 3);
  }
  SECTION("bad use") {
    CHECK(status("ten") == 2);
    CHECK(machine.report("healthy.json --fail-if-worse 10").status == 2);
  }
}

TEST_CASE("a series has one colour in all charts and no other has it") {
  MadeUp machine;
  machine.edited.at("queues").as_array().erase(machine.edited.at("queues").as_array().begin(),
                                               machine.edited.at("queues").as_array().begin() + 15);
  machine.report("edited.json --html page.html");
  const std::string page = machine.read("page.html");
  std::map<std::string, std::set<std::string>> names_by_colour;
  std::set<std::string> names;
  const std::string mark = R"(r="4" fill=")";
  for (std::size_t at = 0; (at = page.find(mark, at)) != std::string::npos;) {
    at += mark.size();
    const std::size_t end = page.find("</text>", at);
    const std::size_t start = page.rfind('>', end) + 1;
    names_by_colour[page.substr(at, 7)].insert(
        *names.insert(page.substr(start, end - start)).first);
  }
  CHECK(names.size() == 8);
  CHECK(names_by_colour.size() == 8);
  for (const auto& [colour, own] : names_by_colour) CHECK(own.size() == 1);
}

TEST_CASE("text in the later keys of a saved run stays text") {
  MadeUp machine;
  const char* text = "<b>\x1b[2J";
  machine.edited.at("machine").at("host") = text;
  machine.edited.at("machine").at("governor") = std::string("powersave") + text;
  for (const auto& [section, label] : {std::pair("cache_sweep", "level"),
                                       {"cache_sweep", "measure"},
                                       {"machine_bandwidth", "operation"}}) {
    json::object& row = machine.edited.at(section).at(0).as_object();
    row[label] = row["noise"] = row["unit"] = text;
    row["noisy"] = true;
  }
  for (const std::string words : {"edited.json", "edited.json healthy.json --details"}) {
    CHECK_THAT(machine.report(words + " --html page.html").out, says("<b>?[2J") && !says("\x1b"));
    CHECK_THAT(machine.read("page.html"), says("&#60;b&#62;?[2J") && !says("<b>"));
  }
}

}  // namespace numa_findings_tests
