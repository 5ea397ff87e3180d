// Where the two commands send a report.
#pragma once

#include "command.hpp"
#include "numa_bench/report/document.hpp"

namespace millrace::cli::numa_bench {

/// Throws `Error` unless the files of `--csv` and `--html` can be written. What they hold stays.
void check_outputs(const Arguments& arguments);
/// Writes those of the two that are asked for.
void write_outputs(const Arguments& arguments, const Report& report, const Document& document);
/// On standard output, in full if `--details` is given.
void print_document(const Arguments& arguments, const Document& document);

}  // namespace millrace::cli::numa_bench
