// The channel on which the copies of a dataflow talk, and who gets each kind of message.
#pragma once

#include <millrace/fabric/fabric.hpp>
#include <millrace/progress/time_domain.hpp>

namespace millrace::detail {

class Dataflow;

/// What a message is; the rest of its tag is an edge for data and credit, and otherwise the graph's
/// fingerprint.
enum class Signal : std::uint8_t { data, credit, progress, hello, graph, cancel, question, answer };
inline constexpr unsigned kSignalBits = 3;

class Wire {
 public:
  Wire(Dataflow& flow, Fabric& fabric)
      : flow_(flow), fabric_(fabric), channel_(fabric.open_channel()) {}

  [[nodiscard]] std::uint32_t channel() const { return channel_; }
  [[nodiscard]] Header header(Signal signal, std::uint32_t rest) const {
    return {channel_, rest << kSignalBits | static_cast<std::uint32_t>(signal)};
  }
  void send(std::size_t to, Signal signal, std::uint32_t edge, std::span<const Word> note,
            Buffer body) {
    fabric_.send(to, header(signal, edge), std::as_bytes(note), std::move(body));
  }
  void broadcast(Signal signal, std::span<const std::byte> body);

  /// From now on each step of the worker receives for it.
  void listen();
  /// Queues what has arrived, and runs no user code.
  void poll();
  void close();

 private:
  void receive(const Header& header, Message& message, bool may_run);
  void receive_rare(const Header& header, Message& message);

  Dataflow& flow_;
  Fabric& fabric_;
  std::uint32_t channel_;
};

}  // namespace millrace::detail
