#include "status/observatory.hpp"

#include "fabric/group.hpp"

#include <millrace/io/kernel_handles.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <algorithm>

namespace millrace::detail {
namespace {

// A program that is killed as a whole loses no more of its trace than this.
constexpr auto kTraceFlushInterval = std::chrono::milliseconds(100);

std::uint64_t own_resident_bytes() {
  std::array<char, 128> text{};
  const int file = open_file("/proc/self/statm", O_RDONLY);
  if (file < 0) {
    return 0;
  }
  const bool read = ::read(file, text.data(), text.size() - 1) > 0;
  ::close(file);
  const char* second = read ? std::strchr(text.data(), ' ') : nullptr;
  return second == nullptr ? 0 : std::strtoull(second, nullptr, 10) * ::sysconf(_SC_PAGESIZE);
}

bool same_file(const std::string& a, const std::string& b) {
  struct stat first{};
  struct stat second{};
  return ::stat(a.c_str(), &first) == 0 && ::stat(b.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

}  // namespace

Observatory::Observatory(const Config& config, const Plan& plan, bool pinned, Numbering numbering)
    : plan_(plan), pinned_(pinned), status_(config, plan, pinned, numbering) {
  if (!config.trace.empty()) {
    trace_.emplace(config.trace, config.trace_limit_bytes, plan.workers.size());
  }
  if (!config.graph.empty()) {
    if (same_file(config.trace, config.graph)) {
      fail("--trace and --graph need a file each");
    }
    graph_.emplace(config.graph);
  }
  for (const Seat& seat : plan.workers) {
    monitors_.push_back(
        std::make_unique<WorkerMonitor>(status_, seat, trace_ ? &*trace_ : nullptr,
                                        graph_ && seat.index == 0 ? &*graph_ : nullptr));
  }
}

Observatory::~Observatory() {
  if (const std::string warning = trace_ ? trace_->finish() : ""; !warning.empty()) {
    warn(warning);
  }
}

std::vector<std::string> Observatory::warnings() const {
  if (!status_.problem().empty()) {
    return {"running without a status segment, so `millrace top` cannot see this program: " +
            status_.problem()};
  }
  const char* shares = std::getenv("MILLRACE_SHARE_CPUS");
  if (!pinned_ || (shares != nullptr && *shares != 0)) {
    return {};
  }
  return cpu_overlap_warnings(plan_, status_.name());
}

void Observatory::serve_watcher(const Group& group, std::span<const Seat> seats,
                                std::uint32_t asks) {
  const std::uint64_t resident_bytes = own_resident_bytes();
  for (const Seat& seat : seats) {
    StatusSlot& slot = status_.slot(seat.index);
    monitor(seat.index).note_whereabouts();
    Machine::store(slot.resident_bytes, resident_bytes, std::memory_order_relaxed);
    Machine::store(slot.asks_attended, asks, std::memory_order_release);  // SYNC attended
  }
  group.nudge(seats.front().index, seats.size());
}

void Observatory::attend(const Group& group, std::size_t process, FunctionRef<bool()> done) {
  const auto found = std::ranges::equal_range(plan_.workers, process, {}, &Seat::process);
  const std::span<const Seat> seats(found.begin(), found.end());
  for (const Seat& seat : seats) {
    Machine::store(status_.slot(seat.index).pid, static_cast<std::uint32_t>(::getpid()),
                   std::memory_order_relaxed);
  }
  StatusHeader& header = status_.header();
  for (std::uint32_t served = 0;;) {
    const auto bell =
        Machine::load(header.bell, std::memory_order_acquire);  // SYNC attendant-called
    if (done()) {
      return;
    }
    const auto asks = Machine::load(header.asks, std::memory_order_acquire);  // SYNC asked
    if (std::exchange(served, asks) != asks) {
      serve_watcher(group, seats, asks);
    }
    for (std::size_t i = 0; trace_ && i < seats.size(); ++i) {
      trace_->flush(seats[i].index);
    }
    Machine::sleep(header.bell, bell,
                   trace_ ? Clock::now() + kTraceFlushInterval : Clock::time_point::max());
  }
}

}  // namespace millrace::detail
