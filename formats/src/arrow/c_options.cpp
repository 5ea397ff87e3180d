#include "arrow/c_options.hpp"

#include <millrace/error.hpp>
#include <millrace/support/printable.hpp>

#include <fast_float/fast_float.h>
#include <fmt/core.h>
#include <charconv>
#include <map>

namespace millrace::detail {
namespace {

class GivenOptions {
 public:
  explicit GivenOptions(const char* const* options) {
    for (; options != nullptr && *options != nullptr; ++options) {
      const std::string_view option = *options;
      const std::size_t equals = std::min(option.find('='), option.size());
      values_[option.substr(0, equals)] = option.substr(std::min(equals + 1, option.size()));
    }
  }

  void take(std::string_view name, std::string& target) {
    if (const auto value = take(name)) {
      target = *value;
    }
  }
  bool take(std::string_view name, std::size_t& target) {
    const auto value = take(name);
    if (value) {
      const auto [end, error] = std::from_chars(value->begin(), value->end(), target);
      require(end == value->end() && error == std::errc(), name, "a whole number");
    }
    return value.has_value();
  }
  void take(std::string_view name, std::chrono::nanoseconds& target) {
    if (const auto value = take(name)) {
      double seconds = -1;
      const char* const end = fast_float::from_chars(value->begin(), value->end(), seconds).ptr;
      require(end == value->end() && seconds >= 0 && seconds <= 1e9, name, "from 0 to 1e9 seconds");
      target = std::chrono::duration_cast<std::chrono::nanoseconds>(
          std::chrono::duration<double>(seconds));
    }
  }
  /// Whether it is `second`.
  bool take_choice(std::string_view name, std::string_view first, std::string_view second) {
    const std::string_view value = take(name).value_or(first);
    require(value == first || value == second, name, fmt::format("{} or {}", first, second));
    return value == second;
  }
  void take_common(auto& options) {
    take("spin", options.spin);
    take("unix_group", options.unix_group);
    take("attach_timeout", options.attach_timeout);
    if (!values_.empty()) {
      fail(fmt::format("there is no option {}", quoted_start(values_.begin()->first)));
    }
  }

 private:
  static void require(bool holds, std::string_view name, std::string_view what) {
    if (!holds) {
      fail(fmt::format("the option {} must be {}", name, what));
    }
  }
  std::optional<std::string_view> take(std::string_view name) {
    const auto node = values_.extract(name);
    return node ? std::optional(node.mapped()) : std::nullopt;
  }

  std::map<std::string_view, std::string_view> values_;
};

}  // namespace

PublishOptions writer_options(const char* const* options) {
  GivenOptions given(options);
  PublishOptions all{.memory_bytes = std::size_t{4} << 20, .batch_bytes = std::size_t{256} << 10};
  given.take("subscribers", all.subscribers);
  given.take("publishers", all.publishers);
  if (std::size_t index = 0; given.take("index", index)) {
    all.index = index;
  }
  all.when_deserted =
      given.take_choice("when_deserted", "fail", "wait") ? WhenDeserted::wait : WhenDeserted::fail;
  given.take("memory_bytes", all.memory_bytes);
  given.take("largest_bytes", all.largest_bytes);
  given.take("batch_bytes", all.batch_bytes);
  given.take_common(all);
  return all;
}

ReaderOptions reader_options(const char* const* options) {
  GivenOptions given(options);
  ReaderOptions all;
  given.take("id", all.id);
  given.take("publisher_timeout", all.publisher_timeout);
  all.acknowledges = given.take_choice("acknowledges", "no", "yes");
  all.binary = given.take_choice("strings", "utf8", "binary");
  given.take_common(all);
  return all;
}

}  // namespace millrace::detail
