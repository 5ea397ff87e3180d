// How other threads reach a worker. All of it may be touched from any thread.
#pragma once

#include <millrace/fabric/fabric.hpp>
#include <millrace/scheduling/thread_queue.hpp>

#include <atomic>
#include <mutex>

namespace millrace::detail {

/// One address that other threads can activate. The worker keeps it until it is abandoned.
struct RemoteSlot {
  std::atomic<bool> posted{false};  // It is in the mailbox, so that a burst takes one entry.
  std::uint32_t number = 0;
};

class Mailbox {
 public:
  explicit Mailbox(Fabric& fabric) : fabric_(&fabric) {}

  /// The lowest bit of an entry says that its slot's last handle is gone.
  void post(RemoteSlot* slot, bool abandoned) {
    const std::lock_guard lock(mutex_);
    if (fabric_ != nullptr) {
      entries_.push(reinterpret_cast<char*>(slot) + (abandoned ? 1 : 0));
      news_.store(true, std::memory_order_release);  // SYNC mail-posted
      fabric_->wake();
    }
  }

  [[nodiscard]] bool has_news() const { return news_.load(std::memory_order_relaxed); }

  template <class Handle>
  void drain(Handle&& handle) {
    news_.exchange(false, std::memory_order_acquire);  // SYNC mail-posted
    while (auto* entry = static_cast<char*>(entries_.pop())) {
      const bool abandoned = (reinterpret_cast<std::uintptr_t>(entry) & 1) != 0;
      handle(*reinterpret_cast<RemoteSlot*>(entry - (abandoned ? 1 : 0)), abandoned);
    }
  }

  /// After this the fabric is never touched.
  void close() {
    const std::lock_guard lock(mutex_);
    fabric_ = nullptr;
  }

 private:
  std::mutex mutex_;  // Among posters, and against `close`; the worker never waits for it.
  Fabric* fabric_;
  ThreadQueue entries_{256};
  std::atomic<bool> news_{false};
};

/// What the copies of a `RemoteActivator` share.
struct RemoteTarget {
  ~RemoteTarget() { mailbox->post(slot.get(), true); }

  std::shared_ptr<Mailbox> mailbox;
  std::shared_ptr<RemoteSlot> slot;
};

}  // namespace millrace::detail
