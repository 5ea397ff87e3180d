// An `Input`'s part in checkpoints: its time, and how many records it has passed on at that time.
//
// After a restart the program sends that time from its start, and so many are dropped. With another
// number of workers that cannot work, so a checkpoint first lets inputs get to the start of a time.
#pragma once

#include <millrace/dataflow/saved_part.hpp>
#include <millrace/operators/input_core.hpp>

namespace millrace::detail {

class InputCore::SavedPlace final : public SavedPart {
 public:
  SavedPlace(std::shared_ptr<InputCore> input, Operator& owner, Merge merge);

  /// Throws unless the program has asked where to go on from.
  void check_asked() const;
  /// Whether a batch of that time must wait for the checkpoint.
  [[nodiscard]] bool holds(const Word* time) const;
  /// Counts a batch, and passes on what the checkpoint lacks of it.
  void pass_on(const Word* time, const RawBatch& batch);

  bool asked = false;
  bool ended = false;  // In the checkpoint.

 private:
  using Time = SmallVec<Word>;

  void save(Saving& saving) override;
  void restore(Notes& notes) override;
  void pause(bool paused) override;
  [[nodiscard]] std::uint64_t progress() const override;
  [[nodiscard]] std::optional<Word> unused_time() const override;
  bool stop_at(Word time) override;

  /// That of the next record that it will pass on, or null if there is none.
  [[nodiscard]] const Word* next_time() const;

  std::shared_ptr<InputCore> input_;
  Operator& owner_;
  const TimeDomain& domain_;
  Merge merge_;
  Time last_;                  // Of the last record.
  std::uint64_t records_ = 0;  // At that time.
  std::uint64_t to_drop_ = 0;
  std::optional<Word> stop_;
  Time pinned_;  // While it is paused, so that frontiers come to rest.
};

}  // namespace millrace::detail
