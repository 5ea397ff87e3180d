// The JSON of `ls`, `top` and `explain`, in one file since Boost.JSON is slow to compile.
#include <array>
#include <boost/json.hpp>

#include "output.hpp"
#include "watch/views.hpp"

namespace millrace::cli {
namespace {

template <class T>
boost::json::value value_or_null(const std::optional<T>& value) {
  return value ? boost::json::value(*value) : boost::json::value();
}

boost::json::object group_json(const detail::GroupInfo& group) {
  return {{"name", printable(group.name)},
          {"state", state_word(group.state)},
          {"command", printable(group.command)},
          {"pid", group.pid},
          {"workers", group.workers},
          {"processes", group.processes},
          {"cpus", boost::json::array(group.cpus.begin(), group.cpus.end())},
          {"memory_budget_bytes", group.memory_bytes},
          {"started_unix_s", group.started_unix_s}};
}

boost::json::object operator_name_json(const detail::OperatorName& name) {
  return {{"dataflow", printable(name.dataflow)},
          {"name", printable(name.name)},
          {"file", printable(name.file)},
          {"line", name.line}};
}

void add_backlog(boost::json::object& to, const detail::Backlog& backlog) {
  to["queued_bytes"] = backlog.queued;
  to["put_off_bytes"] = backlog.put_off;
  to["over_credit_bytes"] = backlog.over_credit;
}

boost::json::object whereabouts_json(const detail::WorkerSample& worker) {
  constexpr std::array activities{"own_code", "stepping", "waiting", "returned", "operator"};
  boost::json::object own{{"index", worker.index},
                          {"activity", activities[static_cast<std::size_t>(worker.activity)]},
                          {"operator", nullptr},
                          {"answered", worker.answered},
                          {"report_cut_short", worker.cut_short}};
  if (worker.in_operator) own["operator"] = operator_name_json(*worker.in_operator);
  return own;
}

boost::json::object worker_sample_json(const detail::WorkerSample& worker) {
  boost::json::object own = whereabouts_json(worker);
  own["process"] = worker.process;
  own["cpu"] = value_or_null(worker.cpu);
  own["node"] = value_or_null(worker.node);
  own["busy_share"] = worker.busy_share;
  own["own_code_share"] = worker.own_code_share;
  if (worker.reported) {
    own["records_per_s"] = worker.records_per_s;
    own["messages_per_s"] = worker.messages_per_s;
    own["sent_bytes_per_s"] = worker.sent_bytes_per_s;
    own["used_bytes"] = worker.used_bytes;
    own["spare_bytes"] = worker.spare_bytes;
    own["recycled_buffers"] = worker.recycled_buffers;
    own["fresh_buffers"] = worker.fresh_buffers;
    add_backlog(own, worker.backlog);
  }
  return own;
}

boost::json::object operator_sample_json(const detail::OperatorSample& sample) {
  boost::json::object own = operator_name_json(sample);
  own["number"] = sample.number;
  own["time_share"] = sample.time_share;
  own["records"] = sample.records;
  own["records_per_s"] = sample.records_per_s;
  own["runs_per_s"] = sample.runs_per_s;
  add_backlog(own, sample.backlog);
  own["state_entries"] = sample.state_entries;
  own["state_bytes"] = sample.state_bytes;
  own["late_records"] = sample.late_records;
  own["blocked_workers"] = sample.blocked_workers;
  own["frontier"] = nullptr;
  if (!sample.frontier.empty()) own["frontier"] = printable(sample.frontier);
  return own;
}

boost::json::array streams_json(const std::vector<detail::StreamInfo>& streams) {
  boost::json::array listed;
  for (const detail::StreamInfo& stream : streams) {
    listed.push_back(boost::json::object{{"name", printable(stream.name)},
                                         {"state", detail::to_string(stream.state)},
                                         {"problem", printable(stream.problem)},
                                         {"schema", printable(stream.schema)},
                                         {"fields", printable(stream.fields)},
                                         {"publishers", stream.publishers},
                                         {"subscribers", stream.subscribers},
                                         {"frontier", value_or_null(stream.frontier)},
                                         {"batches", stream.batches},
                                         {"records", stream.records},
                                         {"lag_batches", stream.lag_batches},
                                         {"memory_bytes", stream.memory_bytes}});
  }
  return listed;
}

}  // namespace

std::string listing_json(const std::vector<detail::GroupInfo>& groups,
                         const std::vector<detail::StreamInfo>& streams) {
  boost::json::array listed;
  for (const detail::GroupInfo& group : groups) listed.push_back(group_json(group));
  return boost::json::serialize(
      boost::json::object{{"groups", std::move(listed)}, {"streams", streams_json(streams)}});
}

std::string top_json(const detail::GroupInfo* group, const detail::GroupSample& sample,
                     const std::vector<detail::StreamInfo>& streams) {
  boost::json::array workers;
  for (const detail::WorkerSample& worker : sample.workers) {
    workers.push_back(worker_sample_json(worker));
  }
  boost::json::array operators;
  for (const detail::OperatorSample& own : sample.operators) {
    operators.push_back(operator_sample_json(own));
  }
  boost::json::array processes;
  for (const detail::ProcessSample& process : sample.processes) {
    processes.push_back(boost::json::object{{"pid", process.pid},
                                            {"resident_bytes", process.resident_bytes},
                                            {"buffer_bytes", process.buffer_bytes},
                                            {"other_bytes", process.other_bytes()}});
  }
  boost::json::value watched;
  if (group != nullptr) watched = group_json(*group);
  return boost::json::serialize(boost::json::object{{"group", std::move(watched)},
                                                    {"seconds", sample.seconds},
                                                    {"workers", std::move(workers)},
                                                    {"operators", std::move(operators)},
                                                    {"processes", std::move(processes)},
                                                    {"streams", streams_json(streams)}});
}

std::string explanation_json(const detail::GroupInfo& group, const detail::GroupSample& sample) {
  constexpr std::array kinds{"capability", "messages", "backpressure"};
  boost::json::array holds;
  for (const Hold& hold : sample.holds) {
    holds.push_back(boost::json::object{
        {"kind", kinds[static_cast<std::size_t>(hold.kind)]},
        {"time", printable(hold.time)},
        {"worker", value_or_null(hold.worker)},
        {"operator",
         operator_name_json({hold.dataflow, hold.operator_name, hold.file, hold.line})}});
  }
  boost::json::array workers;
  for (const detail::WorkerSample& worker : sample.workers) {
    workers.push_back(whereabouts_json(worker));
  }
  return boost::json::serialize(boost::json::object{
      {"group", group_json(group)}, {"holds", std::move(holds)}, {"workers", std::move(workers)}});
}

}  // namespace millrace::cli
