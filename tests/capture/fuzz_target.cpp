// `./dev fuzz` links this with libFuzzer. The tests run it on a fixed set of changes to one file.
#include <millrace/json/records.hpp>

#include "samples.hpp"

namespace fuzz_target {
using namespace millrace;
using namespace millrace::detail;

std::string json_of(const Schema& schema, const RawBatch& batch) {
  std::string json;
  for (std::size_t i = 0; i < batch.count; ++i) {
    append_json(json, schema, batch, i);
  }
  return json;
}

// The copies are exactly as long as their batches, so that the sanitizer sees any read past one.
void use_batch(const Schema& schema, const RawBatch& accepted, bool typed) {
  const std::vector<std::byte> bytes(accepted.data, accepted.data + accepted.bytes);
  const RawBatch batch{bytes.data(), bytes.size(), accepted.count};
  std::vector<std::byte> compacted(compacted_bytes(schema, batch));
  compact_batch(schema, batch, compacted.data());
  const RawBatch copy{compacted.data(), compacted.size(), batch.count};
  validate_batch(schema, copy);
  const bool same = json_of(schema, batch) == json_of(schema, copy);
  // An invented schema may have fields that overlap, whose bytes are then padding to one of them.
  if (typed) {
    ensure(same, "compacting changed a record");
    samples::Event event{};
    for (const View<samples::Event> view : records_of<samples::Event>(batch)) {
      assign(event, view);
      ensure(event.reading.value.index() < 2, "a variant holds no alternative");
    }
  }
}

void read_all(const Capture& capture) {
  static Pool pool;
  std::optional<CaptureReader> reader;
  bool typed = false;
  for (bool ended = false; !ended;) {
    CaptureReader::Entry entry;
    try {
      if (!reader) {
        static const Schema events = schema_of<samples::Event>();
        typed = reader.emplace(capture, "input").header().record == events.text();
        if (typed) {
          reader->expect_records(events);
          reader->expect_times(time_format<samples::EventTime>());
        }
      }
      entry = reader->next(pool);
    } catch (const Error&) {
      return;
    }
    if (!entry.is_frontier()) {
      use_batch(reader->schema(), entry.batch.raw(), typed);
    }
    ended = entry.is_end();
  }
}

}  // namespace fuzz_target

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  millrace::Capture capture{{data, data + size}};
  fuzz_target::read_all(capture);
  samples::reseal(capture.bytes);
  fuzz_target::read_all(capture);
  return 0;
}
