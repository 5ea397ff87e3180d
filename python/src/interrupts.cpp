#include "interrupts.hpp"

#include <atomic>
#include <csignal>
#include <mutex>

namespace millrace::python {
namespace {

std::mutex watches_mutex;
int watches = 0;
std::atomic<unsigned> interrupts;
std::atomic<void (*)(int)> next_handler;

void count_interrupt(int number) {
  interrupts.fetch_add(1, std::memory_order_relaxed);
  next_handler.load(std::memory_order_acquire)(number);  // SYNC handler
}

}  // namespace

InterruptWatch::InterruptWatch() : before_(interrupts.load(std::memory_order_relaxed)) {
  const std::lock_guard lock(watches_mutex);
  struct sigaction action{};
  ::sigaction(SIGINT, nullptr, &action);
  if (watches++ == 0 && (action.sa_flags & SA_SIGINFO) == 0 && action.sa_handler != SIG_DFL &&
      action.sa_handler != SIG_IGN && action.sa_handler != count_interrupt) {
    next_handler.store(action.sa_handler, std::memory_order_release);  // SYNC handler
    action.sa_handler = count_interrupt;
    ::sigaction(SIGINT, &action, nullptr);
  }
}

InterruptWatch::~InterruptWatch() {
  const std::lock_guard lock(watches_mutex);
  struct sigaction action{};
  ::sigaction(SIGINT, nullptr, &action);
  if (--watches == 0 && action.sa_handler == count_interrupt) {
    action.sa_handler = next_handler.load(std::memory_order_relaxed);
    ::sigaction(SIGINT, &action, nullptr);
  }
}

bool InterruptWatch::interrupted() const {
  return interrupts.load(std::memory_order_relaxed) != before_;
}

}  // namespace millrace::python
