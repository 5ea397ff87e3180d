// Watermarks for each partition and each file, and the cap on a jump.
#include "keyed/events.hpp"
#include "sources/scratch.hpp"

#include <thread>

namespace keyed::partitions_test {

/// Returns the times of the late events, and last the watermark after all of them.
std::vector<U64> late_and_mark(const std::vector<Event>& events, const auto& options) {
  mr::LocalFabric fabric;
  mr::Worker worker(fabric);
  mr::Input<Event> input;
  mr::Probe<> probe;
  std::vector<U64> result;
  auto flow = worker.dataflow("marks", [&](mr::Scope<>& scope) {
    const auto [on_time, late] = scope.from(input).watermark(kTime, 2, options);
    on_time.probe(probe);
    late.map(kTime).collect(result);
  });
  for (const Event& event : events) {
    input.send(event);
    if (options.idle) {
      worker.step();
      std::this_thread::sleep_for(*options.idle / 4);
    }
  }
  for (int step = 0; step < 5; ++step) {
    worker.step();
  }
  result.push_back(probe.frontier()[0]);
  return result;
}

TEST_CASE("a partition that lags is not late and holds the watermark") {
  const mr::WatermarkOptions options{.partition_of = kKey, .partitions = 2};
  std::vector<Event> events{{"east", 0, 1000}, {"east", 0, 1010}};
  CHECK(late_and_mark(events, options) == std::vector<U64>{0});
  events.insert(events.end(), {{"west", 0, 10}, {"east", 0, 1007}, {"west", 0, 20}});
  CHECK(late_and_mark(events, options) == std::vector<U64>{1007, 18});
}

TEST_CASE("an idle partition holds no other back") {
  const mr::WatermarkOptions options{
      .partition_of = kKey, .partitions = 3, .idle = std::chrono::milliseconds(4)};
  std::vector<Event> events{{"west", 0, 10}};
  events.resize(9, {"east", 0, 1000});
  CHECK(late_and_mark(events, options) == std::vector<U64>{998});
}

TEST_CASE("one date far ahead makes no record late but a real gap is believed") {
  const mr::WatermarkOptions options{.most_jump = 100};
  constexpr U64 kFar = 4'000'000'000;
  std::vector<Event> events{{"", 0, kFar}, {"", 0, 500}, {"", 0, kFar}, {"", 0, 510}, {"", 0, 505}};
  CHECK(late_and_mark(events, options) == std::vector<U64>{505, 508});
  events.resize(5 + 31, {"", 0, 9000});
  CHECK(late_and_mark(events, options).back() == 508);
  events.push_back({"", 0, kFar});
  CHECK(late_and_mark(events, options).back() == 8998);
  CHECK_THROWS_WITH(late_and_mark({}, mr::WatermarkOptions{.most_jump = 0}), says("most_jump"));
}

TEST_CASE("files that cover the same times each have a watermark of their own") {
  const Scratch folder;
  std::string lines;
  for (int time = 0; time < 20'000; ++time) {
    lines += std::to_string(time) + '\n';
  }
  const mr::TextFiles files(
      {folder.write("a", lines), folder.write("b", lines), folder.write("c", "3\n1\n")});
  const auto late = mr::collect(each_group(), [&](mr::Scope<>& scope) {
    const auto read = [&](const mr::TextFiles& file) {
      const auto parse = [](const mr::Line& line, auto& out) {
        out.give(std::stoull(std::string(line.text())));
      };
      return scope.parse_lines<U64>(file, parse).watermark(kItself, 0);
    };
    return scope.each_file(files, read).late;
  });
  CHECK(late == std::vector<U64>{1});
  CHECK(files.bytes_read() == files.total_bytes());
}

}  // namespace keyed::partitions_test
