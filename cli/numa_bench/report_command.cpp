// millrace numa-report.
#include <fmt/core.h>

#include <filesystem>

#include "numa_bench/files.hpp"
#include "numa_bench/report/comparison.hpp"
#include "output.hpp"

namespace millrace::cli::numa_bench {
namespace {

constexpr int exit_inconclusive = 3;

Report load_run(const Arguments& arguments, const char* name) {
  const std::string path = arguments.text(name);
  for (const char* option : {"--csv", "--html"}) {
    std::error_code missing;
    if (std::filesystem::equivalent(path, arguments.text(option), missing)) {
      throw UsageError(fmt::format("{} would overwrite the run {}", option, path));
    }
  }
  Report report = load_report(path);
  if (arguments.has("OTHER") && report.label.empty()) report.label = printable(path);
  return report;
}

std::optional<double> tolerated_percent(const Arguments& arguments) {
  constexpr const char* option = "--fail-if-worse";
  if (!arguments.has(option)) return std::nullopt;
  if (!arguments.has("OTHER"))
    throw UsageError("--fail-if-worse needs the saved run and then the new one");
  std::string text = arguments.text(option);
  if (text.ends_with('%')) text.pop_back();
  return Arguments({{option, {text}}}).real(option, 0, 0, 1000);
}

int draw_saved_runs(const Arguments& arguments) {
  const bool two = arguments.has("OTHER");
  if (two && arguments.has("--csv")) throw UsageError("--csv takes one run, not two");
  const std::optional<double> tolerance = tolerated_percent(arguments);
  const Report report = load_run(arguments, "RUN");
  const Report other = two ? load_run(arguments, "OTHER") : Report();
  Document document = two ? compare(report, other) : describe(report);
  int status = exit_ok;
  if (tolerance) {
    const Acceptance acceptance = accept(report, other, *tolerance);
    document.conclusions.insert(document.conclusions.begin(), acceptance.verdict);
    document.findings.insert(document.findings.begin(), acceptance.reasons.begin(),
                             acceptance.reasons.end());
    if (acceptance.outcome != Acceptance::Outcome::passed) {
      fmt::print(stderr, "millrace: {}\n", acceptance.verdict);
      status = acceptance.outcome == Acceptance::Outcome::failed ? exit_failure : exit_inconclusive;
    }
  }
  write_outputs(arguments, report, document);
  print_document(arguments, document);
  return status;
}

const Registration report_command({
    .name = "numa-report",
    .summary = "Draw a saved run of numa-bench, or compare two",
    .options =
        {
            {.name = "RUN", .value = "FILE", .help = "from numa-bench --json", .required = true},
            {"OTHER", "FILE", "a second run, to compare with the first"},
            {"--fail-if-worse", "PERCENT",
             "exit with 1 if OTHER is worse than RUN by more than this, and with 3 if noise hides "
             "it"},
            {"--details", "", "print every figure, not just two screens"},
            {"--csv", "FILE", "also write every figure as CSV"},
            {"--html", "FILE", "also write a self-contained page"},
        },
    .run = draw_saved_runs,
    .footer = "Example:\n  millrace numa-report accepted.json new.json --fail-if-worse 10",
});

}  // namespace
}  // namespace millrace::cli::numa_bench
