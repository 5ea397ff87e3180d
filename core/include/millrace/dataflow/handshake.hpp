// Whether all workers have built the same dataflow.
//
// Every message carries a fingerprint of its sender's graph, and nothing is read from a worker that
// has another. One that meets another fingerprint describes its graph to all, so that the error can
// name the first operator that differs.
#pragma once

#include <cstdint>
#include <string_view>

namespace millrace::detail {

class Dataflow;

class Handshake {
 public:
  explicit Handshake(Dataflow& flow) : flow_(flow) {}

  /// The graph is complete.
  void start();
  [[nodiscard]] std::uint32_t fingerprint() const { return fingerprint_; }

  /// Tells each of the others that it has built the dataflow, and waits to hear that of them.
  void greet_all();
  void on_hello();
  /// For a group that counts them elsewhere.
  void await_others(bool awaits) { unbuilt_peers_ = awaits ? 1 : 0; }
  [[nodiscard]] bool all_have_built() const { return unbuilt_peers_ == 0; }

  void on_other_fingerprint();
  /// Fails the dataflow.
  void on_other_graph(std::size_t source, std::string_view theirs);

 private:
  Dataflow& flow_;
  std::size_t unbuilt_peers_ = 0;
  std::uint32_t fingerprint_ = 0;
  bool described_ = false;
};

}  // namespace millrace::detail
