// Why a frontier does not move.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace millrace {

/// One thing that keeps a time open.
struct Hold {
  /// The ways to keep a time open.
  enum class Kind : std::uint8_t {
    capability,    ///< The operator may still send at this time.
    messages,      ///< Batches are on their way to the operator, or wait unread.
    backpressure,  ///< It has a capability or batches, and waits for credit on its output.
  };

  Kind kind = Kind::capability;  ///< How it does.
  std::string dataflow;          ///< The dataflow's name.
  std::string operator_name;     ///< The operator's name.
  std::string file;              ///< The source file that built the operator.
  unsigned line = 0;             ///< The line in that file.
  std::string time;              ///< As `to_string` gives it.
  /// Nothing if no worker that answered has it.
  std::optional<std::size_t> worker;

  /// One sentence.
  [[nodiscard]] std::string text() const;
};

/// What `Worker::explain` found.
struct Explanation {
  /// Empty if nothing holds the frontier.
  std::vector<Hold> holds;
  /// Workers that did not answer: they are busy, have not built the dataflow, or have returned.
  std::vector<std::size_t> silent_workers;

  /// A line for each hold, up to a screenful.
  [[nodiscard]] std::string text() const;
};

}  // namespace millrace
