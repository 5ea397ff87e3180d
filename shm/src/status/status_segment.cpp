#include "status/status_segment.hpp"

#include <millrace/shm/groups.hpp>
#include <millrace/support/printable.hpp>

#include <millrace/numa/topology.hpp>

#include <fmt/format.h>
#include <algorithm>
#include <cerrno>

namespace millrace::detail {
namespace {

constexpr int kMostGroupsOfOneName = 10'000;

std::string group_name_stem() {
  std::string stem(std::string_view(program_invocation_short_name).substr(0, 24));
  const auto unsafe = [](unsigned char c) { return c > 'z' || std::isalnum(c) == 0; };
  std::ranges::replace_if(stem, unsafe, '_');
  return fmt::format("{}-{}", stem, ::getpid());
}

}  // namespace

void StatusSegment::RemoveName::operator()(NamedSegment* segment) const {
  segment->remove();
  delete segment;
}

void StatusSegment::create_named() {
  collect_dead_groups();
  // One process can run several groups, and containers that share the folder repeat process ids.
  const std::string stem = group_name_stem();
  for (int number = 1; !named_; ++number) {
    if (number > kMostGroupsOfOneName) {
      fail(fmt::format("every name for group {} is taken in {}: pass --no-status", stem,
                       segment_folder()));
    }
    name_ = number == 1 ? stem : fmt::format("{}.{}", stem, number);
    if (auto created = NamedSegment::create(std::string(kGroupPrefix) + name_)) {
      named_.reset(new NamedSegment(std::move(*created)));
    }
  }
  const std::size_t bytes = status_bytes(workers_);
  named_->reserve(bytes, "the status segment (which --no-status leaves out)");
  header_ = reinterpret_cast<StatusHeader*>(named_->map(bytes).data());
  const std::size_t share = std::min(kAllNotesBytes, file_size_limit() - bytes) / workers_;
  report_bytes_ = std::min(kLargestReportBytes, share - std::min(share, kWhereaboutsBytes));
}

StatusSegment::StatusSegment(const Config& config, const Plan& plan, bool pinned,
                             Numbering numbering)
    : workers_(plan.workers.size()), numbering_(numbering) {
  try {
    if (config.status) {
      create_named();
    }
  } catch (const Error& error) {
    problem_ = error.what();
    named_.reset();
    name_.clear();
  }
  if (!named_) {
    unnamed_.resize(status_bytes(workers_) / sizeof(StatusHeader));
    header_ = unnamed_.data();
  }
  header_->version = kStatusVersion;
  header_->workers = static_cast<std::uint32_t>(workers_);
  header_->processes = static_cast<std::uint32_t>(plan.processes);
  header_->pid = static_cast<std::uint32_t>(::getpid());
  header_->first_worker = static_cast<std::uint16_t>(numbering.worker);
  header_->pinned = pinned ? 1 : 0;
  header_->report_bytes = static_cast<std::uint32_t>(report_bytes_);
  header_->memory_bytes = config.memory_bytes;
  header_->started_unix_s = std::time(nullptr);
  std::string command = program_invocation_short_name;
  for (const auto& [flag, value] : config.flags) {
    command += fmt::format(" {}{}{}", flag, value.empty() ? "" : "=", value);
  }
  for (const std::string& argument : config.arguments) {
    command += ' ' + argument;
  }
  command.copy(header_->command.data(), header_->command.size() - 1);
  for (const Seat& seat : plan.workers) {
    ::new (&slot(seat.index)) StatusSlot{
        .process = static_cast<std::uint32_t>(seat.process), .cpu = seat.cpu, .node = seat.node};
  }
  Machine::store(header_->magic, kStatusMagic, std::memory_order_release);  // SYNC status-ready
  if (named_ && !named_->try_lock(kRunningLock)) {
    fail(fmt::format("another program has locked the status segment of {}", name_));
  }
}

std::vector<std::string> cpu_overlap_warnings(const Plan& plan, std::string_view own_name) {
  std::vector<std::string> warnings;
  for (GroupInfo& other : list_groups(own_name)) {
    std::erase_if(other.cpus,
                  [&](int cpu) { return std::ranges::count(plan.workers, cpu, &Seat::cpu) == 0; });
    if (other.state == GroupInfo::State::running && !other.cpus.empty()) {
      warnings.push_back(fmt::format(
          "group {} is also pinned to CPU{} {}, so both will be slow: give --placement a list of "
          "other CPUs, or none",
          printable(other.name), other.cpus.size() == 1 ? "" : "s", format_index_list(other.cpus)));
    }
  }
  return warnings;
}

}  // namespace millrace::detail
