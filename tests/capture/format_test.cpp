#include <millrace/json/records.hpp>

#include "samples.hpp"
#include "support/groups.hpp"

#include <sys/stat.h>

namespace format_test {
using namespace samples;
using namespace support;
using namespace std::chrono_literals;
using mr::detail::CaptureReader;
using mr::detail::store_time;

const std::string kVersion1 = CAPTURE_DATA "/version-1.mrc";

std::vector<std::pair<EventTime, Event>> version_1_events() {
  return {{{0ms, 0}, {"first", {"a", "bc"}, "note", std::uint8_t{7}, {true, -5, 1.5, {'k', 'm'}}}},
          {{0ms, 0}, {"", {}, std::nullopt, "text", {false, std::nullopt, std::int16_t{-2}, {}}}},
          {{2500ms, 1}, {"né", {""}, "", std::uint8_t{0}, {true, 0, 0.0, {'a', 'b', 'c', 'd'}}}}};
}

mr::Capture write_sample(const std::string& names) {
  const auto events = version_1_events();
  mr::Capture capture;
  mr::Pool pool;
  mr::BatchBuilder<Event> builder(pool);
  const auto time = mr::detail::time_format<EventTime>();
  mr::detail::CaptureWriter writer(
      capture, {mr::detail::schema_of<Event>().text(), time.text, 12, 0, 1, names});
  const auto write_batch = [&](const EventTime& at) {
    const mr::Batch<Event> batch = *builder.finish();
    writer.write_batch(store_time(at), mr::detail::RawBatch::of(batch.buffer(), batch.size()));
  };
  builder.give(events[0].second);
  builder.give(events[1].second);
  write_batch(events[0].first);
  const std::array frontier{store_time(EventTime{0ms, 2}), store_time(EventTime{1000ms, 0})};
  writer.write_frontier(std::as_bytes(std::span(frontier)));
  builder.give(events[2].second);
  write_batch(events[2].first);
  writer.write_frontier({});
  return capture;
}

/// The number of entries that are read, and the error that comes after them.
std::pair<int, std::string> read_entries(const std::string& bytes) {
  int entries = 0;
  const std::string error = error_of([&] {
    mr::Pool pool;
    const mr::Capture capture{bytes};
    CaptureReader reader(capture, "sample");
    reader.expect_times(mr::detail::time_format<EventTime>());
    for (bool ended = false; !ended; ++entries) {
      ended = reader.next(pool).is_end();
    }
  });
  return {entries, error};
}

/// Where the header, each entry and the end of the file are.
std::vector<std::size_t> entry_offsets(const std::string& bytes) {
  std::vector<std::size_t> offsets{12};
  while (offsets.back() < bytes.size()) {
    offsets.push_back(offsets.back() + 24 + mr::detail::load<U64>(&bytes[offsets.back() + 16]));
  }
  return offsets;
}

TEST_CASE("a version 1 file is still replayed") {
  std::vector<std::pair<EventTime, Event>> seen;
  mr::execute(group(1), [&](mr::Worker& worker) {
    auto flow = worker.dataflow<EventTime>("replay", [&](auto& scope) {
      scope.template replay<Event>(kVersion1).sink("Keep", [&](auto& input) {
        for (const auto& batch : input) {
          for (std::size_t i = 0; i < batch.size(); ++i) {
            seen.emplace_back(batch.time(), batch.take(i));
          }
        }
      });
    });
  });
  CHECK((seen == version_1_events()));
}

// If this fails, the format has changed: that needs a new version, not a new sample.
TEST_CASE("the writer still writes the bytes of version 1") {
  CHECK((write_sample("").bytes == read_file(kVersion1)));
}

TEST_CASE("version 2 is version 1 with the fields' names") {
  const std::string path = CAPTURE_DATA "/version-2.mrc";
  CHECK((write_sample(mr::detail::schema_of<Event>().names()).bytes == read_file(path)));
  CHECK(read_entries(read_file(path)) == std::pair(4, std::string()));
  mr::Pool pool;
  CaptureReader reader(path);
  std::string json;
  mr::detail::append_json(json, reader.schema(), reader.next(pool).batch.raw(), 0,
                          mr::detail::Structs::as_objects);
  CHECK(json == R"({"name":"first","tags":["a","bc"],"note":"note","code":{"0":7},)"
                R"("reading":{"valid":true,"level":-5,"value":{"1":1.5},"unit":"km"}})");
}

TEST_CASE("a capture is printed without its types") {
  mr::Pool pool;
  CaptureReader reader(kVersion1);
  CHECK(reader.header().time == "product(duration(i64,1/1000),u32)");
  const CaptureReader::Entry entry = reader.next(pool);
  std::string json;
  mr::detail::append_json(json, reader.schema(), entry.batch.raw(), 0);
  CHECK(json == R"(["first",["a","bc"],"note",{"0":7},[true,-5,{"1":1.5},"km"]])");
}

TEST_CASE("every cut and every changed byte gives the entries before it and then their end") {
  const std::string good = read_file(kVersion1);
  const std::vector<std::size_t> offsets = entry_offsets(good);
  REQUIRE(read_entries(good) == std::pair(4, std::string()));
  for (std::size_t at = 0; at < good.size(); ++at) {
    CAPTURE(at);
    const auto before = std::ranges::upper_bound(offsets, at) - offsets.begin();
    std::string changed = good;
    changed[at] = static_cast<char>(changed[at] ^ (1 << at % 8));
    for (const std::string& bad : {good.substr(0, at), changed}) {
      const auto [entries, error] = read_entries(bad);
      REQUIRE(entries == std::max<std::ptrdiff_t>(before - 2, 0));
      REQUIRE_THAT(
          error,
          says(before == 0 ? "at offset " : "offset " + std::to_string(offsets[before - 1]) + ':'));
    }
    // With the checksums made right, nothing but the checks of structure is in the way.
    LLVMFuzzerTestOneInput(reinterpret_cast<const std::uint8_t*>(changed.data()), changed.size());
  }
}

TEST_CASE("entries that are lost or added or out of order are damage") {
  const std::string good = read_file(kVersion1);
  const std::vector<std::size_t> at = entry_offsets(good);
  const auto entry = [&](std::size_t i) { return good.substr(at[i], at[i + 1] - at[i]); };
  CHECK_THAT(read_entries(good.substr(0, at[3]) + entry(4)).second, says("checksum"));
  CHECK_THAT(read_entries(good + good).second, says("more bytes follow"));

  std::string late = good.substr(0, at[3]) + entry(1) + entry(4);
  reseal(late);
  CHECK_THAT(read_entries(late).second, says("already complete"));

  std::string newer = good;
  newer[8] = 2;
  CHECK_THAT(read_entries(newer).second, says("checksum"));
  newer[8] = 3;
  CHECK_THAT(read_entries(newer).second, says("version 3"));
  CHECK_THAT(read_entries("time,word\n1,flat\n").second, says("not a millrace capture"));
}

TEST_CASE("a pipe is refused without waiting for its writer") {
  const TemporaryFolder folder;
  const std::string pipe = folder.path + "/pipe";
  REQUIRE(::mkfifo(pipe.c_str(), 0600) == 0);
  CHECK_THROWS_WITH(CaptureReader(pipe), says("not a regular file"));
}

struct Version {
  std::uint8_t branch;
  std::uint32_t step;
  auto operator<=>(const Version&) const = default;
};

TEST_CASE("times are stored by their structure and without padding") {
  using Pair = mr::Lexicographic<std::int8_t, std::uint16_t>;
  CHECK(mr::detail::time_format<Pair>().text == "lexicographic(i8,u16)");
  CHECK(store_time(Pair{-1, 2}) == std::array{std::byte{255}, std::byte{2}, std::byte{0}});

  using Stored = mr::detail::StoredTime<Version>;
  CHECK(Stored::text() == "custom(flat8{0:u8,4:u32})");
  const auto time = std::bit_cast<Version>(U64{0x05'FFFFFF'03});
  std::array<std::byte, 8> bytes{};
  Stored::write(time, bytes.data());
  CHECK(std::bit_cast<U64>(bytes) == 0x05'000000'03);
  CHECK(Stored::read(bytes.data()) == Version{3, 5});
}

}  // namespace format_test
