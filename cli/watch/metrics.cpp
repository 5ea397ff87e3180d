// A frame of `top` in Prometheus's text format.
#include <fmt/core.h>

#include "output.hpp"
#include "watch/views.hpp"

namespace millrace::cli {
namespace {

std::string metric_label(std::string_view name, const std::string& value) {
  std::string label = fmt::format("{}=\"", name);
  for (const char letter : printable(value)) {
    label.append(letter == '"' || letter == '\\' ? 1 : 0, '\\').push_back(letter);
  }
  return label + '"';
}

/// Appends metrics that each have a line for each of some items.
template <class Item>
class MetricFamilies {
 public:
  MetricFamilies(std::string& text, std::string_view prefix, const std::vector<Item>& items,
                 auto labels_of)
      : text_(text), prefix_(prefix), items_(items) {
    for (const Item& item : items) labels_.push_back(labels_of(item));
  }

  MetricFamilies& add(std::string_view name, std::string_view help, auto value_of) {
    if (items_.empty()) return *this;
    const std::string full = fmt::format("millrace_{}_{}", prefix_, name);
    text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", full, help,
                         name.ends_with("_total") ? "counter" : "gauge");
    for (std::size_t i = 0; i < items_.size(); ++i) {
      text_ += fmt::format("{}{{{}}} {}\n", full, labels_[i], std::invoke(value_of, items_[i]));
    }
    return *this;
  }

 private:
  std::string& text_;
  std::string_view prefix_;
  const std::vector<Item>& items_;
  std::vector<std::string> labels_;
};

}  // namespace

std::string top_metrics(const detail::GroupInfo* group, const detail::GroupSample& sample,
                        const std::vector<detail::StreamInfo>& streams) {
  using Worker = detail::WorkerSample;
  using Operator = detail::OperatorSample;
  using Process = detail::ProcessSample;
  using Stream = detail::StreamInfo;
  const std::string own = metric_label("group", group != nullptr ? group->name : "");
  std::string text;
  MetricFamilies(text, "worker", sample.workers,
                 [&](const Worker& w) { return fmt::format("{},worker=\"{}\"", own, w.index); })
      .add("busy_ratio", "The share of the frame in which it worked.", &Worker::busy_share)
      .add("stuck", "1 if it did not answer.", [](const Worker& w) { return int{is_silent(w)}; })
      .add("records_per_second", "Records that its operators took.", &Worker::records_per_s)
      .add("sent_bytes_per_second", "Bytes sent to other workers.", &Worker::sent_bytes_per_s)
      .add("buffer_bytes", "Its buffers that are in use.", &Worker::used_bytes)
      .add("spare_bytes", "Its buffers that wait to be used again.", &Worker::spare_bytes);
  MetricFamilies(text, "operator", sample.operators,
                 [&](const Operator& o) {
                   return fmt::format("{},{},{},number=\"{}\",{}", own,
                                      metric_label("dataflow", o.dataflow),
                                      metric_label("operator", o.name), o.number,
                                      metric_label("at", place_text(o)));
                 })
      .add("time_ratio", "Its share of all workers' time.", &Operator::time_share)
      .add("records_total", "Records that it has taken.", &Operator::records)
      .add("late_records_total", "Records from before its watermark.", &Operator::late_records)
      .add("state_keys", "Keys and records in its named state.", &Operator::state_entries)
      .add("state_bytes", "The memory of its named state.", &Operator::state_bytes)
      .add("queued_bytes", "What waits for it.", [](const Operator& o) { return o.backlog.queued; })
      .add("blocked_workers", "Workers on which it is out of credit.", &Operator::blocked_workers);
  MetricFamilies(text, "process", sample.processes, [&](const Process& p) {
    return fmt::format("{},pid=\"{}\"", own, p.pid);
  }).add("resident_bytes", "Its resident memory.", &Process::resident_bytes);
  MetricFamilies(text, "stream", streams,
                 [](const Stream& s) { return metric_label("stream", s.name); })
      .add("records_total", "Records that were published.", &Stream::records)
      .add("lag_batches", "How far its slowest subscriber is behind.", &Stream::lag_batches)
      .add("publishers", "Those that are attached.", &Stream::publishers)
      .add("subscribers", "Those that are attached.", &Stream::subscribers)
      .add("memory_bytes", "Its shared memory.", &Stream::memory_bytes);
  return text;
}

}  // namespace millrace::cli
