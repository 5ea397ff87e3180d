#include <millrace/dataflow/dataflow.hpp>

#include <fmt/core.h>

namespace millrace::detail {
namespace {

// Takes the next line off a graph's description.
std::string_view next_operator(std::string_view& description) {
  if (description.empty()) {
    return "missing";
  }
  const std::size_t end = description.find('\0');
  return std::exchange(description, description.substr(end + 1)).substr(0, end);
}

// Workers may build the same operator from different lines, so the place is no difference.
bool same_operator(std::string_view a, std::string_view b) {
  const auto without_place = [](std::string_view line) {
    const std::size_t rest = std::min(line.rfind(") reading ["), line.size());
    return std::pair(line.substr(0, line.rfind(" (", rest)), line.substr(rest));
  };
  return without_place(a) == without_place(b);
}

}  // namespace

void Handshake::start() {
  fingerprint_ = static_cast<std::uint32_t>(flow_.graph.fingerprint() >> (32 + kSignalBits));
}

void Handshake::greet_all() {
  unbuilt_peers_ = flow_.fabric().peers() - 1;
  flow_.wire.broadcast(Signal::hello, {});
}

void Handshake::on_hello() {
  --unbuilt_peers_;
  flow_.request_run();
}

void Handshake::on_other_fingerprint() {
  if (flow_.running() && !std::exchange(described_, true)) {
    const std::string own = flow_.graph.description();
    flow_.wire.broadcast(Signal::graph, std::as_bytes(std::span(own)));
  }
}

void Handshake::on_other_graph(std::size_t source, std::string_view theirs) {
  const std::string description = flow_.graph.description();
  std::string_view own = description;
  std::size_t index = 0;
  std::string_view here = next_operator(own);
  std::string_view there = next_operator(theirs);
  for (; same_operator(here, there) && !(own.empty() && theirs.empty()); ++index) {
    here = next_operator(own);
    there = next_operator(theirs);
  }
  flow_.enter([&] {
    fail(fmt::format(
        "workers built different dataflows \"{}\": operator {} is {} on worker {}, but {} on "
        "worker {}. All workers must build the same operators in the same order",
        flow_.name(), index, here, flow_.fabric().index(), there, source));
  });
}

}  // namespace millrace::detail
