#include "observe/subject.hpp"
#include "status/notes.hpp"

#include <random>

namespace watch_test {
using namespace observe;

GroupSample sample_until(GroupWatch& watch, GroupWatch::Duration patience,
                         mr::FunctionRef<bool(const GroupSample&)> holds) {
  for (;;) {
    if (GroupSample sample = watch.sample(10ms, patience).value(); holds(sample)) {
      return sample;
    }
  }
}

const mr::detail::OperatorSample& named(const GroupSample& sample, const std::string& name) {
  const auto found = std::ranges::find(sample.operators, name, &mr::detail::OperatorSample::name);
  REQUIRE(found != sample.operators.end());
  return *found;
}

TEST_CASE("sleeping workers say who holds the frontier") {
  const Place place;
  const mr::Config config = each_group();
  Subject subject([&](Signals& signals) { run_sleepers(config, signals); });
  subject.await_ready(config.workers);
  GroupWatch watch(subject.pid());
  const GroupSample sample = sample_until(watch, kLongPatience, [](const GroupSample& seen) {
    return std::ranges::all_of(seen.workers, [](auto& own) { return own.busy_share < 0.5; });
  });
  REQUIRE(sample.holds.size() == 1);
  CHECK(sample.holds[0].kind == mr::Hold::Kind::capability);
  CHECK(sample.holds[0].time == "3");
  CHECK(sample.holds[0].worker == config.workers - 1);
  CHECK_THAT(sample.holds[0].text(), says("\"Input\" (subject.hpp:"));
  CHECK(named(sample, "Work").frontier == "[3]");
  CHECK(named(sample, "Work").records == config.workers * config.workers);
  CHECK(named(sample, "Work").records_per_s == 0);
  REQUIRE(sample.processes.size() == config.processes);
  CHECK(sample.processes.back().other_bytes() > 100'000);
  CHECK(sample.workers.back().process == config.processes - 1);

  subject.kill();
  wait_until([&] { return !watch.sample({}, 1ms); });
}

TEST_CASE("an operator's named state is summed over its workers") {
  const Place place;
  const mr::Config config = each_group();
  const Subject subject([&](Signals&) {
    mr::execute(config, [](mr::Worker& worker) {
      auto flow = worker.dataflow("state", [](mr::Scope<>& scope) {
        mr::OperatorBuilder builder(scope, "Keeper");
        builder.state<std::vector<std::int64_t>>("numbers", 1000);
        builder.state<std::vector<char>>("letters", 10);
        builder.build([own = builder.remote_activator()] { return true; });
      });
    });
  });
  wait_until([] {
    return !mr::detail::list_groups().empty() && mr::detail::list_groups()[0].workers != 0;
  });
  GroupWatch watch("");
  const GroupSample sample = sample_until(watch, kLongPatience, [&](const GroupSample& seen) {
    return !seen.operators.empty() && seen.operators[0].state_entries >= 1010 * config.workers;
  });
  CHECK(named(sample, "Keeper").state_entries == 1010 * config.workers);
  CHECK(named(sample, "Keeper").state_bytes == 8010 * config.workers);
}

TEST_CASE("a worker that is stuck in an operator is found there") {
  const Place place;
  const mr::Config config = GENERATE(group(1), group(2), group(2, 2));
  const Subject subject([&](Signals& signals) { run_stuck(config, signals, "Tar"); });
  subject.await_ready(1);
  GroupWatch watch("");
  const GroupSample sample = sample_until(watch, 10ms, [](const GroupSample& seen) {
    return seen.workers[0].in_operator && (seen.workers.size() == 1 || seen.workers[1].answered);
  });
  CHECK(!sample.workers[0].answered);
  CHECK(sample.workers[0].in_operator->name == "Tar");
  CHECK(sample.workers[0].busy_share == 1);
  CHECK(named(sample, "Tar").time_share >= 1.0 / static_cast<double>(config.workers));
  CHECK(sample.holds.empty() == (config.workers == 1));
}

TEST_CASE(
    "a worker that does not step is in its own code and one that has returned is not awaited") {
  const Place place;
  const Subject subject([&](Signals& signals) {
    run_pipeline(group(2), "Work", kIgnore, [&](auto& worker, auto& input, auto& probe) {
      input.close();
      worker.run_until(probe);
      if (worker.index() == 0) {
        worker.run();
        ++signals.ready;
        hang();
      }
    });
  });
  subject.await_ready(1);
  GroupWatch watch("");
  const GroupSample sample = sample_until(watch, 10ms, [](const GroupSample& seen) {
    return seen.workers[1].activity == Activity::returned;
  });
  CHECK(!sample.workers[0].answered);
  CHECK(sample.workers[0].activity == Activity::own_code);
  CHECK(sample.workers[0].own_code_share == 1);
}

TEST_CASE("busy workers show their rates and where their time goes") {
  const Place place;
  const Subject subject([&](Signals& signals) {
    const auto slowly = [](U64) { std::this_thread::sleep_for(1ms); };
    run_pipeline(group(2, 2), "Slow", slowly, [&](auto& worker, auto& input, auto& probe) {
      for (++signals.ready;;) {
        run_epoch(worker, input, probe);
      }
    });
  });
  subject.await_ready(2);
  GroupWatch watch("");
  const GroupSample sample = sample_until(watch, kLongPatience, [](const GroupSample& seen) {
    return named(seen, "Slow").time_share > 0 && named(seen, "Slow").records_per_s > 0 &&
           seen.workers[1].messages_per_s > 0;
  });
  CHECK(sample.workers[0].answered);
  CHECK(sample.workers[0].busy_share + sample.workers[1].busy_share > 0);
  CHECK(named(sample, "Slow").records_per_s <= 2000);  // Each worker sleeps for each record.
  CHECK(named(sample, "Input").records > 0);
}

TEST_CASE("what the budget does not cover is shown") {
  const Place place;
  const bool puts_off = GENERATE(false, true);
  const Subject subject([&](Signals& signals) {
    mr::execute(group(1), [&](mr::Worker& worker) {
      auto flow = worker.dataflow("burst", [&](mr::Scope<>& scope) {
        scope
            .source<U64>("Burst",
                         [sent = false](auto& capability, auto& out) mutable {
                           auto session = out.at(capability);
                           for (U64 i = 0; !sent && i < 131'072; ++i) {
                             session.give(i);
                           }
                           sent = true;
                         })
            .sink("Unread", [&](auto& in) {
              if (!puts_off) {
                in.activator().activate_after(1h);
              }
              ++signals.ready;
            });
      });
      sleep_for_ever(worker);
    });
  });
  subject.await_ready(1);
  const GroupSample sample = GroupWatch("").sample({}, kLongPatience).value();
  const mr::detail::Backlog backlog = named(sample, "Unread").backlog;
  CHECK(backlog.queued >= 1 << 20);
  CHECK(backlog.put_off == (puts_off ? backlog.queued : 0));
  CHECK((backlog.over_credit > 1 << 19) == !puts_off);
  CHECK(sample.workers[0].backlog.put_off == backlog.put_off);
  CHECK(sample.workers[0].used_bytes >= 1 << 20);
  CHECK(named(sample, "Burst").blocked_workers == (puts_off ? 0 : 1));
  REQUIRE(sample.holds.size() == 2);
  CHECK(sample.holds[0].kind ==
        (puts_off ? mr::Hold::Kind::capability : mr::Hold::Kind::backpressure));
  CHECK(sample.holds[1].kind == mr::Hold::Kind::messages);
}

TEST_CASE("watching neither makes up a stall nor hides one") {
  const Place place;
  mr::Config config = group(2, GENERATE(1, 2));
  config.spin = 0ns;
  Subject subject([&](Signals& signals) {
    std::atomic<U64>& last =
        *::new (::mmap(nullptr, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))
            std::atomic<U64>(~0ULL);
    const std::string error = error_of([&] {
      run_pipeline(config, "Work", kIgnore, [&](auto& worker, auto& input, auto& probe) {
        for (++signals.ready; input.time() < last;) {
          if (worker.index() == 0 && signals.stop && last == ~0ULL) {
            last = input.time() + 2;
          }
          run_epoch(worker, input, probe);
        }
        ++signals.ready;
        worker.run_until(probe, input.time() + 1);
      });
    });
    expect(signals.ready == 4 && error.find("this wait can never end") != std::string::npos);
  });
  subject.await_ready(2);
  GroupWatch watch("");
  for (int asked = 0; watch.sample({}, 0ms); ++asked) {
    subject.signals().stop = asked >= 100;
  }
  CHECK(subject.wait() == 0);
}

TEST_CASE("a report that does not fit says so and keeps its holds") {
  const Place place;
  const Subject subject([&](Signals& signals) {
    mr::execute(group(1), [&](mr::Worker& worker) {
      mr::Input<U64> input;
      auto flow = worker.dataflow(std::string(300, 'd'), [&](mr::Scope<>& scope) {
        const auto stream = scope.from(input);
        for (int i = 0; i < 2500; ++i) {
          stream.sink(std::string(300, 'n'), [](auto&) {});
        }
      });
      ++signals.ready;
      sleep_for_ever(worker);
    });
  });
  subject.await_ready(1);
  const GroupSample sample = GroupWatch("").sample({}, kLongPatience).value();
  CHECK(sample.workers[0].cut_short);
  CHECK(sample.operators.size() > 1000);
  CHECK(sample.operators.back().name == std::string(200, 'n'));
  CHECK(sample.holds.size() == 1);
}

TEST_CASE("a damaged report is read no further than it goes") {
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string bytes(random() % 400, '\0');
    for (char& byte : bytes) {
      byte = static_cast<char>(random() % 8 == 0 ? random() : 0);
    }
    std::size_t read = 0;
    for (const auto& entry : mr::detail::parse_entries(bytes)) {
      read +=
          64 + entry.dataflow.size() + entry.name.size() + entry.file.size() + entry.time.size();
    }
    REQUIRE(read <= bytes.size());
  }
}

TEST_CASE("a source's frontier has ended only when it has on all workers") {
  const Place place;
  const mr::Config config = each_group_of_several();
  const Subject subject([&](Signals& signals) {
    mr::Writer<U64> writer("s");
    writer.advance_to(7);
    mr::execute(config, [&](mr::Worker& worker) {
      mr::Input<U64> input;
      mr::Probe<> fed;
      mr::Probe<> subscribed;
      auto flow = worker.dataflow("live", [&](mr::Scope<>& scope) {
        scope.from(input).probe(fed);
        scope.subscribe<U64>("s").probe(subscribed);
      });
      worker.index() == 0 ? input.advance_to(3) : input.close();
      worker.run_until(fed, 3);
      worker.run_until(subscribed, 7);
      ++signals.ready;
      sleep_for_ever(worker);
    });
  });
  subject.await_ready(config.workers);
  GroupWatch watch("");
  for (int frame = 0; frame < 20; ++frame) {
    const GroupSample sample = watch.sample({}, kLongPatience).value();
    REQUIRE(sample.operators.size() == 2);
    CHECK(sample.operators[0].frontier == "[3]");
    CHECK(sample.operators[1].frontier == "[7]");
    CHECK(std::ranges::all_of(
        sample.holds, [](const mr::Hold& hold) { return hold.time == "3" || hold.time == "7"; }));
  }
}

}  // namespace watch_test
