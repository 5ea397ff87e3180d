#include "text/values.hpp"

#include <millrace/arrow/types.hpp>

#include <fast_float/fast_float.h>
#include <cmath>

namespace millrace::detail {
namespace {

constexpr Problem kNotANumber = "is not a number";
constexpr Problem kOutOfRange = "is out of its field's range";
constexpr std::string_view kDigits = "0123456789";
/// Spaces that do not break, wide and narrow, and apostrophes.
constexpr std::array<std::string_view, 5> kOtherGroupMarks{" ", "\xC2\xA0", "\xE2\x80\xAF", "'",
                                                           "\xE2\x80\x99"};

bool is_among(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [text](std::string_view word) {
    return std::ranges::equal(text, word, [](char own, char lower) {
      return (own >= 'A' && own <= 'Z' ? own - 'A' + 'a' : own) == lower;
    });
  });
}

std::size_t count_digits(std::string_view text) {
  return std::min(text.find_first_not_of(kDigits), text.size());
}

/// Whether it is a number with that decimal mark. If so, `plain` gets it as C writes it.
bool reads_with(char mark, std::string_view text, std::string& plain) {
  plain.clear();
  const auto eat = [&](std::string_view word) {
    const bool found = text.starts_with(word);
    text.remove_prefix(found ? word.size() : 0);
    return found;
  };
  const auto take_digits = [&] {
    const std::size_t count = count_digits(text);
    plain += text.substr(0, count);
    text.remove_prefix(count);
    return count;
  };
  // Accounts write a negative number in brackets, or with its sign last.
  if (text.ends_with('-') || (text.ends_with(')') && eat("("))) {
    text.remove_suffix(1);
    plain += '-';
  } else if (!eat("+") && (eat("-") || eat("\xE2\x88\x92"))) {
    plain += '-';
  }
  const bool may_group = !text.starts_with('0');
  std::size_t digits = take_digits();
  for (const bool groups = may_group && digits >= 1 && digits <= 3;
       groups && (eat(mark == '.' ? "," : ".") || std::ranges::any_of(kOtherGroupMarks, eat));) {
    if (take_digits() != 3) {
      return false;
    }
  }
  if (eat({&mark, 1})) {
    plain += '.';
    digits += take_digits();
  }
  if (eat("e") || eat("E")) {
    plain += !eat("+") && eat("-") ? "e-" : "e";
    digits = take_digits() != 0 ? digits : 0;
  }
  return digits != 0 && text.empty();
}

template <class Real>
bool read_real(std::string_view text, char mark, std::byte* to, bool finite) {
  Real value = 0;
  const char* const end = text.data() + text.size();
  const auto result = fast_float::from_chars_advanced(
      text.begin(), end, value, fast_float::parse_options(fast_float::chars_format::general, mark));
  std::memcpy(to, &value, sizeof(value));
  return result.ec == std::errc() && result.ptr == end && (!finite || std::isfinite(value));
}

bool read_sized_real(std::string_view text, char mark, std::size_t bytes, std::byte* to,
                     bool finite) {
  return bytes == sizeof(float) ? read_real<float>(text, mark, to, finite)
                                : read_real<double>(text, mark, to, finite);
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  for (std::size_t before = 0; std::exchange(before, text.size()) != text.size();) {
    for (const std::string_view space : {" ", "\t", "\r", "\xC2\xA0"}) {
      text.remove_prefix(text.starts_with(space) ? space.size() : 0);
      text.remove_suffix(text.ends_with(space) ? space.size() : 0);
    }
  }
  return text;
}

bool is_missing(std::string_view text) {
  return is_among(trimmed(text), {"", "na", "n/a", "#n/a", "null", "none", "nat", "\\n", "-"});
}

Decimal decimal_shown_by(std::string_view text) {
  thread_local std::string plain;
  text = trimmed(text);
  const bool by_point = reads_with('.', text, plain);
  return by_point == reads_with(',', text, plain) ? Decimal::unknown
         : by_point                               ? Decimal::point
                                                  : Decimal::comma;
}

ValueType::ValueType(const Schema& schema)
    : kind(Kind::letters),
      bytes(schema.bytes),
      whole(is_whole(schema) ? schema : Schema{Schema::Kind::signed_integer, 1}),
      time(TimeMeaning::of(schema.meaning)) {
  if (is_whole(schema)) {
    kind = time.is_instant() ? Kind::time : Kind::whole;
  } else if (!is_fixed_text(schema)) {
    kind = schema.kind == Schema::Kind::floating ? Kind::real : Kind::boolean;
  }
}

Problem ValueParser::to_plain_number(std::string_view text) {
  if (decimal == Decimal::point || decimal == Decimal::comma) {
    if (reads_with(decimal == Decimal::point ? '.' : ',', text, plain_)) {
      return nullptr;
    }
    return decimal_shown_by(text) == Decimal::unknown ? kNotANumber
           : decimal == Decimal::point
               ? "has a decimal comma, and the file's decimal mark is a point"
               : "has a decimal point, and the file's decimal mark is a comma";
  }
  const Decimal shown = decimal_shown_by(text);
  if (!reads_with(shown == Decimal::comma ? ',' : '.', text, plain_)) {
    return kNotANumber;
  }
  const bool doubtful =
      text.find_first_of(decimal == Decimal::likely_point ? "," : ".,") != text.npos;
  return shown == Decimal::unknown && doubtful
             ? "is ambiguous: set the option decimal to say whether that mark starts a fraction"
             : nullptr;
}

bool ValueParser::parse_plain_real(std::string_view text, std::size_t bytes, std::byte* to) const {
  return decimal != Decimal::unknown &&
         read_sized_real(text, decimal == Decimal::comma ? ',' : '.', bytes, to, true);
}

Problem ValueParser::parse_whole(const ValueType& type, std::string_view text, std::byte* to) {
  if (const Problem problem = to_plain_number(text)) {
    return problem;
  }
  std::string_view rest = plain_;
  const bool negative = rest.starts_with('-');
  rest.remove_prefix(negative ? 1 : 0);
  Wide value = 0;
  for (const char digit : rest.substr(0, count_digits(rest))) {
    value = std::min(value * 10 + (digit - '0'), Wide{1} << 100);
  }
  rest.remove_prefix(count_digits(rest));
  // An exponent is how a spreadsheet shows a long number whose last digits it has dropped.
  if (rest.find_first_not_of(".0") != rest.npos) {
    return rest.find('e') != rest.npos ? "has an exponent, so it may have lost digits"
                                       : "is not a whole number";
  }
  return type.whole.store(negative ? -value : value, to) ? nullptr : kOutOfRange;
}

Problem ValueParser::parse(const ValueType& type, std::string_view text, std::byte* to) {
  using Kind = ValueType::Kind;
  if (type.kind == Kind::letters) {
    std::memset(to, 0, type.bytes);
    return text.copy(reinterpret_cast<char*>(to), type.bytes) == text.size()
               ? nullptr
               : "is longer than its field";
  }
  if (text.empty() || text.front() <= ' ' || text.back() <= ' ' ||
      ((text.front() | text.back()) & 0x80) != 0) {
    text = trimmed(text);
  }
  if (text.empty()) {
    return "is empty, and its field is not optional";
  }
  if (type.kind == Kind::whole) {
    return parse_whole(type, text, to);
  }
  if (Wide ticks = 0; type.kind == Kind::time) {
    const Problem problem = times_.parse(text, type.time, ticks);
    return problem != nullptr || type.whole.store(ticks, to) ? problem : kOutOfRange;
  }
  if (type.kind == Kind::boolean) {
    const bool yes = is_among(text, {"true", "1", "t", "yes", "y"});
    *to = std::byte{yes};
    return yes || is_among(text, {"false", "0", "f", "no", "n"}) ? nullptr
                                                                 : "is neither true nor false";
  }
  if (is_among(text, {"nan", "-nan", "inf", "-inf", "infinity", "-infinity"})) {
    return read_sized_real(text, '.', type.bytes, to, false) ? nullptr : kNotANumber;
  }
  const Problem problem = to_plain_number(text);
  return problem != nullptr || read_sized_real(plain_, '.', type.bytes, to, true) ? problem
                                                                                  : kOutOfRange;
}

}  // namespace millrace::detail
