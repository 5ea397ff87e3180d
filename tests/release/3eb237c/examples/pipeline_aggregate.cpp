// The second of three programs that pipeline.sh runs. It sums each sensor's readings by the minute.
#include <millrace/millrace.hpp>

#include <iostream>

namespace mr = millrace;

namespace {

// Programs need no common header: records match by their structure.
struct Reading {
  std::string sensor;
  std::int64_t value;
};

void aggregate(const mr::Config& config) {
  const std::string from = !config.arguments.empty() ? config.arguments[0] : "readings";
  const std::string to = config.arguments.size() > 1 ? config.arguments[1] : "totals";
  mr::execute(config, [&](mr::Worker& worker) {
    auto flow = worker.dataflow("aggregate", [&](mr::Scope<>& scope) {
      scope.subscribe<Reading>(from)
          .by_key([](auto reading) { return mr::get<&Reading::sensor>(reading); })
          .tumbling(60)
          .reduce([](auto reading) { return mr::get<&Reading::value>(reading); }, std::plus{})
          .publish(to);
    });
  });
}

}  // namespace

int main(int argc, char** argv) {
  try {
    aggregate(
        mr::Config::from_args(argc, argv, "usage: pipeline_aggregate [runtime flags] [FROM [TO]]"));
  } catch (const mr::Error& error) {
    std::cerr << "pipeline_aggregate: " << error.what() << '\n';
    return 1;
  }
}
