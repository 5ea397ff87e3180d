// Placement on the command line.
#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include <millrace/error.hpp>
#include <millrace/numa/placement.hpp>

namespace millrace::detail {

std::vector<int> parse_index_list(std::string_view flag, std::string_view text) {
  constexpr int limit = 65536;
  const auto refuse = [&] {
    throw UsageError(fmt::format("{} takes a list like 0,2,4-7 of numbers below {}, not '{}'", flag,
                                 limit, text));
  };
  const auto number = [&](std::string_view digits) {
    int value = -1;
    const auto [stop, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    if (error != std::errc() || stop != digits.data() + digits.size() || value < 0 ||
        value >= limit)
      refuse();
    return value;
  };
  std::vector<int> indices;
  for (std::size_t start = 0; start <= text.size();) {
    const std::size_t end = std::min(text.find(',', start), text.size());
    const std::string_view item = text.substr(start, end - start);
    const std::size_t dash = item.find('-');
    const int first = number(item.substr(0, dash));
    const int last = dash == std::string_view::npos ? first : number(item.substr(dash + 1));
    if (last < first) refuse();
    for (int index = first; index <= last; ++index) indices.push_back(index);
    if (indices.size() > limit)
      throw UsageError(fmt::format("{} takes at most {} numbers", flag, limit));
    start = end + 1;
  }
  return indices;
}

std::string format_index_list(const std::vector<int>& indices) {
  std::string text;
  for (std::size_t first = 0; first < indices.size();) {
    std::size_t last = first;
    while (last + 1 < indices.size() && indices[last + 1] == indices[last] + 1) ++last;
    text += fmt::format("{}{}", first == 0 ? "" : ",", indices[first]);
    if (last > first) text += fmt::format("-{}", indices[last]);
    first = last + 1;
  }
  return text;
}

namespace {

[[noreturn]] void refuse_choice(std::string_view flag, std::string_view choices,
                                std::string_view given) {
  throw UsageError(fmt::format("{} takes {}, not '{}'", flag, choices, given));
}

void parse_policy(Placement& placement, std::string_view text) {
  placement.cpus.clear();
  placement.always_pin = true;
  if (text == "compact") {
    placement.policy = Placement::Policy::compact;
  } else if (text == "spread") {
    placement.policy = Placement::Policy::spread;
  } else if (text == "none") {
    placement.policy = Placement::Policy::none;
  } else if (!text.empty() && text[0] >= '0' && text[0] <= '9') {
    placement.policy = Placement::Policy::list;
    placement.cpus = parse_index_list("--placement", text);
  } else {
    refuse_choice("--placement", "compact, spread, none or a list of CPUs like 0,2,4-7", text);
  }
}

Placement::Bind parse_bind(std::string_view text) {
  if (text == "core") return Placement::Bind::core;
  if (text == "node") return Placement::Bind::node;
  if (text == "socket") return Placement::Bind::socket;
  refuse_choice("--bind", "core, node or socket", text);
}

Placement::ProcessPer parse_process_per(std::string_view text) {
  if (text == "node") return Placement::ProcessPer::node;
  if (text == "socket") return Placement::ProcessPer::socket;
  refuse_choice("--process-per", "node or socket", text);
}

}  // namespace

bool parse_placement_flag(Placement& placement, std::string_view flag,
                          const std::function<std::string_view()>& value) {
  if (flag == "--placement") {
    parse_policy(placement, value());
  } else if (flag == "--nodes") {
    placement.nodes = parse_index_list(flag, value());
  } else if (flag == "--bind") {
    placement.bind = parse_bind(value());
    placement.always_pin = true;
  } else if (flag == "--process-per") {
    placement.process_per = parse_process_per(value());
  } else if (flag == "--huge-pages") {
    placement.huge_pages = true;
  } else if (flag == "--strict-placement") {
    placement.strict = true;
  } else {
    return false;
  }
  return true;
}

std::string_view placement_help() {
  return "  --placement HOW        compact (default), spread, none, or CPUs like 0,2,4-7\n"
         "  --nodes LIST           use only the CPUs of these NUMA nodes\n"
         "  --bind LEVEL           hold each worker to its core (default), node or socket\n"
         "  --process-per LEVEL    run one process for each node or socket\n"
         "  --huge-pages           ask for huge pages for pools and rings\n"
         "  --strict-placement     fail if the system refuses a binding\n";
}

}  // namespace millrace::detail
