#include "numa_bench/measure/bench.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <thread>

#include <millrace/error.hpp>

#include "output.hpp"

namespace millrace::cli::numa_bench {

namespace {

constexpr int most_attempts = 3;

std::vector<Row> watch_for_theft(const std::vector<int>& cpus,
                                 const std::function<std::vector<Row>()>& measure) {
  if (cpus.empty()) return measure();
  const CpuTime before = CpuTime::now(cpus);
  const double start_s = now_s();
  std::vector<Row> rows = measure();
  const double elapsed_s = now_s() - start_s;
  const std::string theft =
      theft_in(CpuTime::now(cpus).stolen_s - before.stolen_s, elapsed_s, cpus.size());
  for (Row& row : rows) {
    if (!theft.empty()) row.figure.noise = theft;
  }
  return rows;
}

}  // namespace

Row Bench::record(Section section, const std::vector<int>& cpus,
                  const std::function<std::vector<Row>()>& measure) {
  const auto noisy = [](const Row& row) { return row.figure.noisy(); };
  std::vector<Row> rows = watch_for_theft(cpus, measure);
  for (int attempt = 2; attempt <= most_attempts && repeat_s_ > 0; ++attempt) {
    if (std::ranges::none_of(rows, noisy)) break;
    const double start_s = now_s();
    for (Row& again : watch_for_theft(cpus, measure)) {
      const auto row = std::ranges::find(rows, again.labels, &Row::labels);
      again.attempts = attempt;
      if (row != rows.end() && noisy(*row)) *row = std::move(again);
    }
    repeat_s_ -= now_s() - start_s;
  }
  for (const Row& row : rows) {
    if (strict_ && !row.placement.verified) {
      detail::fail(fmt::format("{}: {}; leave out --strict-placement to measure anyway",
                               layout_of(section).key, row.placement.text));
    }
    report.rows[section].push_back(row);
  }
  return rows.at(0);
}

void Bench::show_progress(std::string_view title, std::size_t done, std::size_t total) {
  const bool terminal = ::isatty(STDERR_FILENO) != 0;
  if (title == shown_title_ && now_s() - shown_s_ < (terminal ? 0.25 : 10)) return;
  shown_title_ = title;
  shown_s_ = now_s();
  fmt::print(stderr, "{}measuring {}: {} of {}{}", terminal ? "\r\x1b[K" : "", title, done + 1,
             total, terminal ? "" : "\n");
}

void Bench::note_skipped(std::string_view title, std::size_t count) {
  if (count == 0) return;
  report.notes.push_back(
      fmt::format("Measuring {} fell behind, and left out {}; --exhaustive measures all.", title,
                  counted(count, "trial")));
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
                     const std::vector<int>& wanted) {
  const bool in_place = nodes == wanted;
  std::vector<int> ascending = cpus;
  std::ranges::sort(ascending);
  std::string text = fmt::format("{} CPU{} {}; ", pinned ? "on" : "not bound to",
                                 cpus.size() == 1 ? "" : "s", detail::format_index_list(ascending));
  text += nodes.empty() ? "the kernel does not say where the pages are"
                        : "pages on node " + detail::format_index_list(nodes);
  if (!in_place && !nodes.empty()) text += ", but meant for " + detail::format_index_list(wanted);
  return {pinned && in_place, text};
}

}  // namespace millrace::cli::numa_bench
