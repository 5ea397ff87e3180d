#include "operators/descriptors.hpp"

#include <poll.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>
#include <array>
#include <charconv>

namespace millrace::detail {

OpenFile make_event() {
  occupy_standard_descriptors();
  OpenFile event(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (event.get() < 0) {
    fail_errno("cannot make an eventfd");
  }
  return event;
}

void raise_event(int event) { ::eventfd_write(event, 1); }

int named_descriptor(std::string_view path, int dash) {
  if (path == "-") {
    return dash;
  }
  constexpr std::array<std::string_view, 3> kStandard{"/dev/stdin", "/dev/stdout", "/dev/stderr"};
  for (int number = 0; number < 3; ++number) {
    if (path == kStandard[number]) {
      return number;
    }
  }
  for (const std::string_view folder : {"/dev/fd/", "/proc/self/fd/"}) {
    if (path.starts_with(folder)) {
      int number = -1;
      const char* const end = path.data() + path.size();
      return std::from_chars(path.data() + folder.size(), end, number).ptr == end ? number : -1;
    }
  }
  return -1;
}

bool descriptor_ready(int descriptor, short events) {
  pollfd wanted{descriptor, events, 0};
  return ::poll(&wanted, 1, 0) > 0;
}

ReadyWatcher::ReadyWatcher(int descriptor, short events, RemoteActivator activator,
                           const std::optional<StopSignal>& stop) {
  const int stopped = stop ? stop->descriptor() : -1;
  thread_ = std::thread([this, descriptor, events, stopped, target = std::move(activator)] {
    ::pthread_setname_np(::pthread_self(), "pipe watcher");
    const auto await = [this](int first, short first_events, int second) {
      std::array<pollfd, 3> set{
          {{quit_.get(), POLLIN, 0}, {first, first_events, 0}, {second, POLLIN, 0}}};
      while (::poll(set.data(), set.size(), -1) < 0 && errno == EINTR) {
      }
      return set[0].revents == 0;
    };
    eventfd_t requests = 0;
    while (await(armed_.get(), POLLIN, -1) && await(descriptor, events, stopped)) {
      // Requests made until now are answered by this activation, which comes after them.
      ::eventfd_read(armed_.get(), &requests);
      target.activate();
    }
  });
}

ReadyWatcher::~ReadyWatcher() {
  raise_event(quit_.get());
  thread_.join();
}

}  // namespace millrace::detail
