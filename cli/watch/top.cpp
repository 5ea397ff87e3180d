// `millrace top`: a running program's workers, operators and memory, and the named streams.
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <thread>

#include "output.hpp"
#include "watch/quit_key.hpp"
#include "watch/table.hpp"
#include "watch/views.hpp"

namespace millrace::cli {
namespace {

constexpr std::size_t top_name_columns = 28;

std::string share_cell(double share) { return fmt::format("{:.0f}%", share * 100); }

std::string rate_cell(double per_second) {
  constexpr std::array units{"", "k", "M", "G", "T"};
  std::size_t unit = 0;
  for (; per_second >= 999.5 && unit + 1 < units.size(); ++unit) per_second /= 1000;
  return fmt::format("{:.{}f}{}", per_second, unit > 0 && per_second < 99.95 ? 1 : 0, units[unit]);
}

std::string count_cell(std::uint64_t count) { return rate_cell(static_cast<double>(count)); }

std::string bytes_cell(std::uint64_t bytes) { return bytes == 0 ? "0" : size_text(bytes); }

std::string place_cell(std::optional<int> number) { return number ? std::to_string(*number) : "-"; }

std::string name_cell(const std::string& name) { return cut_to(printable(name), top_name_columns); }

TextTable workers_table(const detail::GroupSample& sample, bool silent_first) {
  std::vector<const detail::WorkerSample*> order;
  for (const detail::WorkerSample& worker : sample.workers) order.push_back(&worker);
  if (silent_first) {
    std::ranges::stable_sort(order, std::greater(), [](const detail::WorkerSample* worker) {
      return std::pair(is_silent(*worker), worker->busy_share);
    });
  }
  TextTable table({">WORKER", ">CPU", ">NODE", ">BUSY", ">RECORDS/S", ">SENT/S", ">BUFFERS",
                   ">SPARE", ">RECYCLED", "NOW"});
  for (const detail::WorkerSample* worker : order) {
    const auto reported = [&](const std::string& cell) { return worker->reported ? cell : "-"; };
    const auto recycled = static_cast<double>(worker->recycled_buffers);
    const double served = recycled + static_cast<double>(worker->fresh_buffers);
    table.add(
        {std::to_string(worker->index), place_cell(worker->cpu), place_cell(worker->node),
         share_cell(worker->busy_share), reported(rate_cell(worker->records_per_s)),
         reported(bytes_cell(static_cast<std::uint64_t>(std::min(worker->sent_bytes_per_s, 1e18)))),
         reported(bytes_cell(worker->used_bytes)), reported(bytes_cell(worker->spare_bytes)),
         served > 0 ? share_cell(recycled / served) : "-",
         activity_text(*worker) + (worker->cut_short ? " (report cut short)" : "")});
  }
  return table;
}

TextTable operators_table(std::vector<detail::OperatorSample> operators, bool busiest_first) {
  if (busiest_first) {
    std::ranges::stable_sort(operators, std::greater(), [](const detail::OperatorSample& own) {
      return std::pair(own.time_share, own.backlog.queued);
    });
  }
  TextTable table({"DATAFLOW", "OPERATOR", "AT", ">TIME", ">RECORDS/S", ">QUEUED", ">KEYS",
                   ">STATE", ">LATE", ">BLOCKED", "FRONTIER"});
  for (const detail::OperatorSample& own : operators) {
    std::vector cells{name_cell(own.dataflow), name_cell(own.name), place_text(own),
                      share_cell(own.time_share)};
    if (!own.frontier.empty()) {
      cells.insert(cells.end(), {rate_cell(own.records_per_s), bytes_cell(own.backlog.queued),
                                 count_cell(own.state_entries), bytes_cell(own.state_bytes),
                                 count_cell(own.late_records), std::to_string(own.blocked_workers),
                                 own.frontier});
    }
    table.add(std::move(cells));
  }
  return table;
}

TextTable memory_table(const detail::GroupSample& sample) {
  std::vector<detail::Backlog> backlogs(sample.processes.size());
  for (const detail::WorkerSample& worker : sample.workers) {
    backlogs[worker.process].put_off += worker.backlog.put_off;
    backlogs[worker.process].over_credit += worker.backlog.over_credit;
  }
  TextTable table({">PROCESS", ">PID", ">RESIDENT", ">BUFFERS", "OUTSIDE THE BUDGET:", ">PUT OFF",
                   ">OVER CREDIT", ">OTHER"});
  for (std::size_t index = 0; index < sample.processes.size(); ++index) {
    const detail::ProcessSample& process = sample.processes[index];
    table.add({std::to_string(index), std::to_string(process.pid),
               bytes_cell(process.resident_bytes), bytes_cell(process.buffer_bytes), "",
               bytes_cell(backlogs[index].put_off), bytes_cell(backlogs[index].over_credit),
               bytes_cell(process.other_bytes())});
  }
  return table;
}

std::size_t screen_rows() {
  winsize size{};
  return ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 ? size.ws_row : 24;
}

// On a screen, the tables share the rows, and one that is cut starts with what matters most.
std::string top_frame(const detail::GroupInfo& group, const detail::GroupSample& sample,
                      const std::vector<detail::StreamInfo>& streams, bool on_screen) {
  const std::size_t fixed_rows = streams.empty() ? 11 : 14;
  const std::size_t columns = on_screen ? output_columns() : SIZE_MAX;
  std::size_t rows = on_screen ? std::max(screen_rows(), fixed_rows + 4) - fixed_rows : SIZE_MAX;
  const std::size_t process_rows = std::min(sample.processes.size(), rows / 4);
  const std::size_t stream_rows = std::min(streams.size(), rows / 4);
  rows -= process_rows + stream_rows;
  const std::size_t worker_rows =
      std::min(sample.workers.size(), rows - std::min(sample.operators.size(), rows / 2));
  rows -= worker_rows;
  const std::string title = fmt::format(
      "{}: {} in {}, each with a budget of {}", group.name, counted(group.workers, "worker"),
      counted(group.processes, "process", "es"), size_text(group.memory_bytes));
  return fmt::format(
      "{}\n\n{}\n{}\n{}{}", cut_to(printable(title), columns),
      workers_table(sample, worker_rows < sample.workers.size()).text(columns, worker_rows),
      operators_table(sample.operators, rows < sample.operators.size()).text(columns, rows),
      memory_table(sample).text(columns, process_rows),
      streams.empty() ? "" : '\n' + streams_table(streams).text(columns, stream_rows));
}

bool only_streams_exist() {
  const auto dead = [](const detail::GroupInfo& group) {
    return group.state == detail::GroupInfo::State::dead;
  };
  return std::ranges::all_of(detail::list_groups(), dead) && !detail::list_streams().empty();
}

std::string streams_frame(const std::vector<detail::StreamInfo>& streams, bool on_screen) {
  const TextTable table = streams_table(streams);
  return on_screen ? table.text(output_columns(), std::max<std::size_t>(screen_rows(), 4) - 3)
                   : table.text();
}

int show_top(const Arguments& arguments) {
  const bool json = arguments.has("--json");
  const bool metrics = arguments.has("--prometheus");
  if (metrics && (json || arguments.has("--count"))) {
    throw UsageError("--prometheus prints one frame, and goes with neither --json nor --count");
  }
  const bool on_screen =
      !json && !metrics && !arguments.has("--count") && ::isatty(STDOUT_FILENO) != 0;
  const std::uint64_t count = arguments.number("--count", on_screen ? 0 : 1, 0, UINT64_MAX);
  const auto interval = seconds_from(arguments, "--interval", 1);
  const auto patience = seconds_from(arguments, "--wait", 0.25);
  std::optional<detail::GroupWatch> watch;
  if (arguments.has("GROUP") || !only_streams_exist()) watch.emplace(arguments.text("GROUP"));
  std::optional<QuitKey> quit_key;
  if (on_screen) quit_key.emplace();
  for (std::uint64_t frame = 0; count == 0 || frame < count; ++frame) {
    if (!watch && frame != 0) std::this_thread::sleep_for(interval);
    const auto sample = watch ? watch->sample(interval, patience) : detail::GroupSample();
    const std::vector<detail::StreamInfo> streams = detail::list_streams();
    if (watch ? !sample : streams.empty()) {
      fmt::print(
          stderr, "millrace: {}\n",
          watch ? "group " + printable(watch->info().name) + " has ended" : "no stream is left");
      return frame == 0 ? exit_failure : exit_ok;
    }
    if (metrics) {
      fmt::print("{}", top_metrics(watch ? &watch->info() : nullptr, *sample, streams));
    } else if (json) {
      fmt::print("{}\n", top_json(watch ? &watch->info() : nullptr, *sample, streams));
    } else {
      const char* start = on_screen ? "\x1b[H\x1b[J" : frame == 0 ? "" : "\n";
      fmt::print("{}{}", start,
                 watch ? top_frame(watch->info(), *sample, streams, on_screen)
                       : streams_frame(streams, on_screen));
    }
    if (std::fflush(stdout) != 0) detail::fail_errno("cannot write the output");
  }
  return exit_ok;
}

const Registration top_command({
    .name = "top",
    .summary = "Show a running program's workers, operators and memory, and named streams",
    .options = {group_option(),
                {"--interval", "SECONDS", "how long each frame watches (default: 1)"},
                {.name = "--count",
                 .value = "N",
                 .help = "print N frames, or with 0 until the program ends (default: 1, but a "
                         "terminal is redrawn until then)",
                 .letter = 'n'},
                wait_option("0.25"),
                {"--json", "", "print each frame as a line of JSON"},
                {"--prometheus", "", "print one frame as Prometheus metrics"}},
    .run = show_top,
    .footer = "On a terminal, q leaves. If no dataflow program runs, it shows the named streams\n"
              "until none is left.",
});

}  // namespace
}  // namespace millrace::cli
