#include "command.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include <millrace/shm/config.hpp>

#include "output.hpp"

namespace millrace::cli {
namespace {

std::vector<Command>& registered_commands() {
  static std::vector<Command> list;
  return list;
}

template <class Number>
Number parse_in_range(std::string_view option, std::string_view kind, const std::string& text,
                      Number least, Number most) {
  Number value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error == std::errc() && stop == end && value >= least && value <= most) return value;
  throw UsageError(
      fmt::format("{} takes {} from {} to {}, not '{}'", option, kind, least, most, text));
}

}  // namespace

std::vector<std::string> Arguments::all(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? std::vector<std::string>() : found->second;
}

std::string Arguments::text(std::string_view name, std::string_view otherwise) const {
  const std::vector<std::string> values = all(name);
  return values.empty() ? std::string(otherwise) : values.back();
}

std::uint64_t Arguments::number(std::string_view name, std::uint64_t otherwise, std::uint64_t least,
                                std::uint64_t most) const {
  return has(name) ? parse_in_range(name, "a whole number", text(name), least, most) : otherwise;
}

double Arguments::real(std::string_view name, double otherwise, double least, double most) const {
  return has(name) ? parse_in_range(name, "a number", text(name), least, most) : otherwise;
}

std::uint64_t Arguments::bytes(std::string_view name, std::uint64_t otherwise, std::uint64_t least,
                               std::uint64_t most) const {
  return has(name) ? parse_size(name, text(name), least, most) : otherwise;
}

std::uint64_t parse_size(std::string_view option, std::string_view text, std::uint64_t least,
                         std::uint64_t most) {
  const std::uint64_t bytes = detail::parse_size(option, text);
  if (bytes >= least && bytes <= most) return bytes;
  throw UsageError(fmt::format("{} takes a size from {} to {}, not '{}'", option, size_text(least),
                               size_text(most), text));
}

Registration::Registration(Command command) {
  std::vector<Command>& list = registered_commands();
  const auto place = std::ranges::upper_bound(list, command.name, {}, &Command::name);
  list.insert(place, std::move(command));
}

const std::vector<Command>& commands() { return registered_commands(); }

}  // namespace millrace::cli
