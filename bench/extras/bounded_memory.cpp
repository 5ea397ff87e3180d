// Peak memory when sources outrun their sink: bounded_memory [runtime flags] SHAPE MIB.
#include <millrace/millrace.hpp>

#include <sys/resource.h>
#include <cstdio>
#include <ranges>

namespace mr = millrace;
using U64 = std::uint64_t;

namespace {

// Two orders of magnitude below what `send_all` can offer.
constexpr auto kSinkTimePerRecord = std::chrono::nanoseconds(64);

void sink_slowly(const mr::Stream<U64>& stream, U64& count) {
  stream.sink("Slow", [&count, start = mr::Clock::now()](auto& input) {
    const auto due = [&] { return start + static_cast<std::int64_t>(count) * kSinkTimePerRecord; };
    while (mr::Clock::now() >= due()) {
      const auto batch = input.next();
      if (!batch) {
        return;
      }
      count += batch->size();
    }
    input.activator().activate_at(due());
  });
}

U64 run(mr::Worker& worker, std::string_view shape, U64 records) {
  U64 count = 0;
  mr::Input<U64> input;
  auto flow = worker.dataflow("bounded", [&](mr::Scope<>& scope) {
    auto stream = scope.from(input);
    if (shape == "skew") {
      stream = stream.exchange([](U64) { return 0; });
    } else if (shape == "range") {
      stream = stream.flat_map([](U64 size) { return std::views::iota(U64{0}, size); })
                   .exchange_by([](U64 n) { return n; });
    }
    sink_slowly(stream, count);
  });
  const std::vector<U64> some(4096);
  if (shape != "range") {
    for (U64 sent = 0; sent < records / worker.peers(); sent += some.size()) {
      input.send_all(some);
    }
  } else if (worker.index() == 0) {
    input.send(records);
  }
  flow.wait();
  return count;
}

}  // namespace

int main(int argc, char** argv) try {
  const auto config = mr::Config::from_args(argc, argv);
  const auto& words = config.arguments;
  if (words.size() != 2 || (words[0] != "slow" && words[0] != "skew" && words[0] != "range")) {
    throw mr::Error("usage: bounded_memory [runtime flags] slow|skew|range MIB");
  }
  const U64 records = mr::detail::parse_count("MIB", words[1], 1, 1 << 20) << 17;
  U64 count = 0;
  for (const U64 part :
       mr::execute(config, [&](mr::Worker& w) { return run(w, words[0], records); })) {
    count += part;
  }
  rusage usage{};
  ::getrusage(config.processes > 1 ? RUSAGE_CHILDREN : RUSAGE_SELF, &usage);
  std::printf("%s: %lu records, peak resident memory %ld KiB\n", words[0].c_str(), count,
              usage.ru_maxrss);
} catch (const mr::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
