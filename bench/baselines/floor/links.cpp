// `roundtrip` over two bare cache lines, and `stream` over one bare ring.
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "link.hpp"
#include "ring.hpp"

namespace bench::floor::links {

/// A message and its flag in one line: the first word differs from that of the message before.
struct alignas(128) Line {
  std::atomic<u64> first;
  u64 rest[line_words - 1];
};

struct LineLink {
  Line& out;
  Line& in;
  bool sleeps;
  u64 last = 0;

  void send(auto&& fill) {
    u64 words[line_words];
    fill(words);
    std::copy_n(words + 1, line_words - 1, out.rest);
    out.first.store(words[0], std::memory_order_release);  // SYNC line-written
    if (sleeps) syscall(SYS_futex, &out.first, FUTEX_WAKE, 1);
  }

  void receive(auto&& read) {
    u64 words[line_words];
    while ((words[0] = in.first.load(std::memory_order_acquire)) == last) {  // SYNC line-written
      if (sleeps) syscall(SYS_futex, &in.first, FUTEX_WAIT, last, nullptr);
    }
    last = words[0];
    std::copy_n(in.rest, line_words - 1, words + 1);
    read(words);
  }
};

template <std::size_t Words>
struct RingLink {
  using Channel = Ring<std::array<u64, Words>, std::clamp<u64>(32768 / Words, 16, 4096)>;
  Channel& ring;

  void send(auto&& fill) {
    std::array<u64, Words>* slot = nullptr;
    while (!(slot = ring.try_loan())) continue;
    fill(slot->data());
    ring.publish();
  }

  void receive(auto&& read) {
    const std::array<u64, Words>* slot = nullptr;
    while (!(slot = ring.try_read())) continue;
    read(slot->data());
    ring.release();
  }
};

void run_roundtrip(const Args& args) {
  Line* lines = make_shared_array<Line>(2);
  launch(args, [&](u64 side) {
    LineLink link{lines[side], lines[1 - side], args.text("wait") == "sleep"};
    return roundtrip(args, side, link);
  });
}

void run_stream(const Args& args) {
  with_message_size<64, 2048, 65536>(args, [&]<std::size_t Words>() {
    RingLink<Words> link{*make_shared_array<typename RingLink<Words>::Channel>(1)};
    launch(args, [&](u64 side) { return stream<Words>(args, side, link); });
  });
}

const Workload workloads[] = {
    {"roundtrip", run_roundtrip}, {"stream", run_stream}, {"queue", run_stream}};

}  // namespace bench::floor::links
