// `csv` and `json`: each round reads a file of sales, and sums their worth by shop.
#include <millrace/formats.hpp>

#include "workers.hpp"

#include <charconv>

namespace bench::table {

struct Sale {
  std::string shop;
  std::int64_t units;
  double price;
};

void run(const Args& args) {
  const mr::TextFiles files({args.text("file")});
  const auto cents = [](auto sale) {
    const auto [shop, units, price] = sale;
    return static_cast<u64>(units) * static_cast<u64>(__builtin_rint(price * 100));
  };
  execute(args, [&](mr::Worker& worker) {
    u64 checksum = 0;
    const auto add = [&](auto total) {
      u64 number = 0;
      std::from_chars(total.first.begin() + total.first.find('-') + 1, total.first.end(), number);
      checksum += (number + 1) * total.second;
    };
    const auto build = [&](mr::Scope<>& scope) {
      (args.text("file").ends_with(".csv") ? mr::read_csv<Sale>(scope, files)
                                           : mr::read_json<Sale>(scope, files))
          .by_key<&Sale::shop>()
          .reduce(cents, std::plus{})
          .inspect(add);
    };
    Report report = time_rounds(args, [&](u64) { worker.dataflow("sales", build).wait(); });
    report.checksum = checksum;
    return report;
  });
}

const Workload workload("table", run);

}  // namespace bench::table
