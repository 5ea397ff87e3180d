// What goes by a clock: followed files, processing time, and watermarks by partition.
#include "trial.hpp"

namespace checkpoint_tests::clocks {

using Timed = std::vector<std::pair<mr::Epoch, std::string>>;

/// Follows the file `log`, to which it adds `more` from epoch 50 on, until a checkpoint holds
/// `count` lines. It returns those, or throws what went wrong.
Timed follow(const Folder& folder, std::size_t workers, std::size_t count, const char* more = "") {
  mr::Config config = support::group(workers);
  config.checkpoint = folder / "saved";
  config.checkpoint_every = 1ms;
  const mr::TextFiles files({folder / "log"});
  const auto holds_all = [&] {
    U64 saved = 0;
    error_of([&] { saved = folder.newest().workers[0].shares.back().records; });  // It may be gone.
    return saved >= count;
  };
  Timed result;
  const std::string error = error_of([&] {
    mr::execute(config, [&](mr::Worker& worker) {
      Timed lines;
      mr::Probe<> probe;
      auto flow = worker.dataflow("test", [&](mr::Scope<>& scope) {
        scope.read_live_lines(files, {.tick = 1ms, .follow = true})
            .gather()
            .collect(lines)
            .probe(probe);
      });
      if (worker.index() == 0) {
        worker.run_until(probe, 50);
        std::ofstream(folder / "log", std::ios::app) << more;
        worker.run_until([&] { return lines.size() >= count && holds_all(); });
        result = lines;
        throw mr::Error("crashed as asked");
      }
    });
  });
  if (error.find("as asked") == std::string::npos) {
    throw mr::Error(error);
  }
  return result;
}

TEST_CASE("a followed file goes on at its next line and epoch also after a rotation") {
  const Folder folder;
  const auto append = [&](const char* text) {
    std::ofstream(folder / "log", std::ios::app) << text;
  };
  append("");
  follow(folder, 2, 1, "one\ntw");
  append("o\n");
  follow(folder, 3, 2);
  append("three\n");
  std::filesystem::rename(folder / "log", folder / "log.1");
  append("four\n");
  const Timed lines = follow(folder, 1, 4);
  Lines texts;
  for (const auto& [epoch, text] : lines) {
    CHECK(epoch >= 50);
    texts.push_back(text);
  }
  CHECK(texts == Lines{"one", "two", "three", "four"});
  folder.write("log", "FOUR\nfive\n");
  CHECK_THAT(error_of([&] { follow(folder, 1, 5); }), says("log has changed since"));
}

TEST_CASE("a window of processing time keeps its records") {
  const Folder folder;
  check_crashes(
      folder,
      feeding(folder, 60, 8,
              [](const mr::Stream<U64>& numbers) {
                return numbers.processing_time(1ms)
                    .by_key([](U64 number) { return number % 3; })
                    .tumbling(U64{1} << 60)
                    .reduce(std::identity{}, std::plus{})
                    .map([](const auto& sum) { return fmt::format("{} {}", sum.key, sum.value); });
              }),
      4);
}

TEST_CASE("each partition keeps its watermark") {
  const Folder folder;
  check_crashes(
      folder,
      feeding(
          folder, 80, 1,
          [](const mr::Stream<U64>& numbers) {
            // One worker makes all events, in order. Partition 1 lags, and each seventh event is
            // late.
            const auto [on_time, late] =
                numbers.scope()
                    .from_range(
                        std::views::iota(U64{0}, U64{numbers.scope().index() == 0 ? 30'000U : 0U}))
                    .watermark(
                        [](U64 n) { return n + (n % 2 == 0 ? 9000 : 100) - (n % 7 == 6 ? 50 : 0); },
                        10,
                        mr::WatermarkOptions{.partition_of = [](U64 n) { return n % 2; },
                                             .partitions = 2});
            return late.map([](U64 n) { return std::to_string(n); });
          }),
      3, true);
}

}  // namespace checkpoint_tests::clocks
