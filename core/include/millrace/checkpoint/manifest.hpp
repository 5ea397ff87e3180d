// The file that makes a checkpoint count. docs/checkpoint-format.md has the format.
#pragma once

#include <millrace/dataflow/saved_part.hpp>

namespace millrace::detail {

struct Manifest {
  struct Part {
    std::string owner;  // The operator's name.
    std::string name;
    std::string settings;
    std::vector<std::pair<std::string, std::string>> series;  // A schema's text, and its names.
    Spread spread = Spread::by_key;
  };

  /// What one worker has saved of a part.
  struct Share {
    std::uint64_t records = 0;
    std::uint64_t bytes = 0;
    std::string note;
  };

  struct Worker {
    void write(ByteWriter& to) const;
    static Worker read(ByteReader& from);

    std::uint64_t log = 0;  // The checkpoint that began its log, or 0 if it has none.
    std::uint64_t log_bytes = 0;
    std::uint64_t sections_at = 0;  // The offset of the entry that lists the sections in use.
    std::uint64_t doubtful_bytes =
        0;  // Those of the log that were written along with replacements.
    std::vector<Share> shares;
  };

  /// Throws `DamagedCheckpoint` for a file that is not whole, and `Error` for a later version.
  static Manifest read(const std::string& folder, std::uint64_t number);
  [[nodiscard]] std::string bytes() const;

  std::uint64_t number = 0;
  std::uint64_t lineage = 0;
  std::uint64_t unix_ms = 0;
  bool finished = false;
  std::string dataflow;
  std::vector<std::string> graph;  // A line for each operator.
  std::vector<Part> parts;
  std::vector<Worker> workers;
};

class DamagedCheckpoint : public Error {
 public:
  DamagedCheckpoint(const std::string& path, std::string_view problem);
};

std::string manifest_path(const std::string& folder, std::uint64_t number);
std::string log_path(const std::string& folder, std::uint64_t log, std::size_t worker);
/// The numbers of a dataflow's checkpoints, newest first.
std::vector<std::uint64_t> list_checkpoints(const std::string& folder);
/// The folders of a program's dataflows, in the order in which it builds them.
std::vector<std::string> list_dataflows(const std::string& folder);
/// Reads all of one worker's log, and throws `DamagedCheckpoint` unless it is whole.
void verify_log(const std::string& folder, const Manifest& manifest, std::size_t worker);

}  // namespace millrace::detail
