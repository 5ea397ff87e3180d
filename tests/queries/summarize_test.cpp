#include "keyed/events.hpp"

#include <cmath>

namespace keyed::summarize_test {
namespace agg = mr::agg;

constexpr auto kIsLarge = [](mr::View<Event> event) { return kValue(event) >= 990; };

struct XorFold : mr::kit::PlainFold<U64> {
  static void add(U64& all, bool fresh, mr::View<Event> event) { merge(all, fresh, kValue(event)); }
  static void merge(U64& all, bool fresh, U64 more) { all = (fresh ? 0 : all) ^ more; }
};

std::string by_hand(const std::string& key, std::vector<Event> own) {
  std::ranges::sort(own, {}, [](const Event& event) { return std::pair(event.time, event.value); });
  std::multiset<U64> values;
  U64 sum = 0;
  U64 bits = 0;
  for (const Event& event : own) {
    values.insert(event.value);
    sum += event.value;
    bits ^= event.value;
  }
  const auto large = values.lower_bound(990);
  std::string line = text(
      key, own.size(), sum, sum / own.size(), *values.begin(), *values.rbegin(), own.front().value,
      own.back().value, std::set(values.begin(), values.end()).size(), bits,
      static_cast<U64>(std::distance(large, values.end())), large != values.end() ? *large : 0);
  for (const Event& event : own) {
    line += event.value / 100 == *values.rbegin() / 100 ? text(event.time) : "";
  }
  return line;
}

TEST_CASE("several aggregates at once equal those computed by hand") {
  const auto events = make_events(3000, 30, 40);
  const auto build = [](const Events& input) {
    return input.by_key(kKey)
        .running()
        .summarize(agg::count(), agg::sum(kValue), agg::mean(kValue), agg::min(kValue),
                   agg::max(kValue), agg::first(kValue, kTime), agg::last(kValue, kTime),
                   agg::count_distinct(kValue), agg::fold(XorFold{}), agg::count().where(kIsLarge),
                   agg::min(kValue).where(kIsLarge),
                   agg::argmax([](mr::View<Event> event) { return kValue(event) / 100; }, kTime))
        .map([](const auto& result) {
          const auto [count, sum, mean, min, max, first, last, distinct, bits, large, least, ties] =
              result.second;
          std::string line = text(result.first, count, sum, static_cast<U64>(mean), min, max, first,
                                  last, distinct, bits, large, least.value_or(0));
          for (const U64 time : ties) {
            line += text(time);
          }
          return line;
        });
  };
  std::map<std::string, std::vector<Event>> so_far;
  std::map<std::pair<U64, std::string>, std::string> latest;
  for (const Event& event : events) {
    so_far[event.key].push_back(event);
    latest[{event.time / 20 * 20, event.key}] = by_hand(event.key, so_far[event.key]);
  }
  Lines expected;
  for (const auto& [place, line] : latest) {
    expected.emplace_back(place.first, line);
  }
  CHECK(run(each_group(), events, build, 20) == sorted(expected));
  CHECK(run(group(64), events, build, 20) == sorted(expected));
}

TEST_CASE("sketches keep their stated errors and are the same on any number of workers") {
  // Key k has the 4^k values from -4^k / 4 on.
  const auto estimate = [](std::size_t workers) {
    auto results = mr::collect(group(workers), [](mr::Scope<>& scope) {
      const auto key = [](U64 n) { return (std::bit_width(3 * n + 1) - 1) / 2; };
      const auto value = [key](U64 n) {
        const std::int64_t size = std::int64_t{1} << 2 * key(n);
        return static_cast<std::int64_t>(n) - size / 3 - size / 4;
      };
      return scope.range<U64>(0, (1 << 20) / 3)
          .by_key(key)
          .summarize(agg::approx_count_distinct(value), agg::quantiles(value, {0, 0.5, 1}, 0.001));
    });
    std::ranges::sort(results);
    return results;
  };
  const auto results = estimate(1);
  REQUIRE(results.size() == 10);
  for (const auto& [key, result] : results) {
    const auto& [distinct, quantiles] = result;
    const double size = std::pow(4, key);
    const double least = -std::floor(size / 4);
    CHECK(static_cast<double>(distinct) == Approx(size).epsilon(3 * 0.0081));
    CHECK(quantiles[0] == Approx(least).epsilon(0.001));
    CHECK(quantiles[1] == Approx(least + std::ceil(size / 2) - 1).epsilon(0.001));
    CHECK(quantiles[2] == Approx(least + size - 1).epsilon(0.001));
  }
  CHECK(estimate(3) == results);
}

TEST_CASE("a sum that overflows and a quantile that is none are errors") {
  const auto error = [](U64 count, double rank) {
    return error_of([&] {
      mr::collect(group(1), [&](mr::Scope<>& scope) {
        const auto huge = [](U64) { return U64{1} << 62; };
        return scope.range<U64>(0, count).by_key(huge).summarize(agg::sum(huge),
                                                                 agg::quantiles(huge, {rank}));
      });
    });
  };
  CHECK(error(3, 1).empty());
  CHECK_THAT(error(4, 1), says("does not fit in 64 bits"));
  CHECK_THAT(error(1, 50), says("from 0 to 1, not 50"));
}

TEST_CASE("a hot key among keys that never repeat does not swamp its worker") {
  constexpr U64 kRecords = 2 * (mr::detail::kMostSenderKeys * 3 / 2 + 100'000);
  // Its first records fill a table, and so end combining, before every fifth has the hot key.
  const auto key = [](U64 n) { return n % (kRecords / 2) > 300'000 && n % 5 == 0 ? 0 : n + 1; };
  const auto seen = mr::execute(group(2), [&](mr::Worker& worker) {
    std::array<U64, 3> own{};  // Hot records, all records, and partial results of several records.
    const auto add = [&](U64 total, U64 more) { return own[2] += more > 1 ? 1 : 0, total + more; };
    worker
        .dataflow("hot",
                  [&](mr::Scope<>& scope) {
                    scope.range<U64>(0, kRecords)
                        .by_key(key)
                        .reduce([](U64) { return U64{1}; }, add)
                        .inspect([&](std::pair<U64, U64> total) {
                          own[0] += total.first == 0 ? total.second : 0;
                          own[1] += total.second;
                        });
                  })
        .wait();
    return own;
  });
  const U64 hot = seen[0][0] + seen[1][0];
  CHECK(seen[0][1] + seen[1][1] == kRecords);
  CHECK(hot > 70'000);
  // A batch of 4,096 has 819 of them, and nearly all such batches were combined.
  CHECK(seen[0][2] + seen[1][2] > hot / 819 / 2);
}

}  // namespace keyed::summarize_test
