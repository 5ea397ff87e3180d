// The push path: batches go from an output through inlined operators until they reach a queue.
#pragma once

#include <millrace/containers/batch.hpp>
#include <millrace/containers/pool.hpp>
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

  void add(std::shared_ptr<Receiver> reader);
  /// Adds a reader that outlives it.
  void add(Receiver& reader);
  /// Removes one that it owns.
  void remove(const Receiver* reader);
  [[nodiscard]] bool empty() const { return only_ == nullptr && (!all_ || all_->empty()); }

  void push(const Word* time, const RawBatch& batch) const {
    if (only_ != nullptr) [[likely]] {
      only_->push(time, batch);
    } else if (all_) {
      push_to_all(time, batch);
    }
  }

  /// What its only reader lends, if anything.
  [[nodiscard]] Buffer lend(std::size_t bytes) const {
    return only_ != nullptr ? only_->lend(bytes) : Buffer();
  }
  /// A buffer for the next batch: a lent one, or else one from `pool`.
  Buffer acquire(Pool& pool, std::size_t bytes) const {
    if (Buffer lent = lend(bytes)) [[unlikely]] {
      return lent;
    }
    return pool.acquire(bytes);
  }

 private:
  using Readers = std::vector<std::shared_ptr<Receiver>>;

  void push_to_all(const Word* time, const RawBatch& batch) const;

  Receiver* only_ = nullptr;
  std::unique_ptr<Readers> all_;  // Null while it has at most one, and does not own it.
};

/// An operator that runs on the push path.
class InlineOperator : public Receiver {
 public:
  Tee readers;
};

/// Something that holds partly filled buffers, which must be sent before progress is harvested.
class Flushable {
 public:
  virtual void flush() = 0;

  Flushable(const Flushable&) = delete;
  Flushable& operator=(const Flushable&) = delete;

 protected:
  Flushable() = default;
  ~Flushable() = default;

 private:
  friend class Dataflow;
  Flushable* next_ = this;  // In its dataflow's list. Itself while it is not listed.
};

/// Something that keeps records on the push path from one step to a later one. It must count their
/// time meanwhile.
class Deferred {
 public:
  /// Called before operators run, with no user code on the stack. Returns whether it is through.
  virtual bool resume() = 0;
  /// Whether it keeps records of that time there for want of credit.
  [[nodiscard]] virtual bool has_paused(std::uint32_t /*location*/, const Word* /*time*/) const {
    return false;
  }

 protected:
  ~Deferred() = default;

 private:
  friend class Dataflow;
  bool listed_ = false;
};

}  // namespace millrace::detail
