// The bandwidth of the whole machine at once, and of whole sockets.
#include <future>

#include "numa_bench/measure/buffers.hpp"

namespace millrace::cli::numa_bench {
namespace {

// A buffer on each node, which all nodes fill at once; or else one over all of them, under -1.
std::map<int, NodeMemory> allocate_buffers(const Bench& bench, bool interleaved) {
  const std::vector<int>& nodes = bench.schedule.machine_nodes;
  const std::size_t bytes = bench.schedule.machine_bytes;
  std::map<int, NodeMemory> buffers;
  if (interleaved) {
    buffers.try_emplace(-1, bench.topology, nodes, bytes * nodes.size());
    return buffers;
  }
  std::map<int, std::future<NodeMemory>> coming;
  for (const int node : nodes) {
    coming[node] = std::async(std::launch::async,
                              [&, node] { return NodeMemory(bench.topology, {node}, bytes); });
  }
  for (auto& [node, buffer] : coming) buffers.emplace(node, buffer.get());
  return buffers;
}

}  // namespace

void measure_machine(Bench& bench) {
  std::map<int, NodeMemory> buffers;
  bench.work_through("the whole machine", bench.schedule.machine, [&](const MachineTrial& trial) {
    if (const int first = trial.cpus.begin()->first; !buffers.contains(first)) {
      buffers.clear();  // There may not be room for both kinds.
      buffers = allocate_buffers(bench, first < 0);
    }
    std::vector<Party> parties;
    std::vector<int> cpus;
    for (const auto& [node, own] : trial.cpus) {
      parties.push_back({&buffers.at(node), own});
      cpus.insert(cpus.end(), own.begin(), own.end());
    }
    bench.record(machine_bandwidth, cpus, [&] {
      Row row = measure_bandwidth(bench.topology, parties, *trial.operation,
                                  bench.schedule.machine.sample_s);
      row.labels = {std::string(trial.pattern), std::to_string(trial.from_socket),
                    std::to_string(trial.to_socket), std::to_string(cpus.size()),
                    std::string(trial.operation->name)};
      return std::vector{row};
    });
  });
}

}  // namespace millrace::cli::numa_bench
