#include <millrace/dataflow/explanation.hpp>
#include <millrace/support/printable.hpp>

#include <fmt/format.h>

namespace millrace {

std::string Hold::text() const {
  const std::string when = detail::printable(time);
  const std::string who = detail::printable(fmt::format(
      "\"{}\" ({}:{}) in dataflow \"{}\"{}", operator_name, file.substr(file.rfind('/') + 1), line,
      dataflow, worker ? fmt::format(" on worker {}", *worker) : std::string()));
  switch (kind) {
    case Kind::capability:
      return fmt::format("time {} is held by a capability of {}", when, who);
    case Kind::messages:
      return fmt::format("time {} is held by messages in flight to {}", when, who);
    case Kind::backpressure:
      break;
  }
  return fmt::format("time {} is held by backpressure on {}", when, who);
}

std::string Explanation::text() const {
  constexpr std::size_t kMostLines = 24;
  std::string lines;
  for (std::size_t i = 0; i < std::min(holds.size(), kMostLines); ++i) {
    lines += holds[i].text() + '\n';
  }
  if (holds.size() > kMostLines) {
    lines += fmt::format("and {} more\n", holds.size() - kMostLines);
  }
  if (!silent_workers.empty()) {
    lines +=
        fmt::format("no answer from worker {}: busy, returned, or has not built this dataflow\n",
                    fmt::join(silent_workers, ", "));
  }
  return lines.empty() ? "nothing holds any time\n" : lines;
}

}  // namespace millrace
