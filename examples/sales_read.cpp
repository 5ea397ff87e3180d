// The first of three programs: it publishes the rows of CSV files. sales_stage.py is the second.
#include <millrace/formats.hpp>
#include <millrace/millrace.hpp>

#include <iostream>

namespace mr = millrace;

namespace sales_read {

struct Sale {
  std::string shop;
  std::chrono::sys_days day;
  std::int64_t units;
  double price;
  std::optional<double> discount;
};

}  // namespace sales_read

int main(int argc, char** argv) try {
  using sales_read::Sale;
  const auto config = mr::Config::from_args(argc, argv);
  if (config.arguments.size() < 2) {
    throw mr::UsageError("usage: sales_read [runtime flags] STREAM FILE...");
  }
  const mr::TextFiles files({config.arguments.begin() + 1, config.arguments.end()});
  mr::execute(config, [&](mr::Worker& worker) {
    worker
        .dataflow("read",
                  [&](mr::Scope<>& scope) {
                    mr::read_csv<Sale>(scope, files).publish(config.arguments[0]);
                  })
        .wait();
  });
} catch (const mr::Error& error) {
  std::cerr << "sales_read: " << error.what() << '\n';
  return dynamic_cast<const mr::UsageError*>(&error) != nullptr ? 2 : 1;
}
