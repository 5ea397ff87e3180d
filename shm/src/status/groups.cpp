#include <millrace/shm/groups.hpp>

#include "fabric/doorbell.hpp"
#include "status/opened_group.hpp"

#include <fmt/core.h>
#include <algorithm>

namespace millrace::detail {
namespace {

void read_status_header(OpenedGroup& group) {
  GroupInfo& info = group.info;
  StatusHeader header{};
  if (::pread(group.segment.descriptor(), &header, sizeof(header), 0) != sizeof(header) ||
      header.magic != kStatusMagic) {
    return;
  }
  info.version = header.version;
  if (header.version != kStatusVersion || header.workers > kMaxWorkers || header.processes == 0 ||
      header.processes > header.workers || header.report_bytes > kLargestReportBytes ||
      group.segment.size() < status_bytes(header.workers)) {
    return;
  }
  header.command.back() = '\0';
  info.command = header.command.data();
  info.pid = header.pid;
  info.workers = header.workers;
  info.first_worker = header.first_worker;
  info.processes = header.processes;
  info.memory_bytes = header.memory_bytes;
  info.started_unix_s = header.started_unix_s;
  group.report_bytes = header.report_bytes;
  group.header =
      reinterpret_cast<StatusHeader*>(group.segment.map(status_bytes(info.workers)).data());
  Machine::load(group.header->magic, std::memory_order_acquire);  // SYNC status-ready
  for (std::size_t worker = 0; header.pinned != 0 && worker < info.workers; ++worker) {
    if (const int cpu = Machine::load(group.slot(worker).cpu, std::memory_order_relaxed);
        cpu >= 0) {
      info.cpus.push_back(cpu);
    }
  }
  std::ranges::sort(info.cpus);
  info.cpus.erase(std::unique(info.cpus.begin(), info.cpus.end()), info.cpus.end());
}

}  // namespace

std::optional<OpenedGroup> OpenedGroup::open(std::string_view name) {
  auto segment = NamedSegment::open(fmt::format("{}{}", kGroupPrefix, name));
  if (!segment || !segment->mine()) {
    return std::nullopt;
  }
  // In this order: a segment that has a size was locked, and its owner unlinks before it unlocks.
  const bool has_size = segment->size() != 0;
  const bool running = segment->locked_by_other(kRunningLock);
  if (!has_size || (!running && segment->locked_by_other(NamedSegment::kOwnerLock)) ||
      !segment->linked()) {
    return std::nullopt;
  }
  OpenedGroup group{std::move(*segment), {std::string(name)}};
  read_status_header(group);
  group.info.state = !running                  ? GroupInfo::State::dead
                     : group.header == nullptr ? GroupInfo::State::unreadable
                                               : GroupInfo::State::running;
  return group;
}

std::vector<GroupInfo> list_groups(std::string_view except) {
  std::vector<GroupInfo> groups;
  for (const std::string& file : list_segments(kGroupPrefix)) {
    const std::string_view name = std::string_view(file).substr(kGroupPrefix.size());
    if (auto group = name != except ? OpenedGroup::open(name) : std::nullopt) {
      groups.push_back(std::move(group->info));
    }
  }
  return groups;
}

std::vector<std::string> collect_dead_groups() {
  std::vector<std::string> removed;
  for (const std::string& name : list_segments(kGroupPrefix)) {
    const auto segment = NamedSegment::open(name);
    if (segment && segment->mine() && segment->try_lock(NamedSegment::kOwnerLock) &&
        segment->remove()) {
      removed.push_back(name.substr(kGroupPrefix.size()));
    }
  }
  return removed;
}

}  // namespace millrace::detail
