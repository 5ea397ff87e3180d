#pragma once

#include <millrace/dataflow/dataflow.hpp>

namespace millrace::detail {

/// The latest question that this worker has put to all, and their answers so far.
struct Dataflow::Inquiry {
  Word number = 0;
  std::vector<Tracker::Pointstamp> causes;
  std::vector<Hold> holds;
  std::vector<bool> claimed;   // For each cause.
  std::vector<bool> answered;  // For each worker.
};

}  // namespace millrace::detail
