#include "observe/subject.hpp"

#include <map>

namespace events_test {
using namespace observe;
using Kind = mr::Event::Kind;

TEST_CASE("a program can total its operators' time and records") {
  const auto totals = mr::execute(group(1), [](mr::Worker& worker) {
    std::map<std::string, std::uint64_t> records;
    const auto observation = worker.observe([&](const mr::Event& event) {
      if (event.kind == mr::Event::Kind::operator_stopped) {
        records[std::string(event.operator_name)] += event.records;
      }
    });
    mr::Input<U64> input;
    auto flow = worker.dataflow("evens", [&](mr::Scope<>& scope) {
      scope.from(input).filter([](U64 n) { return n % 2 == 0; }).sink("Drain", [](auto& in) {
        while (in.next()) {
        }
      });
    });
    for (U64 n = 0; n < 10; ++n) {
      input.send(n);
    }
    flow.wait();
    return records;
  });
  CHECK(totals[0] == std::map<std::string, std::uint64_t>{{"Drain", 5}, {"Input", 10}});
}

TEST_CASE("events come in order and end with their observation") {
  run_pipeline(group(2), "Work", kIgnore, [](auto& worker, auto& input, auto& probe) {
    std::vector<std::string> frontiers;
    std::size_t events = 0;
    U64 sent = 0;
    int depth = 0;
    bool sound = true;
    mr::Clock::time_point latest;
    {
      const auto observation = worker.observe([&](const mr::Event& event) {
        ++events;
        depth += event.kind == Kind::operator_started || event.kind == Kind::wait_started;
        depth -= event.kind == Kind::operator_stopped || event.kind == Kind::wait_ended;
        sound &= depth >= 0 && event.worker == worker.index() &&
                 std::exchange(latest, event.time) <= event.time;
        if (event.kind == Kind::probe_moved) {
          frontiers.emplace_back(event.text);
        } else if (event.kind == Kind::batch_sent) {
          sound &= event.peer == 1 - worker.index() && event.dataflow == "pipeline";
          sent += event.records;
        }
      });
      run_epoch(worker, input, probe);
      run_epoch(worker, input, probe);
    }
    const std::size_t before = events;
    run_epoch(worker, input, probe);
    expect(sound && depth == 0 && sent == 2 && events == before);
    expect(frontiers == std::vector<std::string>{"[1]", "[2]"});
  });
  SUCCEED("the workers' expectations held");
}

TEST_CASE("times in events and reports read as they do in explanations") {
  using Time = mr::Product<mr::Lexicographic<std::chrono::nanoseconds, std::int8_t>, U64>;
  const Time time{{std::chrono::nanoseconds::max(), -5}, ~U64{0}};
  mr::detail::ShortText text;
  mr::detail::write_time(time, text);
  CHECK(text.view() == mr::to_string(time));
  text.add(std::string(300, 'x'));
  CHECK(text.view().size() == 200);
  CHECK(text.view().ends_with("x..."));
}

TEST_CASE("an explanation names the input and keeps an awkward name from the terminal") {
  std::string text;
  run_pipeline(group(1), "Work", kIgnore, [&](auto& worker, auto& input, auto& probe) {
    input.advance_to(3);
    const mr::Explanation why = worker.explain(probe);
    text = why.text();
  });
  CHECK_THAT(text, says("time 3 is held by a capability of \"Input\""));
  CHECK_THAT(mr::Hold{.operator_name = kAwkwardName}.text(), says(kAwkwardShown));
}

}  // namespace events_test
