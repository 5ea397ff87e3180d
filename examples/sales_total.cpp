// The last of three programs: it sums what sales_stage.py publishes, and writes CSV.
#include <millrace/formats.hpp>
#include <millrace/millrace.hpp>

#include <iostream>

namespace mr = millrace;

namespace sales_total {

struct Takings {
  std::string shop;
  std::int64_t cents;
};

}  // namespace sales_total

int main(int argc, char** argv) try {
  using sales_total::Takings;
  const auto config = mr::Config::from_args(argc, argv);
  if (config.arguments.size() != 2) {
    throw mr::UsageError("usage: sales_total [runtime flags] STREAM FILE");
  }
  mr::execute(config, [&](mr::Worker& worker) {
    worker
        .dataflow("total",
                  [&](mr::Scope<>& scope) {
                    const auto totals = scope.subscribe<Takings>(config.arguments[0])
                                            .by_key<&Takings::shop>()
                                            .reduce(mr::get<&Takings::cents>(), std::plus{});
                    mr::write_csv(totals, config.arguments[1],
                                  {.names = {{"f0", "shop"}, {"f1", "cents"}}});
                  })
        .wait();
  });
} catch (const mr::Error& error) {
  std::cerr << "sales_total: " << error.what() << '\n';
  return dynamic_cast<const mr::UsageError*>(&error) != nullptr ? 2 : 1;
}
