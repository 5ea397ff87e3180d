#include <millrace/io/stop_signal.hpp>

#include "io/descriptors.hpp"

#include <array>
#include <chrono>
#include <csignal>
#include <mutex>
#include <thread>

namespace millrace {

struct StopSignal::State {
  static constexpr std::array kSignals{SIGTERM, SIGINT};
  // One request often comes as several signals: to the program, and to its process group.
  static constexpr std::chrono::nanoseconds kSameRequest = std::chrono::seconds(1);

  static inline std::mutex mutex;
  static inline std::weak_ptr<State> shared;
  static inline std::atomic<State*> current{nullptr};
  static inline std::atomic<int> handlers_running{0};
  static inline std::array<struct sigaction, kSignals.size()> earlier{};

  // Both with `mutex` held. A successor may be installed before its predecessor is removed.
  void install() {
    if (current.exchange(this, std::memory_order_seq_cst) != nullptr) {  // SYNC stop-handler
      return;
    }
    struct sigaction action{};
    action.sa_handler = &on_signal;
    action.sa_flags = SA_RESTART;
    for (std::size_t i = 0; i < kSignals.size(); ++i) {
      ::sigaction(kSignals[i], nullptr, &earlier[i]);
      if (earlier[i].sa_handler != SIG_IGN) {  // As a shell leaves SIGINT for a background job.
        ::sigaction(kSignals[i], &action, nullptr);
      }
    }
  }
  void remove() {
    State* self = this;
    if (current.compare_exchange_strong(self, nullptr,
                                        std::memory_order_seq_cst)) {  // SYNC stop-handler
      for (std::size_t i = 0; i < kSignals.size(); ++i) {
        ::sigaction(kSignals[i], &earlier[i], nullptr);
      }
    }
    while (handlers_running.load(std::memory_order_seq_cst) != 0) {  // SYNC stop-handler
      std::this_thread::yield();
    }
  }

  /// Returns the time since the first request.
  std::chrono::nanoseconds request() const {
    const auto now = static_cast<std::uint64_t>(
        std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count() | 1);
    std::uint64_t first = 0;
    requested_at->compare_exchange_strong(first, now, std::memory_order_release,  // SYNC stop
                                          std::memory_order_relaxed);
    detail::raise_event(event.get());
    return std::chrono::nanoseconds(first == 0 ? 0 : static_cast<std::int64_t>(now - first));
  }

  static void on_signal(int number) {
    const int saved = errno;
    handlers_running.fetch_add(1, std::memory_order_seq_cst);            // SYNC stop-handler
    const State* const state = current.load(std::memory_order_seq_cst);  // SYNC stop-handler
    if (state != nullptr && state->request() >= kSameRequest) {
      std::signal(number, SIG_DFL);
      std::raise(number);
    }
    handlers_running.fetch_sub(1, std::memory_order_seq_cst);  // SYNC stop-handler
    errno = saved;
  }

  detail::SharedWord requested_at;
  detail::OpenFile event = detail::make_event();
};

StopSignal::StopSignal() {
  const std::lock_guard lock(State::mutex);
  state_ = State::shared.lock();
  if (!state_) {
    state_ = std::shared_ptr<State>(new State, [](State* state) {
      const std::lock_guard removing(State::mutex);
      state->remove();
      delete state;
    });
    state_->install();
    State::shared = state_;
  }
}

bool StopSignal::requested() const {
  return state_->requested_at->load(std::memory_order_acquire) != 0;  // SYNC stop
}

void StopSignal::request() const { state_->request(); }

int StopSignal::descriptor() const { return state_->event.get(); }

}  // namespace millrace
