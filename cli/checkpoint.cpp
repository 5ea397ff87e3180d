// `millrace checkpoint`: what a folder of checkpoints holds.
#include <fmt/chrono.h>
#include <fmt/core.h>
#include <millrace/checkpoint/manifest.hpp>

#include "command.hpp"
#include "output.hpp"
#include "watch/table.hpp"

#include <filesystem>

namespace millrace::cli {
namespace {

void print_parts(const detail::Manifest& manifest) {
  TextTable table({"OPERATOR", "STATE", ">RECORDS", ">SIZE", "SETTINGS"});
  for (std::size_t i = 0; i < manifest.parts.size(); ++i) {
    const detail::Manifest::Part& part = manifest.parts[i];
    std::uint64_t records = 0;
    std::uint64_t bytes = 0;
    for (const detail::Manifest::Worker& worker : manifest.workers) {
      records += worker.shares[i].records;
      bytes += worker.shares[i].bytes + worker.shares[i].note.size();
    }
    if (!part.name.empty()) {
      table.add({part.owner, part.name, std::to_string(records), size_text(bytes), part.settings});
    }
  }
  fmt::print("{}", table.text());
}

/// Returns whether the newest is whole.
bool show_dataflow(const std::string& folder) {
  const std::vector<std::uint64_t> numbers = detail::list_checkpoints(folder);
  const std::string name = std::filesystem::path(folder).filename();
  if (numbers.empty()) {
    fmt::print("{}: no checkpoint yet\n", name);
  }
  std::optional<detail::Manifest> newest;
  for (const std::uint64_t number : numbers) {
    try {
      const auto manifest = detail::Manifest::read(folder, number);
      for (std::size_t worker = 0; worker < manifest.workers.size(); ++worker) {
        detail::verify_log(folder, manifest, worker);
      }
      fmt::print("{}: checkpoint {} of \"{}\", {:%F %T} UTC, {}, {}\n", name, number,
                 printable(manifest.dataflow),
                 fmt::gmtime(static_cast<std::time_t>(manifest.unix_ms / 1000)),
                 counted(manifest.workers.size(), "worker"),
                 manifest.finished ? "finished" : "unfinished");
      newest = newest ? newest : manifest;
    } catch (const Error& error) {
      if (detail::list_checkpoints(folder) != numbers) {
        return show_dataflow(folder);  // Its program is running, and has removed this one.
      }
      fmt::print("{}: checkpoint {} cannot be used: {}\n", name, number, printable(error.what()));
    }
  }
  if (newest) {
    print_parts(*newest);
  }
  return numbers.empty() || (newest && newest->number == numbers[0]);
}

int show_checkpoints(const Arguments& arguments) {
  const std::string folder = arguments.text("FOLDER");
  const std::vector<std::string> dataflows = detail::list_dataflows(folder);
  if (dataflows.empty()) {
    detail::fail(fmt::format("{} holds no checkpoints: give the folder of --checkpoint", folder));
  }
  bool whole = true;
  for (const std::string& dataflow : dataflows) {
    whole &= show_dataflow(dataflow);
  }
  return whole ? exit_ok : exit_failure;
}

const Registration checkpoint_command({
    .name = "checkpoint",
    .summary = "Show and verify the checkpoints in a folder",
    .options = {{.name = "FOLDER", .help = "as given to --checkpoint", .required = true}},
    .run = show_checkpoints,
    .footer = "It reads all of each, and exits with 1 if a dataflow's newest is damaged.",
});

}  // namespace
}  // namespace millrace::cli
