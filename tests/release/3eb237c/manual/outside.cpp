// The excerpts in capture.md and pipelines.md, and the live source in sources.md.
#include "manual.hpp"

#include <unistd.h>
#include <array>
#include <csignal>

namespace outside {

mr::Config group(std::size_t workers) {
  mr::Config config;
  config.workers = workers;
  return config;
}

void capture_words(const mr::Config& config) {
  const std::string folder = config.arguments.at(0);
  mr::execute(group(3), [&](mr::Worker& worker) {
    mr::Input<std::string> words;
    auto flow = worker.dataflow("record", [&](mr::Scope<>& scope) {
      scope.from(words).capture(folder);  // Writes part-0.mrc, part-1.mrc and part-2.mrc.
    });
    words.send("flat");
  });

  const auto letters = mr::execute(group(2), [&](mr::Worker& worker) {
    std::size_t count = 0;
    auto flow = worker.dataflow("replay", [&](mr::Scope<>& scope) {
      scope.replay<std::string>(folder).inspect([&](auto word) { count += word.size(); });
    });
    flow.wait();
    return count;
  });
  std::cout << words(letters.at(0), letters.at(1)) << '\n';
}

using Line = std::array<U64, 8>;

void echo(const mr::Config&) {
  const auto spin = 20us;
  mr::Reader<Line> in("ping", {.spin = spin});
  mr::Writer<Line> out("pong");
  while (const auto lines = in.receive()) {
    out.loan()[0] = lines[0];
    out.send();
  }
}

void call(const mr::Config&) {
  mr::Writer<Line> out("ping");
  mr::Reader<Line> in("pong");
  for (U64 round = 0; round < 5; ++round) {
    Line line{};
    std::iota(line.begin(), line.end(), 10 * round);
    out.send(line);
    const Line answer = in.receive()[0];
    std::cout << words(answer.front(), answer.back()) << '\n';
  }
  out.close();
  std::cout << (in.receive() ? "more" : "ended") << '\n';
}

struct Folder {
  std::string path(const std::string& file) const { return name + '/' + file; }
  std::string name;
};

// Copies a pipe that never ends, and sends itself SIGTERM after the second line.
void live_copy(const mr::Config& config) {
  const mr::TextFiles files({config.arguments.at(0)});
  const Folder scratch{config.arguments.at(1)};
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
      worker.run_until([&] { return lines == 2; });
      ::kill(parent, SIGTERM);
    }
  });
  std::cout << (stop.requested() ? "stopped on request" : "ended") << '\n';
}

const Program programs[] = {
    {"capture-words", capture_words}, {"echo", echo}, {"call", call}, {"live-copy", live_copy}};

}  // namespace outside
