// Crosses between the headers and the library in many places, and exits with 1 on a wrong result.
#include <millrace/millrace.hpp>
#include <millrace/simulate.hpp>

#include <cstdio>
#include <numeric>

namespace {
namespace mr = millrace;
using U64 = std::uint64_t;

constexpr U64 kRecords = 20'000;

struct alignas(128) Wide {
  U64 value;
};
using Row = std::pair<std::string, std::vector<Wide>>;

void require(bool holds, const char* what) {
  if (!holds) {
    throw std::runtime_error(what);
  }
}

U64 count_rows(mr::Worker& worker) {
  mr::Capture capture;
  worker
      .dataflow("write",
                [&](mr::Scope<>& scope) {
                  scope.range(0, kRecords)
                      .map([](U64 n) {
                        return Row{std::string(n % 40, 'x'), std::vector<Wide>(n % 2, {n})};
                      })
                      .exchange_by([](const auto& row) { return row.first; })
                      .inspect([](const auto& row) {
                        require(row.second.empty() || row.second[0].value % 2 == 1, "a list");
                      })
                      .capture(capture);
                })
      .wait();
  U64 rows = 0;
  worker
      .dataflow("count",
                [&](mr::Scope<>& scope) {
                  scope.range(0, kRecords)
                      .map([](U64 n) { return std::bit_cast<double>(n % 2 == 0 ? n << 62 : ~n); })
                      .by_key()
                      .count()
                      .inspect([&](const auto& count) {
                        require(count.second == kRecords / 2, "the count of zeros or of NaNs");
                        rows += count.second;
                      });
                })
      .wait();
  require(!capture.bytes.empty(), "the capture");
  return rows;
}

void throw_in_simulation() {
  try {
    mr::simulate({.workers = 2}, [](mr::Worker& worker) {
      count_rows(worker);
      require(worker.index() != 1, "on purpose");
    });
  } catch (const mr::WorkerError& error) {
    return require(std::string_view(error.what()).ends_with("on purpose"), error.what());
  }
  require(false, "the simulated error");
}

}  // namespace

int main() try {
  for (const auto& [workers, processes] : {std::pair{1, 1}, {3, 1}, {3, 3}, {18, 2}}) {
    mr::Config config;
    config.workers = workers;
    config.processes = processes;
    config.warnings = false;
    const std::vector<U64> rows = mr::execute(config, count_rows);
    require(std::accumulate(rows.begin(), rows.end(), U64{0}) == kRecords, "the number of rows");
  }
  throw_in_simulation();
} catch (const std::exception& error) {
  std::fprintf(stderr, "wrong: %s\n", error.what());
  return 1;
}
