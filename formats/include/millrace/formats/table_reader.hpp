// One worker's share of some CSV or JSON Lines files, without types. It belongs to that worker's
// thread.
//
// Where a row starts in a part of a file depends on whether the part begins inside quotes, and so
// on all that comes before. So each worker loads its parts ahead, and tells all others what each
// does to that state and how many lines it has. It parses a part once it has heard of all before
// it. Nothing is guessed, the file is read once, and every row knows its line.
#pragma once

#include <millrace/containers/filler.hpp>
#include <millrace/containers/schema.hpp>
#include <millrace/formats/options.hpp>

namespace millrace::detail {

class Operator;

struct PartSummary {
  std::uint64_t file;
  std::uint64_t file_bytes;
  std::uint64_t part;
  std::uint64_t lines;
  std::array<std::uint8_t, 8> quoting;  // The state at its end, for each at its start.
};

class RowSink {
 public:
  virtual void take(Sealed rows) = 0;
  /// The views are valid for the call. It may throw.
  virtual void reject(std::string_view file, std::uint64_t line, std::string_view column,
                      std::string_view problem, std::string_view row) = 0;

 protected:
  ~RowSink() = default;
};

/// Throws the `Error` for a bad row.
[[noreturn]] void fail_row(std::string_view file, std::uint64_t line, std::string_view column,
                           std::string_view problem);

class TableReader {
 public:
  enum class Status : std::uint8_t { more, waiting, ended };
  struct Place {
    std::size_t index;
    std::size_t peers;
    Pool& pool;
    bool saved = false;  // In checkpoints. One worker then reads parts as several would.
  };

  /// These throw `Error` for options or a record type that make no sense.
  TableReader(const TextFiles& files, const Schema& schema, const CsvOptions& options, Place place);
  TableReader(const TextFiles& files, const Schema& schema, const JsonOptions& options,
              Place place);
  TableReader(const TableReader&) = delete;
  TableReader& operator=(const TableReader&) = delete;
  ~TableReader();

  /// Makes it a part of the checkpoints of `owner`, which are taken after a `flush`.
  static void keep(const std::shared_ptr<TableReader>& reader, Operator& owner);

  /// Loads this worker's next part. While it waits, `own` is activated when there is room.
  Status load(PartSummary& summary, const Activator& own);
  /// Takes any worker's summary.
  void learn(const PartSummary& summary);
  /// Parses some rows. It waits for a pipe, or for summaries unless it has `heard_all`.
  Status read(RowSink& sink, const Activator& own, bool heard_all);
  /// Sends the rows that fill no batch.
  void flush(RowSink& sink);
  /// False while it has rows of a followed file that it has moved on from.
  [[nodiscard]] bool can_pause() const;

 private:
  class State;
  class Saved;
  Hidden<State> state_;
};

}  // namespace millrace::detail
