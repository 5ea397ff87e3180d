#include "numa_bench/files.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <fstream>

#include "output.hpp"

namespace millrace::cli::numa_bench {
namespace {

void write_output(const std::string& path, const std::string& text) {
  std::ofstream file(path, std::ios::binary);
  file << text;
  file.close();
  if (!file) detail::fail_errno("cannot write " + path);
}

}  // namespace

void check_outputs(const Arguments& arguments) {
  for (const char* option : {"--csv", "--html"}) {
    if (!arguments.has(option)) continue;
    const std::string path = arguments.text(option);
    std::error_code ignored;
    const bool is_new = !std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
    if (!is_new && std::filesystem::is_fifo(path, ignored)) continue;
    if (!std::ofstream(path, std::ios::app)) detail::fail_errno("cannot write " + path);
    if (is_new) std::filesystem::remove(path, ignored);
  }
}

void write_outputs(const Arguments& arguments, const Report& report, const Document& document) {
  if (arguments.has("--csv")) write_output(arguments.text("--csv"), to_csv(report));
  if (arguments.has("--html")) write_output(arguments.text("--html"), to_html(document));
}

void print_document(const Arguments& arguments, const Document& document) {
  fmt::print("{}", to_terminal(document, {output_columns(), output_has_colour(),
                                          arguments.has("--details")}));
}

}  // namespace millrace::cli::numa_bench
