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
  enum class Kind : std::uint8_t {
    capability,    ///< The operator may still send at this time.
    messages,      ///< Batches are on their way to the operator, or wait unread.
    backpressure,  ///< It has a capability or batches, and waits for credit on its output.
  };

  Kind kind = Kind::capability;
  std::string dataflow;
  std::string operator_name;
  std::string file;
  unsigned line = 0;
  std::string time;
  /// Nothing if no worker that answered has it.
  std::optional<std::size_t> worker;

  /// One sentence.
  [[nodiscard]] std::string text() const;
};

/// What `Worker::explain` found.
struct Explanation {
  std::vector<Hold> holds;
  /// Workers that did not answer: they are busy, have not built the dataflow, or have returned.
  std::vector<std::size_t> silent_workers;

  /// A line for each hold, up to a screenful.
  [[nodiscard]] std::string text() const;
};

}  // namespace millrace
