#include <millrace/containers/builder.hpp>
#include <millrace/containers/hash.hpp>
#include <millrace/containers/pool.hpp>
#include <millrace/containers/schema.hpp>

#include "support/catch.hpp"

#include <map>
#include <memory>
#include <random>

namespace batch_test {
namespace mr = millrace;

struct Point {
  std::int32_t x;
  double y;
  bool operator==(const Point&) const = default;
};

struct Word {
  std::string text;
  std::int64_t diff;
  bool operator==(const Word&) const = default;
};

struct Everything {
  Word word;
  Point point;
  std::vector<std::uint16_t> numbers;
  std::vector<std::vector<std::string>> table;
  std::optional<std::string> note;
  std::variant<std::monostate, int, std::string, Word> choice;
  std::pair<std::string, std::tuple<char, std::string>> pair;
  std::optional<int> maybe;
  bool operator==(const Everything&) const = default;
};

struct WithArray {
  char name[12];
  int id;
};
struct Derived : Point {
  int z;
};
struct Tree {
  std::vector<Tree> children;
};
struct Borrowing {
  int id;
  std::string_view text;
};

static_assert(std::same_as<mr::View<Point>, Point>);
static_assert(std::same_as<mr::View<std::string>, std::string_view>);
static_assert(std::same_as<mr::View<std::vector<int>>, std::span<const int>>);
static_assert(std::same_as<mr::View<std::map<int, int>>, const std::map<int, int>&>);
static_assert(std::same_as<mr::Owned<mr::View<Everything>>, Everything>);
static_assert(mr::PortableRecord<Everything> && mr::PortableRecord<WithArray>);
static_assert(mr::PortableRecord<Derived>);
static_assert(!mr::PortableRecord<Tree> && mr::Record<Tree>);
static_assert(!mr::PortableRecord<Borrowing> && !mr::PortableRecord<std::vector<int*>>);
static_assert(!mr::Record<std::string_view>);

Everything random_record(std::mt19937& random) {
  const auto text = [&] { return std::string(random() % 40, static_cast<char>(random())); };
  Everything record{{text(), -1}, {static_cast<int>(random() % 99), 0.5}};
  record.numbers.assign(random() % 9, static_cast<std::uint16_t>(random()));
  record.table.assign(random() % 3, std::vector<std::string>(random() % 3, text()));
  record.pair = {text(), {'x', text()}};
  switch (random() % 4) {
    case 0:
      record.note = text();
      record.choice = 7;
      break;
    case 1:
      record.choice = text();
      record.maybe = 3;
      break;
    case 2:
      record.choice = Word{text(), 2};
      break;
    default:
      break;
  }
  return record;
}

TEST_CASE("nested records come back from their columns unchanged") {
  mr::Pool pool;
  mr::BatchBuilder<Everything> first(pool);
  mr::BatchBuilder<Everything> second(pool);
  std::mt19937 random(1);
  std::vector<Everything> records(GENERATE(1, 3, 2000));
  for (Everything& record : records) {
    record = random_record(random);
    first.give(record);
  }
  while (auto batch = first.finish()) {
    for (auto view : *batch) {
      second.give(view);
    }
  }
  std::size_t next = 0;
  while (auto batch = second.finish()) {
    for (auto view : *batch) {
      const Everything& record = records.at(next++);
      REQUIRE(mr::own(view) == record);
      REQUIRE(mr::equal(view, record));
      REQUIRE(mr::hash(view) == mr::hash(record));
    }
  }
  CHECK(next == records.size());
}

TEST_CASE("a view gives its fields by name and by structured binding") {
  mr::Pool pool;
  mr::BatchBuilder<Word> builder(pool);
  builder.give("mill", 4);
  const auto batch = *builder.finish();
  const auto [text, diff] = batch[0];
  CHECK(std::string(text) == "mill");
  CHECK(diff == 4);
  CHECK(mr::get<&Word::diff>(batch[0]) == 4);
  CHECK(mr::get<&Word::text>(batch[0]).size() == 4);
  CHECK(mr::get<&Point::x>(Point{3, 0}) == 3);
  CHECK(batch.buffer().size() < 64);
}

TEST_CASE("columns adapt until batches are mostly full") {
  mr::Pool pool;
  mr::BatchBuilder<Word> builder(pool);
  const std::string text(100, 'a');
  for (int i = 0; i < 2000; ++i) {
    builder.give(text, i);
  }
  builder.extract();
  CHECK(builder.extract()->size() * 112 > mr::kBufferBytes * 8 / 10);
}

TEST_CASE("a relaxed builder holds no buffer and activate takes up a returned one") {
  mr::Pool pool;
  mr::BatchBuilder<int> builder(pool);
  builder.give(1);
  CHECK_FALSE(builder.extract());
  const std::byte* data = builder.finish()->buffer().data();
  builder.relax();
  CHECK(pool.stats().used_bytes == 0);
  builder.activate();
  CHECK(pool.stats().used_bytes == mr::kBufferBytes);
  builder.relax();
  CHECK(pool.stats().used_bytes == 0);
  builder.give(2);
  CHECK(builder.finish()->buffer().data() == data);
  CHECK(pool.stats().fresh == 1);
}

TEST_CASE("objects are destroyed once and moved out only by their sole reader") {
  mr::Pool pool;
  const auto counted = std::make_shared<int>(5);
  {
    mr::BatchBuilder<std::shared_ptr<int>> builder(pool);
    builder.give(counted);
    const auto batch = builder.finish();
    builder.give(counted);
    CHECK(counted.use_count() == 3);
  }
  CHECK(counted.use_count() == 1);

  mr::BatchBuilder<std::unique_ptr<int>> builder(pool);
  builder.give(std::make_unique<int>(6));
  const auto batch = *builder.finish();
  auto other = std::optional(batch);
  CHECK_THROWS_WITH(batch.take(0), support::says("cannot be copied"));
  other.reset();
  CHECK(*batch.take(0) == 6);
}

TEST_CASE("a record past the limit is refused") {
  mr::Pool pool;
  CHECK_THROWS_WITH(pool.acquire(mr::kMaxBufferBytes + 1), support::says("limit of 2 GiB"));
}

TEST_CASE("spare buffers are capped and go back when they are not needed") {
  mr::Pool pool({.spare_cap_bytes = 8 * mr::kBufferBytes});
  std::vector<mr::Buffer> buffers(100);
  for (mr::Buffer& buffer : buffers) {
    buffer = pool.acquire(1);
  }
  buffers.clear();
  CHECK(pool.stats().spare_bytes == 8 * mr::kBufferBytes);
  pool.trim();
  pool.acquire(1);
  pool.trim();
  CHECK(pool.stats().spare_bytes == mr::kBufferBytes);
  pool.relax();
  CHECK(pool.stats().spare_bytes == 0);
}

TEST_CASE("a schema names structure and layout") {
  CHECK(mr::detail::schema_of<Everything>().text() ==
        "{{string,i64},flat16{0:i32,8:f64},[u16],[[string]],?string,"
        "<flat1{}|i32|string|{string,i64}>,{string,{char,string}},maybe8{4:bool,0:i32}}");
}

TEST_CASE("texts of every short length differ in hash and equality by any one byte") {
  for (std::size_t size = 1; size < 40; ++size) {
    const std::string text(size, 'a');
    REQUIRE(mr::hash(text) != mr::hash(text + '\0'));
    for (std::size_t i = 0; i < size; ++i) {
      std::string other = text;
      other[i] = 'b';
      REQUIRE(mr::hash(text) != mr::hash(other));
      REQUIRE_FALSE(mr::equal(text, other));
    }
  }
}

}  // namespace batch_test
