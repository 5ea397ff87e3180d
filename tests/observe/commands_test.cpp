#include "observe/subject.hpp"

#include <fcntl.h>
#include <termios.h>

#ifdef MILLRACE_HAS_COMMAND
namespace commands_test {
using namespace observe;

/// What Python prints for `expression`, where `j` is the command's JSON.
std::string from_json(const Place& place, const std::string& command,
                      const std::string& expression) {
  return place
      .run(command + " --json | python3 -X utf8 -c \"import json, sys; j = json.load(sys.stdin); " +
           "print(" + expression + ", end='')\"")
      .out;
}

TEST_CASE("ls and top and explain show a sleeping program") {
  const Place place;
  const Subject subject([](Signals& signals) { run_sleepers(group(3, 2), signals, kAwkwardName); });
  subject.await_ready(3);
  const std::string name = "test_observe-" + subject.pid();
  CHECK_THAT(place.run("millrace ls").out, says(name + "  running"));
  CHECK(from_json(place, "millrace ls", "[(g['name'], g['workers']) for g in j['groups']]") ==
        "[('" + name + "', 3)]");

  const Outcome top = place.run("millrace top --interval 0.01 --wait 100");
  CHECK_THAT(top.out, says("3 workers in 2 processes") && says(kAwkwardShown) && says("[3]") &&
                          says("OVER CREDIT") && !says("\x1b"));
  CHECK(from_json(place, "millrace top test_observe --interval 0.01 --wait 100",
                  "len(j['workers']), len(j['processes']), j['operators'][-1]['name'], "
                  "j['operators'][-1]['records']") == "3 2 " + kAwkwardShown + " 9");
  CHECK(place.run("millrace top --interval 0.01 -n 3 --json | wc -l").out == "3\n");

  CHECK_THAT(place.run("millrace explain --wait 100 " + name).out,
             says("time 3 is held by a capability of \"Input\" (subject.hpp:") &&
                 says("in dataflow \"pipeline\" on worker 2\n"));
  CHECK(from_json(place, "millrace explain --wait 100 " + subject.pid(),
                  "[(h['kind'], h['time'], h['worker']) for h in j['holds']]") ==
        "[('capability', '3', 2)]");
}

TEST_CASE("q leaves top at once and the terminal is left as it was, also by Ctrl-C") {
  const Place place;
  const Subject subject([](Signals& signals) { run_sleepers(group(1), signals); });
  subject.await_ready(1);
  const char key = GENERATE('q', '\x03');
  const int keyboard = ::posix_openpt(O_RDWR | O_NOCTTY);
  REQUIRE((keyboard >= 0 && ::unlockpt(keyboard) == 0));
  const auto echoes = [&] {
    termios settings{};
    return ::tcgetattr(keyboard, &settings) == 0 && (settings.c_lflag & ECHO) != 0;
  };
  const auto command = std::filesystem::read_symlink("/proc/self/exe").replace_filename("millrace");
  Subject top([&](Signals&) {
    ::setsid();
    std::signal(SIGINT, SIG_DFL);
    const int terminal = ::open(::ptsname(keyboard), O_RDWR);
    ::dup2(terminal, STDIN_FILENO);
    ::dup2(terminal, STDOUT_FILENO);
    ::execl(command.c_str(), "millrace", "top", "--interval", "3600", nullptr);
  });
  wait_until([&] { return !echoes(); });
  const std::array keys{'x', key};
  REQUIRE(::write(keyboard, keys.data(), keys.size()) == 2);
  CHECK(top.wait() == (key == 'q' ? 0 : SIGINT));
  CHECK(echoes());
  ::close(keyboard);
}

TEST_CASE("top counts keys and late records and prints them for Prometheus") {
  const Place place;
  const Subject subject([](Signals& signals) {
    mr::execute(group(2), [&](mr::Worker& worker) {
      mr::Input<U64> input;
      mr::Probe<> probe;
      auto flow = worker.dataflow(kAwkwardName, [&](mr::Scope<>& scope) {
        const auto [on_time, late] = scope.from(input).watermark(kItself, 0);
        on_time.by_key().running().count().probe(probe);
      });
      input.send_all(std::array<U64, 5>{7, 8, 1, 2, 9});
      worker.run_until(probe, 1);
      ++signals.ready;
      sleep_for_ever(worker);
    });
  });
  subject.await_ready(2);
  const std::string top = "millrace top --interval 0.01 --wait 100";
  CHECK_THAT(place.run(top).out, says("KEYS") && says("LATE"));
  CHECK(from_json(place, top,
                  "[sum(o[key] for o in j['operators']) for key in ('late_records', "
                  "'state_entries')]") == "[4, 3]");
  const std::string metrics = place.run(top + " --prometheus").out;
  CHECK_THAT(metrics,
             says("# TYPE millrace_operator_late_records_total counter\n") &&
                 says("dataflow=\"a\\\"b\\\\N&lt;?[2J??\xc3\xa9\",operator=\"Watermark\""));
  CHECK_THAT(place.run(top + " --prometheus | grep 'late_records_total{.*Watermark'").out,
             Catch::EndsWith("} 4\n"));
  CHECK(place.run(top + " --prometheus --json").status == 2);
}

TEST_CASE("top and explain name the operator that a program is stuck in") {
  const Place place;
  const Subject subject([](Signals& signals) { run_stuck(group(1), signals, kAwkwardName); });
  subject.await_ready(1);
  GroupWatch watch("");
  wait_until([&] { return watch.sample({}, 1ms)->workers[0].in_operator.has_value(); });
  CHECK_THAT(place.run("millrace top --interval 0.01 --wait 0.01").out,
             says("stuck in " + kAwkwardShown) && says("100%"));
  CHECK_THAT(place.run("millrace explain --wait 0.01").out,
             says("worker 0: no answer: stuck in \"" + kAwkwardShown + "\" (subject.hpp:") &&
                 !says("nothing holds"));
}

TEST_CASE("ls and top show named streams with their lag") {
  const Place place;
  const Subject subject([](Signals& signals) { run_sleepers(group(1), signals); });
  subject.await_ready(1);
  mr::Writer<U64> writer("numbers");
  writer.send(7);
  writer.send(8);
  CHECK_THAT(place.run("millrace ls").out, says("numbers") && says("2 batches"));
  CHECK_THAT(place.run("millrace top --interval 0.01").out, says("numbers") && says("2 batches"));
  CHECK(from_json(place, "millrace ls", "[(s['name'], s['lag_batches']) for s in j['streams']]") ==
        "[('numbers', 2)]");
}

TEST_CASE("gc removes a killed group and spares a running one") {
  const Place place;
  Subject killed([](Signals& signals) { run_sleepers(group(1), signals); });
  killed.await_ready(1);  // Or the next may collect its new segment, and it takes another name.
  const Subject running([](Signals& signals) { run_sleepers(group(1), signals); });
  running.await_ready(1);
  CHECK(place.run("millrace gc").out.empty());
  const std::string name = "test_observe-" + killed.pid();
  killed.kill();
  CHECK(place.run("millrace gc").out == "removed group " + name + "\n");
  CHECK(from_json(place, "millrace ls", "[g['name'] for g in j['groups']]") ==
        "['test_observe-" + running.pid() + "']");
}

TEST_CASE("the commands say when there is nothing to look at") {
  const Place place;
  CHECK(place.run("millrace ls").status == 0);
  CHECK(from_json(place, "millrace ls", "j['groups']") == "[]");
  const Outcome top = place.run("millrace top");
  CHECK(top.status == 1);
  CHECK_THAT(top.err, says("no group of this user is running"));
  CHECK(place.run("millrace top --interval 0").status == 2);

  Subject subject([](Signals& signals) { run_sleepers(group(1), signals); });
  subject.await_ready(1);
  const std::string name = "test_observe-" + subject.pid();
  subject.kill();
  CHECK_THAT(place.run("millrace ls").out, says(name + "  dead"));
  CHECK_THAT(place.run("millrace explain " + name).err, says("has died"));
}

}  // namespace commands_test
#endif
