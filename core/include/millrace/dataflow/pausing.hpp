// An inlined operator that can stop in the middle of a batch, since what it makes of one batch may
// be any size. It keeps the rest, holds that time, and blocks the scheduled operators that feed it.
#pragma once

#include <millrace/containers/filler.hpp>
#include <millrace/dataflow/wiring.hpp>

namespace millrace::detail {

class PausingOperator : public InlineOperator,
                        public Deferred,
                        public std::enable_shared_from_this<PausingOperator> {
 public:
  explicit PausingOperator(const StreamCore& input);
  ~PausingOperator() override;

  [[nodiscard]] Pool& pool() const { return *pool_; }

  void push(const Word* time, const RawBatch& batch) final;

  /// Whether none of those who feed it could run. A loop's back edge stops only the loop's entries,
  /// so it never stops an operator in the loop.
  [[nodiscard]] bool out_of_credit() const;

 protected:
  /// Works on the records from `first` on. Returns where it has stopped, after at least one.
  virtual std::size_t work(const Word* time, const RawBatch& batch, std::size_t first) = 0;

 private:
  struct Paused {
    Sealed batch;
    SmallVec<Word> time;
    std::size_t done;
  };

  void pause(const Word* time, const RawBatch& batch, std::size_t done);
  bool resume() override;
  [[nodiscard]] bool has_paused(Location location, const Word* time) const override;

  Fifo<Paused> paused_;
  Dataflow* flow_;
  Pool* pool_;
  SmallVec<Operator*> producers_;
  Location location_;
};

}  // namespace millrace::detail
