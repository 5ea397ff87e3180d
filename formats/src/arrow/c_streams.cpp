#include <millrace/streams.h>
#include <millrace/formats/arrow.hpp>
#include <millrace/shm/streams/lending.hpp>

#include "arrow/c_options.hpp"

#include <fmt/core.h>

namespace millrace::detail {
namespace {

std::string& last_error() {
  thread_local std::string message;
  return message;
}

millrace_status guarded(auto code) noexcept {
  try {
    return code();
  } catch (const std::exception& error) {
    last_error() = error.what();
    return MILLRACE_ERROR;
  }
}

void require_given(const auto*... pointers) {
  if (((pointers == nullptr) || ...)) {
    fail("an argument is null");
  }
}

Timeout timeout_of(std::int64_t nanoseconds) {
  return nanoseconds < 0 ? kForever : Timeout(nanoseconds);
}

void make_binary(Schema& schema) {
  schema.meaning = schema.kind == Schema::Kind::string ? "z" : schema.meaning;
  std::ranges::for_each(schema.parts, make_binary);
}

}  // namespace
}  // namespace millrace::detail

namespace mrd = millrace::detail;

struct millrace_writer {
  millrace_writer(const char* name, const ArrowSchema& type,
                  const millrace::PublishOptions& options)
      : raw(name, mrd::ArrowType::from(type).layout(), options),
        batch_bytes(std::min(options.batch_bytes, options.largest_bytes)) {}

  mrd::RawWriter raw;
  mrd::Schema schema = raw.schema();
  std::size_t batch_bytes;
};

struct millrace_reader {
  millrace_reader(const char* name, const mrd::ReaderOptions& options)
      : reader(name, options), binary(options.binary) {}

  const mrd::ArrowExporter* exporter(mrd::Timeout timeout) {
    if (const mrd::Schema* found = made ? nullptr : reader.schema(timeout)) {
      mrd::Schema schema = *found;
      if (binary) {
        mrd::make_binary(schema);
      }
      made.emplace(std::move(schema));
    }
    return made ? &*made : nullptr;
  }

  mrd::LendingReader reader;
  bool binary;
  std::optional<mrd::ArrowExporter> made;
  mrd::LendingReader::Lent unsent;  // It could not be handed over, and must not be skipped.
  std::string stream_error;
};

const char* millrace_error(void) { return mrd::last_error().c_str(); }

millrace_status millrace_writer_open(const char* name, const ArrowSchema* schema,
                                     const char* const* options, millrace_writer** writer) {
  return mrd::guarded([&] {
    mrd::require_given(name, schema, writer);
    *writer = new millrace_writer(name, *schema, mrd::writer_options(options));
    return MILLRACE_OK;
  });
}

millrace_status millrace_writer_send(millrace_writer* writer, const ArrowSchema* schema,
                                     const ArrowArray* batch, uint64_t time, int64_t timeout,
                                     int64_t* sent) {
  return mrd::guarded([&] {
    std::int64_t from_start = 0;
    sent = sent == nullptr && timeout < 0 ? &from_start : sent;
    mrd::require_given(writer, schema, batch, sent);
    if (batch->release == nullptr || *sent < 0 || *sent > batch->length) {
      mrd::fail("this batch was released, or `sent` is not among its rows");
    }
    if (time < writer->raw.frontier()) {
      mrd::fail(fmt::format("cannot send at time {}: times before {} are complete", time,
                            writer->raw.frontier()));
    }
    mrd::ArrowImporter importer(mrd::ArrowType::from(*schema), writer->schema);
    if (*sent == 0) {
      importer.measure(*batch, {0, static_cast<std::size_t>(batch->length)});
    }
    for (const auto start = millrace::Clock::now(); *sent != batch->length;) {
      const auto [rows, bytes] =
          importer.measure_some(*batch, static_cast<std::size_t>(*sent), writer->batch_bytes);
      const mrd::Timeout left =
          timeout < 0
              ? mrd::kForever
              : std::max(mrd::Timeout(timeout) - (millrace::Clock::now() - start), mrd::Timeout(0));
      std::byte* const room = writer->raw.loan(bytes, left);
      if (room == nullptr) {
        return MILLRACE_TIMEOUT;
      }
      importer.write(*batch, rows, room);
      writer->raw.send(time, rows.count, bytes);
      *sent += static_cast<std::int64_t>(rows.count);
    }
    return MILLRACE_OK;
  });
}

millrace_status millrace_writer_advance(millrace_writer* writer, uint64_t time) {
  return mrd::guarded([&] {
    mrd::require_given(writer);
    writer->raw.advance_to(time);
    return MILLRACE_OK;
  });
}

uint64_t millrace_writer_time(const millrace_writer* writer) { return writer->raw.frontier(); }

millrace_status millrace_writer_close(millrace_writer* writer) {
  return mrd::guarded([&] {
    mrd::require_given(writer);
    std::unique_ptr<millrace_writer>(writer)->raw.close();
    return MILLRACE_OK;
  });
}

void millrace_writer_abort(millrace_writer* writer) { delete writer; }

millrace_status millrace_reader_open(const char* name, const char* const* options,
                                     millrace_reader** reader) {
  return mrd::guarded([&] {
    mrd::require_given(name, reader);
    *reader = new millrace_reader(name, mrd::reader_options(options));
    return MILLRACE_OK;
  });
}

millrace_status millrace_reader_schema(millrace_reader* reader, int64_t timeout,
                                       ArrowSchema* schema) {
  return mrd::guarded([&] {
    mrd::require_given(reader, schema);
    const mrd::ArrowExporter* const exporter = reader->exporter(mrd::timeout_of(timeout));
    if (exporter != nullptr) {
      exporter->type().write(*schema);
    }
    return exporter != nullptr ? MILLRACE_OK : MILLRACE_TIMEOUT;
  });
}

millrace_status millrace_reader_next(millrace_reader* reader, int64_t timeout, ArrowArray* batch,
                                     uint64_t* time) {
  return mrd::guarded([&] {
    mrd::require_given(reader, batch, time);
    const millrace::Epoch before = reader->reader.frontier();
    mrd::LendingReader::Lent& lent = reader->unsent;
    if (!lent.owner) {
      lent = reader->reader.receive(mrd::timeout_of(timeout));
    }
    if (!lent.owner) {
      return reader->reader.ended()                ? MILLRACE_END
             : reader->reader.frontier() != before ? MILLRACE_PROGRESS
                                                   : MILLRACE_TIMEOUT;
    }
    reader->exporter({})->hand_over(lent.batch, lent.owner, *batch);
    *time = std::exchange(lent, {}).time;
    return MILLRACE_OK;
  });
}

uint64_t millrace_reader_frontier(const millrace_reader* reader) {
  return std::min(reader->reader.frontier(),
                  reader->unsent.owner ? reader->unsent.time : UINT64_MAX);
}

void millrace_reader_start(const millrace_reader* reader, uint64_t* time, uint64_t* missed_from) {
  *time = reader->reader.start().time;
  *missed_from = reader->reader.start().missed_from;
}

millrace_status millrace_reader_acknowledge(millrace_reader* reader, uint64_t time) {
  return mrd::guarded([&] {
    mrd::require_given(reader);
    if (reader->unsent.owner && time > reader->unsent.time) {
      mrd::fail(fmt::format("a batch of time {} is yet to be received", reader->unsent.time));
    }
    reader->reader.acknowledge(time);
    return MILLRACE_OK;
  });
}

void millrace_reader_to_stream(millrace_reader* reader, ArrowArrayStream* stream) {
  static constexpr auto own = [](ArrowArrayStream* self) {
    return static_cast<millrace_reader*>(self->private_data);
  };
  static constexpr auto code_of = [](ArrowArrayStream* self, millrace_status status) {
    own(self)->stream_error = status == MILLRACE_ERROR ? millrace_error() : "";
    return status == MILLRACE_ERROR ? EIO : 0;
  };
  *stream = {[](ArrowArrayStream* self, ArrowSchema* out) {
               return code_of(self, millrace_reader_schema(own(self), -1, out));
             },
             [](ArrowArrayStream* self, ArrowArray* out) {
               millrace_status status = MILLRACE_PROGRESS;
               out->release = nullptr;
               for (std::uint64_t time = 0;
                    status == MILLRACE_PROGRESS || status == MILLRACE_TIMEOUT;) {
                 status = millrace_reader_next(own(self), -1, out, &time);
               }
               return code_of(self, status);
             },
             [](ArrowArrayStream* self) { return own(self)->stream_error.c_str(); },
             [](ArrowArrayStream* self) {
               millrace_reader_close(own(self));
               self->release = nullptr;
             },
             reader};
}

void millrace_reader_close(millrace_reader* reader) { delete reader; }
