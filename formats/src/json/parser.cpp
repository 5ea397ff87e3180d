// JSON Lines into columns, with simdjson. Only the values that have a field are converted.
#include "text/names.hpp"
#include "text/row_parser.hpp"
#include "text/values.hpp"

#include <millrace/arrow/types.hpp>
#include <millrace/io/text_window.hpp>
#include <millrace/support/printable.hpp>

#include <fmt/core.h>
#include <simdjson.h>

namespace millrace::detail {
namespace {

namespace ondemand = simdjson::ondemand;
static_assert(simdjson::SIMDJSON_PADDING <= TextWindow::kPaddingBytes);

/// A part of the record.
struct JsonField {
  static constexpr std::size_t kUnwanted = ~std::size_t{0};
  struct Key {
    std::string text;  // As it stands in the file, with its closing quote.
    std::size_t field;
    std::uint64_t start = 0;  // Its first 8 bytes,
    std::uint64_t mask = 0;   // and which of those it has.
  };

  JsonField(const Schema& of, std::string own_path, std::size_t first_column)
      : path(std::move(own_path)),
        folded(folded_name(of.name)),
        whole(of),
        value(inside_optional(of) != nullptr ? *inside_optional(of) : of),
        column(first_column + (of.kind == Schema::Kind::optional ? 1 : 0)),
        type(value),
        plain(is_plain(value)) {
    const bool list = value.kind == Schema::Kind::list || value.kind == Schema::Kind::flat_array;
    if (!plain && !list && !is_struct(value)) {
      fail(fmt::format("field '{}' is a {}, which cannot be read from JSON", path, of.text()));
    }
    for (std::size_t i = 0, next = column + (list ? 1 : 0); !plain && i < value.parts.size(); ++i) {
      const Schema& part = value.parts[i];
      parts.emplace_back(part,
                         list           ? path
                         : path.empty() ? part.name
                                        : path + '.' + part.name,
                         next);
      next += column_count(part);
    }
    seen.resize(parts.size());
  }

  [[nodiscard]] bool optional() const { return &whole != &value; }

  std::string path;
  std::string folded;
  const Schema& whole;
  const Schema& value;  // Without the optional around it, if there is one.
  std::size_t column;   // The value's first. An optional in columns has the one before.
  ValueType type;
  bool plain;
  std::vector<JsonField> parts;
  std::vector<Key> keys;            // Of the last object, since the next mostly has the same.
  std::vector<std::uint64_t> seen;  // For each part, the last object that had it.
  std::uint64_t objects = 0;
};

class JsonParser final : public RowParser {
 public:
  JsonParser(const Schema& schema, const JsonOptions& options, Pool& pool)
      : RowParser(schema, pool),
        schema_(with_names(schema, options.names)),
        root_(schema_, "", 0),
        values_(options.time_format) {
    if (!is_struct(schema_)) {
      fail("read_json fills a struct, a pair or a tuple");
    }
    ends_.reserve(kBufferBytes);
    if (parser_.allocate(kBufferBytes) != simdjson::SUCCESS ||
        together_.allocate(joined_.size()) != simdjson::SUCCESS) {
      throw std::bad_alloc();
    }
  }

  std::optional<RowSyntax> begin(std::string_view head, char newline, bool whole,
                                 bool /*patient*/) override {
    const std::size_t first = head.find_first_not_of(" \t\r\n");
    const std::size_t second = head.find_first_not_of(" \t", std::min(first, head.size()) + 1);
    if (second == head.npos && !whole) {
      return std::nullopt;
    }
    const char next = second != head.npos ? head[second] : ' ';
    const bool spread = next == '\n' || next == '\r';
    if (first != head.npos &&
        (head[first] == '[' ? spread || next == '{' : head[first] == '{' && spread)) {
      fail(
          fmt::format("{} is one JSON array or is spread over lines, and so not JSON Lines: pipe "
                      "it through `jq -c '{}'`",
                      file, head[first] == '[' ? ".[]" : "."));
    }
    return RowSyntax{newline_ = newline};
  }

  std::size_t parse(Rows rows, RowSink& sink) override {
    std::size_t start = add_rows_together(rows, sink);
    for (; start <= std::min(rows.last_start, kBufferBytes) && start < rows.text.size(); ++line) {
      const std::size_t end = std::min(rows.text.find(newline_, start), rows.text.size());
      if (end == rows.text.size() && !rows.ends_file) {
        break;
      }
      if (const std::string_view row = rows.text.substr(start, end - start);
          end != rows.text.size()) {
        add_row(row, sink);
      } else {
        // The library looks at the byte after a text that is cut short, so that must be an ending.
        const std::string ended = std::string(row).append(TextWindow::kPaddingBytes, '\n');
        add_row(std::string_view(ended).substr(0, row.size()), sink);
      }
      start = std::min(end + 1, rows.text.size());
    }
    return start;
  }

 private:
  using Value = ondemand::value;
  using Type = ondemand::json_type;

  /// The library takes twice as long over many short texts as over one long one. So this makes an
  /// array of some lines, and reads it for as long as each item is one whole, good line. It returns
  /// their bytes.
  std::size_t add_rows_together(Rows rows, RowSink& sink) {
    const std::string_view text = rows.text.substr(0, std::min(rows.last_start, kBufferBytes));
    const std::size_t bytes = text.rfind(newline_) + 1;
    ends_.clear();
    joined_[0] = '[';
    text.copy(&joined_[1], bytes);
    for (std::size_t start = 0; start != bytes;
         ends_.push_back(static_cast<std::uint32_t>(start))) {
      start = text.find(newline_, start) + 1;
      joined_[start] = start != bytes ? ',' : ']';
    }
    ondemand::document document;
    ondemand::array array;
    if (bytes == 0 ||
        together_.iterate(joined_.data(), bytes + 1, joined_.size()).get(document) !=
            simdjson::SUCCESS ||
        document.get_array().get(array) != simdjson::SUCCESS) {
      return 0;
    }
    std::size_t done = 0;
    const std::uint32_t* end = ends_.data();
    for (auto result : array) {
      Value item;
      const char* after = nullptr;
      if (result.get(item) != simdjson::SUCCESS ||
          !read_object(root_, item, room_for(root_, nullptr)) ||
          document.current_location().get(after) != simdjson::SUCCESS || after != &joined_[*end]) {
        stage.roll_back();
        break;
      }
      if (stage.fits()) [[likely]] {
        stage.commit(1);
      } else {
        stage.roll_back();
        add_row(text.substr(done, *end - 1 - done), sink);
      }
      done = *end++;
      ++line;
    }
    return done;
  }

  void add_row(std::string_view text, RowSink& sink) {
    bool good = read_row(text);
    if (good && !stage.fits() && !stage.empty()) {
      stage.send(sink);
      good = read_row(text);
    }
    if (good) [[likely]] {
      return stage.commit(1);
    }
    stage.roll_back();
    if (text.starts_with("\xEF\xBB\xBF")) {
      return add_row(text.substr(3), sink);
    }
    if (text = trimmed(text); !text.empty()) {
      sink.reject(file, line, wrong_->path,
                  wrong_ == &root_ ? quoted_start(text) + problem_ : problem_, text);
    }
  }

  bool read_row(std::string_view text) {
    ondemand::document document;
    Value object;
    const char* rest = nullptr;
    return valid(parser_.iterate(text.data(), text.size(), text.size() + TextWindow::kPaddingBytes)
                     .get(document)) &&
           (document.get_value().get(object) == simdjson::SUCCESS ||
            refuse(root_, " is not a JSON object")) &&
           read(root_, object, nullptr) &&
           (document.current_location().get(rest) != simdjson::SUCCESS ||
            refuse(root_, " has more after its first value"));
  }

  [[gnu::noinline]] bool refuse(const JsonField& field, std::string problem) {
    wrong_ = &field;
    problem_ = std::move(problem);
    return false;
  }
  [[gnu::noinline]] bool refuse(const JsonField& field, std::string_view text, Problem problem) {
    return refuse(field, (&field != &root_ ? quoted_start(trimmed(text)) : "") + ' ' + problem);
  }
  bool valid(simdjson::error_code error) {
    return error == simdjson::SUCCESS ||
           refuse(root_, fmt::format(" is not valid JSON: {}", simdjson::error_message(error)));
  }

  /// A flat value's place, unless it lies inside another's.
  std::byte* room_for(const JsonField& field, std::byte* to) {
    if (to == nullptr && field.whole.flat()) {
      to = stage.extend(field.column, field.whole.bytes);
      field.whole.bytes <= kShortTextBytes ? std::memset(to, 0, kShortTextBytes)
                                           : std::memset(to, 0, field.whole.bytes);
    }
    return to;
  }

  /// For a key that is missing or null. A list is then empty.
  bool leave_out(const JsonField& field, std::byte* to, const char* problem) {
    if (field.whole.kind == Schema::Kind::optional || field.whole.kind == Schema::Kind::list) {
      stage.add_end(field.column - (field.optional() ? 1 : 0), 0);
      return true;
    }
    room_for(field, to);
    return field.optional() || refuse(field, problem);
  }

  /// Only a number or a string without escapes, for a field that is not optional.
  [[gnu::always_inline]] bool read_quickly(const JsonField& field, Value& value, std::byte* to) {
    const std::string_view token = value.raw_json_token();
    if (!field.plain || field.optional()) {
      return false;
    }
    if (field.value.kind == Schema::Kind::string) {
      const bool bare = token.size() >= 2 && token.front() == '"' && token.back() == '"' &&
                        token.find('\\') == token.npos;
      if (bare) {
        stage.add_text(field.column, token.substr(1, token.size() - 2));
      }
      return bare;
    }
    std::byte* const own = to != nullptr ? to : stage.extend(field.column, field.type.bytes);
    const bool good = read_number(field.type, token, own);
    if (!good && to == nullptr) {
      stage.shorten(field.column, field.type.bytes);
    }
    return good;
  }

  [[gnu::always_inline]] bool read_number(const ValueType& type, std::string_view text,
                                          std::byte* to) const {
    std::int64_t whole = 0;
    return type.kind == ValueType::Kind::whole
               ? parse_digits(text.data(), text.size(), whole) && type.whole.store(whole, to)
               : type.kind == ValueType::Kind::real &&
                     values_.parse_plain_real(text, type.bytes, to);
  }

  [[gnu::noinline]] bool read(JsonField& field, Value& value, std::byte* to) {
    Type type = Type::number;
    if (const auto error = value.type().get(type); error != simdjson::SUCCESS) {
      // Python's `json` writes these bare.
      const std::string_view token = trimmed(value.raw_json_token());
      if (token != "NaN" && token != "Infinity") {
        return valid(error);
      }
    }
    if (type == Type::null) {
      return trimmed(value.raw_json_token()) == "null"
                 ? leave_out(field, to, "it is null, and its field is not optional")
                 : valid(simdjson::N_ATOM_ERROR);
    }
    to = room_for(field, to);
    if (field.plain) {
      return read_plain(field, value, type, to);
    }
    if (field.optional()) {
      to = mark_present(field, to);
    }
    if (type == Type::object && is_struct(field.value)) {
      return read_object(field, value, to);
    }
    if (type == Type::array && (!is_struct(field.value) || field.value.parts[0].name == "f0")) {
      return read_array(field, value, to);
    }
    return refuse(field, value.raw_json_token(),
                  is_struct(field.value) ? "is not a JSON object" : "is not a JSON array");
  }

  /// Returns the place of the value inside.
  std::byte* mark_present(const JsonField& field, std::byte* to) {
    if (to == nullptr) {
      stage.add_end(field.column - 1, 1);
      return nullptr;
    }
    to[field.whole.parts[0].offset] = std::byte{1};
    return to + field.value.offset;
  }

  bool read_plain(const JsonField& field, Value& value, Type type, std::byte* to) {
    std::string_view text;
    if (type == Type::string) {
      if (!valid(value.get_string().get(text))) {
        return false;
      }
      if (field.optional() && field.type.kind != ValueType::Kind::letters && to != nullptr &&
          is_missing(text)) {
        return true;
      }
    } else {
      text = value.raw_json_token();
      while (text.back() == ' ' || text.back() == '\t' || text.back() == '\r') {
        text.remove_suffix(1);
      }
      if (type == Type::object || type == Type::array || (to == nullptr && type != Type::number)) {
        return refuse(field, text, to == nullptr ? "is not a string" : "is not a single value");
      }
    }
    if (field.optional()) {
      to = mark_present(field, to);
    }
    if (to == nullptr) {
      stage.add_text(field.column, text);
      return true;
    }
    if (type == Type::number && read_number(field.type, text, to)) {
      return true;
    }
    const Problem problem = values_.parse(field.type, text, to);
    return problem == nullptr || refuse(field, text, problem);
  }

  static std::byte* place_of(const JsonField& part, std::byte* to) {
    return to != nullptr ? to + part.whole.offset : nullptr;
  }

  [[gnu::noinline]] bool learn_key(JsonField& field, std::size_t position,
                                   ondemand::field& member) {
    const char* const raw = member.key().raw();
    std::string_view name;
    if (!valid(member.unescaped_key().get(name))) {
      return false;
    }
    auto part = std::ranges::find_if(
        field.parts, [name](const JsonField& own) { return own.whole.name == name; });
    if (fold_name(name, folded_); part == field.parts.end() && !folded_.empty()) {
      part = std::ranges::find(field.parts, folded_, &JsonField::folded);
    }
    std::size_t size = 0;
    while (raw[size] != '"') {
      size += raw[size] == '\\' ? 2 : 1;
    }
    field.keys.resize(std::max(field.keys.size(), position + 1));
    JsonField::Key& key = field.keys[position];
    key.text.assign(raw, size + 1);
    key.mask = ~std::uint64_t{0} >> 8 * (7 - std::min<std::size_t>(size, 7));
    key.start = load<std::uint64_t>(raw) & key.mask;
    key.field = part != field.parts.end() ? static_cast<std::size_t>(part - field.parts.begin())
                                          : JsonField::kUnwanted;
    return true;
  }

  /// A longer key could end past what may be read.
  static bool is_key(const JsonField::Key& key, const char* raw) {
    const std::size_t size = key.text.size();
    return (load<std::uint64_t>(raw) & key.mask) == key.start &&
           (size <= 8 || (size <= TextWindow::kPaddingBytes && same_text(key.text, {raw, size})));
  }

  bool read_object(JsonField& field, Value& value, std::byte* to) {
    ondemand::object object;
    if (!valid(value.get_object().get(object))) {
      return false;
    }
    const std::uint64_t number = ++field.objects;
    std::size_t position = 0;
    std::size_t found = 0;
    for (auto result : object) {
      ondemand::field member;
      if (!valid(std::move(result).get(member)) ||
          ((position >= field.keys.size() || !is_key(field.keys[position], member.key().raw())) &&
           !learn_key(field, position, member))) {
        return false;
      }
      if (const std::size_t index = field.keys[position++].field; index != JsonField::kUnwanted) {
        JsonField& part = field.parts[index];
        if (std::exchange(field.seen[index], number) == number) {
          return refuse(part, "more than one key stands for it");
        }
        ++found;
        if (!read_quickly(part, member.value(), place_of(part, to)) &&
            !read(part, member.value(), place_of(part, to))) {
          return false;
        }
      }
    }
    for (std::size_t i = 0; found != field.parts.size() && i < field.parts.size(); ++i) {
      if (field.seen[i] != number && !leave_out(field.parts[i], place_of(field.parts[i], to),
                                                "it is missing, and its field is not optional")) {
        return false;
      }
    }
    return true;
  }

  bool read_array(JsonField& field, Value& value, std::byte* to) {
    ondemand::array array;
    if (!valid(value.get_array().get(array))) {
      return false;
    }
    const bool tuple = is_struct(field.value);
    const std::size_t item_bytes = field.parts[0].whole.bytes;
    const std::size_t most = tuple           ? field.parts.size()
                             : to != nullptr ? field.value.bytes / item_bytes
                                             : SIZE_MAX;
    std::size_t items = 0;
    for (auto result : array) {
      Value item;
      if (!valid(result.get(item))) {
        return false;
      }
      JsonField& part = field.parts[tuple ? std::min(items, most - 1) : 0];
      if (items < most &&
          !read(part, item,
                tuple || to == nullptr ? place_of(part, to) : to + items * item_bytes)) {
        return false;
      }
      ++items;
    }
    if (most == SIZE_MAX) {
      stage.add_end(field.column, items);
    }
    return most == SIZE_MAX || items == most ||
           refuse(field, fmt::format(" has {} items, where {} are expected", items, most));
  }

  Schema schema_;
  JsonField root_;
  ValueParser values_;
  ondemand::parser parser_;
  ondemand::parser together_;
  std::vector<char> joined_ = std::vector<char>(kBufferBytes + 1 + TextWindow::kPaddingBytes);
  std::vector<std::uint32_t> ends_;
  char newline_ = '\n';
  std::string folded_;
  const JsonField* wrong_ = nullptr;
  std::string problem_;
};

}  // namespace

bool is_utf8(std::string_view text) { return simdjson::validate_utf8(text.data(), text.size()); }

std::unique_ptr<RowParser> make_parser(const Schema& schema, const JsonOptions& options,
                                       Pool& pool) {
  return std::make_unique<JsonParser>(schema, options, pool);
}

}  // namespace millrace::detail
