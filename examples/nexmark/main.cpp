// Runs NEXMark's queries 3, 5 and 8 over generated auction events, and checks each against a plain
// sequential computation. The dataflows are in queries.cpp.
#include "events.hpp"

#include <iostream>

namespace mr = millrace;

namespace {

constexpr std::string_view kUsage =
    "usage: nexmark [runtime flags] [--query 3|5|8] [--events N] [--print]\n"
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
  const auto config = mr::Config::from_args(argc, argv);
  std::vector<std::uint64_t> queries{3, 5, 8};
  std::uint64_t events = 1'000'000;
  bool print = false;
  for (auto word = config.arguments.begin(); word != config.arguments.end(); ++word) {
    const std::string flag = word->substr(0, word->find('='));
    const auto value = [&] {
      if (flag != *word) {
        return word->substr(flag.size() + 1);
      }
      return word + 1 == config.arguments.end() ? std::string() : *++word;
    };
    if (flag == "--events") {
      events = mr::parse_count(flag, value(), 0, 1'000'000'000);
    } else if (flag == "--query") {
      const std::string query = value();
      if (query != "3" && query != "5" && query != "8") {
        throw mr::Error("--query must be 3, 5 or 8");
      }
      queries.assign(1, std::stoull(query));
    } else if (*word == "--print") {
      print = true;
    } else if (*word == "--help") {
      std::cout << kUsage << mr::Config::help();
      return 0;
    } else {
      std::cerr << "nexmark: unknown argument " << *word << '\n' << kUsage;
      return 2;
    }
  }
  bool right = true;
  for (const std::uint64_t query : queries) {
    right &= run_and_check(config, query, events, print);
  }
  if (!std::cout.flush()) {
    throw mr::Error("cannot write the results");
  }
  return right ? 0 : 1;
} catch (const mr::Error& error) {
  std::cerr << "nexmark: " << error.what() << '\n';
  return 1;
}
