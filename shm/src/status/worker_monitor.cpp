#include "status/worker_monitor.hpp"

#include "fabric/shm_fabric.hpp"
#include "status/notes.hpp"

#include <millrace/dataflow/dataflow.hpp>

namespace millrace::detail {
namespace {

ReportEntry operator_counters(const Operator& own) {
  ReportEntry entry{.kind = ReportEntry::Kind::operator_state,
                    .blocked = own.blocked(),
                    .records = own.records_taken(),
                    .runs = own.activation / 2};
  for (const Edge* input : own.inputs) {
    entry.queued_bytes += input->queued_bytes;
    entry.put_off_bytes += input->put_off_bytes;
    entry.over_credit_bytes += input->bytes_over_credit();
  }
  return entry;
}

/// Whether the runtime has added it for its own ends.
bool is_plumbing(const Operator& own) {
  const Dataflow& flow = own.dataflow;
  return !own.inputs.empty() && flow.is_hidden(own.inputs[0]->location()) &&
         !flow.first_output_of(own);
}

// Those of its inputs, or for a source that of its output. They are the whole group's, so an
// operator that has finished on this worker still shows what the others hold.
void write_frontiers(const Operator& own, ShortText& text) {
  const Dataflow& flow = own.dataflow;
  const auto write = [&](Location location) {
    text.add(text.view().empty() ? "" : " ");
    write_frontier(flow.tracker().domain(location), flow.tracker().frontier(location), text);
  };
  for (const Edge* input : own.inputs) {
    if (!flow.is_hidden(input->location())) {
      write(input->location());
    }
  }
  if (!text.view().empty()) {
    return;
  }
  if (const auto output = flow.first_output_of(own)) {
    write(*output);
  } else {
    text.add("[]");
  }
}

}  // namespace

void WorkerMonitor::begin(ShmFabric& fabric) {
  fabric_ = &fabric;
  const Site site = fabric.site(seat_.index);
  Machine::store(slot().cpu, site.cpu ? seat_.cpu : -1, std::memory_order_relaxed);
  Machine::store(slot().node, site.node ? seat_.node : -1, std::memory_order_relaxed);
  if (trace_ != nullptr) {
    listener_ = std::make_shared<EventListener>(
        trace_->listener_for(seat_.index, seat_.process, status_.numbering()));
  }
}

void WorkerMonitor::started(const Dataflow& dataflow) {
  if (graph_ != nullptr) {
    graph_->add(dataflow);
  }
  const std::lock_guard lock(mutex_);
  dataflows_.push_back(&dataflow);
}

void WorkerMonitor::ended(const Dataflow& dataflow) {
  for (const auto& own : dataflow.operators()) {
    ended_records_ += own->records_taken();
  }
  const std::lock_guard lock(mutex_);
  std::erase(dataflows_, &dataflow);
}

ReportTotals WorkerMonitor::totals() const {
  const Pool::Stats& pool = fabric_->pool().stats();
  ReportTotals totals{.time_ns = std::chrono::nanoseconds(Clock::now().time_since_epoch()).count(),
                      .used_bytes = pool.used_bytes,
                      .spare_bytes = pool.spare_bytes,
                      .recycled = pool.recycled,
                      .fresh = pool.fresh,
                      .messages_sent = fabric_->traffic().messages_written,
                      .bytes_sent = fabric_->traffic().bytes_written,
                      .records = ended_records_};
  for (const Dataflow* dataflow : dataflows_) {
    for (const auto& own : dataflow->operators()) {
      const ReportEntry entry = operator_counters(*own);
      totals.records += entry.records;
      totals.queued_bytes += entry.queued_bytes;
      totals.put_off_bytes += entry.put_off_bytes;
      totals.over_credit_bytes += entry.over_credit_bytes;
      totals.operators += is_plumbing(*own) ? 0 : 1;
    }
  }
  return totals;
}

void WorkerMonitor::answer() {
  vitals().asked.exchange(0, std::memory_order_acquire);  // SYNC asked
  NoteWriter note(slot().report, status_.descriptor(),
                  status_.notes_at(seat_.index) + kWhereaboutsBytes, status_.report_bytes());
  note.add(totals());
  // Holds come first, so that an explanation survives a report that is cut short.
  for (const Dataflow* dataflow : dataflows_) {
    if (dataflow->running()) {
      dataflow->diagnosis.for_each_cause([&](const Diagnosis::Cause& cause) {
        note.add({cause.here ? ReportEntry::Kind::held_here : ReportEntry::Kind::held_elsewhere,
                  static_cast<std::uint8_t>(cause.kind)},
                 cause.holder, cause.time);
      });
    }
  }
  for (const Dataflow* dataflow : dataflows_) {
    for (const auto& own : dataflow->operators()) {
      if (is_plumbing(*own)) {
        continue;
      }
      ShortText frontiers;
      write_frontiers(*own, frontiers);
      note.add(operator_counters(*own), *own, frontiers.view());
    }
  }
  for (const Dataflow* dataflow : dataflows_) {
    for (const auto& own : dataflow->operators()) {
      for (auto* state = own->states.get(); state != nullptr; state = state->next.get()) {
        const auto [entries, bytes] = state->size();
        note.add(
            {.kind = ReportEntry::Kind::named_state, .records = entries, .queued_bytes = bytes},
            *own, state->name);
      }
    }
  }
  for (const Dataflow* dataflow : dataflows_) {
    for (const auto& own : dataflow->operators()) {
      if (own->late_records != 0) {
        note.add({.kind = ReportEntry::Kind::late, .records = own->late_records}, *own, {});
      }
    }
  }
}

void WorkerMonitor::note_whereabouts() {
  const std::lock_guard lock(mutex_);
  const std::uint64_t activity = vitals().activity.load(std::memory_order_relaxed);
  if (activity < Vitals::kFirstOperator || status_.report_bytes() == 0) {
    return;
  }
  for (const Dataflow* dataflow : dataflows_) {
    for (const auto& own : dataflow->operators()) {
      if (own->number() == activity - Vitals::kFirstOperator) {
        NoteWriter(slot().whereabouts, status_.descriptor(), status_.notes_at(seat_.index),
                   kWhereaboutsBytes)
            .add({}, *own, {});
      }
    }
  }
}

}  // namespace millrace::detail
