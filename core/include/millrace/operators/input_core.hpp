// The operator behind an `Input`, without its types.
#pragma once

#include <millrace/operators/stream_base.hpp>

namespace millrace::detail {

/// Shared by an input's handle and its operator, since either may go first.
class InputCore : public BufferSource, private Flushable {
 public:
  InputCore() = default;
  InputCore(const InputCore&) = delete;
  InputCore& operator=(const InputCore&) = delete;
  virtual ~InputCore() = default;

  /// Adds the operator, and returns its stream and output.
  static StreamRef attach(const std::shared_ptr<InputCore>& input, const ScopeCore& scope,
                          Name name, std::string_view type);

  /// Throws unless records can be sent. Returns false if the dataflow was cancelled, which makes
  /// sending a no-op.
  bool check_open() const;
  [[nodiscard]] bool attached() const { return flow_ != nullptr; }
  [[nodiscard]] bool closed() const { return closed_; }
  /// Whether there is no credit for more records.
  [[nodiscard]] bool full() const { return output_ != nullptr && output_->owner().blocked(); }
  /// Steps once, unless the worker is stepping already.
  void step();

  /// Sends a batch down the push path, or keeps it for the operator if that path is in use.
  void ship(const Word* time, const RawBatch& batch);
  /// After shipping: steps now and then, and with `wait` for as long as there is no credit.
  void pace(bool wait);
  void close();
  /// For a destructor. An error is not lost: the dataflow fails with it.
  void close_quietly() noexcept;
  /// The handle is being destroyed by an exception, which must not look like the end of the input.
  void abandon();

  Buffer acquire(std::size_t bytes) override;

 protected:
  /// Ships the partly filled batch.
  virtual void ship_rest() = 0;
  /// Drops the capability and what has not been shipped.
  virtual void release() = 0;

  /// Counts the capability that every worker's input starts with.
  void add_initial_capability();

  std::shared_ptr<Dataflow> flow_;
  OutputBase* output_ = nullptr;  // Null once the operator is gone.

 private:
  class InputLogic;

  struct Stashed {
    Sealed batch;
    Vec<Word> time;
  };

  [[nodiscard]] bool can_step() const;
  void flush() override;
  void drain_stash();

  Fifo<Stashed> stash_;
  std::size_t unstepped_bytes_ = 0;
  bool closed_ = false;
  bool path_is_free_ = false;  // The dataflow itself is asking for the batch.
  bool begun_inside_ = false;  // Code of its own dataflow opened the partly filled batch.
};

}  // namespace millrace::detail
