// Captures that are written or replayed by a dataflow which takes checkpoints.
#pragma once

#include <millrace/capture/file.hpp>
#include <millrace/dataflow/saved_part.hpp>

namespace millrace::detail {

/// One worker's part of a capture that is being written.
class CaptureOutput final : public SavedPart {
 public:
  /// With checkpoints, only worker 0 writes a part.
  CaptureOutput(Operator& owner, const std::string& folder, CaptureHeader header, TimeFormat times);
  CaptureOutput(Operator& owner, Capture& memory, CaptureHeader header, TimeFormat times);

  /// Writes a frontier, unless it is the last one or, after a restart, an earlier one.
  void advance(std::span<const std::byte> frontier);

  std::optional<CaptureWriter> writer;

 private:
  void save(Saving& saving) override;
  void restore(Notes& notes) override;
  void begin() override;

  std::string folder_;
  CaptureHeader header_;
  TimeFormat times_;
  Vec<std::byte> last_;
  CapturePlace place_;
  bool catching_up_ = false;
  bool restored_ = false;
};

/// The readers of one worker's parts of a capture.
class ReplayedParts final : public SavedPart {
 public:
  ReplayedParts(const Operator& owner, std::vector<CaptureReader> own);

  std::vector<CaptureReader> readers;

 private:
  void save(Saving& saving) override;
  void restore(Notes& notes) override;
  [[nodiscard]] std::uint64_t progress() const override;

  const Operator& owner_;
};

}  // namespace millrace::detail
