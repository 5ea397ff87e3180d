// One part of a capture, in a file or in memory, without the types of its records and times.
// A reader or writer belongs to one thread. docs/capture.md has the format.
#pragma once

#include <millrace/containers/filler.hpp>
#include <millrace/containers/pool.hpp>
#include <millrace/progress/time_format.hpp>
#include <millrace/support/hidden.hpp>

namespace millrace {

/// One worker's part of a captured stream, in memory. Its bytes are those of a capture file. A
/// worker can return it from `execute`, also from another process.
struct Capture {
  std::string bytes;  ///< Empty until a stream is captured to it.
};

namespace detail {

struct CaptureHeader {
  std::string record;  // `Schema::text`.
  std::string time;    // `TimeFormat::text`.
  std::uint32_t time_bytes = 0;
  std::uint32_t part = 0;
  std::uint32_t parts = 1;
  std::string names;  // `Schema::names`.
};

/// A point between two entries of a part. The checksum covers all that is before it.
struct CapturePlace {
  std::uint64_t offset = 0;
  std::uint64_t last_entry = 0;
  std::uint64_t checksum = 0;
};

/// Writes batches and frontiers in the order given. Every failure throws `Error`. A writer that is
/// destroyed before the empty frontier leaves a part that reads as truncated.
class CaptureWriter {
 public:
  /// Creates the file, which must not exist.
  CaptureWriter(const std::string& path, const CaptureHeader& header);
  /// Cuts the file back to `place`, and goes on from there. Throws if it had other bytes there.
  CaptureWriter(const std::string& path, const CaptureHeader& header, const CapturePlace& place);
  /// Replaces the contents of `memory`, which must outlive the writer.
  CaptureWriter(Capture& memory, const CaptureHeader& header);
  CaptureWriter(CaptureWriter&&) noexcept;
  ~CaptureWriter();

  /// `batch` was built in this program or has passed `validate_batch`. Its time must not be
  /// complete at the last frontier.
  void write_batch(std::span<const std::byte> time, const RawBatch& batch);
  /// Writes a frontier's times, one after the other, and hands all that came before to the system.
  /// With no times it ends the part, and syncs and closes its file.
  void write_frontier(std::span<const std::byte> times);
  /// Hands all to the system, and returns the end.
  CapturePlace flush();

 private:
  struct State;
  Hidden<State> state_;
};

/// Reads a part that is not trusted. Every failure throws `Error` with the part's name, and damage
/// also with its offset. All that was returned before a failure is intact.
class CaptureReader {
 public:
  struct Entry {
    /// A batch's one time, or a frontier's. Valid until the next entry is read.
    std::span<const std::byte> times;
    /// Fully validated. It has no records if the entry is a frontier.
    Sealed batch;

    [[nodiscard]] bool is_frontier() const { return batch.count == 0; }
    /// The empty frontier, after which there is nothing to read.
    [[nodiscard]] bool is_end() const { return times.empty(); }
  };

  /// Reads the header of a regular file.
  explicit CaptureReader(const std::string& path);
  /// `memory` must outlive the reader, unchanged. `name` is for errors.
  CaptureReader(const Capture& memory, std::string name);
  CaptureReader(CaptureReader&&) noexcept;
  ~CaptureReader();

  [[nodiscard]] const std::string& name() const;
  [[nodiscard]] const CaptureHeader& header() const;
  [[nodiscard]] const Schema& schema() const;

  /// Before the first entry: throws unless these are the part's records, and aligns for their type.
  void expect_records(const Schema& records);
  /// Before the first entry: throws unless these are the part's times, and from then on takes a
  /// time that is already complete for damage. Without it the order of times is not checked.
  void expect_times(const TimeFormat& times);

  Entry next(Pool& pool);

  [[nodiscard]] CapturePlace place() const;
  /// The last frontier's times. It needs `expect_times`.
  [[nodiscard]] std::span<const std::byte> frontier() const;
  /// Goes on from there, unless the part had other bytes before it.
  [[nodiscard]] bool seek(const CapturePlace& place, std::span<const std::byte> frontier);

 private:
  struct State;
  Hidden<State> state_;
};

/// Makes the folder `path` unless it exists, and returns the path of one part in it.
std::string prepare_capture_part(const std::string& path, std::size_t part);

/// Opens the parts `first`, `first + step` and so on, of a folder of parts or of a file that is a
/// whole capture. Throws if one is missing or belongs elsewhere.
std::vector<CaptureReader> open_capture(const std::string& path, std::size_t first = 0,
                                        std::size_t step = 1);
/// The same for all the parts of a capture in memory, in order.
std::vector<CaptureReader> open_capture(std::span<const Capture> parts, std::size_t first = 0,
                                        std::size_t step = 1);

}  // namespace detail
}  // namespace millrace
