// The push path: batches go from an output through inlined operators until they reach a queue.
#pragma once

#include <millrace/containers/batch.hpp>
#include <millrace/progress/time_domain.hpp>

#include <memory>
#include <vector>

namespace millrace::detail {

class Receiver {
 public:
  virtual ~Receiver() = default;
  /// The batch is not empty. It and the time are on loan for the call.
  virtual void push(const Word* time, const RawBatch& batch) = 0;
  /// A buffer of at least `bytes` in which to build a batch that only this receiver will get, if
  /// that saves it a copy.
  virtual Buffer lend(std::size_t /*bytes*/) { return {}; }
};

/// Hands each batch to all readers of a stream. They share it; nothing is copied.
///
/// It owns them, so an inlined operator is destroyed when everything before it has finished.
class Tee {
 public:
  Tee() = default;
  Tee(const Tee&) = delete;
  Tee& operator=(const Tee&) = delete;
  ~Tee();

  void add(std::shared_ptr<Receiver> reader) { readers_.push_back(std::move(reader)); }
  void remove(const Receiver* reader) {
    std::erase_if(readers_, [reader](const auto& own) { return own.get() == reader; });
  }
  [[nodiscard]] bool empty() const { return readers_.empty(); }

  void push(const Word* time, const RawBatch& batch) const {
    if (readers_.size() == 1) [[likely]] {
      readers_[0]->push(time, batch);
    } else {
      push_to_all(time, batch);
    }
  }

  /// What its only reader lends, if anything.
  [[nodiscard]] Buffer lend(std::size_t bytes) const {
    return readers_.size() == 1 ? readers_[0]->lend(bytes) : Buffer();
  }
  /// A buffer for the next batch: a lent one, or else one from `pool`.
  Buffer acquire(BufferSource& pool, std::size_t bytes) const;

 private:
  void push_to_all(const Word* time, const RawBatch& batch) const;

  std::vector<std::shared_ptr<Receiver>> readers_;
};

/// An inlined operator. It keeps no record between pushes, and so needs no progress tracking.
class InlineOperator : public Receiver {
 public:
  Tee readers;
};

/// Something that holds partly filled buffers, which must be sent before progress is harvested.
class Flushable {
 public:
  virtual void flush() = 0;

 protected:
  ~Flushable() = default;

 private:
  friend class Dataflow;
  bool listed_ = false;
};

}  // namespace millrace::detail
