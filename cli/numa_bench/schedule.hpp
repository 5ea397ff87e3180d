// What a run will measure, and for how long. Making a schedule measures nothing, so it works as
// well for a described machine as for this one.
//
// Each stage has a budget of time and a shortest sample that still means something. Trials of rank
// 0 always run, whatever the budget: they cover every node and every class of pair. Further ranks
// are added whole while they fit, and the time that is left makes the samples longer.
#pragma once

#include <array>
#include <map>
#include <set>

#include <millrace/numa/placement.hpp>

#include "numa_bench/measure/kernels.hpp"
#include "numa_bench/sampling.hpp"

namespace millrace::cli::numa_bench {

enum class Effort : std::uint8_t { quick, usual, exhaustive };

enum class Stage : std::uint8_t { cores, nodes, machine, caches, queues, scaling };
inline constexpr std::array<std::string_view, 6> stage_names{"cores",  "nodes",  "machine",
                                                             "caches", "queues", "scaling"};

struct Choices {
  Effort effort = Effort::usual;
  std::set<Stage> stages;
  std::vector<CpuPair> pairs;     ///< the user's; if empty, they are chosen
  std::vector<int> memory_nodes;  ///< those to measure
  std::vector<std::size_t> payloads_bytes;
  std::size_t buffer_bytes = 0;  ///< 0 to go by the caches
};

/// The memory that is free.
struct Room {
  std::uint64_t total_bytes = 0;
  std::map<int, std::uint64_t> node_bytes;
};

/// When a trial is chosen, and what it costs.
struct Cost {
  int rank = 0;
  double samples = 0;  ///< its length, in the stage's samples
  double setup_s = 0;
};

/// Both directions between two CPUs.
struct CoreTrial {
  Cost cost;
  CpuPair pair;
};

/// From the CPUs of one node to the memory of one.
struct NodeTrial {
  enum class Kind : std::uint8_t { bandwidth, idle_latency, loaded_latency };
  Cost cost;
  Kind kind;
  int cpu_node;
  int memory_node;
  std::vector<int> cpus;  ///< for latency, the first chases and the others are the load
  const Operation* operation = nullptr;
};
/// The loads of a latency curve, in percent of the most that the load's threads can read.
inline constexpr std::array load_percents{100, 90, 80, 70, 55, 40, 25, 10};

/// Many nodes at once.
struct MachineTrial {
  Cost cost;
  std::string_view pattern;  ///< "local", "socket" or "interleaved"
  int from_socket;           ///< -1 for all
  int to_socket;
  /// By the node whose memory they use, or all under -1 if it is interleaved.
  std::map<int, std::vector<int>> cpus;
  const Operation* operation;
};

struct CacheTrial {
  Cost cost;
  int cpu;
  int memory_node;
  std::size_t bytes;
};

struct QueueTrial {
  /// Each differs from the runtime's usual way, the first, in one thing.
  struct Variant {
    bool processes = false;
    bool pool_at_receiver = false;
    bool recycling = true;
  };
  Cost cost;
  std::array<Cpu, 2> cpus;
  Variant variant;
  std::vector<std::size_t> payloads_bytes;
};

struct ScalingTrial {
  Cost cost;
  std::string name;
  std::string flags;
  Placement placement;
  Plan plan;
};

struct Pace {
  double sample_s = 0;
  double expected_s = 0;
  std::size_t chosen = 0;
  std::size_t possible = 0;
};

template <class Trial>
struct Agenda : Pace {
  std::vector<Trial> trials;
};

struct Schedule {
  Agenda<CoreTrial> cores;
  Agenda<NodeTrial> nodes;       ///< by memory node, and within that bandwidth first
  Agenda<MachineTrial> machine;  ///< the interleaved ones last
  Agenda<CacheTrial> caches;     ///< by size
  Agenda<QueueTrial> queues;
  Agenda<ScalingTrial> scaling;

  std::size_t core_samples = 0;   ///< in each direction
  std::size_t buffer_bytes = 0;   ///< on one node at a time
  std::size_t machine_bytes = 0;  ///< on each of `machine_nodes` at once
  std::vector<int> machine_nodes;
  std::vector<std::string> notes;

  const Pace& pace_of(Stage stage) const;
  double expected_s() const;
};

/// The share of a stage's expected time that it may add to measure noisy figures again.
inline constexpr double repeat_share = 0.5;

/// Throws `Error` if the buffers do not fit.
Schedule make_schedule(const Topology& topology, const Choices& choices, const Room& room);

}  // namespace millrace::cli::numa_bench
