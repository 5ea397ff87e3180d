#include <millrace/allocations.hpp>
#include <millrace/formats.hpp>

#include "sources/scratch.hpp"

namespace formats_allocations {

struct Row {
  std::string shop;
  double price;
  std::chrono::sys_seconds at;
};

TEST_CASE("reading CSV and JSON Lines allocates nothing once it has warmed up") {
  constexpr std::size_t kRows = 100'000;
  const bool json = GENERATE(false, true);
  std::string text = json ? "" : "shop,price,at\n";
  for (std::size_t i = 0; i < kRows; ++i) {
    text += json ? R"({"shop":"a \"shop\" with a long name","price":1.5,"at":"2025-03-14 09:00"})"
                 : R"("a ""shop"" with a long name",1.5,2025-03-14 09:00)";
    text += '\n';
  }
  const support::Scratch scratch;
  const mr::TextFiles files({scratch.write("rows", text)}, {.part_bytes = 100'000});
  const auto calls = mr::execute(support::group(GENERATE(1, 2)), [&](mr::Worker& worker) {
    std::optional<mr::AllocationCounter> counter;
    std::size_t rows = 0;
    std::uint64_t counted = ~std::uint64_t{0};
    const auto count = [&](mr::Epoch, const auto& batch) {
      rows += batch.size() * worker.peers();
      if (counter && rows < kRows / 10 * 9) {
        counted = counter->counts().calls();
      } else if (!counter && rows > kRows / 3) {
        counter.emplace();
      }
    };
    worker
        .dataflow("read",
                  [&](mr::Scope<>& scope) {
                    (json ? mr::read_json<Row>(scope, files) : mr::read_csv<Row>(scope, files))
                        .inspect_batch(count);
                  })
        .wait();
    return counted;
  });
  CHECK(support::sum(calls) == 0);
}

}  // namespace formats_allocations
