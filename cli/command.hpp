// How a subcommand of `millrace` describes itself. Each has one file, which registers it:
//
//   const Registration greet_command({
//       .name = "greet",
//       .summary = "Say hello",
//       .options = {{"NAME", "", "whom to greet"}, {"--times", "N", "how often"}},
//       .run = greet,
//   });
//
// Parsing, help and shell completion all work from these descriptions.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <millrace/error.hpp>

namespace millrace::cli {

inline constexpr int exit_ok = 0;
inline constexpr int exit_failure = 1;
inline constexpr int exit_usage = 2;  ///< for a `UsageError`

/// A flag, an option with a value, or a positional argument.
struct Option {
  std::string name;   ///< "--input", or a word in capitals for a positional argument
  std::string value;  ///< what help calls the option's value, such as "FILE"; empty for a flag
  std::string help;
  std::vector<std::string> choices;  ///< if not empty, the only values allowed
  bool required = false;
  bool repeated = false;  ///< may be given several times; otherwise the last one counts
  char letter = 0;        ///< a short form, as in -n

  bool positional() const { return !name.starts_with('-'); }
};

/// What the user gave, by `Option::name`.
class Arguments {
 public:
  using Values = std::map<std::string, std::vector<std::string>, std::less<>>;
  explicit Arguments(Values values) : values_(std::move(values)) {}

  bool has(std::string_view name) const { return values_.contains(name); }
  /// Every value of a repeated option.
  std::vector<std::string> all(std::string_view name) const;
  std::string text(std::string_view name, std::string_view otherwise = "") const;

  // These throw `UsageError` for a value that is malformed or outside `least` to `most`.
  std::uint64_t number(std::string_view name, std::uint64_t otherwise, std::uint64_t least,
                       std::uint64_t most) const;
  double real(std::string_view name, double otherwise, double least, double most) const;
  std::uint64_t bytes(std::string_view name, std::uint64_t otherwise, std::uint64_t least,
                      std::uint64_t most) const;

 private:
  Values values_;
};

/// Reads a size such as "4096", "64K", "64KB" or "2GiB"; units are powers of 1,024. Throws
/// `UsageError`, naming `option`.
std::uint64_t parse_size(std::string_view option, std::string_view text, std::uint64_t least,
                         std::uint64_t most);

struct Command {
  std::string name;
  std::string summary;
  std::vector<Option> options;
  int (*run)(const Arguments&) = nullptr;  ///< returns the exit code
  std::string footer;                      ///< ends the command's help; a place for examples
};

/// Adds a command when the program starts.
struct Registration {
  explicit Registration(Command command);
};

/// Every command, sorted by name.
const std::vector<Command>& commands();

}  // namespace millrace::cli
