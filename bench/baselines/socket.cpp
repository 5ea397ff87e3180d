// `roundtrip` and `stream` over a Unix stream socket, with a system call or more per message.
#include <sys/socket.h>

#include <system_error>

#include "link.hpp"

namespace bench::unix_socket {

class Link {
 public:
  Link(const Args& args, int socket)
      : socket_(socket),
        receive_flags_(args.text("wait") == "sleep" ? MSG_WAITALL : MSG_DONTWAIT),
        message_(args.number("bytes") / sizeof(u64)) {
    const int buffer_bytes = 1 << 20;  // The kernel grants what its limit allows.
    setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof buffer_bytes);
  }

  void send(auto&& fill) {
    fill(message_.data());
    transfer([&](void* at, std::size_t size) { return ::send(socket_, at, size, 0); });
  }

  void receive(auto&& read) {
    transfer([&](void* at, std::size_t size) { return recv(socket_, at, size, receive_flags_); });
    read(message_.data());
  }

 private:
  void transfer(auto call) {
    for (auto rest = std::as_writable_bytes(std::span(message_)); !rest.empty();) {
      const ssize_t moved = call(rest.data(), rest.size());
      if (moved > 0) {
        rest = rest.subspan(moved);
      } else if (moved == 0 || (errno != EAGAIN && errno != EINTR)) {
        throw std::runtime_error("the socket closed early");
      }
    }
  }

  int socket_;
  int receive_flags_;
  std::vector<u64> message_;
};

void over_socket(const Args& args, auto workload) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) {
    throw std::system_error(errno, std::generic_category(), "socketpair");
  }
  launch(args, [&](u64 side) {
    Link link(args, ends[side]);
    return workload(side, link);
  });
}

void run_roundtrip(const Args& args) {
  over_socket(args, [&](u64 side, Link& link) { return roundtrip(args, side, link); });
}

void run_stream(const Args& args) {
  with_message_size<64, 65536>(args, [&]<std::size_t Words>() {
    over_socket(args, [&](u64 side, Link& link) { return stream<Words>(args, side, link); });
  });
}

const Workload workloads[] = {{"roundtrip", run_roundtrip}, {"stream", run_stream}};

}  // namespace bench::unix_socket
