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

  /// Makes it a part of its dataflow's checkpoints, if that takes any.
  static void keep_place(const std::shared_ptr<InputCore>& input, Merge merge);
  /// The program asks where to go on from. Returns false if a checkpoint has the input's end.
  bool resume();

  /// Throws unless records can be sent. Returns false if the dataflow was cancelled, which makes
  /// sending a no-op.
  bool check_open() const;
  [[nodiscard]] bool attached() const { return flow_ != nullptr; }
  [[nodiscard]] bool closed() const { return closed_; }
  /// Whether there is no credit for more records.
  [[nodiscard]] bool full() const {
    return output_ != nullptr &&
           (output_->owner().blocked() || (place_ != nullptr && !stash_.empty()));
  }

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

  /// Moves to a time from a checkpoint. With null, it drops its capability.
  virtual void move_on(const Word* /*time*/) {}
  /// Counts the capability that every worker's input starts with.
  void add_initial_capability();

  std::shared_ptr<Dataflow> flow_;
  OutputBase* output_ = nullptr;  // Null once the operator is gone.

 private:
  class InputLogic;
  class SavedPlace;

  struct Stashed {
    Sealed batch;
    Vec<Word> time;
  };

  [[nodiscard]] bool can_step() const;
  void flush() override;
  void pass_on(const Word* time, const RawBatch& batch);
  void drain_stash();

  Fifo<Stashed> stash_;
  SavedPlace* place_ = nullptr;  // While it has an operator, if there are checkpoints.
  std::size_t unstepped_bytes_ = 0;
  bool closed_ = false;
  bool ended_before_ = false;  // In a checkpoint.
  bool path_is_free_ = false;  // The dataflow itself is asking for the batch.
  bool begun_inside_ = false;  // Code of its own dataflow opened the partly filled batch.
};

}  // namespace millrace::detail
