// A queue of pointers between threads of one process, on moodycamel's ConcurrentQueue.
#pragma once

#include <cstddef>
#include <memory>

namespace millrace::detail {

/// First in, first out, for one pushing and one popping thread at a time. It allocates only when
/// it holds more than it ever has, and more than it was made for.
class ThreadQueue {
 public:
  explicit ThreadQueue(std::size_t capacity);
  ~ThreadQueue();

  void push(void* item);
  /// Null if the queue is empty.
  void* pop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace millrace::detail
