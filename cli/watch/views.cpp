#include "watch/views.hpp"

#include <fmt/core.h>

#include "output.hpp"

namespace millrace::cli {

Option group_option() {
  return {"GROUP", "", "a group's name, program or process id; not needed if only one runs"};
}

Option wait_option(std::string_view otherwise) {
  return {"--wait", "SECONDS",
          fmt::format("how long a worker has to answer before it counts as stuck (default: {})",
                      otherwise)};
}

detail::GroupWatch::Duration seconds_from(const Arguments& arguments, std::string_view name,
                                          double otherwise) {
  return std::chrono::duration_cast<detail::GroupWatch::Duration>(
      std::chrono::duration<double>(arguments.real(name, otherwise, 0.01, 3600)));
}

std::string_view state_word(detail::GroupInfo::State state) {
  using enum detail::GroupInfo::State;
  return state == running ? "running" : state == dead ? "dead" : "unreadable";
}

std::string place_text(const detail::OperatorName& name) {
  return fmt::format("{}:{}", name.file.substr(name.file.rfind('/') + 1), name.line);
}

TextTable streams_table(const std::vector<detail::StreamInfo>& streams) {
  TextTable table({"STREAM", "STATE", ">PUBLISHERS", ">SUBSCRIBERS", ">RECORDS", ">LAG", ">MEMORY",
                   "FRONTIER", "RECORD"});
  for (const detail::StreamInfo& stream : streams) {
    table.add({stream.name, std::string(detail::to_string(stream.state)),
               std::to_string(stream.publishers), std::to_string(stream.subscribers),
               std::to_string(stream.records), counted(stream.lag_batches, "batch", "es"),
               size_text(stream.memory_bytes),
               stream.frontier ? fmt::format("[{}]", *stream.frontier) : "[]",
               stream.problem.empty()
                   ? stream.schema + (stream.fields.empty() ? "" : " " + stream.fields)
                   : stream.problem});
  }
  return table;
}

bool is_silent(const detail::WorkerSample& worker) {
  return !worker.answered && worker.activity != detail::WorkerSample::Activity::returned;
}

std::string activity_text(const detail::WorkerSample& worker) {
  using enum detail::WorkerSample::Activity;
  const std::string in = worker.answered ? "in " : "stuck in ";
  switch (worker.activity) {
    case own_code:
      return in + "own code";
    case stepping:
      return in + "a step";
    case waiting:
      return worker.answered ? "waiting" : "not scheduled";
    case returned:
      return "returned";
    case in_operator:
      break;
  }
  return in + (worker.in_operator ? worker.in_operator->name : "an operator");
}

}  // namespace millrace::cli
