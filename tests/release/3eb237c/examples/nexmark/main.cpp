// Runs NEXMark's queries 3, 5 and 8 over generated auction events, and checks each against a plain
// sequential computation. The dataflows are in queries.cpp.
#include "events.hpp"

#include <iostream>

namespace mr = millrace;

namespace {

constexpr std::string_view kUsage =
    "usage: nexmark [runtime flags] [--query 3|5|8] [--events N] [--print]\n\n"
    "  --query 3|5|8          run only this query (default: all three)\n"
    "  --events N             events to generate, at most 1000000000 (default: 1000000)\n"
    "  --print                write the results, with tabs between their fields\n";

bool run_and_check(const mr::Config& config, std::uint64_t query, std::uint64_t events,
                   bool print) {
  const auto program = [&](mr::Worker& worker) {
    return nexmark::run_dataflow(worker, query, events);
  };
  nexmark::Rows rows;
  for (const nexmark::Rows& part : mr::execute(config, program)) {
    rows.insert(rows.end(), part.begin(), part.end());
  }
  nexmark::Rows expected = nexmark::run_sequential(query, events);
  std::sort(rows.begin(), rows.end());
  std::sort(expected.begin(), expected.end());
  for (std::size_t i = 0; print && i < rows.size(); ++i) {
    std::cout << rows[i] << '\n';
  }
  (print ? std::cerr : std::cout) << "query " << query << ": " << rows.size() << " results, "
                                  << (rows == expected ? "equal to" : "DIFFERENT from")
                                  << " the sequential computation\n";
  return rows == expected;
}

}  // namespace

int main(int argc, char** argv) try {
  const auto config = mr::Config::from_args(argc, argv, kUsage);
  if (!config.arguments.empty()) {
    throw mr::UsageError("unexpected argument " + config.arguments[0] + ": see --help");
  }
  std::vector<std::uint64_t> queries{3, 5, 8};
  if (const auto only = config.number("--query")) {
    std::erase_if(queries, [&](std::uint64_t query) { return query != *only; });
  }
  if (queries.empty()) {
    throw mr::UsageError("--query must be 3, 5 or 8");
  }
  const std::uint64_t events = config.number("--events", 0, 1'000'000'000).value_or(1'000'000);
  bool right = true;
  for (const std::uint64_t query : queries) {
    right &= run_and_check(config, query, events, config.flags.contains("--print"));
  }
  if (!std::cout.flush()) {
    throw mr::Error("cannot write the results");
  }
  return right ? 0 : 1;
} catch (const mr::Error& error) {
  std::cerr << "nexmark: " << error.what() << '\n';
  return dynamic_cast<const mr::UsageError*>(&error) != nullptr ? 2 : 1;
}
