// `sum-*` and `join-*`: each round makes `rows` facts with `keys` keys, and sums them by key or
// joins them to a table of those keys.
#include "workers.hpp"

namespace bench::relational {

struct Row {
  u64 key;
  u64 value;
};

constexpr u64 key_step = 1'000'003;

/// Row `i` has the key `i * 2654435761 % keys`. A division would cost as much as the query, and
/// DuckDB's rows are made before its clock starts.
struct MakeFact {
  Row operator()(u64 i) const {
    __extension__ using u128 = unsigned __int128;
    const u64 spread = i * 2'654'435'761;
    const u64 rest = spread - static_cast<u64>(u128{spread} * inverse >> 64) * keys;
    return {std::min(rest, rest - keys) * key_step, i};
  }
  u64 keys;
  u64 inverse = ~u64{0} / keys;
};

void run(const Args& args) {
  const u64 rows = args.number("rows");
  const u64 keys = args.number("keys");
  const bool joins = args.text("job") == "join";
  execute(args, [&](mr::Worker& worker) {
    u64 checksum = 0;
    const auto add = [&](mr::Epoch, std::span<const u64> all) { checksum += sum(all); };
    const auto build = [&](mr::Scope<>& scope) {
      const auto facts = scope.range(u64{0}, rows).map(MakeFact{keys}).by_key<&Row::key>();
      if (joins) {
        const auto table =
            scope.range(u64{0}, keys).map([](u64 i) { return Row{i * key_step, i}; });
        facts
            .join(table.by_key<&Row::key>(),
                  [](Row a, Row b) { return (a.value + b.value) % 1000; })
            .inspect_batch(add);
      } else {
        facts.reduce(mr::get<&Row::value>(), std::plus{})
            .map([](auto total) { return total.second % 1000; })
            .inspect_batch(add);
      }
    };
    Report report = time_rounds(args, [&](u64) { worker.dataflow("facts", build).wait(); });
    report.checksum = checksum;
    return report;
  });
}

const Workload workload("relational", run);

}  // namespace bench::relational
