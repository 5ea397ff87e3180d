#include "checkpoint/letters.hpp"

namespace millrace::detail {
namespace {

std::string sealed(const Letter& letter) {
  ByteWriter to;
  to.add(static_cast<std::uint64_t>(letter.subject));
  to.add(letter.round);
  to.add(letter.value);
  to.add(letter.flags);
  to.add(letter.text);
  return to.bytes;
}

}  // namespace

Letterbox::Letterbox(Scheduler& scheduler)
    : scheduler_(scheduler), channel_(scheduler.fabric().open_channel()) {
  scheduler.listen(channel_, [this](const Header& header, Message& message) {
    ByteReader from({reinterpret_cast<const char*>(message.body().data()), message.body().size()});
    deliver({static_cast<Subject>(from.number()), from.number(), from.number(), from.number(),
             std::string(from.text()), header.source});
  });
}

Letterbox::~Letterbox() {
  scheduler_.stop_listening(channel_);
  scheduler_.fabric().close_channel(channel_);
}

void Letterbox::deliver(Letter letter) {
  (letter.subject < Subject::answer ? orders : replies).push_back(std::move(letter));
  reader.activate();
}

void Letterbox::to_leader(const Letter& letter) {
  if (scheduler_.index() == 0) {
    return deliver(letter);
  }
  Fabric& fabric = scheduler_.fabric();
  const std::string bytes = sealed(letter);
  fabric.send(0, {channel_}, {}, fabric.pool().copy(std::as_bytes(std::span(bytes))));
}

void Letterbox::to_all(const Letter& letter) {
  const std::string bytes = sealed(letter);
  scheduler_.fabric().broadcast({channel_}, std::as_bytes(std::span(bytes)));
  deliver(letter);
}

}  // namespace millrace::detail
