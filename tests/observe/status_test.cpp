#include "observe/subject.hpp"
#include "status/status_segment.hpp"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <list>

namespace status_test {
using namespace observe;
using mr::detail::list_groups;

void run_briefly(const mr::Config& config) { run_pipeline(config, "Work", kIgnore, run_epoch); }

/// From now on this thread finds every file system full. False if the system has no seccomp.
bool fill_file_systems() {
  std::array<sock_filter, 4> filter{{{BPF_LD | BPF_W | BPF_ABS, 0, 0, offsetof(seccomp_data, nr)},
                                     {BPF_JMP | BPF_JEQ | BPF_K, 0, 1, SYS_fallocate},
                                     {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ERRNO | ENOSPC},
                                     {BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW}}};
  const sock_fprog program{filter.size(), filter.data()};
  return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

template <class T>
void overwrite(const std::string& path, std::size_t offset, T value) {
  std::fstream(path, std::ios::in | std::ios::out)
      .seekp(static_cast<std::streamoff>(offset))
      .write(reinterpret_cast<const char*>(&value), sizeof(value));
}

TEST_CASE("a status segment is private and reserved and gone after any orderly end") {
  const Place place;
  const mr::Config config = group(2, GENERATE(1, 2));
  const bool throws = GENERATE(false, true);
  const mode_t mask = ::umask(0);
  const std::string error = error_of([&] {
    run_pipeline(config, "Work", kIgnore, [&](auto&, auto&, auto&) {
      const std::vector<GroupInfo> groups = list_groups();
      expect(groups.size() == 1 && groups[0].state == GroupInfo::State::running);
      expect(groups[0].workers == 2 && groups[0].processes == config.processes);
      struct stat file{};
      expect(::stat(place.segment(groups[0].name).c_str(), &file) == 0);
      expect((file.st_mode & 0777) == 0600);
      expect(file.st_size == 768 && file.st_blocks * 512 >= file.st_size);
      if (throws) {
        throw std::runtime_error("on purpose");
      }
    });
  });
  ::umask(mask);
  CHECK(error.ends_with("on purpose") == throws);
  CHECK(error.empty() != throws);
  CHECK(place.clean());
}

TEST_CASE("the largest groups fit 64 MB of shared memory with all their reports") {
  const Place place;
  mr::Plan plan;
  for (const std::size_t workers = GENERATE(384, 1024); plan.workers.size() < workers;) {
    plan.workers.push_back({plan.workers.size()});
  }
  const mr::detail::StatusSegment status({}, plan, false);
  CHECK(std::filesystem::file_size(place.segment(status.name())) ==
        256 * (1 + plan.workers.size()));
  CHECK(status.notes_at(plan.workers.size()) < 34'000'000);
  CHECK(status.report_bytes() > 30'000);
}

/// What a short run prints. It must succeed.
std::string warnings_of(const Place& place, const mr::Config& config, bool when_full) {
  Subject subject([&](Signals&) {
    expect(std::freopen(place.path("err").c_str(), "w", stderr) != nullptr);
    expect(!when_full || fill_file_systems());
    run_briefly(config);
    std::fflush(stderr);
  });
  CHECK(subject.wait() == 0);
  return place.read("err");
}

TEST_CASE("with too little shared memory a program warns of the bytes needed and free and runs") {
  if (Subject([](Signals&) { expect(fill_file_systems()); }).wait() != 0) {
    return skip("this system has no seccomp");
  }
  const Place place;
  mr::Config config = group(2);
  CHECK_THAT(warnings_of(place, config, true),
             says("needs 768 bytes of shared memory") && says(" bytes free"));
  config.status = false;
  CHECK_THAT(warnings_of(place, config, true), !says("status"));
  CHECK(place.clean());
}

TEST_CASE("with no folder for segments a program warns and runs") {
  const Place place;
  ::setenv("MILLRACE_SHM_DIR", place.path("missing").c_str(), 1);
  CHECK_THAT(warnings_of(place, each_group(), false),
             says("without a status segment") && says("MILLRACE_SHM_DIR"));
}

TEST_CASE("the next run collects a killed group and spares a stopped one") {
  const Place place;
  const mr::Config config = group(2, GENERATE(1, 2));
  Subject killed([&](Signals& signals) { run_sleepers(config, signals); });
  const Subject stopped([&](Signals& signals) { run_sleepers(config, signals); });
  killed.await_ready(2);
  stopped.await_ready(2);
  stopped.send(SIGSTOP);
  killed.kill();
  wait_until([] {
    return std::ranges::count(list_groups(), GroupInfo::State::dead, &GroupInfo::state) == 1;
  });
  run_briefly(group(1));
  const std::vector<GroupInfo> left = list_groups();
  REQUIRE(left.size() == 1);
  CHECK(std::to_string(left[0].pid) == stopped.pid());
  CHECK(left[0].state == GroupInfo::State::running);
}

TEST_CASE("hundreds of short runs at once keep their own segments and leave none") {
  const Place place;
  const int runs = kSanitized ? 10 : 50;
  std::list<Subject> subjects;
  for (int i = 0; i < 4; ++i) {
    subjects.emplace_back([&](Signals& signals) {
      const auto pid = static_cast<std::uint32_t>(::getpid());
      for (int run = 0; run < runs; ++run) {
        mr::Config config = group(2, 1 + run % 2);
        config.warnings = false;
        config.spin = 0ns;
        run_pipeline(config, "Work", kIgnore, [&](auto&, auto&, auto&) {
          const std::vector<GroupInfo> groups = list_groups();
          expect(std::ranges::count(groups, pid, &GroupInfo::pid) == 1);
          expect(std::ranges::count(groups, GroupInfo::State::dead, &GroupInfo::state) == 0);
        });
      }
      ++signals.ready;
    });
  }
  for (Subject& subject : subjects) {
    CHECK(subject.wait() == 0);
  }
  CHECK(place.clean());
}

TEST_CASE("two groups of one process get a name each") {
  const Place place;
  mr::Plan plan;
  plan.workers.emplace_back();
  const mr::detail::StatusSegment first({}, plan, false);
  const mr::detail::StatusSegment second({}, plan, false);
  CHECK(second.name() == first.name() + ".2");
  CHECK_THROWS_WITH(GroupWatch(""), says("several groups") && says(second.name()));
  CHECK(GroupWatch(first.name()).info().name == first.name());
  CHECK_THROWS_WITH(GroupWatch("other"), says("no group 'other'"));
}

TEST_CASE("a live segment of another version or with wrong sizes is refused and kept") {
  using mr::detail::StatusHeader;
  const Place place;
  mr::Plan plan;
  plan.workers.emplace_back();
  const mr::detail::StatusSegment status({}, plan, false);
  const auto [offset, message] = GENERATE(table<std::size_t, std::string>(
      {{offsetof(StatusHeader, version), "of version 999, and this command reads version 1"},
       {offsetof(StatusHeader, magic), "damaged"},
       {offsetof(StatusHeader, workers), "damaged"},
       {offsetof(StatusHeader, processes), "damaged"}}));
  overwrite(place.segment(status.name()), offset, std::uint32_t{999});
  CHECK_THROWS_WITH(GroupWatch(""), says(message));
  CHECK(mr::detail::collect_dead_groups().empty());
  CHECK(list_groups().at(0).state == GroupInfo::State::unreadable);
}

TEST_CASE("a program warns when it pins to CPUs that a live group holds") {
  const Place place;
  ::unsetenv("MILLRACE_SHARE_CPUS");
  const auto warnings_of = [&](const mr::Config& config) {
    Subject([&](Signals&) {
      ::dup2(::creat(place.path("err").c_str(), 0600), STDERR_FILENO);
      run_briefly(config);
    }).wait();
    return place.read("err");
  };
  Subject holder([&](Signals& signals) { run_sleepers(group(1), signals); });
  holder.await_ready(1);
  const GroupInfo held = list_groups().at(0);
  REQUIRE(held.cpus.size() == 1);
  mr::Config same_cpu = group(1);
  same_cpu.placement = {.policy = mr::Placement::Policy::list, .cpus = held.cpus};
  CHECK_THAT(warnings_of(same_cpu),
             says("group " + held.name + " is also pinned to CPU " + std::to_string(held.cpus[0])));

  mr::Config elsewhere = group(1);
  elsewhere.placement.policy = mr::Placement::Policy::none;
  CHECK_THAT(warnings_of(elsewhere), !says("also pinned"));
  mr::Plan other_cpu;
  other_cpu.workers.push_back({.cpu = held.cpus[0] + 1});
  CHECK(mr::detail::cpu_overlap_warnings(other_cpu, "").empty());
  holder.kill();
  CHECK_THAT(warnings_of(same_cpu), !says("also pinned"));
}

}  // namespace status_test
