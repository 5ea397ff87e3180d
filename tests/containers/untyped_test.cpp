#include "support/catch.hpp"

#include <millrace/containers/builder.hpp>
#include <millrace/containers/pool.hpp>
#include <millrace/json/records.hpp>

#include <limits>

namespace untyped_test {

using namespace millrace;
using detail::RawBatch;
using detail::Schema;

struct Padded {
  bool flag;
  std::optional<std::int32_t> maybe;
  std::variant<std::monostate, std::int16_t, double> either;
  std::array<char, 4> code;
};
struct Rich {
  std::string name;
  std::vector<std::string> tags;
  std::optional<std::string> note;
  std::variant<std::int8_t, std::string> value;
  Padded padded;
};

/// Built in a buffer that holds `stale` in every byte.
Batch<Rich> rich_batch(Pool& pool, int stale) {
  std::memset(pool.acquire(1).data(), stale, kBufferBytes);
  BatchBuilder<Rich> builder(pool);
  builder.give(
      Rich{"a\"\n\x1b", {"x", ""}, "é\xff\xc2\x9b", std::int8_t{-3}, {true, 7, 0.5, {'o', 'k'}}});
  builder.give(Rich{"", {}, std::nullopt, "text", {false, std::nullopt, {}, {}}});
  return *builder.finish();
}

std::string json_of(const Schema& schema, const RawBatch& batch) {
  std::string out;
  for (std::size_t i = 0; i < batch.count; ++i) {
    detail::append_json(out, schema, batch, i);
  }
  return out;
}

std::vector<std::byte> compacted(const Schema& schema, const RawBatch& batch) {
  std::vector<std::byte> bytes(detail::compacted_bytes(schema, batch), std::byte{0xEE});
  detail::compact_batch(schema, batch, bytes.data());
  return bytes;
}

TEST_CASE("a schema is read back from its text") {
  const std::string text =
      "{string,[string],?string,<i8|string>,flat40{0:bool,4:maybe8{4:bool,0:i32},"
      "16:union16{8:u8,0:flat1{},0:i16,0:f64},32:array4{char}}}";
  CHECK(detail::schema_of<Rich>().text() == text);
  CHECK(Schema::parse(text).text() == text);
}

TEST_CASE("a malformed schema is refused") {
  for (const char* text : {"", "u7", "u064", "u8x", "{}", "<>", "[u8,u8]", "{u8,}", "[u8",
                           "flat0{}", "flat4{1:u32}", "flat8{0:string}", "flat99999999999{}",
                           "array4{}", "maybe8{0:u32}", "union8{0:u32,0:u8}"}) {
    CAPTURE(text);
    CHECK_THROWS_AS(Schema::parse(text), Error);
  }
  CHECK_THROWS_AS(Schema::parse(std::string(60'000, '?') + "u8"), Error);
}

TEST_CASE("records are printed as JSON from the text of their schema") {
  Pool pool;
  const Batch<Rich> batch = rich_batch(pool, 0);
  CHECK(json_of(Schema::parse(detail::schema_of<Rich>().text()), RawBatch::of(batch.buffer(), 2)) ==
        R"(["a\"\n\u001b",["x",""],"é\ufffd\u009b",{"0":-3},[true,7,{"2":0.5},"ok"]])"
        R"(["",[],null,{"1":"text"},[false,null,{"0":[]},""]])");
  const std::array<double, 2> odd{-std::numeric_limits<double>::infinity(), 1e300};
  CHECK(json_of(Schema::parse("array16{f64}"), {std::as_bytes(std::span(odd)).data(), 16, 1}) ==
        R"(["-Infinity",1e+300])");
}

TEST_CASE("a compacted batch has the same records and no stale bytes") {
  Pool pool;
  const Schema schema = detail::schema_of<Rich>();
  const auto first = compacted(schema, RawBatch::of(rich_batch(pool, 0x55).buffer(), 2));
  const Batch<Rich> batch = rich_batch(pool, 0xAA);
  const RawBatch raw = RawBatch::of(batch.buffer(), 2);
  CHECK(compacted(schema, raw) == first);
  const RawBatch copy{first.data(), first.size(), 2};
  detail::validate_batch(schema, copy);
  CHECK(json_of(schema, copy) == json_of(schema, raw));

  std::array<std::byte, 8> padded{};
  padded.fill(std::byte{9});
  CHECK(compacted(Schema::parse("flat8{4:u32,0:u8}"), {padded.data(), 8, 1})[1] == std::byte{0});
}

TEST_CASE("a damaged batch is refused or stays within its bytes") {
  Pool pool;
  const Schema schema = detail::schema_of<Rich>();
  const auto good = compacted(schema, RawBatch::of(rich_batch(pool, 0).buffer(), 2));
  for (const std::size_t count : {std::size_t{1}, std::size_t{3}, (std::size_t{1} << 62) + 2}) {
    CHECK_THROWS_AS(detail::validate_batch(schema, {good.data(), good.size(), count}), Error);
  }
  for (std::size_t size = 0; size < good.size(); ++size) {
    CHECK_THROWS_AS(detail::validate_batch(schema, {good.data(), size, 2}), Error);
  }
  const std::size_t table_bytes = 8 * detail::Codec<Rich>::kColumns;
  for (std::size_t at = 0; at < good.size(); ++at) {
    auto bad = good;
    bad[at] ^= std::byte{0x42};
    const RawBatch raw{bad.data(), bad.size(), 2};
    try {
      detail::validate_batch(schema, raw);
      detail::validate_values(schema, raw);
    } catch (const Error&) {
      continue;
    }
    CAPTURE(at);
    CHECK(at >= table_bytes);
    for (const View<Rich> view : detail::records_of<Rich>(raw)) {
      Rich record{};
      assign(record, view);
      CHECK(record.name.size() + record.tags.size() <= 6);
      CHECK(record.padded.either.index() < 3);
    }
  }
}

TEST_CASE("a flat batch must be aligned and hold its count exactly") {
  alignas(8) const std::array<std::byte, 24> bytes{std::byte{2}};
  const Schema schema = detail::schema_of<std::uint64_t>();
  CHECK_NOTHROW(detail::validate_batch(schema, {bytes.data(), 16, 2}));
  CHECK_THROWS_AS(detail::validate_batch(schema, {bytes.data(), 17, 2}), Error);
  CHECK_THROWS_AS(detail::validate_batch(schema, {bytes.data() + 4, 16, 2}), Error);
  CHECK_THROWS_AS(detail::validate_values(Schema::parse("bool"), {bytes.data(), 2, 2}), Error);
}

}  // namespace untyped_test
