// From the user's choices to a seat for each worker. Planning binds nothing, so it works as well
// for a described machine as for this one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <millrace/numa/topology.hpp>

namespace millrace {

/// Where workers and their memory should go.
struct Placement {
  /// Under `compact` and `spread`, physical cores come before their SMT siblings, and fast cores
  /// before efficient ones.
  enum class Policy : std::uint8_t {
    compact,  ///< fill an L3 group, then a node, then a socket
    spread,   ///< take turns among sockets, nodes and L3 groups
    none,     ///< leave it to the kernel
    list,     ///< worker i goes on `cpus[i]`
  };
  /// How far a worker may move from its CPU: not at all, within its node, or within its socket.
  enum class Bind : std::uint8_t { core, node, socket };
  /// The part of the machine that gets a process of its own.
  enum class ProcessPer : std::uint8_t { none, node, socket };

  Policy policy = Policy::compact;            ///< which CPUs are taken first
  std::vector<int> cpus;                      ///< OS indices, for `Policy::list`
  std::vector<int> nodes;                     ///< use only these nodes' CPUs; empty for all
  Bind bind = Bind::core;                     ///< how far a worker may move
  ProcessPer process_per = ProcessPer::none;  ///< what gets a process of its own
  bool huge_pages = false;                    ///< ask for transparent huge pages
  bool strict = false;                        ///< a refusal by the system is an error
  /// Pin even under a CPU quota that is smaller than the machine. Any other choice of CPUs than the
  /// default implies it.
  bool always_pin = false;
};

/// One worker's place. CPUs and nodes are OS indices; all places are -1 if it is not pinned.
struct Seat {
  std::size_t index = 0;    ///< the worker's
  std::size_t process = 0;  ///< its process, from 0
  int cpu = -1;             ///< where it runs
  int node = -1;            ///< where its memory goes
  int cpu_node = -1;        ///< the node of its CPU, which differs if that has no memory
  int core = -1;            ///< as in `Topology::Cpu`
  int cache = -1;           ///< as in `Topology::Cpu`
  int socket = -1;          ///< as in `Topology::Cpu`
};

/// A seat for each worker. A process's workers have consecutive indices; where they do not divide
/// evenly, the first processes have one more.
struct Plan {
  std::vector<Seat> workers;    ///< by index
  std::size_t processes = 1;    ///< how many they are shared among
  bool oversubscribed = false;  ///< workers share CPUs or exceed the quota, so they must not spin
  std::vector<std::string> warnings;  ///< what was assumed, or could not be had

  /// How far apart two workers sit. Throws `Error` if there is no such worker.
  Distance distance(std::size_t a, std::size_t b) const;
};

/// Seats `workers` workers (at most 1,024) in `processes` processes. No workers means one for each
/// usable physical core within the CPU quota, or for each listed CPU. With `process_per`, 0 or 1
/// processes means as many as that takes. Throws `Error` for choices that cannot be met.
Plan plan(const Topology& topology, const Placement& placement, std::size_t workers = 0,
          std::size_t processes = 1);

namespace detail {

inline constexpr std::size_t max_planned_workers = 1024;

/// What a plan has to fit around.
struct Neighbours {
  double cpu_quota = 0;       ///< as in `Topology`
  std::map<int, int> claims;  ///< by CPU: how many other programs have workers on it
};

/// As `plan`, but `compact` and `spread` take the CPUs with the fewest claims first.
Plan plan_among(const Neighbours& neighbours, const Topology& topology, const Placement& placement,
                std::size_t workers, std::size_t processes);

/// Applies `flag`, such as "--bind", and returns true if it is a placement flag. `value` fetches
/// its argument. Throws `Error` for a bad one.
bool parse_placement_flag(Placement& placement, std::string_view flag,
                          const std::function<std::string_view()>& value);

/// Those flags' lines for `--help`, each indented by two spaces and ended by a newline.
std::string_view placement_help();

}  // namespace detail
}  // namespace millrace
