#include "scratch.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <csignal>
#include <thread>

namespace live_test {
using namespace support;
using namespace std::chrono_literals;
using TimedLines = std::vector<std::pair<mr::Epoch, std::string>>;

TEST_CASE("time advances while a socket is silent and its lines come at later epochs") {
  const mr::Config config = each_group();
  Pipe sockets;
  sockets.close(0);
  sockets.close(1);
  REQUIRE(::socketpair(AF_UNIX, SOCK_STREAM, 0, sockets.ends) == 0);
  const mr::TextFiles files({sockets.path(0)});
  const auto seen = merged(mr::execute(config, [&](mr::Worker& worker) {
    TimedLines lines;
    mr::Probe<> probe;
    auto flow = worker.dataflow("live", [&](mr::Scope<>& scope) {
      scope.read_live_lines(files, {.tick = 1ms}).collect(lines).probe(probe);
    });
    worker.run_until(probe, 5);
    if (worker.index() == 0) {
      sockets.write("first\nsec");
      worker.run_until([&] { return lines.size() == 1; });
      worker.run_until(probe, lines[0].first + 3);
      sockets.write("ond\n");
      ::shutdown(sockets.ends[1], SHUT_WR);
    }
    flow.wait();
    return lines;
  }));
  REQUIRE(seen.size() == 2);
  CHECK(seen[0].second == "first");
  CHECK(seen[1].second == "second");
  CHECK(seen[0].first >= 5);
  CHECK(seen[1].first >= seen[0].first + 3);
}

TEST_CASE("a source at its cap opens no epoch and reads nothing until one completes") {
  Pipe pipe;
  const mr::TextFiles files({pipe.path(0)});
  const auto seen = mr::execute(group(1), [&](mr::Worker& worker) {
    Strings lines;
    mr::Input<std::string> brake;
    mr::Probe<> source;
    mr::Probe<> end;
    auto flow = worker.dataflow("capped", [&](mr::Scope<>& scope) {
      scope.read_live_lines(files, {.tick = 1ms, .probe = end, .max_open_epochs = 3})
          .collect(lines)
          .probe(source)
          .concat(scope.from(brake))
          .probe(end);
    });
    for (int opened = 1; opened < 3; ++opened) {
      worker.run_until(source, source.frontier()[0] + 1);
    }
    const auto pause = [&] { worker.run_until([] { return false; }, mr::Clock::now() + 20ms); };
    pause();
    const mr::Epoch last = source.frontier()[0];
    pipe.write("held\n");
    pause();
    expect(source.frontier()[0] == last && lines.empty());
    brake.close();
    worker.run_until(end, last + 5);
    pipe.close(1);
    flow.wait();
    return lines;
  });
  CHECK(seen[0] == Strings{"held"});
}

// ThreadSanitizer holds a signal back from a thread that sleeps on a futex.
#ifndef __SANITIZE_THREAD__
TEST_CASE("SIGTERM to the parent drains what the pipe holds into the file") {
  const mr::Config config = each_group();
  const Scratch scratch;
  const Pipe pipe;
  const mr::TextFiles files({pipe.path(0)});
  const mr::StopSignal stop;
  const pid_t parent = ::getpid();
  mr::execute(config, [&](mr::Worker& worker) {
    std::size_t lines = 0;
    auto flow = worker.dataflow("copy", [&](mr::Scope<>& scope) {
      scope.read_live_lines(files, {.tick = 1h, .stop = stop})
          .inspect([&](std::string_view) { ++lines; })
          .write_lines(scratch.path("out"));
    });
    if (worker.index() == 0) {
      pipe.write("one\n");
      worker.run_until([&] { return lines == 1; });
      pipe.write("two\nhalf a li");
      ::kill(parent, SIGTERM);
    }
  });
  CHECK(stop.requested());
  CHECK(scratch.read("out") == "one\ntwo\n");
}
#endif

TEST_CASE("a request to stop wakes an idle source and the handlers are restored") {
  const Pipe pipe;
  const mr::TextFiles files({pipe.path(0)});
  const auto handler = [] {
    struct sigaction action{};
    ::sigaction(SIGTERM, nullptr, &action);
    return action.sa_handler;
  };
  const auto before = handler();
  {
    const mr::StopSignal stop;
    CHECK_FALSE(stop.requested());
    const std::jthread later([] {
      std::this_thread::sleep_for(50ms);
      mr::StopSignal().request();
    });
    CHECK(mr::collect(group(2), [&](mr::Scope<>& scope) {
            return scope.read_live_lines(files, {.tick = 1h, .stop = stop});
          }).empty());
    CHECK((handler() != before));
  }
  CHECK((handler() == before));
  CHECK_FALSE(mr::StopSignal().requested());
}

TEST_CASE("a signal long after the request to stop kills the program") {
  const pid_t child = ::fork();
  if (child == 0) {
    const mr::StopSignal stop;
    stop.request();
    std::this_thread::sleep_for(1010ms);
    std::raise(SIGTERM);
    std::this_thread::sleep_for(10s);
    ::_exit(0);
  }
  int status = 0;
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK(WIFSIGNALED(status));
}

mr::Stream<std::string> numerals(mr::Scope<>& scope, U64 count) {
  return scope.range(0, count).map([](U64 n) { return std::to_string(1'000'000 + n); });
}

void write_numerals(const mr::Config& config, U64 count, const std::string& path) {
  mr::collect(config, [&](mr::Scope<>& scope) { return numerals(scope, count).write_lines(path); });
}

TEST_CASE("all workers' lines are in the file when their time passes the probe") {
  const mr::Config config = each_group();
  const Scratch scratch;
  scratch.write("out", "what was there before");
  mr::execute(config, [&](mr::Worker& worker) {
    mr::Input<std::string> open;
    mr::Probe<> probe;
    auto flow = worker.dataflow("write", [&](mr::Scope<>& scope) {
      numerals(scope, 20'000)
          .concat(scope.from(open))
          .write_lines(scratch.path("out"))
          .probe(probe);
    });
    open.advance_to(1);
    worker.run_until(probe, 1);
    expect(scratch.read("out").size() == 160'000);
  });
  std::istringstream in(scratch.read("out"));
  std::vector<U64> expected(20'000);
  std::iota(expected.begin(), expected.end(), 1'000'000);
  CHECK((merged<U64>({{std::istream_iterator<U64>(in), {}}}) == expected));
}

TEST_CASE("a pipe that nobody reads holds up the stream but not the worker") {
  Pipe pipe;
  std::size_t received = 0;
  mr::execute(group(1), [&](mr::Worker& worker) {
    U64 made = 0;
    std::jthread reader;
    auto flow = worker.dataflow("write", [&](mr::Scope<>& scope) {
      numerals(scope, 200'000).inspect([&](std::string_view) { ++made; }).write_lines(pipe.path(1));
    });
    pipe.close(1);
    while (worker.step()) {
    }
    expect(made > 0 && made < 150'000);
    reader = std::jthread([&] {
      std::array<char, 4096> block;
      for (ssize_t got = 0; (got = ::read(pipe.ends[0], block.data(), block.size())) > 0;) {
        received += static_cast<std::size_t>(got);
      }
    });
  });
  CHECK(received == 1'600'000);
}

TEST_CASE("a named pipe is written once it has a reader") {
  const Scratch scratch;
  REQUIRE(::mkfifo(scratch.path("pipe").c_str(), 0600) == 0);
  std::string text;
  std::jthread reader([&] {
    std::this_thread::sleep_for(50ms);
    text = scratch.read("pipe");
  });
  write_numerals(group(1), 2, scratch.path("pipe"));
  reader.join();
  CHECK(text == "1000000\n1000001\n");
}

TEST_CASE("a failed write is an error that names the file and the cause") {
  const mr::Config config = each_group();
  const Scratch scratch;
  const auto failure = [&](const std::string& path) {
    return error_of([&] { write_numerals(config, 1, path); });
  };
  CHECK_THAT(failure("/dev/full"), says("cannot write /dev/full: No space left"));
  CHECK_THAT(failure(scratch.path("no/folder")), says("no/folder: No such file"));
  Pipe pipe;
  CHECK_THAT(failure(pipe.path(0)), says("only for reading"));
  pipe.close(0);
  CHECK_THAT(failure(pipe.path(1)), says("Broken pipe"));
}

}  // namespace live_test
