// `millrace tail`: any stream as lines of text.
#include <fmt/core.h>

#include <cstdio>
#include <millrace/json/records.hpp>
#include <millrace/shm/streams/inspect.hpp>
#include <thread>

#include "streams/stream_options.hpp"

namespace millrace::cli {
namespace {

constexpr auto peek_interval = std::chrono::milliseconds(20);

class RecordPrinter {
 public:
  explicit RecordPrinter(const Arguments& arguments)
      : json_(arguments.has("--json")),
        times_(arguments.has("--times")),
        structs_(arguments.has("--names") ? detail::Structs::as_objects
                                          : detail::Structs::as_arrays) {}

  void print(const detail::Schema& schema, Epoch time, const detail::RawBatch& batch,
             bool unterminated) {
    const bool as_text = schema.kind == detail::Schema::Kind::string && !json_;
    const std::string before = !times_   ? ""
                               : as_text ? fmt::format("{}\t", time)
                                         : fmt::format("{{\"time\":{},\"record\":", time);
    text_.clear();
    // A line that ended one publisher's input must not run into another's.
    if (std::exchange(line_open_, unterminated && as_text && !times_)) text_ += '\n';
    if (as_text) {
      for (const std::string_view line : detail::records_of<std::string>(batch)) {
        text_.append(before).append(line) += '\n';
      }
    } else {
      for (std::size_t index = 0; index < batch.count; ++index) {
        detail::append_json(text_ += before, schema, batch, index, structs_);
        text_ += times_ ? "}\n" : "\n";
      }
    }
    if (line_open_) text_.pop_back();
    check(std::fwrite(text_.data(), 1, text_.size(), stdout) == text_.size());
  }

  static void flush() { check(std::fflush(stdout) == 0); }

 private:
  static void check(bool written) {
    if (!written) detail::fail_errno("cannot write the output");
  }

  bool json_;
  bool times_;
  detail::Structs structs_;
  bool line_open_ = false;
  std::string text_;
};

void peek_stream(const Arguments& arguments, RecordPrinter& printer) {
  if (arguments.has("--id") || arguments.has("--publisher-timeout")) {
    throw UsageError("--peek does not subscribe, so it takes neither --id nor --publisher-timeout");
  }
  detail::Peeker peeker(stream_name(arguments), arguments.text("--unix-group"));
  while (
      peeker.sample([&](const detail::Schema& schema, Epoch time, const detail::RawBatch& batch) {
        printer.print(schema, time, batch, false);
      })) {
    RecordPrinter::flush();
    std::this_thread::sleep_for(peek_interval);
  }
}

int tail_stream(const Arguments& arguments) {
  RecordPrinter printer(arguments);
  if (arguments.has("--peek")) {
    peek_stream(arguments, printer);
    return exit_ok;
  }
  detail::RawReader reader(stream_name(arguments), std::nullopt, subscribe_options(arguments));
  follow_stream(
      reader,
      [&](const detail::RawDelivery& got) {
        printer.print(*reader.schema(), got.time, got.batch, detail::is_unterminated(got));
      },
      [](bool waits) {
        if (waits) RecordPrinter::flush();
      });
  return exit_ok;
}

const Registration tail_command({
    .name = "tail",
    .summary = "Print a stream until it ends: strings as lines, other records as JSON",
    .options = with_subscribe_flags(
        {stream_name_option(),
         {"--peek", "", "print a sample, without subscribing and without slowing the stream"},
         {"--times", "", "print each record's time too"},
         {"--names", "", "print structs as objects with their fields' names, not as arrays"},
         {"--json", "", "print strings as JSON too"}}),
    .run = tail_stream,
    .footer = "It exits with 1 if a publisher died, after printing all that was sent.",
});

}  // namespace
}  // namespace millrace::cli
