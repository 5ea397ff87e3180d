// Times the operators of examples/readings beside the built-in ones that do the same work.
#include "readings/read_rows.hpp"
#include "readings/statistics.hpp"

#include <filesystem>
#include <fstream>

namespace kit_speed {

using namespace readings;
using namespace std::chrono_literals;

constexpr std::int64_t rows = 20'000'000;
constexpr std::size_t runs = 9;

using Build = mr::FunctionRef<void(mr::Scope<>&)>;

double time_run(const mr::Config& config, Build build) {
  const auto start = mr::Clock::now();
  mr::execute(config, [&](mr::Worker& worker) { worker.dataflow("timed", build).wait(); });
  return std::chrono::duration<double, std::nano>(mr::Clock::now() - start).count() / rows;
}

void compare(const mr::Config& config, const char* work, Build own, Build built_in) {
  std::array<std::array<double, runs>, 2> times{};
  for (std::size_t run = 0; run < runs; ++run) {
    times[0][run] = time_run(config, own);
    times[1][run] = time_run(config, built_in);
  }
  std::ranges::for_each(times, std::ranges::sort);
  std::printf("| %s | %.2f | %.2f |\n", work, times[0][runs / 2], times[1][runs / 2]);
}

void run(const mr::Config& config, const std::string& folder) {
  const std::string file = folder + "/rows";
  const std::string capture = folder + "/capture";
  std::ofstream out(file, std::ios::binary);
  for (std::int64_t i = 0; i < rows; ++i) {
    const Reading row{std::chrono::sys_seconds(i / 1000 * 1s),
                      static_cast<std::uint32_t>(mr::hash(i) % 1000),
                      static_cast<float>(mr::hash(-i) % 4096)};
    out.write(reinterpret_cast<const char*>(&row), sizeof row);
  }
  out.close();
  const auto read = [&](mr::Scope<>& scope) { return read_rows<Reading>(scope, file); };
  const auto hourly = [&](mr::Scope<>& scope) {
    return read(scope).by_key<&Reading::sensor>().tumbling<&Reading::at>(1h);
  };
  time_run(config, [&](mr::Scope<>& scope) { read(scope).capture(capture); });

  std::puts("| Work | From the kit | Built in |\n|---|--:|--:|");
  compare(
      config, "Reading: `read_rows`, and `replay`", [&](mr::Scope<>& scope) { read(scope); },
      [&](mr::Scope<>& scope) { scope.replay<Reading>(capture); });
  compare(
      config, "Hourly mean and deviation: `SpreadFold`, and `reduce`",
      [&](mr::Scope<>& scope) { hourly(scope).aggregate("Spread", SpreadFold{}); },
      [&](mr::Scope<>& scope) {
        hourly(scope).reduce([](const Reading& row) { return Moments{1, row.value, 0}; },
                             [](Moments& total, const Moments& more) { total.add(more); });
      });
  compare(
      config, "Hourly median: `medians`, and `top_k` of half the values",
      [&](mr::Scope<>& scope) { read(scope).apply(medians, 1h); },
      [&](mr::Scope<>& scope) { hourly(scope).top_k(1800, mr::get<&Reading::value>()); });
}

}  // namespace kit_speed

int main(int argc, char** argv) {
  std::string folder = std::filesystem::temp_directory_path() / "millrace-kit-XXXXXX";
  if (::mkdtemp(folder.data()) == nullptr) {
    std::perror("kit_speed: cannot make a temporary folder");
    return 1;
  }
  kit_speed::run(millrace::Config::from_args(argc, argv), folder);
  std::filesystem::remove_all(folder);
}
