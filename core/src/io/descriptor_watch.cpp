#include <millrace/io/descriptor_watch.hpp>
#include <millrace/io/helper_thread.hpp>

#include "io/descriptors.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <array>

namespace millrace::kit {

class DescriptorWatch::Thread {
 public:
  Thread(pollfd wanted, int stop, const RemoteActivator& target)
      : thread_(detail::start_helper_thread("pipe watcher", [=, this] {
          eventfd_t requests = 0;
          while (await({armed_.get(), POLLIN, 0}, -1) && await(wanted, stop)) {
            // Requests made until now are answered by this activation, which comes after them.
            ::eventfd_read(armed_.get(), &requests);
            target.activate();
          }
        })) {}
  ~Thread() {
    detail::raise_event(quit_.get());
    thread_.join();
  }

  void arm() const { detail::raise_event(armed_.get()); }

 private:
  /// Returns false once it is to end.
  [[nodiscard]] bool await(pollfd wanted, int or_readable) const {
    std::array<pollfd, 3> set{{{quit_.get(), POLLIN, 0}, wanted, {or_readable, POLLIN, 0}}};
    while (::poll(set.data(), set.size(), -1) < 0 && errno == EINTR) {
    }
    return set[0].revents == 0;
  }

  detail::OpenFile armed_ = detail::make_event();
  detail::OpenFile quit_ = detail::make_event();
  std::thread thread_;
};

DescriptorWatch::DescriptorWatch(int descriptor, Ready ready, std::optional<StopSignal> stop)
    : descriptor_(descriptor),
      events_(ready == Ready::to_read ? POLLIN : POLLOUT),
      stop_(std::move(stop)) {
  if (descriptor < 0) {
    detail::fail("a DescriptorWatch needs an open descriptor, and this one is negative");
  }
}

DescriptorWatch::DescriptorWatch(DescriptorWatch&&) noexcept = default;
DescriptorWatch& DescriptorWatch::operator=(DescriptorWatch&&) noexcept = default;
DescriptorWatch::~DescriptorWatch() = default;

bool DescriptorWatch::ready() const {
  pollfd wanted{descriptor_, events_, 0};
  return ::poll(&wanted, 1, 0) > 0;
}

void DescriptorWatch::wait(const Activator& own) {
  if (!thread_) {
    thread_ = detail::Hidden(new Thread(pollfd{descriptor_, events_, 0},
                                        stop_ ? stop_->descriptor() : -1, own.remote()));
  }
  thread_->arm();
}

}  // namespace millrace::kit
