// Runs any range of seeds: `simulate FIRST [COUNT]`.
#include "trial.hpp"

#include <fmt/core.h>
#include <charconv>
#include <optional>

namespace {

std::optional<std::uint64_t> number_in(std::string_view text) {
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

}  // namespace

int main(int argc, char** argv) {
  const auto first = number_in(argc > 1 ? argv[1] : "");
  const auto count = number_in(argc > 2 ? argv[2] : "1");
  if (!first || !count || argc > 3) {
    fmt::print(stderr,
               "usage: simulate FIRST [COUNT]\n"
               "Checks the runtime on a random dataflow for each of COUNT seeds from FIRST on.\n");
    return 2;
  }
  simulator::Coverage coverage;
  try {
    while (coverage.trials < *count) {
      simulator::run_trial(*first + coverage.trials, coverage);
    }
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}To replay it: ./dev run simulate {}\n", error.what(),
               *first + coverage.trials);
    return 1;
  }
  fmt::print("{}\n", coverage.text());
}
