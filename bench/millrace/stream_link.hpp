// A link between two processes, made of a named stream in each direction.
#pragma once

#include <unistd.h>

#include "link.hpp"
#include "workers.hpp"

namespace bench {

class StreamLink {
 public:
  /// Both sides must be children of one process, after which the streams are named.
  StreamLink(const Args& args, u64 side)
      : words_(args.number("bytes") / sizeof(u64)),
        writer_(name(1 - side), {.spin = spin(args)}),
        reader_(name(side), {.spin = spin(args)}) {}

  void send(auto&& fill) {
    fill(writer_.loan(words_).data());
    writer_.send();
  }

  void receive(auto&& read) {
    const mr::Delivery<u64> words = reader_.receive();
    if (!words) throw std::runtime_error("the stream ended early");
    read(&words[0]);
  }

  /// Ends both streams, which removes them.
  void finish() {
    writer_.close();
    if (reader_.receive()) throw std::runtime_error("a message was left unread");
  }

 private:
  static std::string name(u64 to) {
    return "bench-" + std::to_string(getppid()) + "-" + std::to_string(to);
  }
  static std::chrono::hours spin(const Args& args) {
    return std::chrono::hours(args.text("wait") == "sleep" ? 0 : 1);
  }

  std::size_t words_;
  mr::Writer<u64> writer_;
  mr::Reader<u64> reader_;
};

/// Runs `workload(side, link)` in two pinned processes.
void over_streams(const Args& args, auto workload) {
  launch(args, [&](u64 side) {
    StreamLink link(args, side);
    Report report = workload(side, link);
    link.finish();
    return report;
  });
}

}  // namespace bench
