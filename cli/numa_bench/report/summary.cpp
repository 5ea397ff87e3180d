#include "numa_bench/report/summary.hpp"

#include <fmt/core.h>

namespace millrace::cli::numa_bench {
namespace {

void add_headline(Summary& summary, std::string key, std::string title,
                  const std::optional<Row>& row) {
  if (row) summary.headlines.push_back({std::move(key), std::move(title), *row});
}

void add_bandwidth_headlines(Summary& summary, const Report& report) {
  const Rowset machine(report, machine_bandwidth);
  const Rowset local = machine.where("pattern", "local");
  const Rowset reads = machine.where("operation", "read");
  add_headline(summary, "machine_read", "whole machine, read",
               local.where("operation", "read").typical());
  add_headline(summary, "machine_triad", "whole machine, STREAM triad",
               local.where("operation", "triad").typical());
  if (report.nodes.size() != 1) {
    add_headline(summary, "interleaved_read", "whole machine interleaved, read",
                 reads.where("pattern", "interleaved").typical());
  }
  add_headline(summary, "socket_read", "slowest socket to another, read",
               reads.where_same("from_socket", "to_socket", false).lowest());
  if (report.nodes.size() != 1 || local.empty()) {
    const Rowset nodes = on_all_cores(Rowset(report, memory_bandwidth)).where("operation", "read");
    add_headline(summary, "node_read", "one node, read",
                 nodes.where_same("cpu_node", "memory_node").typical());
  }
}

void add_latency_headlines(Summary& summary, const Report& report) {
  const Rowset latency(report, memory_latency);
  const Rowset local = latency.where_same("cpu_node", "memory_node");
  add_headline(summary, "local_latency", "local memory, idle",
               local.where("load_threads", "0").typical());
  const Rowset loaded = local.where("load_percent", "100");
  if (!loaded.empty()) {
    add_headline(summary, "loaded_latency", "local memory, under full load",
                 loaded.where("load_threads", loaded.values("load_threads").back()).typical());
  }
  add_headline(
      summary, "farthest_latency", "farthest memory, idle",
      latency.where_same("cpu_node", "memory_node", false).where("load_threads", "0").highest());
  if (const Rowset cores(report, core_latency); !cores.empty()) {
    const std::string farthest = classes_in(cores).back();
    add_headline(summary, "core_latency", "core to core, " + farthest,
                 cores.where("class", farthest).typical());
  }
}

void add_runtime_headlines(Summary& summary, const Report& report) {
  if (const Rowset all = usual_queues(report).where("measure", "latency"); !all.empty()) {
    const std::string farthest = classes_in(all).back();
    const std::string bytes = all.values("payload_bytes")[0];
    add_headline(summary, "queue_latency", fmt::format("a message of {} B, {}", bytes, farthest),
                 all.where("class", farthest).where("payload_bytes", bytes).typical());
  }
  add_headline(summary, "exchange", "best exchange",
               Rowset(report, scaling).where("workers", "1", false).highest());
}

}  // namespace

Summary summarize(const Report& report) {
  Summary summary{.recommended_flags = scaling_is_noisy(report) ? "" : report.recommended_flags,
                  .findings = findings_in(report)};
  add_bandwidth_headlines(summary, report);
  add_latency_headlines(summary, report);
  add_runtime_headlines(summary, report);
  return summary;
}

}  // namespace millrace::cli::numa_bench
