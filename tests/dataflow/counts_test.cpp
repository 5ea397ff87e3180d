// The counts under progress tracking, against a std::map.
#include <millrace/progress/change_batch.hpp>

#include "support/catch.hpp"

#include <map>
#include <random>

namespace counts_test {
using namespace millrace::detail;
using Pair = millrace::Product<Word, Word>;

/// A scalar time has zero as its second word.
using Time = std::array<Word, 2>;

const TimeDomain& domain_of(bool scalar) { return scalar ? kDomain<Word> : kDomain<Pair>; }

Time read(const TimeDomain& domain, const Word* time) {
  return {time[0], domain.scalar ? 0 : time[1]};
}

/// Returns the count before.
template <class Key>
std::int64_t add(std::map<Key, std::int64_t>& counts, const Key& key, std::int64_t delta) {
  const std::int64_t before = counts[key];
  counts[key] += delta;
  if (before + delta == 0) {
    counts.erase(key);
  }
  return before;
}

TEST_CASE("time counts follow a map at both ends and in the middle") {
  for (unsigned seed = 0; seed < 24; ++seed) {
    std::mt19937 random(seed);
    const TimeDomain& domain = domain_of(seed % 2 == 0);
    const Word width = Word{2} << (seed / 2 % 6);
    TimeCounts counts;
    std::map<Time, std::int64_t> model;
    for (Word step = 0; step < 300; ++step) {
      CAPTURE(seed, step);
      // The window slides up or down, and wraps through the first and the last time.
      const Word start = seed < 12 ? step / 4 - 40 : 40 - step / 4;
      Time time{start + random() % width, domain.scalar ? 0 : random() % 2};
      std::int64_t delta = random() % 4 == 0 ? -1 : 1;
      if (!model.empty() && random() % 5 < 2) {
        const std::array<std::size_t, 3> places{0, model.size() - 1, random() % model.size()};
        std::tie(time, delta) = *std::next(model.begin(), std::ptrdiff_t(places[random() % 3]));
        delta = -delta;
      }
      REQUIRE(counts.update(domain, time.data(), delta) == add(model, time, delta));

      auto expected = model.begin();
      bool same = counts.empty() == model.empty();
      Earliest earliest;
      counts.for_each(domain, [&](const Word* own, std::int64_t count) {
        same &= expected != model.end() && expected->first == read(domain, own) &&
                expected->second == count;
        std::advance(expected, same ? 1 : 0);
        earliest = count > 0 && !earliest.exists ? Earliest{*own, true} : earliest;
        return same;
      });
      REQUIRE((same && expected == model.end()));
      REQUIRE((!domain.scalar || counts.earliest() == earliest));
    }
  }
}

TEST_CASE("thousands of time counts follow a map and give their earliest") {
  for (const bool scalar : {true, false}) {
    std::mt19937 random(1);
    const TimeDomain& domain = domain_of(scalar);
    TimeCounts counts;
    std::map<Time, std::int64_t> model;
    for (int step = 0; step < 3000 || !model.empty(); ++step) {
      Time time{random() % 5000, scalar ? 0 : random() % 50};
      std::int64_t delta = random() % 8 == 0 ? -1 : 1;
      if (step >= 3000) {
        const auto at = model.lower_bound(step % 3 == 0 ? Time{} : time);
        std::tie(time, delta) = at != model.end() ? *at : *model.rbegin();
        delta = -delta;
      }
      REQUIRE(counts.update(domain, time.data(), delta) == add(model, time, delta));
      if (step % 50 == 0) {
        TimeAntichain earliest;
        TimeAntichain expected;
        counts.add_earliest(domain, earliest);
        for (const auto& [own, count] : model) {
          static_cast<void>(count > 0 && expected.insert(domain, own.data()));
        }
        REQUIRE(earliest.same_as(domain, expected.words()));
      }
    }
    CHECK(counts.empty());
  }
}

using Changes = std::map<std::pair<Location, Time>, std::int64_t>;

/// Location 2 alone has times that are not scalar.
ChangeBatch make_batch() {
  ChangeBatch batch;
  for (Location location = 0; location < 4; ++location) {
    batch.add_location(location, domain_of(location != 2));
  }
  return batch;
}

Changes sum_of(std::span<const Word> wire) {
  Changes sum;
  while (!wire.empty()) {
    const auto location = static_cast<Location>(wire[0]);
    const auto delta = static_cast<std::int32_t>(wire[0] >> 32);
    REQUIRE(delta != 0);
    const TimeDomain& domain = domain_of(location != 2);
    add(sum, {location, read(domain, &wire[1])}, delta);
    wire = wire.subspan(1 + domain.words);
  }
  return sum;
}

TEST_CASE("a harvest sums to the changes also where 32 bits overflow") {
  constexpr std::array<std::int32_t, 8> kDeltas{1, -1, 1, -1, 2, INT32_MAX, -INT32_MAX, INT32_MIN};
  for (unsigned seed = 0; seed < 24; ++seed) {
    std::mt19937 random(seed);
    ChangeBatch batch = make_batch();
    for (int round = 0; round < 12; ++round) {
      CAPTURE(seed, round);
      Changes model;
      const Location locations = 1 + random() % 4;
      const Word times = Word{1} << (random() % 5);
      const std::size_t deltas = random() % 2 == 0 ? 2 : kDeltas.size();
      for (auto count = random() % (round % 2 == 0 ? 12 : 200); count != 0; --count) {
        const auto location = static_cast<Location>(random() % locations);
        const Time time{random() % times - 1, location == 2 ? random() % 2 : 0};
        const std::int32_t delta = kDeltas[random() % deltas];
        if (location == 2) {
          batch.update_general(location, time.data(), delta);
        } else {
          batch.update_scalar(location, time[0], delta);
        }
        add(model, {location, time}, delta);
      }
      REQUIRE((model.empty() || !batch.untouched()));
      REQUIRE((sum_of(batch.harvest()) == model));
      REQUIRE(batch.untouched());
    }
  }
}

TEST_CASE("changes that cancel far apart leave a batch small") {
  constexpr Word kOpen = 20;
  ChangeBatch batch = make_batch();
  const Word* storage = nullptr;
  for (const Word rounds : {100, 10'000}) {
    for (Word time = 0; time < rounds; ++time) {
      batch.update_scalar(0, time + kOpen, 1);
      batch.update_scalar(0, time, -1);
    }
    const std::span<const Word> wire = batch.harvest();
    CHECK(sum_of(wire).size() == 2 * kOpen);
    CHECK(wire.size() == 4 * kOpen);
    CHECK((storage == nullptr || wire.data() == storage));
    storage = wire.data();
  }
}

}  // namespace counts_test
