#include <millrace/shm/config.hpp>

#include <fmt/core.h>
#include <algorithm>
#include <cctype>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <cstdlib>

namespace millrace {
namespace {

struct Unit {
  std::string_view name;
  std::uint64_t factor;
};

/// A whole number and one of `units`, in any case. Nothing if it is not that, or over 2^63 - 1.
std::optional<std::uint64_t> parse_with_unit(std::string_view text, std::span<const Unit> units) {
  std::uint64_t value = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  std::string name(rest, text.data() + text.size());
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  const auto unit = std::ranges::find(units, name, &Unit::name);
  if (error != std::errc() || unit == units.end() || value > INT64_MAX / unit->factor) {
    return std::nullopt;
  }
  return value * unit->factor;
}

[[noreturn]] void refuse(const std::string& message) { throw UsageError(message); }

/// Negative numbers and `-` are not flags.
bool looks_like_flag(std::string_view word) {
  return word.size() > 1 && word[0] == '-' &&
         (word[1] == '-' || std::isalpha(static_cast<unsigned char>(word[1])) != 0);
}

/// Whether `flag` has a value, or nothing if `usage` does not declare it.
std::optional<bool> declared_with_value(std::string_view usage, std::string_view flag) {
  while (!usage.empty()) {
    std::string_view line = usage.substr(0, usage.find('\n'));
    usage.remove_prefix(std::min(line.size() + 1, usage.size()));
    line.remove_prefix(std::min(line.find_first_not_of(' '), line.size()));
    if (line.substr(0, line.find(' ')) == flag) {
      return line.size() > flag.size() + 1 && line[flag.size() + 1] != ' ';
    }
  }
  return std::nullopt;
}

[[noreturn]] void show_help(std::string_view usage) {
  const std::string own =
      usage.empty() ? fmt::format("usage: {} [runtime flags]", program_invocation_short_name)
                    : std::string(usage.substr(0, usage.find_last_not_of('\n') + 1));
  fmt::print("{}\n\nRuntime flags:\n{}", own, detail::runtime_help());
  std::exit(std::fflush(stdout) == 0 ? 0 : 1);
}

/// Returns false if `flag` is not the runtime's. `value` fetches its argument.
bool apply_runtime_flag(Config& config, std::string_view flag,
                        const std::function<std::string_view()>& value) {
  if (flag == "--workers") {
    config.workers = detail::parse_count(flag, value(), 1, detail::max_planned_workers);
  } else if (flag == "--processes") {
    config.processes = detail::parse_count(flag, value(), 1, detail::max_planned_workers);
  } else if (flag == "--spin") {
    config.spin = detail::parse_duration(flag, value());
  } else if (flag == "--memory") {
    config.memory_bytes = detail::parse_size(flag, value());
  } else if (flag == "--trace" || flag == "--graph") {
    std::string& file = flag == "--trace" ? config.trace : config.graph;
    file = value();
    if (file.empty()) {
      refuse(fmt::format("{} needs the name of a file", flag));
    }
  } else if (flag == "--trace-limit") {
    config.trace_limit_bytes = detail::parse_size(flag, value());
  } else if (flag == "--checkpoint") {
    config.checkpoint = value();
    if (config.checkpoint.empty()) {
      refuse("--checkpoint needs the name of a folder");
    }
  } else if (flag == "--checkpoint-every") {
    config.checkpoint_every = detail::parse_duration(flag, value());
  } else if (flag == "--no-status") {
    config.status = false;
  } else {
    return detail::parse_placement_flag(config.placement, flag, value);
  }
  return true;
}

}  // namespace

std::uint64_t detail::parse_count(std::string_view flag, std::string_view text, std::uint64_t least,
                                  std::uint64_t most) {
  std::uint64_t value = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || rest != text.data() + text.size() || value < least || value > most) {
    refuse(fmt::format("{} needs a whole number from {} to {}, not '{}'", flag, least, most, text));
  }
  return value;
}

std::size_t detail::parse_size(std::string_view flag, std::string_view text) {
  static constexpr Unit kUnits[] = {
      {"", 1},          {"b", 1},          {"k", 1 << 10},     {"kb", 1 << 10},    {"kib", 1 << 10},
      {"m", 1 << 20},   {"mb", 1 << 20},   {"mib", 1 << 20},   {"g", 1 << 30},     {"gb", 1 << 30},
      {"gib", 1 << 30}, {"t", 1ULL << 40}, {"tb", 1ULL << 40}, {"tib", 1ULL << 40}};
  if (const auto bytes = parse_with_unit(text, kUnits)) {
    return *bytes;
  }
  refuse(fmt::format("{} needs a size such as 512K, 64M or 2G, not '{}'", flag, text));
}

std::chrono::nanoseconds detail::parse_duration(std::string_view flag, std::string_view text) {
  static constexpr Unit kUnits[] = {{"ns", 1},
                                    {"us", 1'000},
                                    {"ms", 1'000'000},
                                    {"s", 1'000'000'000},
                                    {"m", 60'000'000'000},
                                    {"min", 60'000'000'000},
                                    {"h", 3'600'000'000'000}};
  if (text == "0" || text == "forever") {
    return text == "0" ? std::chrono::nanoseconds::zero() : std::chrono::nanoseconds::max();
  }
  if (const auto ns = parse_with_unit(text, kUnits)) {
    return std::chrono::nanoseconds(*ns);
  }
  refuse(
      fmt::format("{} needs a time such as 0, 50us, 2ms, 1s or forever, with no fraction, not '{}'",
                  flag, text));
}

Config Config::from_args(int argc, const char* const* argv, std::string_view usage) {
  Config config;
  bool has_interval = false;
  for (int i = 1; i < argc; ++i) {
    const std::string_view word = argv[i];
    if (word == "--") {
      config.arguments.insert(config.arguments.end(), argv + i + 1, argv + argc);
      break;
    }
    if (!looks_like_flag(word)) {
      config.arguments.emplace_back(word);
      continue;
    }
    const std::string_view flag = word.substr(0, word.find('='));
    bool value_used = false;
    const auto value = [&]() -> std::string_view {
      value_used = true;
      if (flag.size() < word.size()) {
        return word.substr(flag.size() + 1);
      }
      if (++i == argc) {
        refuse(fmt::format("{} needs a value", flag));
      }
      return argv[i];
    };
    // The program's own come first, so that a new runtime flag cannot take one over.
    if (const std::optional<bool> has_value = declared_with_value(usage, flag)) {
      config.flags[std::string(flag)] = *has_value ? value() : "";
    } else if (word == "--help" || word == "-h") {
      show_help(usage);
    } else if (!apply_runtime_flag(config, flag, value)) {
      refuse(fmt::format(
          "unknown flag {}: see --help{}", flag,
          usage.empty() ? ", or declare it in the usage given to Config::from_args" : ""));
    } else {
      has_interval |= flag == "--checkpoint-every";
    }
    if (flag.size() < word.size() && !value_used) {
      refuse(fmt::format("{} takes no value", flag));
    }
  }
  if (has_interval && config.checkpoint.empty()) {
    refuse("--checkpoint-every needs --checkpoint FOLDER");
  }
  return config;
}

std::optional<std::uint64_t> Config::number(std::string_view flag, std::uint64_t least,
                                            std::uint64_t most) const {
  const auto given = flags.find(flag);
  if (given == flags.end()) {
    return std::nullopt;
  }
  return detail::parse_count(flag, given->second, least, most);
}

std::string detail::runtime_help() {
  return fmt::format(
      "  --workers N            workers in all (default: the usable physical cores)\n"
      "  --processes N          share them among N processes (default: 1, so threads)\n"
      "  --memory SIZE          each worker's budget for data in flight (default: 64M)\n"
      "  --spin TIME            how long an idle worker polls before it sleeps (default: 50us)\n"
      "  --checkpoint FOLDER    take checkpoints there, and go on from the last one\n"
      "  --checkpoint-every TIME  the time between them (default: 1s)\n"
      "  --trace FILE           write a timeline that Perfetto opens\n"
      "  --trace-limit SIZE     stop tracing at this size (default: 512M)\n"
      "  --graph FILE           write the dataflows for Graphviz\n"
      "  --no-status            create no status segment, and so hide from millrace top\n"
      "{}",
      detail::placement_help());
}

}  // namespace millrace
