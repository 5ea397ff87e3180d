#include <millrace/dataflow/worker_core.hpp>

namespace millrace::detail {
namespace {

Signal signal_of(const Header& header) {
  return static_cast<Signal>(header.tag & ((1U << kSignalBits) - 1));
}

std::span<const Word> words_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const Word*>(bytes.data()), bytes.size() / sizeof(Word)};
}

std::string_view text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace

void Wire::broadcast(Signal signal, std::span<const std::byte> body) {
  fabric_.broadcast(header(signal, flow_.handshake.fingerprint()), body);
}

void Wire::listen() {
  flow_.worker().scheduler.listen(
      channel_, [this](const Header& header, Message& message) { receive(header, message, true); });
}

void Wire::poll() {
  fabric_.receive(channel_, [this](const Header& header, Message& message) {
    receive(header, message, false);
  });
}

void Wire::close() {
  flow_.worker().scheduler.stop_listening(channel_);
  fabric_.close_channel(channel_);
}

void Wire::receive(const Header& header, Message& message, bool may_run) {
  const Signal signal = signal_of(header);
  const std::uint32_t rest = header.tag >> kSignalBits;
  const std::uint32_t fingerprint = flow_.handshake.fingerprint();
  if (!flow_.running()) [[unlikely]] {
    return;
  }
  if (signal == Signal::progress && rest == fingerprint) {
    flow_.tracker().apply(words_of(message.body()));
    return flow_.request_run();
  }
  if (signal == Signal::data && Edge::fingerprint_of(message) == fingerprint) {
    return flow_.edges()[rest]->on_data(header, message,
                                        may_run && !flow_.entered() && !flow_.frozen);
  }
  receive_rare(header, message);
}

void Wire::receive_rare(const Header& header, Message& message) {
  Handshake& handshake = flow_.handshake;
  const std::uint32_t rest = header.tag >> kSignalBits;
  const bool same_graph = rest == handshake.fingerprint();
  switch (signal_of(header)) {
    case Signal::data:
    case Signal::progress:
      return handshake.on_other_fingerprint();  // Or `receive` would have taken them.
    case Signal::credit:
      return flow_.edges()[rest]->on_credit(header.source, words_of(message.note())[0]);
    case Signal::hello:
      return same_graph ? handshake.on_hello() : handshake.on_other_fingerprint();
    case Signal::graph:
      // If this worker's is the same, it differs from a third, which will describe its own.
      return same_graph ? void() : handshake.on_other_graph(header.source, text_of(message.body()));
    case Signal::cancel:
      return flow_.lifetime.on_cancel(text_of(message.body()));
    case Signal::question:
      return same_graph ? flow_.diagnosis.on_question(header.source, words_of(message.body()))
                        : void();
    case Signal::answer:
      return flow_.diagnosis.on_answer(header.source, words_of(message.body()));
  }
}

}  // namespace millrace::detail
