// What sources and sinks need from the kernel.
#pragma once

#include <millrace/operators/stop_signal.hpp>
#include <millrace/scheduling/activator.hpp>

#include <atomic>
#include <thread>

namespace millrace::detail {

/// Owns a file descriptor, or -1.
class OpenFile {
 public:
  OpenFile() = default;
  explicit OpenFile(int number) : number_(number) {}
  OpenFile(OpenFile&& other) noexcept : number_(other.release()) {}
  OpenFile& operator=(OpenFile other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~OpenFile();

  [[nodiscard]] int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
};

/// A new eventfd that never blocks, and adding one to it, which a signal handler may do.
OpenFile make_event();
void raise_event(int event);

/// The descriptor that a path such as `/dev/fd/3` stands for, with `dash` for `-`; else -1. Opening
/// such a path anew fails for a socket, and loses the position in a file.
int named_descriptor(std::string_view path, int dash);

/// Whether a read (`POLLIN`) or a small write (`POLLOUT`) would return at once.
bool descriptor_ready(int descriptor, short events);

/// A word that processes forked later share.
class SharedWord {
 public:
  SharedWord();
  SharedWord(const SharedWord&) = delete;
  SharedWord& operator=(const SharedWord&) = delete;
  ~SharedWord();

  std::atomic<std::uint64_t>* operator->() const { return word_; }

 private:
  std::atomic<std::uint64_t>* word_;
};

/// Waits for a descriptor on a thread of its own, since a worker sleeps on a futex and cannot.
/// The descriptor's flags stay as they are: other programs may share it.
class ReadyWatcher {
 public:
  /// `descriptor` must stay open for as long as the watcher lives. A `stop` counts as ready.
  ReadyWatcher(int descriptor, short events, RemoteActivator activator,
               const std::optional<StopSignal>& stop = {});
  ~ReadyWatcher();

  /// Asks for one activation, when the descriptor is ready.
  void arm() const { raise_event(armed_.get()); }

 private:
  OpenFile armed_ = make_event();
  OpenFile quit_ = make_event();
  std::thread thread_;
};

}  // namespace millrace::detail
