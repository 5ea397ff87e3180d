#include <millrace/scheduling/thread_queue.hpp>

#include "scheduling/moodycamel.hpp"

namespace millrace::detail {

struct ThreadQueue::State {
  explicit State(std::size_t capacity) : queue(capacity, 1, 0), token(queue) {}

  moodycamel::ConcurrentQueue<void*> queue;
  moodycamel::ProducerToken token;
};

ThreadQueue::ThreadQueue(std::size_t capacity) : state_(std::make_unique<State>(capacity)) {}

ThreadQueue::~ThreadQueue() = default;

void ThreadQueue::push(void* item) {
  before_enqueue(this);
  if (!state_->queue.enqueue(state_->token, item)) {
    throw std::bad_alloc();
  }
}

void* ThreadQueue::pop() {
  void* item = nullptr;
  if (state_->queue.try_dequeue_from_producer(state_->token, item)) {
    after_dequeue(this);
  }
  return item;
}

}  // namespace millrace::detail
