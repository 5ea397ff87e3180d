// `millrace record` and `millrace replay`: between a stream and a capture.
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <millrace/capture/file.hpp>

#include "streams/stream_options.hpp"

namespace millrace::cli {
namespace {

// Subscribing lets a publisher drop what it holds, so a bad path must be found before that.
void check_creatable(const std::string& path) {
  struct stat existing{};
  if (::lstat(path.c_str(), &existing) == 0) throw Error(path + " exists; nothing is overwritten");
  const std::string folder = std::filesystem::absolute(path).parent_path();
  if (::access(folder.c_str(), W_OK | X_OK) != 0) detail::fail_errno("cannot create " + path);
}

int record_stream(const Arguments& arguments) {
  const std::string path = arguments.text("FILE");
  check_creatable(path);
  detail::RawReader reader(stream_name(arguments), std::nullopt, subscribe_options(arguments));
  std::optional<detail::CaptureWriter> file;
  const auto opened = [&]() -> detail::CaptureWriter& {
    if (!file) {
      file.emplace(path, detail::CaptureHeader{.record = reader.schema()->text(),
                                               .time = detail::time_format<Epoch>().text,
                                               .time_bytes = sizeof(Epoch),
                                               .names = reader.schema()->names()});
    }
    return *file;
  };
  Epoch written = 0;
  const auto note_frontier = [&](bool /*waits*/) {
    if (reader.schema() != nullptr && !reader.ended() && reader.frontier() != written) {
      written = reader.frontier();
      opened().write_frontier(detail::store_time(written));
    }
  };
  try {
    follow_stream(
        reader,
        [&](const detail::RawDelivery& got) {
          opened().write_batch(detail::store_time(got.time), got.batch);
        },
        note_frontier);
  } catch (const Error&) {
    // What a dead publisher completed is kept. If the file is what failed, this fails too.
    note_frontier(false);
    throw;
  }
  opened().write_frontier({});
  return exit_ok;
}

struct ReplayedPart {
  detail::CaptureReader* reader;
  Epoch frontier = 0;
};

int replay_capture(const Arguments& arguments) {
  const PublishOptions options = publish_options(arguments);
  std::vector<detail::CaptureReader> readers = detail::open_capture(arguments.text("FILE"));
  const detail::Schema schema = readers.front().schema();
  std::vector<ReplayedPart> parts;
  for (detail::CaptureReader& reader : readers) {
    reader.expect_records(schema);
    reader.expect_times(detail::time_format<Epoch>());
    parts.push_back({&reader});
  }

  Pool pool;
  detail::RawWriter writer(stream_name(arguments), schema, options);
  const Epoch resumed = writer.frontier();
  while (!parts.empty()) {
    // Reading the part that is furthest behind completes times as early as can be.
    const auto part = std::ranges::min_element(parts, {}, &ReplayedPart::frontier);
    writer.advance_to(std::max(resumed, part->frontier));
    const detail::CaptureReader::Entry entry = part->reader->next(pool);
    if (entry.is_end()) {
      parts.erase(part);
    } else if (const auto time = detail::load<Epoch>(entry.times.data()); entry.is_frontier()) {
      part->frontier = time;
    } else if (time >= resumed) {
      const detail::RawBatch batch = entry.batch.raw();
      std::memcpy(writer.loan(batch.bytes, detail::kForever), batch.data, batch.bytes);
      writer.send(time, batch.count, batch.bytes);
    }
  }
  writer.close();
  return exit_ok;
}

const Registration record_command({
    .name = "record",
    .summary = "Write a stream, with its times and progress, to a capture file",
    .options = with_subscribe_flags({stream_name_option(),
                                     {.name = "FILE", .help = "a new file", .required = true}}),
    .run = record_stream,
    .footer = "If a publisher dies, it exits with 1 and the file reads as truncated.",
});

const Registration replay_command({
    .name = "replay",
    .summary = "Publish a capture as a stream",
    .options = with_publish_flags(
        {{.name = "FILE", .help = "a capture file, or a folder of parts", .required = true},
         stream_name_option()}),
    .run = replay_capture,
    .footer = "After a publisher that died, it skips the times that one had completed.",
});

}  // namespace
}  // namespace millrace::cli
