#include "numa_bench/bench.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <thread>

#include <millrace/error.hpp>

#include "output.hpp"

namespace millrace::cli::numa_bench {

Figure total_rate(const std::vector<std::vector<double>>& rates_by_thread, double unit) {
  std::vector<double> totals(timed_samples);
  for (const std::vector<double>& rates : rates_by_thread) {
    for (std::size_t i = 0; i < rates.size(); ++i) totals[i] += rates[i] / unit;
  }
  return Figure::of(totals);
}

void Bench::record(Section section, Row row) {
  if (strict && !row.placement.verified) {
    detail::fail(fmt::format("{}: {}; leave out --strict-placement to measure anyway",
                             layout_of(section).key, row.placement.text));
  }
  report.rows[section].push_back(std::move(row));
}

void show_progress(std::string_view stage, std::size_t done, std::size_t total) {
  static std::string last_stage;
  static double last_s = 0;
  const bool terminal = ::isatty(STDERR_FILENO) != 0;
  if (stage == last_stage && now_s() - last_s < (terminal ? 0.1 : 10)) return;
  last_stage = stage;
  last_s = now_s();
  fmt::print(stderr, "{}measuring {}: {} of {}{}", terminal ? "\r\x1b[K" : "", stage, done + 1,
             total, terminal ? "" : "\n");
}

void end_progress() {
  if (::isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\r\x1b[K");
}

bool run_pinned(const Topology& topology, const std::vector<int>& cpus,
                const std::function<void(std::size_t)>& body) {
  std::atomic<std::size_t> absent = cpus.size();
  std::atomic<bool> pinned = true;
  const auto work = [&](const std::stop_token& abandoned, std::size_t i) {
    const bool bound = bind_thread(topology, {}, {.cpu = cpus[i]}).cpu && current_cpu() == cpus[i];
    absent.fetch_sub(1, std::memory_order_relaxed);
    while (absent.load(std::memory_order_relaxed) > 0) {
      if (abandoned.stop_requested()) return;  // a later thread could not be started
      std::this_thread::yield();
    }
    body(i);
    if (!bound || current_cpu() != cpus[i]) pinned.store(false, std::memory_order_relaxed);
  };
  std::vector<std::jthread> threads;
  for (std::size_t i = 0; i < cpus.size(); ++i) threads.emplace_back(work, i);
  for (std::jthread& thread : threads) thread.join();
  return pinned.load(std::memory_order_relaxed);
}

Evidence evidence_of(const std::vector<int>& cpus, bool pinned, const std::vector<int>& nodes,
                     int wanted_node) {
  const bool in_place = nodes == std::vector{wanted_node};
  std::string text = fmt::format("{} CPU{} {}; ", pinned ? "on" : "not bound to",
                                 cpus.size() == 1 ? "" : "s", detail::format_index_list(cpus));
  text += nodes.empty() ? "the kernel does not say where the pages are"
                        : "pages on node " + detail::format_index_list(nodes);
  if (!in_place && !nodes.empty()) text += fmt::format(", not just {}", wanted_node);
  return {pinned && in_place, text};
}

NodeMemory::NodeMemory(const Bench& bench, int node, std::size_t bytes)
    : topology_(bench.topology) {
  constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;
  const std::size_t mapped = bytes + huge_page_bytes;
  void* start = ::mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) detail::fail_errno("cannot map " + size_text(bytes));
  mapping_ = {static_cast<std::byte*>(start), mapped};
  bytes_ = mapping_.subspan(-reinterpret_cast<std::uintptr_t>(start) % huge_page_bytes, bytes);
  bind_memory(topology_, {.huge_pages = true}, bytes_.data(), bytes, {.node = node});
  // Touched by the node's own CPUs, which is quick, and places it where binding is denied.
  std::vector<int> cpus;
  for (const Cpu& cpu : bench.topology.cpus()) {
    if (cpu.memory_node == node && cpus.size() < 16) cpus.push_back(cpu.id);
  }
  if (cpus.empty()) cpus.push_back(bench.topology.cpus()[0].id);
  run_pinned(topology_, cpus, [&](std::size_t i) {
    const std::size_t begin = bytes * i / cpus.size();
    std::memset(bytes_.data() + begin, 1, bytes * (i + 1) / cpus.size() - begin);
  });
}

NodeMemory::~NodeMemory() { ::munmap(mapping_.data(), mapping_.size()); }

}  // namespace millrace::cli::numa_bench
