// NaN is one key, as in SQL, whatever its sign and payload.
#include "events.hpp"

namespace keyed::nan_test {

double some_nan(U64 n) { return std::bit_cast<double>(n << 63 | U64{0x7FF8} << 48 | n); }

struct Reading {
  float value;
  U64 number;
  auto operator<=>(const Reading&) const = default;
};

TEST_CASE("all NaNs are one key in every operator that compares keys") {
  constexpr U64 kRecords = 50'000;
  const auto results = mr::collect(each_group(), [](mr::Scope<>& scope) {
    const auto nans = scope.range(0, kRecords).map(some_nan);
    const auto keyed = nans.by_key();
    const auto named = [](const char* name) {
      return [name](const auto&) { return std::string(name); };
    };
    const auto nested = nans.map([](double nan) {
      return std::pair(std::vector{nan}, std::optional(static_cast<float>(nan)));
    });
    return scope.concat<std::string>(
        {keyed.count().map([](auto count) { return text("count", count.second); }),
         nested.by_key().distinct().map(named("nested")),
         keyed.sessions(5).count().map([](auto count) { return text("session", count.value); }),
         keyed.distinct().by_key().join(keyed.distinct().by_key(),
                                        [](double, double) { return std::string("join"); }),
         nans.fixed_point([](auto found) { return found.map([](double nan) { return -nan; }); })
             .map(named("fixed")),
         keyed.state_machine<U64, std::string>([](auto& context, double) {
           if (++context.state() == kRecords) {
             context.give("machine");
           }
         })});
  });
  CHECK(merged(std::vector{results, {}}) == std::vector<std::string>{"count 50000 ", "fixed",
                                                                     "join", "machine", "nested",
                                                                     "session 50000 "});
}

TEST_CASE("top_k orders records whose own comparison meets a NaN") {
  const auto best = mr::collect(each_group(), [](mr::Scope<>& scope) {
    return scope.range(0, U64{1000})
        .map([](U64 n) {
          return Reading{n % 2 == 0 ? 1 : static_cast<float>(some_nan(0)), 999 - n};
        })
        .top_k(3, [](Reading) { return 0; })
        .map([](Reading reading) { return reading.number; });
  });
  CHECK(best == std::vector<U64>{0, 2, 4});
}

}  // namespace keyed::nan_test
