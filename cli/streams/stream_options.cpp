#include "streams/stream_options.hpp"

#include <fmt/core.h>

#include "output.hpp"

namespace millrace::cli {
namespace {

// More than the library's default, since a command has only one lane and cannot split a line.
constexpr std::size_t default_largest_bytes = std::size_t{256} << 20;

Option unix_group_option() {
  return {"--unix-group", "GROUP",
          "share the stream with this Unix group; both sides must name it"};
}

}  // namespace

Option stream_name_option() {
  return {.name = "NAME", .help = "the stream's name", .required = true};
}

std::string checked_stream_name(std::string name) {
  try {
    detail::check_stream_name(name);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  return name;
}

std::string stream_name(const Arguments& arguments) {
  return checked_stream_name(arguments.text("NAME"));
}

std::vector<Option> with_publish_flags(std::vector<Option> own) {
  own.insert(
      own.end(),
      {{"--subscribers", "N", "hold the records until N subscribers have attached (default: 1)"},
       {"--publishers", "N", "how many programs publish the stream (default: 1)"},
       {"--index", "N", "which of them this is, from 0 (default: any)"},
       {"--when-deserted",
        "ACTION",
        "when the last subscriber has gone: fail (the default), or wait for another",
        {"fail", "wait"}},
       {"--memory", "SIZE", "room for unread records (default: 1M)"},
       {"--largest", "SIZE", "the largest record (default: 256M)"},
       unix_group_option()});
  return own;
}

std::vector<Option> with_subscribe_flags(std::vector<Option> own) {
  own.insert(own.end(), {{"--id", "TEXT", "tells this subscriber from others when it restarts"},
                         {"--publisher-timeout", "SECONDS",
                          "fail if the publishers have not attached by then"},
                         unix_group_option()});
  return own;
}

PublishOptions publish_options(const Arguments& arguments) {
  PublishOptions options;
  options.subscribers = arguments.number("--subscribers", options.subscribers, 0, 31);
  options.publishers = arguments.number("--publishers", options.publishers, 1, 64);
  if (arguments.has("--index")) {
    options.index = arguments.number("--index", 0, 0, options.publishers - 1);
  }
  if (arguments.text("--when-deserted") == "wait") options.when_deserted = WhenDeserted::wait;
  options.memory_bytes =
      arguments.bytes("--memory", options.memory_bytes, 128 << 10, std::uint64_t{32} << 30);
  options.largest_bytes = arguments.bytes("--largest", default_largest_bytes, 1, kMaxBufferBytes);
  options.unix_group = arguments.text("--unix-group");
  return options;
}

SubscribeOptions subscribe_options(const Arguments& arguments) {
  SubscribeOptions options;
  options.id = arguments.text("--id");
  options.unix_group = arguments.text("--unix-group");
  if (arguments.has("--publisher-timeout")) {
    options.publisher_timeout = std::chrono::duration_cast<std::chrono::nanoseconds>(
        std::chrono::duration<double>(arguments.real("--publisher-timeout", 0, 0, 1e9)));
  }
  options.on_start = [](const StreamStart& start) {
    if (start.missed_from != start.time) {
      warn(fmt::format("starting at time {}; times {} to {} were missed", start.time,
                       start.missed_from, start.time - 1));
    }
  };
  return options;
}

void follow_stream(detail::RawReader& reader, FunctionRef<void(const detail::RawDelivery&)> visit,
                   FunctionRef<void(bool)> caught_up) {
  while (!reader.ended()) {
    const detail::RawDelivery delivery = reader.receive({});
    if (delivery.lane == nullptr) {
      caught_up(true);
      reader.wait(detail::kForever);
      continue;
    }
    const auto give_back = [](const detail::RawDelivery* spent) { detail::release(*spent); };
    const std::unique_ptr<const detail::RawDelivery, decltype(give_back)> held(&delivery,
                                                                               give_back);
    visit(delivery);
    caught_up(false);
  }
}

}  // namespace millrace::cli
