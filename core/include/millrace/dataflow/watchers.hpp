// Who is told when a frontier moves: the operator behind an input, probes, and a loop's entries.
#pragma once

#include <millrace/dataflow/edge.hpp>
#include <millrace/dataflow/probe.hpp>
#include <millrace/scheduling/activator.hpp>

namespace millrace::detail {

class Watchers {
 public:
  explicit Watchers(Dataflow& flow) : flow_(flow) {}

  void add_probe(const std::shared_ptr<ProbeState>& probe, Location location);
  /// A location that leads nowhere. While it has a count, the entries of that loop are closed.
  Location add_crowding(Edge& back_edge);
  [[nodiscard]] bool is_crowding(Location location) const;
  /// From now on, `target` is activated whenever any frontier may have moved, and whenever an
  /// operator with an input of the user's has run.
  void watch_all(const Activator& target) { watching_all_.push_back(target); }
  void note_run(const Operator& ran) const {
    if (!watching_all_.empty()) [[unlikely]] {
      tell_of_run(ran);
    }
  }

  /// Brings the frontiers up to date, and tells those whose has moved.
  void propagate();
  /// Tells all probes, also those that nothing can ever reach.
  void start();
  void release();

 private:
  /// The tracker's watcher is an edge's number, or a bit and a place in one of the lists.
  static constexpr std::uint32_t kProbeBit = std::uint32_t{1} << 31;
  static constexpr std::uint32_t kCrowdingBit = std::uint32_t{1} << 30;

  struct Crowding {
    Location location;
    Edge* back_edge;
  };
  struct ProbeWatcher {
    std::shared_ptr<ProbeState> probe;  // A cycle, until `release`.
    std::size_t tap;
    std::uint32_t next;  // Another watcher of the same location.
  };

  void tell_of_run(const Operator& ran) const;
  void frontier_moved(std::uint32_t watcher);
  void probe_moved(const ProbeWatcher& watcher);
  void crowding_moved(const Crowding& crowding);

  Dataflow& flow_;
  Vec<ProbeWatcher> probes_;
  Vec<Crowding> crowdings_;
  Vec<Activator> watching_all_;
};

}  // namespace millrace::detail
