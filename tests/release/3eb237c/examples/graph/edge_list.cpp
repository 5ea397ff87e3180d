#include "edge_list.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <utility>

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

Vertex read_vertex(const millrace::Line& line, std::string_view field) {
  Vertex vertex = 0;
  if (!read_number(field, vertex)) {
    line.fail("a vertex must be a whole number from 0 to 18446744073709551615");
  }
  return vertex;
}

double read_weight(const millrace::Line& line, std::string_view field, char separator) {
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

bool names_one_of(std::string_view field, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(names, [&](std::string_view name) {
    return std::ranges::equal(field, name,
                              [](unsigned char a, char b) { return std::tolower(a) == b; });
  });
}

}  // namespace

/// A line has one kind of separator, so that `1,234 5` is an error and not three numbers.
struct ListParser::Fields {
  explicit Fields(std::string_view text) {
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
      const auto end = std::ranges::find_if(text, [this](char byte) {
        return separator == ' ' ? is_blank(byte) : byte == separator;
      });
      const auto size = static_cast<std::size_t>(end - text.begin());
      const std::string_view field = unquoted(trimmed(text.substr(0, size)));
      first[std::min(index, first.size() - 1)] = field;
      count = field.empty() ? count : index + 1;
      text = trimmed(text.substr(std::min(size + 1, text.size())));
    }
  }

  char separator = ' ';
  std::array<std::string_view, 4> first{};
  std::size_t count = 0;  // Without the empty ones at the end.
};

bool ListParser::has_data(const millrace::Line& line, const Fields& fields) {
  at_top_ = at_top_ || line.first();
  // A spreadsheet may start its file by naming the separator.
  if (fields.count == 0 || (line.first() && line.text().starts_with("sep="))) {
    return false;
  }
  if (!std::exchange(at_top_, false)) {
    return true;
  }
  const auto numeric = [](std::string_view field) {
    const std::size_t start = field.find_first_not_of("+-.");
    return start != std::string_view::npos && is_digit(field[start]);
  };
  if (std::ranges::any_of(fields.first, numeric)) {
    return true;
  }
  for (std::size_t column = 0; column < fields.first.size(); ++column) {
    if ((column != 0 && names_one_of(fields.first[column], {"source", "src", "from"})) ||
        (column != 1 && names_one_of(fields.first[column], {"target", "dst", "dest", "to"}))) {
      line.fail("the columns must be in the order source, target, weight");
    }
  }
  return false;
}

std::optional<Edge> ListParser::edge(const millrace::Line& line) {
  const Fields fields(line.text());
  if (!has_data(line, fields)) {
    return std::nullopt;
  }
  if (fields.count < 2 || fields.count > 3) {
    line.fail("an edge is two vertices and an optional weight, with one kind of separator");
  }
  return Edge{read_vertex(line, fields.first[0]), read_vertex(line, fields.first[1]),
              fields.count == 3 ? read_weight(line, fields.first[2], fields.separator) : 1.0};
}

std::optional<Vertex> ListParser::vertex(const millrace::Line& line) {
  const Fields fields(line.text());
  if (!has_data(line, fields)) {
    return std::nullopt;
  }
  if (fields.count != 1) {
    line.fail("a list of vertices has one on each line");
  }
  return read_vertex(line, fields.first[0]);
}

}  // namespace graph
