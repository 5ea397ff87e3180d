// The example programs are killed at random moments, and resumed with random numbers of workers.
// MILLRACE_KILLS says how often each test kills.
#include "support/catch.hpp"
#include "support/shell.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>
#include <optional>
#include <random>
#include <thread>

namespace kill_test {

using namespace std::chrono_literals;
using support::says;
using Clock = std::chrono::steady_clock;

/// A command in the shell's folder, which is killed if the test leaves it running.
class Running {
 public:
  Running(const support::Shell& shell, const std::string& command) : pid_(::fork()) {
    if (pid_ == 0) {
      ::close_range(3, ~0U, 0);
      ::execl("/bin/sh", "sh", "-c", shell.within("exec " + command).c_str(), nullptr);
      ::_exit(127);
    }
  }
  Running(const Running&) = delete;
  ~Running() { end_with(SIGKILL); }

  /// Its status, if it has ended by then.
  std::optional<int> wait_for(Clock::duration time) {
    for (const auto deadline = Clock::now() + time; !status_; std::this_thread::sleep_for(200us)) {
      if (int status = 0; ::waitpid(pid_, &status, WNOHANG) == pid_) {
        status_ = status;
      } else if (Clock::now() >= deadline) {
        break;
      }
    }
    return status_;
  }
  int end_with(int signal) {
    if (!status_) {
      ::kill(pid_, signal);
    }
    return wait_for(1h).value_or(0);
  }

 private:
  pid_t pid_;
  std::optional<int> status_;
};

class Dice {
 public:
  std::uint64_t below(std::uint64_t limit) { return random_() % limit; }
  std::string flags() {
    const std::uint64_t workers = 1 + below(4);
    return fmt::format("--checkpoint saved --checkpoint-every {}ms --workers {} --processes {}",
                       below(3) * 4, workers, 1 + below(2) * below(workers));
  }

 private:
  std::mt19937_64 random_{std::random_device{}()};
};

int kills_wanted(int usual) {
  const char* const text = std::getenv("MILLRACE_KILLS");
  return text != nullptr ? static_cast<int>(std::strtol(text, nullptr, 10)) : usual;
}

void check_kills(const support::Shell& shell, const std::string& command, int kills) {
  const auto start = Clock::now();
  const support::Outcome expected = shell.run(command);
  const Clock::duration whole = Clock::now() - start;
  REQUIRE(expected.status == 0);
  REQUIRE(!expected.out.empty());
  Dice dice;
  while (kills > 0) {
    shell.run("rm -rf saved");
    for (Clock::duration most = whole / 3;; most += most / 8) {
      const std::string line = fmt::format("{} {} >out 2>err", command, dice.flags());
      Running program(shell, line);
      const auto moment = kills > 0 ? Clock::duration(dice.below(most.count())) : 1h;
      const int signal = dice.below(8) == 0 ? SIGTERM : SIGKILL;
      kills -= program.wait_for(moment) ? 0 : 1;
      const int status = program.end_with(signal);
      if (WIFEXITED(status)) {
        INFO(line << '\n' << shell.read("err"));
        REQUIRE(status == 0);
        break;
      }
      REQUIRE(WTERMSIG(status) == signal);
    }
    INFO(command);
    REQUIRE((shell.read("out") == expected.out));
  }
}

TEST_CASE("wordcount prints the same however often it is killed") {
  const support::Shell shell;
  Dice dice;
  std::string text;
  while (text.size() < 12'000'000) {
    text.append(std::to_string(dice.below(1 + dice.below(30'000))))
        .push_back(dice.below(9) != 0 ? ' ' : '\n');
  }
  shell.write("large", text);
  shell.write("small", text.substr(0, 70'000));
  check_kills(shell, "wordcount small large", kills_wanted(15));
}

TEST_CASE("NEXMark's queries give the same however often they are killed") {
  const support::Shell shell;
  // The others have no state, write files of their own, or go by the clock.
  const std::array queries{3, 4, 5, 6, 7, 8, 9, 11, 13, 15, 16, 17, 18, 19, 20};
  for (const int query : queries) {
    check_kills(shell, fmt::format("nexmark --print --events 60000 --query {}", query),
                (kills_wanted(30) - 1) / static_cast<int>(queries.size()) + 1);
  }
}

std::string readings(int seconds) {
  std::string text;
  for (int second = 0; second < seconds; ++second) {
    for (int reading = 0; reading <= second % 7; ++reading) {
      text += fmt::format("{} s{} {}\n", second, (second + reading) % 5, second * reading % 1000);
    }
  }
  return text;
}

TEST_CASE("the pipeline writes the same however often each stage is killed") {
  const support::Shell shell;
  shell.write("in", readings(40'000));
  const std::string env = "env MILLRACE_SHM_DIR=$PWD/shm ";
  const support::Outcome expected =
      shell.run("mkdir shm; " + env + "pipeline_parse <in & " + env + "pipeline_aggregate & " +
                env + "pipeline_print; wait");
  REQUIRE(!expected.out.empty());
  Dice dice;
  const auto start = [&](std::size_t stage) {
    const std::array<std::string, 3> commands{
        "pipeline_parse <in", "pipeline_aggregate " + dice.flags(), "pipeline_print totals out"};
    return std::make_unique<Running>(shell,
                                     fmt::format("{}{} 2>err{}", env, commands[stage], stage));
  };
  for (int kills = kills_wanted(30); kills > 0;) {
    shell.run("rm -rf saved shm/* out out.done");
    std::array stages{start(0), start(1), start(2)};
    while (stages[2]->wait_for(std::chrono::microseconds(dice.below(60'000))) != 0) {
      if (const std::size_t stage = dice.below(3); kills > 0 && !stages[stage]->wait_for({})) {
        stages[stage]->end_with(stage == 1 && dice.below(4) == 0 ? SIGTERM : SIGKILL);
        --kills;
      }
      // As a service manager would. The aggregate fails when the parser has died.
      for (std::size_t stage = 0; stage < 3; ++stage) {
        const int status = stages[stage]->wait_for({}).value_or(0);
        const std::string error = shell.read(fmt::format("err{}", stage));
        if (status != 0 && WIFEXITED(status)) {
          REQUIRE_THAT(error, says("lost a publisher") || says("has ended and is not yet read"));
        }
        if (status != 0) {
          stages[stage] = start(stage);
        }
      }
    }
    REQUIRE((shell.read("out") == expected.out));
  }
}

TEST_CASE(
    "SIGTERM takes a checkpoint that keeps the open window and only one program has its folder") {
  const support::Shell shell;
  const std::string env = "env MILLRACE_SHM_DIR=$PWD ";
  const std::string aggregate = env + "pipeline_aggregate --checkpoint saved --checkpoint-every 1h";
  shell.run("mkfifo in");
  Running print(shell, env + "pipeline_print >out");
  Running parse(shell, env + "pipeline_parse <in");
  std::ofstream in(shell.folder() / "in");
  const auto feed = [&](int first, int end) {
    for (int second = first; second < end; ++second) {
      in << second << " east 1\n" << std::flush;
    }
  };
  feed(0, 91);
  Running first(shell, aggregate + " --workers 2 --processes 2 2>err");
  while (shell.run(env + "millrace ls | grep -E '^readings .* 90 '").status != 0 ||
         shell.run(env + "millrace ls | grep -E '^totals .*live'").status != 0) {
  }
  CHECK_THAT(shell.run(aggregate).err, says("another program uses the checkpoint folder saved"));
  const int status = first.end_with(SIGTERM);
  CHECK((WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM));
  CHECK_THAT(shell.read("err"), says("stopped on request, at checkpoint 2"));
  CHECK_THAT(shell.run("millrace checkpoint saved").out, says("checkpoint 2 of \"aggregate\"") &&
                                                             says("2 workers, unfinished") &&
                                                             says("WindowReduce"));
  feed(91, 120);
  in.close();
  CHECK(shell.run(aggregate + " --workers 3").status == 0);
  CHECK(print.wait_for(1h) == 0);
  CHECK(shell.read("out") == "0 east 60\n60 east 60\n");
  CHECK(shell.run("echo >saved/dataflow-1-1/checkpoint-99; millrace checkpoint saved").status == 1);
}

}  // namespace kill_test
