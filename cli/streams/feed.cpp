// `millrace feed`: standard input, or a command's output, as a stream of strings.
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <millrace/shm/streams/writer.hpp>

#include "streams/child.hpp"
#include "streams/stream_options.hpp"

namespace millrace::cli {
namespace {

constexpr std::size_t feed_chunk_bytes = std::size_t{256} << 10;

std::string_view read_input(int input, std::span<char> room) {
  for (;;) {
    const ssize_t got = ::read(input, room.data(), room.size());
    if (got >= 0) return {room.data(), static_cast<std::size_t>(got)};
    if (errno != EINTR) detail::fail_errno("cannot read standard input");
  }
}

int feed_lines(const Arguments& arguments) {
  const PublishOptions options = publish_options(arguments);
  const std::uint64_t lines_per_time = arguments.number("--lines-per-time", 0, 1, UINT64_MAX);
  Writer<std::string> writer(stream_name(arguments), options);
  std::optional<Child> child;
  if (arguments.has("COMMAND")) child.emplace(arguments.all("COMMAND"));
  const int input = child ? child->output() : STDIN_FILENO;
  std::uint64_t lines = 0;  // At the current time.
  const auto complete_time = [&] {
    writer.advance_to(writer.time() + 1);
    lines = 0;
  };
  std::string partial;
  const auto check_length = [&](std::size_t bytes) {
    if (bytes > options.largest_bytes) {
      throw Error(
          fmt::format("a line is longer than {} bytes; raise --largest", options.largest_bytes));
    }
  };

  std::vector<char> chunk(feed_chunk_bytes);
  for (std::string_view text; !(text = read_input(input, chunk)).empty();) {
    for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos;) {
      check_length(partial.size() + end);
      writer.give(partial.empty() ? text.substr(0, end) : partial.append(text, 0, end));
      partial.clear();
      text.remove_prefix(end + 1);
      if (++lines == lines_per_time) complete_time();
    }
    check_length(partial.size() + text.size());
    partial += text;
    lines_per_time == 0 && lines != 0 ? complete_time() : writer.flush();
  }
  if (child) child->expect_success();
  if (!partial.empty()) {
    writer.flush();
    detail::raw_writer(writer).mark_unterminated();
    writer.send(partial);
  }
  writer.close();
  return exit_ok;
}

const Registration feed_command({
    .name = "feed",
    .summary = "Publish standard input or a command's output as a stream of lines",
    .options = with_publish_flags(
        {stream_name_option(),
         {.name = "COMMAND",
          .help = "after --: a command to run; if it fails, so does the stream",
          .repeated = true},
         {"--lines-per-time", "N", "advance time after N lines (default: after each read)"}}),
    .run = feed_lines,
    .footer = "Examples: millrace feed log < server.log & millrace tail log\n"
              "          millrace feed log -- zcat server.log.gz",
});

}  // namespace
}  // namespace millrace::cli
