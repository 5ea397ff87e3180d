#include "observe/subject.hpp"

#include <list>
#include <set>

namespace cpu_claims_test {
using namespace observe;

/// The CPU of a program with one worker.
int cpu_of(const mr::Config& config) {
  return mr::execute(config, [](mr::Fabric&) { return ::sched_getcpu(); })[0];
}

TEST_CASE("programs that start together take different cores while there are enough") {
  const Place place;
  ::unsetenv("MILLRACE_SHARE_CPUS");
  const mr::Topology topology = mr::Topology::local();
  const mr::Plan alone = mr::plan(topology, {});
  if (alone.workers.size() < 2 || alone.workers[0].cpu < 0) {
    return skip("this needs two cores to pin to");
  }
  std::list<Subject> programs;
  while (programs.size() < std::min<std::size_t>(alone.workers.size(), 4)) {
    programs.emplace_back([](Signals& signals) { run_sleepers(group(1), signals); });
  }
  for (const Subject& program : programs) {
    program.await_ready(1);
  }
  std::set<int> cores;
  int freed = -1;
  for (const GroupInfo& info : mr::detail::list_groups()) {
    cores.insert(topology.cpu(info.cpus.at(0))->core);
    freed = std::to_string(info.pid) == programs.back().pid() ? info.cpus[0] : freed;
  }
  CHECK(cores.size() == programs.size());

  // A program that dies gives up its core, and so does one that returns.
  programs.pop_back();
  CHECK(cpu_of(group(1)) == freed);
  CHECK(cpu_of(group(1)) == freed);
  ::setenv("MILLRACE_SHARE_CPUS", "1", 1);
  CHECK(cpu_of(group(1)) == alone.workers[0].cpu);
}

}  // namespace cpu_claims_test
