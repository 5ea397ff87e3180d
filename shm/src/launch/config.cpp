#include <millrace/shm/config.hpp>

#include <fmt/core.h>
#include <algorithm>
#include <cctype>
#include <charconv>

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

}  // namespace

std::uint64_t parse_count(std::string_view flag, std::string_view text, std::uint64_t least,
                          std::uint64_t most) {
  std::uint64_t value = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || rest != text.data() + text.size() || value < least || value > most) {
    detail::fail(
        fmt::format("{} needs a whole number from {} to {}, not '{}'", flag, least, most, text));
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
  fail(fmt::format("{} needs a size such as 512K, 64M or 2G, not '{}'", flag, text));
}

std::chrono::nanoseconds detail::parse_duration(std::string_view flag, std::string_view text) {
  static constexpr Unit kUnits[] = {
      {"ns", 1}, {"us", 1'000}, {"ms", 1'000'000}, {"s", 1'000'000'000}};
  if (text == "0" || text == "forever") {
    return text == "0" ? std::chrono::nanoseconds::zero() : std::chrono::nanoseconds::max();
  }
  if (const auto ns = parse_with_unit(text, kUnits)) {
    return std::chrono::nanoseconds(*ns);
  }
  fail(fmt::format("{} needs a time such as 0, 50us, 2ms, 1s or forever, not '{}'", flag, text));
}

Config Config::from_args(int argc, const char* const* argv) {
  Config config;
  for (int i = 1; i < argc; ++i) {
    const std::string_view word = argv[i];
    if (word == "--") {
      config.arguments.insert(config.arguments.end(), argv + i, argv + argc);
      break;
    }
    const std::string_view flag = word.substr(0, word.find('='));
    bool value_used = false;
    const auto value = [&]() -> std::string_view {
      value_used = true;
      if (flag.size() < word.size()) {
        return word.substr(flag.size() + 1);
      }
      if (++i == argc) {
        detail::fail(fmt::format("{} needs a value", flag));
      }
      return argv[i];
    };
    if (flag == "--workers") {
      config.workers = parse_count(flag, value(), 1, detail::max_planned_workers);
    } else if (flag == "--processes") {
      config.processes = parse_count(flag, value(), 1, detail::max_planned_workers);
    } else if (flag == "--spin") {
      config.spin = detail::parse_duration(flag, value());
    } else if (flag == "--memory") {
      config.memory_bytes = detail::parse_size(flag, value());
    } else if (flag == "--trace" || flag == "--graph") {
      std::string& file = flag == "--trace" ? config.trace : config.graph;
      file = value();
      if (file.empty()) {
        detail::fail(fmt::format("{} needs the name of a file", flag));
      }
    } else if (flag == "--trace-limit") {
      config.trace_limit_bytes = detail::parse_size(flag, value());
    } else if (flag == "--no-status") {
      config.status = false;
    } else if (!detail::parse_placement_flag(config.placement, flag, value)) {
      config.arguments.emplace_back(word);
      continue;
    }
    if (flag.size() < word.size() && !value_used) {
      detail::fail(fmt::format("{} takes no value", flag));
    }
  }
  return config;
}

std::string Config::help() {
  return fmt::format(
      "  --workers N            workers in all (default: the usable physical cores)\n"
      "  --processes P          share them among P processes (default: 1, so threads)\n"
      "  --memory SIZE          each worker's budget for data in flight (default: 64M)\n"
      "  --spin TIME            how long an idle worker polls before it sleeps (default: 50us)\n"
      "  --trace FILE           write a timeline that Perfetto opens\n"
      "  --trace-limit SIZE     stop tracing at this size (default: 512M)\n"
      "  --graph FILE           write the dataflows for Graphviz\n"
      "  --no-status            create no status segment, and so hide from millrace top\n"
      "{}",
      detail::placement_help());
}

}  // namespace millrace
