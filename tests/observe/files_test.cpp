#include "observe/subject.hpp"

#include <sys/resource.h>

namespace files_test {
using namespace observe;

std::string summary_of_trace(const Place& place) {
  const Outcome outcome = place.run("python3 -X utf8 '" MILLRACE_TRACE_SUMMARY "' trace.json");
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  return outcome.out;
}

mr::Config traced(mr::Config config, const Place& place) {
  config.trace = place.path("trace.json");
  return config;
}

void run_epochs(const mr::Config& config, const std::string& name, int epochs) {
  run_pipeline(config, name, kIgnore, [&](auto& worker, auto& input, auto& probe) {
    for (int i = 0; i < epochs; ++i) {
      run_epoch(worker, input, probe);
    }
  });
}

TEST_CASE("one trace holds every event of all threads and processes") {
  const Place place;
  mr::Config config = traced(group(3, GENERATE(1, 2)), place);
  config.spin = 0ns;
  run_epochs(config, kAwkwardName, 500);
  REQUIRE(std::filesystem::file_size(config.trace) > 3 * (256 << 10));  // The rings have wrapped.
  const std::string summary = summary_of_trace(place);
  CHECK_THAT(summary, says("3 workers in " + std::to_string(config.processes) + " processes"));
  for (const std::string worker : {"worker 0: ", "worker 1: ", "worker 2: "}) {
    CHECK_THAT(summary,
               says(worker + kAwkwardShown + " took 1500.") && says(worker + "dataflow finished"));
  }
  CHECK_THAT(summary, !says("still in"));
}

TEST_CASE("a trace is whole after a worker has thrown") {
  const Place place;
  const auto each = [](U64 record) { expect(record != 1); };
  CHECK_THROWS_AS(run_pipeline(traced(group(2, GENERATE(1, 2)), place), "Work", each, run_epoch),
                  mr::WorkerError);
  CHECK_THAT(summary_of_trace(place), says("worker 1: dataflow failed") && !says("still in Work"));
}

TEST_CASE("a trace ends in the operator in which a process was killed") {
  const Place place;
  const auto each = [](U64 record) {
    if (record == 1) {
      ::raise(SIGKILL);
    }
  };
  CHECK_THROWS_AS(run_pipeline(traced(group(2, 2), place), "Fatal", each, run_epoch),
                  mr::WorkerError);
  CHECK_THAT(summary_of_trace(place), says("worker 1: still in Fatal"));
}

TEST_CASE("a program that hangs and is killed leaves a trace that shows where") {
  const Place place;
  Subject subject([&](Signals& signals) { run_stuck(traced(group(1), place), signals, "Tar"); });
  subject.await_ready(1);
  wait_until([&] {
    const std::string text = place.read("trace.json");
    return text.find("Tar") < text.size() && text.rfind("Tar") > text.rfind("\"E\"") &&
           text.ends_with("]\n");
  });
  subject.kill();
  CHECK_THAT(summary_of_trace(place), says("worker 0: still in Tar"));
}

TEST_CASE("a trace stops at its limit or at the system's and stays valid") {
  const Place place;
  const bool own_limit = GENERATE(true, false);
  Subject subject([&](Signals&) {
    mr::Config config = traced(group(1), place);
    const rlimit limit{1 << 20, 1 << 20};
    if (own_limit) {
      config.trace_limit_bytes = 1 << 20;
    } else {
      ::setrlimit(RLIMIT_FSIZE, &limit);
    }
    expect(std::freopen(place.path("err").c_str(), "w", stderr) != nullptr);
    run_epochs(config, "Work", 4000);
    std::fflush(stderr);
  });
  CHECK(subject.wait() == 0);
  CHECK_THAT(place.read("err"), says("ends early") && says(own_limit ? "--trace-limit" : "large"));
  CHECK(std::filesystem::file_size(place.path("trace.json")) <= 1 << 20);
  CHECK_THAT(summary_of_trace(place), says("Work took"));
}

TEST_CASE("files that cannot be written are refused before any worker starts") {
  const Place place;
  const auto error_with = [](std::vector<const char*> words) {
    words.insert(words.begin(), "program");
    return error_of([&] {
      run_epochs(mr::Config::from_args(static_cast<int>(words.size()), words.data()), "Work", 0);
    });
  };
  const std::string file = place.path("file");
  const std::string nowhere = place.path("missing/file");
  CHECK_THAT(error_with({"--trace", nowhere.c_str()}), says("--trace cannot write"));
  CHECK_THAT(error_with({"--graph", "/dev/null"}), says("regular file"));
  CHECK_THAT(error_with({"--graph="}), says("needs the name of a file"));
  CHECK_THAT(error_with({"--trace", file.c_str(), "--graph", file.c_str()}), says("a file each"));
  CHECK_THAT(error_with({"--trace", file.c_str(), "--trace-limit", "1K"}), says("at least 1M"));
  CHECK(place.clean());
}

TEST_CASE("Graphviz draws each dataflow with its scopes as clusters") {
  const Place place;
  mr::Config config = group(2, GENERATE(1, 2));
  config.graph = place.path("graph.dot");
  mr::execute(config, [](mr::Worker& worker) {
    for (const std::string& name : {std::string("first"), kAwkwardName}) {
      mr::Input<U64> input;
      auto flow = worker.dataflow(name, [&](mr::Scope<>& scope) {
        const auto numbers = scope.from(input);
        scope.region("body", [&](auto& inner) {
          const auto back = inner.template feedback<U64>(1);
          const auto round = inner.enter(numbers).concat(back.stream()).exchange(kItself);
          back.connect(round);
          round.sink(name + '\\', [](auto&) {});
        });
      });
    }
  });
  CHECK_THAT(place.read("graph.dot"), says("    subgraph cluster_1_1 {\n      label=\"body\"") &&
                                          says("style=dashed") && says("penwidth=3"));
  const Outcome drawn = place.run("dot -Tsvg graph.dot");
  CHECK(drawn.err.empty());
  CHECK_THAT(drawn.out,
             says(">first\\</text>") && says(">a&quot;b\\N&amp;lt;?[2J??\xc3\xa9\\</text>"));
  CHECK(place.run("dot -Tsvg graph.dot | grep -c 'class=\"cluster\"'").out == "4\n");
  CHECK(place.run("dot -Tplain graph.dot | grep -c ^edge").out == "12\n");
}

}  // namespace files_test
