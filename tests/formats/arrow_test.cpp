#include <millrace/streams.h>

#include "rows.hpp"
#include "streams/sandbox.hpp"

#include <deque>
#include <thread>

namespace formats_test {

using mr::detail::ArrowOwner;
using stream_tests::Sandbox;

struct Tick {
  std::array<char, 4> symbol;
  std::optional<double> price;
  std::variant<bool, std::int16_t> side;
  std::array<float, 2> range;
  chrono::year_month_day day;
  chrono::minutes age;
  auto operator<=>(const Tick&) const = default;
};
struct Everything {
  std::string text;
  std::uint64_t number;
  std::vector<Tick> ticks;
  std::optional<std::vector<std::optional<std::string>>> words;
  std::variant<std::string, double> either;
  auto operator<=>(const Everything&) const = default;
};

template <class T>
mr::Batch<T> batch_of(const std::vector<T>& records, mr::Pool& pool) {
  mr::BatchBuilder<T> builder(pool);
  std::ranges::for_each(records, [&](const T& record) { builder.give(record); });
  return builder.finish().value_or(mr::Batch<T>());
}

template <class T>
std::vector<T> imported(const ArrowSchema& schema, const ArrowArray& array) {
  mr::Pool pool;
  std::vector<T> all;
  mr::from_arrow<T>(schema, array, pool, [&](const mr::Batch<T>& batch) {
    for (std::size_t i = 0; i < batch.size(); ++i) {
      all.push_back(batch.take(i));
    }
  });
  return all;
}

const std::vector<Everything> kEverything{
    {"é",
     1,
     {{{'a', 'b'}, 1.5, true, {1, 2}, kDay, 3min},
      {{'w', 'x', 'y', 'z'}, {}, std::int16_t{-2}, {}, kDay, {}}},
     {},
     2.5},
    {"", 2, {}, {{"x", std::nullopt, ""}}, "one"},
    {"three", 3, {}, {{}}, "two"}};

TEST_CASE("every kind of field goes to Arrow and back and so does a slice") {
  ArrowOwner<ArrowSchema> schema;
  ArrowOwner<ArrowArray> array;
  mr::to_arrow_schema<Everything>(schema);
  {
    mr::Pool pool;
    mr::to_arrow(batch_of(kEverything, pool), array);
  }
  CHECK((imported<Everything>(schema, array) == kEverything));
  array.offset = 1;
  array.length = 2;
  CHECK((imported<Everything>(schema, array) ==
         std::vector(kEverything.begin() + 1, kEverything.end())));
}

TEST_CASE("a view as Arrow copies no column of numbers or strings or lists") {
  mr::Pool pool;
  const auto batch = batch_of(kEverything, pool);
  ArrowOwner<ArrowArray> array;
  mr::view_as_arrow(batch, array);
  const auto inside = [bytes = batch.buffer().bytes()](const void* buffer) {
    return buffer >= bytes.data() && buffer < bytes.data() + bytes.size();
  };
  CHECK((inside(array.children[0]->buffers[1]) && inside(array.children[0]->buffers[2])));
  CHECK((inside(array.children[1]->buffers[1]) && inside(array.children[2]->buffers[1])));
}

TEST_CASE("Arrow arrays are checked in both directions") {
  mr::Pool pool;
  ArrowOwner<ArrowSchema> schema;
  ArrowOwner<ArrowArray> array;
  mr::to_arrow_schema<Everything>(schema);
  std::vector<Everything> split_letter = kEverything;
  split_letter[0].text = "\xC3";
  split_letter[1].text = "\xA9";
  CHECK_THAT(error_of([&] { mr::to_arrow(batch_of(split_letter, pool), array); }),
             says("column 'text' has a string that is not UTF-8"));

  mr::to_arrow(batch_of(kEverything, pool), array);
  const auto refusal = [&](auto& part, auto damaged) {
    const auto before = std::exchange(part, damaged);
    std::string error = error_of([&] { imported<Everything>(schema, array); });
    part = before;
    return error;
  };
  const std::array<std::int32_t, 4> falling{0, 2, 1, 3};
  const std::array<std::int32_t, 4> beyond{0, 2, 2, 3};
  CHECK_THAT(refusal(array.children[0]->buffers[1], falling.data()),
             says("column 'text' has offsets"));
  CHECK_THAT(refusal(array.children[2]->buffers[1], beyond.data()),
             says("column 'ticks.item' is shorter"));
  CHECK_THAT(refusal(array.children[1]->buffers[1], nullptr), says("lacks a buffer"));
  CHECK_THAT(refusal(array.n_children, 4), says("buffers and children"));
  CHECK_THAT(refusal(schema.children[1]->format, "u"),
             says("does not go into a field of type u64"));
}

TEST_CASE("a C reader that keeps every batch stalls no publisher and any thread may release them") {
  const Sandbox sandbox;
  constexpr std::size_t kEach = 10'000;
  constexpr U64 kBatches = 120;
  const U64 read_before_leaving = GENERATE(false, true) ? 3 : kBatches;
  millrace_reader* reader = nullptr;
  REQUIRE(millrace_reader_open("s", nullptr, &reader) == MILLRACE_OK);
  std::jthread publisher([] {
    mr::Writer<U64> writer("s", {.subscribers = 2});
    for (U64 time = 0; time < kBatches; writer.advance_to(++time)) {
      std::ranges::fill(writer.loan(kEach), time);
      writer.send();
    }
  });
  std::jthread other([in = mr::Reader<U64>("s")]() mutable {
    while (in.receive()) {
    }
  });
  std::deque<ArrowOwner<ArrowArray>> kept;
  std::vector<std::jthread> releasers;
  for (U64 time = 0; kept.size() < read_before_leaving;) {
    ArrowArray next{};
    if (const auto status = millrace_reader_next(reader, -1, &next, &time);
        status != MILLRACE_PROGRESS) {
      REQUIRE((status == MILLRACE_OK && time == kept.size()));
      static_cast<ArrowArray&>(kept.emplace_back()) = next;
      if (time % 4 == 1) {
        releasers.emplace_back([&spent = kept.back()] { spent.reset(); });
      }
    }
  }
  millrace_reader_close(reader);
  publisher.join();
  releasers.clear();
  for (U64 time = 0; time < kept.size(); time += time % 4 == 0 ? 2 : 1) {
    const auto* const values = static_cast<const U64*>(kept[time].children[0]->buffers[1]);
    CHECK(std::count(values, values + kEach, time) == kEach);
  }
}

TEST_CASE("a C writer's rows reach a dataflow as an Arrow stream and its abort is a failure") {
  const Sandbox sandbox;
  const bool aborts = GENERATE(false, true);
  mr::Pool pool;
  ArrowOwner<ArrowSchema> schema;
  ArrowOwner<ArrowArray> array;
  mr::to_arrow_schema<Everything>(schema);
  mr::to_arrow(batch_of(kEverything, pool), array);
  millrace_writer* writer = nullptr;
  const std::array<const char*, 2> misspelt{"memroy_bytes=1", nullptr};
  REQUIRE(millrace_writer_open("s", &schema, misspelt.data(), &writer) == MILLRACE_ERROR);
  CHECK_THAT(millrace_error(), says("there is no option 'memroy_bytes'"));
  const std::array<const char*, 2> options{"subscribers=2", nullptr};
  REQUIRE(millrace_writer_open("s", &schema, options.data(), &writer) == MILLRACE_OK);
  mr::Reader<Everything> typed("s");
  millrace_reader* reader = nullptr;
  REQUIRE(millrace_reader_open("s", nullptr, &reader) == MILLRACE_OK);
  std::vector<Everything> twice;
  for (int turn = 0; turn < 2; ++turn) {
    REQUIRE(millrace_writer_send(writer, &schema, &array, 0, -1, nullptr) == MILLRACE_OK);
    twice.insert(twice.end(), kEverything.begin(), kEverything.end());
  }
  aborts ? millrace_writer_abort(writer) : void(millrace_writer_close(writer));
  CHECK((mr::own(typed.receive()[0]) == kEverything[0]));

  ArrowArrayStream stream{};
  millrace_reader_to_stream(reader, &stream);
  std::vector<Everything> all;
  const std::string error = error_of([&] {
    all = mr::collect(group(2), [&](mr::Scope<>& scope) {
      return mr::read_arrow<Everything>(scope, scope.index() == 1 ? &stream : nullptr);
    });
  });
  CHECK((aborts ? error.find("lost a publisher") != std::string::npos : all == twice));
}

}  // namespace formats_test
