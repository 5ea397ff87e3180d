// What becomes of a dataflow's results when a source lacks the records of its first times.
#pragma once

#include <millrace/dataflow/operator.hpp>

namespace millrace::detail {

struct MissingStart {
  const Operator* withholds = nullptr;  // One that leaves out the windows which began too early.
  const Operator* misleads = nullptr;   // One whose results are partial, and do not show it.
};

/// Tells the windows after `source` that it has all records only from `whole_from` on. Of earlier
/// times it has none, or if it is `ragged` some.
MissingStart note_missing_start(const Operator& source, Word whole_from, bool ragged);

}  // namespace millrace::detail
