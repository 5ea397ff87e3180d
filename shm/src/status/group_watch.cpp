// The watcher's side. Shares of time come from sampling the workers' vitals, as a profiler would,
// so the workers read no clock for them; everything else comes from their reports.
#include <millrace/error.hpp>
#include <millrace/shm/groups.hpp>

#include "status/notes.hpp"
#include "status/opened_group.hpp"

#include <fmt/format.h>
#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <thread>

namespace millrace::detail {
namespace {

using WatchClock = std::chrono::steady_clock;

constexpr std::uint64_t kLooksPerLivenessCheck = 64;

struct ParsedReport {
  ReportTotals totals{};
  std::map<std::uint64_t, NamedEntry> operators;
  std::vector<NamedEntry> holds;
  std::vector<NamedEntry> states;
};

struct WatchedWorker {
  std::uint32_t awaited_sequence = 0;
  bool answered = false;
  bool no_room = false;
  std::optional<ParsedReport> report;
  std::optional<ParsedReport> earlier;  // What rates are measured from.
  std::uint64_t activity = Vitals::kOwnCode;
  std::map<std::uint64_t, std::uint64_t> looks;  // How often each activity was seen.

  [[nodiscard]] double per_second(std::uint64_t now, std::uint64_t before) const {
    const double ns =
        static_cast<double>(report->totals.time_ns) - static_cast<double>(earlier->totals.time_ns);
    return ns > 0 && now > before ? static_cast<double>(now - before) * 1e9 / ns : 0;
  }
};

bool has_reached(std::uint32_t counter, std::uint32_t goal) {
  return static_cast<std::int32_t>(counter - goal) >= 0;
}

OperatorName name_in(const NamedEntry& entry) {
  return {entry.dataflow, entry.name, entry.file, entry.line};
}

bool group_fits(const GroupInfo& group, std::string_view wanted) {
  return wanted.empty() || wanted == std::to_string(group.pid) ||
         wanted == std::string_view(group.name).substr(0, group.name.rfind('-')) ||
         wanted == std::string_view(group.command).substr(0, group.command.find(' '));
}

OpenedGroup find_group(std::string_view wanted) {
  std::vector<std::string> names;
  for (const GroupInfo& group : list_groups()) {
    if (group.name == wanted) {
      names = {group.name};
      break;
    }
    if (group.state != GroupInfo::State::dead && group_fits(group, wanted)) {
      names.push_back(group.name);
    }
  }
  if (names.size() > 1) {
    fail(fmt::format("several groups are running, so name one: {}", fmt::join(names, ", ")));
  }
  std::optional<OpenedGroup> group = names.empty() ? std::nullopt : OpenedGroup::open(names[0]);
  if (!group) {
    fail(wanted.empty()
             ? "no group of this user is running"
             : fmt::format("no group '{}' is running; `millrace ls` lists those that are", wanted));
  }
  const GroupInfo& info = group->info;
  if (info.state == GroupInfo::State::dead) {
    fail(fmt::format("group {} has died", info.name));
  }
  if (info.state == GroupInfo::State::unreadable) {
    fail(info.version == 0 || info.version == kStatusVersion
             ? fmt::format("the status segment of group {} is damaged", info.name)
             : fmt::format("group {} has a status segment of version {}, and this command reads "
                           "version {}: use the command that came with its library",
                           info.name, info.version, kStatusVersion));
  }
  return std::move(*group);
}

}  // namespace

class GroupWatch::State {
 public:
  explicit State(std::string_view wanted)
      : group(find_group(wanted)), workers_(group.info.workers) {}

  std::optional<GroupSample> sample(Duration interval, Duration patience) {
    if (interval > Duration::zero() && asks_ == 0) {
      collect_reports(patience);
    }
    looks_ = 0;
    for (WatchedWorker& worker : workers_) {
      worker.looks.clear();
      worker.earlier = interval > Duration::zero() ? worker.report : std::nullopt;
    }
    const WatchClock::time_point start = WatchClock::now();
    look_until(start + interval, [] { return false; });
    collect_reports(patience);
    if (!group.running()) {
      return std::nullopt;
    }
    GroupSample sample{std::chrono::duration<double>(WatchClock::now() - start).count()};
    sample.processes.resize(group.info.processes);
    sample.operators = merge_operators();
    sample.holds = merge_holds();
    for (std::size_t index = 0; index < workers_.size(); ++index) {
      add_worker(index, sample);
    }
    return sample;
  }

  OpenedGroup group;

 private:
  template <class Done>
  void look_until(WatchClock::time_point deadline, Done done) {
    do {
      // Uneven pauses, so that a program with a steady beat is not always seen in one phase.
      random_ = random_ * 6364136223846793005U + 1442695040888963407U;
      std::this_thread::sleep_for(std::chrono::microseconds(200 + (random_ >> 54)));
      for (std::size_t index = 0; index < workers_.size(); ++index) {
        WatchedWorker& worker = workers_[index];
        worker.activity = group.slot(index).vitals.activity.load(std::memory_order_relaxed);
        ++worker.looks[worker.activity];
      }
    } while ((++looks_ % kLooksPerLivenessCheck != 0 || group.running()) && !done() &&
             WatchClock::now() < deadline);
  }

  void collect_reports(Duration patience) {
    for (std::size_t index = 0; index < workers_.size(); ++index) {
      StatusSlot& slot = group.slot(index);
      // A report that is being written may be from before the question.
      workers_[index].awaited_sequence =
          (Machine::load(slot.report.sequence, std::memory_order_acquire) + 3) & ~1U;
      workers_[index].answered = false;
      slot.vitals.asked.store(1, std::memory_order_release);  // SYNC asked
    }
    asks_ = Machine::fetch_add(group.header->asks, 1, std::memory_order_release) + 1;  // SYNC asked
    wake_attendants(*group.header);
    look_until(WatchClock::now() + patience, [this] {
      bool all = true;
      for (std::size_t index = 0; index < workers_.size(); ++index) {
        all &= heard_from(index);
      }
      return all;
    });
    for (std::size_t index = 0; index < workers_.size(); ++index) {
      if (workers_[index].activity == Vitals::kReturned) {
        workers_[index].report.reset();
      } else if (!workers_[index].answered) {
        read_report(index);  // The answer to an earlier question may have come since.
      }
    }
  }

  bool heard_from(std::size_t index) {
    WatchedWorker& worker = workers_[index];
    StatusSlot& slot = group.slot(index);
    if (!worker.answered &&
        has_reached(Machine::load(slot.report.sequence, std::memory_order_acquire),
                    worker.awaited_sequence)) {
      worker.answered = read_report(index);
    }
    const auto attended =
        Machine::load(slot.asks_attended, std::memory_order_acquire);  // SYNC attended
    return has_reached(attended, asks_) &&
           (worker.answered || worker.activity == Vitals::kReturned);
  }

  [[nodiscard]] std::size_t notes_at(std::size_t index) const {
    return notes_offset(workers_.size(), group.report_bytes, index);
  }

  bool read_report(std::size_t index) {
    const auto note = read_note(group.slot(index).report, group.segment.descriptor(),
                                notes_at(index) + kWhereaboutsBytes, group.report_bytes);
    if (!note) {
      return false;
    }
    WatchedWorker& worker = workers_[index];
    worker.report.reset();
    worker.no_room = note->size() < sizeof(ReportTotals);
    if (!worker.no_room) {
      ParsedReport& report = worker.report.emplace(ParsedReport());
      std::memcpy(&report.totals, note->data(), sizeof(ReportTotals));
      for (NamedEntry& entry :
           parse_entries(std::string_view(*note).substr(sizeof(ReportTotals)))) {
        if (entry.kind == ReportEntry::Kind::operator_state) {
          report.operators[entry.number] = entry;
        } else if (entry.kind >= ReportEntry::Kind::named_state) {
          report.states.push_back(std::move(entry));
        } else {
          report.holds.push_back(std::move(entry));
        }
      }
    }
    return true;
  }

  [[nodiscard]] double share_of(const WatchedWorker& worker, std::uint64_t activity) const {
    const auto found = worker.looks.find(activity);
    return found == worker.looks.end()
               ? 0
               : static_cast<double>(found->second) / static_cast<double>(looks_);
  }

  [[nodiscard]] std::vector<OperatorSample> merge_operators() const {
    std::map<std::uint64_t, OperatorSample> merged;
    std::map<std::uint64_t, std::int64_t> frontier_times_ns;
    for (std::size_t index = 0; index < workers_.size(); ++index) {
      const WatchedWorker& worker = workers_[index];
      // A worker that is stuck may never have reported the operator that it is in.
      const auto note = read_note(group.slot(index).whereabouts, group.segment.descriptor(),
                                  notes_at(index), kWhereaboutsBytes);
      for (const NamedEntry& entry : parse_entries(note.value_or(""))) {
        if (worker.activity == Vitals::kFirstOperator + entry.number) {
          merged.try_emplace(entry.number, OperatorSample{name_in(entry), entry.number});
        }
      }
      if (!worker.report) {
        continue;
      }
      for (const auto& [number, entry] : worker.report->operators) {
        OperatorSample& own =
            merged.try_emplace(number, OperatorSample{name_in(entry), number}).first->second;
        add_counters(worker, entry, own);
        if (std::int64_t& time_ns = frontier_times_ns[number];
            worker.report->totals.time_ns >= time_ns) {
          time_ns = worker.report->totals.time_ns;
          own.frontier = entry.time;
        }
      }
      for (const NamedEntry& state : worker.report->states) {
        if (const auto own = merged.find(state.number); own != merged.end()) {
          (state.kind == ReportEntry::Kind::late ? own->second.late_records
                                                 : own->second.state_entries) += state.records;
          own->second.state_bytes += state.queued_bytes;
        }
      }
    }
    std::vector<OperatorSample> operators;
    for (auto& [number, own] : merged) {
      for (const WatchedWorker& worker : workers_) {
        own.time_share += share_of(worker, Vitals::kFirstOperator + number) /
                          static_cast<double>(workers_.size());
      }
      operators.push_back(std::move(own));
    }
    return operators;
  }

  static void add_counters(const WatchedWorker& worker, const NamedEntry& entry,
                           OperatorSample& sum) {
    sum.records += entry.records;
    sum.backlog.queued += entry.queued_bytes;
    sum.backlog.put_off += entry.put_off_bytes;
    sum.backlog.over_credit += entry.over_credit_bytes;
    sum.blocked_workers += entry.blocked != 0 ? 1 : 0;
    if (worker.earlier) {
      const auto before = worker.earlier->operators.find(entry.number);
      const bool is_new = before == worker.earlier->operators.end();
      sum.records_per_s += worker.per_second(entry.records, is_new ? 0 : before->second.records);
      sum.runs_per_s += worker.per_second(entry.runs, is_new ? 0 : before->second.runs);
    }
  }

  // What no worker claims is in flight, or is with one that did not answer.
  [[nodiscard]] std::vector<Hold> merge_holds() const {
    std::multimap<std::uint64_t, Hold> merged;
    std::set<std::pair<std::uint64_t, std::string>> listed;
    for (const auto kind : {ReportEntry::Kind::held_here, ReportEntry::Kind::held_elsewhere}) {
      const bool here = kind == ReportEntry::Kind::held_here;
      for (std::size_t index = 0; index < workers_.size(); ++index) {
        if (!workers_[index].answered || !workers_[index].report) {
          continue;
        }
        for (const NamedEntry& entry : workers_[index].report->holds) {
          if (entry.kind == kind && (listed.emplace(entry.number, entry.time).second || here)) {
            merged.emplace(entry.number, Hold{static_cast<Hold::Kind>(entry.hold), entry.dataflow,
                                              entry.name, entry.file, entry.line, entry.time,
                                              here ? std::optional(group.info.first_worker + index)
                                                   : std::nullopt});
          }
        }
      }
    }
    std::vector<Hold> holds;
    for (auto& [number, hold] : merged) {
      holds.push_back(std::move(hold));
    }
    return holds;
  }

  void add_worker(std::size_t index, GroupSample& sample) const {
    const WatchedWorker& worker = workers_[index];
    StatusSlot& slot = group.slot(index);
    const auto read = [](auto& word) { return Machine::load(word, std::memory_order_relaxed); };
    const auto place = [](int number) { return number < 0 ? std::nullopt : std::optional(number); };
    WorkerSample& own = sample.workers.emplace_back();
    own.index = group.info.first_worker + index;
    own.process = std::min<std::size_t>(read(slot.process), sample.processes.size() - 1);
    own.cpu = place(read(slot.cpu));
    own.node = place(read(slot.node));
    static_assert(static_cast<int>(WorkerSample::Activity::in_operator) == Vitals::kFirstOperator);
    own.activity =
        static_cast<WorkerSample::Activity>(std::min(worker.activity, Vitals::kFirstOperator));
    for (const OperatorSample& known : sample.operators) {
      if (worker.activity == Vitals::kFirstOperator + known.number) {
        own.in_operator = static_cast<const OperatorName&>(known);
      }
    }
    own.answered = worker.answered;
    own.cut_short = worker.no_room;
    own.busy_share =
        std::max(0.0, 1 - share_of(worker, Vitals::kWaiting) - share_of(worker, Vitals::kReturned));
    own.own_code_share = share_of(worker, Vitals::kOwnCode);
    if (worker.report) {
      add_totals(worker, own);
    }
    ProcessSample& process = sample.processes[own.process];
    process.pid = read(slot.pid);
    process.resident_bytes = read(slot.resident_bytes);
    process.buffer_bytes += own.used_bytes + own.spare_bytes;
  }

  static void add_totals(const WatchedWorker& worker, WorkerSample& own) {
    const ReportTotals& now = worker.report->totals;
    own.reported = true;
    own.cut_short = worker.report->operators.size() < now.operators;
    own.used_bytes = now.used_bytes;
    own.spare_bytes = now.spare_bytes;
    own.recycled_buffers = now.recycled;
    own.fresh_buffers = now.fresh;
    own.backlog = {now.queued_bytes, now.put_off_bytes, now.over_credit_bytes};
    if (worker.earlier) {
      const ReportTotals& before = worker.earlier->totals;
      own.records_per_s = worker.per_second(now.records, before.records);
      own.messages_per_s = worker.per_second(now.messages_sent, before.messages_sent);
      own.sent_bytes_per_s = worker.per_second(now.bytes_sent, before.bytes_sent);
    }
  }

  std::vector<WatchedWorker> workers_;
  std::uint64_t looks_ = 0;
  std::uint32_t asks_ = 0;
  std::uint64_t random_ = 1;
};

GroupWatch::GroupWatch(std::string_view wanted) : state_(std::make_unique<State>(wanted)) {}

GroupWatch::~GroupWatch() = default;

const GroupInfo& GroupWatch::info() const { return state_->group.info; }

std::optional<GroupSample> GroupWatch::sample(Duration interval, Duration patience) {
  return state_->sample(interval, patience);
}

}  // namespace millrace::detail
