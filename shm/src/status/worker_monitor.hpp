// One worker's part in the status segment, the trace and the graph file.
#pragma once

#include <millrace/dataflow/events.hpp>

#include "status/graph_file.hpp"
#include "status/status_segment.hpp"
#include "status/trace_file.hpp"

namespace millrace::detail {

class ShmFabric;

class WorkerMonitor final : public Monitor {
 public:
  /// `trace` and `graph` may be null.
  WorkerMonitor(const StatusSegment& status, const Seat& seat, TraceFile* trace, GraphFile* graph)
      : status_(status), seat_(seat), trace_(trace), graph_(graph) {}

  // On the worker's thread.
  void begin(ShmFabric& fabric);
  void returned() { vitals().activity.store(Vitals::kReturned, std::memory_order_relaxed); }
  Vitals& vitals() override { return slot().vitals; }
  std::shared_ptr<EventListener> listener() override { return listener_; }
  void started(const Dataflow& dataflow) override;
  void ended(const Dataflow& dataflow) override;
  void answer() override;

  /// On the attendant's thread: names the operator that the worker is in, and may be stuck in.
  void note_whereabouts();

 private:
  [[nodiscard]] StatusSlot& slot() const { return status_.slot(seat_.index); }
  [[nodiscard]] ReportTotals totals() const;

  const StatusSegment& status_;
  const Seat& seat_;
  TraceFile* trace_;
  GraphFile* graph_;
  ShmFabric* fabric_ = nullptr;
  std::shared_ptr<EventListener> listener_;
  std::uint64_t ended_records_ = 0;
  std::mutex mutex_;  // The worker holds it to change `dataflows_`, the attendant to read them.
  std::vector<const Dataflow*> dataflows_;
};

}  // namespace millrace::detail
