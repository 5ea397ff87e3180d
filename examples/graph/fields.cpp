#include "fields.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

namespace graph {
namespace {

bool is_blank(char byte) { return byte == ' ' || byte == '\t'; }
bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) {
    text.remove_prefix(1);
  }
  while (!text.empty() && is_blank(text.back())) {
    text.remove_suffix(1);
  }
  return text;
}

std::string_view unquoted(std::string_view field) {
  const bool quoted = field.size() >= 2 && field.front() == '"' && field.back() == '"';
  return quoted ? trimmed(field.substr(1, field.size() - 2)) : field;
}

template <class Number>
bool read_number(std::string_view field, Number& value) {
  const char* const end = field.data() + field.size();
  const auto [rest, error] = std::from_chars(field.data() + field.starts_with('+'), end, value);
  return error == std::errc() && rest == end;
}

}  // namespace

Fields::Fields(std::string_view text) {
  const bool ends_with_tab = text.ends_with('\t');
  text = trimmed(text);
  if (text.starts_with("\"#") || text.starts_with("\"%")) {
    return;  // A comment that a spreadsheet has saved.
  }
  for (std::size_t at = 0; at < text.size(); ++at) {
    if ((text[at] == '#' || text[at] == '%') && (at == 0 || is_blank(text[at - 1]))) {
      text = text.substr(0, at);
    } else if (text[at] == ';' || (text[at] == ',' && separator == ' ')) {
      separator = text[at];
    }
  }
  for (std::size_t index = 0; !text.empty(); ++index) {
    const auto end = std::ranges::find_if(
        text, [this](char byte) { return separator == ' ' ? is_blank(byte) : byte == separator; });
    const auto size = static_cast<std::size_t>(end - text.begin());
    const std::string_view field = unquoted(trimmed(text.substr(0, size)));
    first[std::min(index, first.size() - 1)] = field;
    count = field.empty() ? count : index + 1;
    ends_empty = field.empty() || ends_with_tab || (separator != ' ' && size != text.size());
    text = trimmed(text.substr(std::min(size + 1, text.size())));
  }
}

bool Fields::is(std::size_t index, std::initializer_list<std::string_view> words) const {
  return std::ranges::any_of(words, [&](std::string_view word) {
    return std::ranges::equal(first[index], word,
                              [](unsigned char a, char b) { return std::tolower(a) == b; });
  });
}

bool Fields::is_numeric(std::size_t index) const {
  const std::size_t start = first[index].find_first_not_of("+-.");
  return start != std::string_view::npos && is_digit(first[index][start]);
}

Vertex Fields::vertex(std::size_t index, const millrace::Line& line) const {
  Vertex vertex = 0;
  if (!read_number(first[index], vertex)) {
    line.fail("a vertex must be a whole number from 0 to 18446744073709551615");
  }
  return vertex;
}

double Fields::weight(std::size_t index, const millrace::Line& line) const {
  std::string_view field = first[index];
  // Spreadsheets separate with semicolons where the comma is the decimal point.
  std::array<char, 64> pointed;
  if (separator == ';' && field.size() <= pointed.size()) {
    std::replace_copy(field.begin(), field.end(), pointed.begin(), ',', '.');
    field = {pointed.data(), field.size()};
  }
  double weight = 0;
  if (!read_number(field, weight) || !std::isfinite(weight)) {
    line.fail("a weight must be a finite number, such as 0.5");
  }
  return weight;
}

}  // namespace graph
