// `millrace explain`: why a running program's frontiers are where they are.
#include <millrace/numa/topology.hpp>

#include <fmt/core.h>

#include <algorithm>

#include "output.hpp"
#include "watch/views.hpp"

namespace millrace::cli {
namespace {

/// Says each thing once, with all the workers that it is true of.
class FoldedLines {
 public:
  void add(const std::string& text, std::optional<std::size_t> worker) {
    const auto [place, is_new] = places_.try_emplace(text, findings_.size());
    if (is_new) findings_.push_back({text, {}});
    std::vector<int>& workers = findings_[place->second].second;
    if (worker && (workers.empty() || workers.back() != static_cast<int>(*worker))) {
      workers.push_back(static_cast<int>(*worker));
    }
  }

  /// `form` has the text as {0} and the workers as {1}.
  void print(std::string_view form) const {
    for (const auto& [text, workers] : findings_) {
      const std::string who =
          (workers.size() == 1 ? "worker " : "workers ") + detail::format_index_list(workers);
      fmt::print("{}\n",
                 printable(workers.empty() ? text : fmt::format(fmt::runtime(form), text, who)));
    }
  }

 private:
  std::map<std::string, std::size_t> places_;
  std::vector<std::pair<std::string, std::vector<int>>> findings_;
};

std::string whereabouts_text(const detail::WorkerSample& worker) {
  using enum detail::WorkerSample::Activity;
  if (const auto& name = worker.in_operator; name && !worker.answered) {
    return fmt::format(
        "no answer: stuck in \"{}\" ({}) in dataflow \"{}\", or in an inlined operator after it",
        name->name, place_text(*name), name->dataflow);
  }
  if (!is_silent(worker)) {
    return worker.activity == waiting || worker.activity == returned ? activity_text(worker)
                                                                     : "running";
  }
  if (worker.activity == own_code) return "no answer: in the program's own code, and not stepping";
  if (worker.activity == waiting) return "no answer: stopped, or short of CPU time";
  return "no answer: " + activity_text(worker);
}

void print_explanation(const detail::GroupSample& sample) {
  FoldedLines holds;
  for (Hold hold : sample.holds) {
    const std::optional<std::size_t> worker = std::exchange(hold.worker, std::nullopt);
    holds.add(hold.text(), worker);
  }
  holds.print("{0} on {1}");
  const auto unknown = [](const auto& worker) { return is_silent(worker) || worker.cut_short; };
  if (sample.holds.empty() && std::ranges::none_of(sample.workers, unknown)) {
    fmt::print("nothing holds any time\n");
  }
  FoldedLines workers;
  for (const detail::WorkerSample& worker : sample.workers) {
    workers.add(whereabouts_text(worker), worker.index);
    if (worker.cut_short) workers.add("no room for the whole report", worker.index);
  }
  workers.print("{1}: {0}");
}

int explain_group(const Arguments& arguments) {
  const auto patience = seconds_from(arguments, "--wait", 1);
  detail::GroupWatch watch(arguments.text("GROUP"));
  const auto sample = watch.sample({}, patience);
  if (!sample) detail::fail(fmt::format("group {} has ended", watch.info().name));
  if (arguments.has("--json")) {
    fmt::print("{}\n", explanation_json(watch.info(), *sample));
  } else {
    print_explanation(*sample);
  }
  return exit_ok;
}

const Registration explain_command({
    .name = "explain",
    .summary = "Say what holds the frontiers of a running program",
    .options = {group_option(), wait_option("1"), {"--json", "", "print JSON"}},
    .run = explain_group,
});

}  // namespace
}  // namespace millrace::cli
