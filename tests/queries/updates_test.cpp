// Operators that send and read updates. After each time, what they have sent must add up to the
// result for the records that are then left.
#include "keyed/events.hpp"

namespace keyed::updates_test {
namespace agg = mr::agg;

using Changes = mr::Stream<mr::Update<Event>>;
using Bag = std::map<std::string, mr::Diff>;
constexpr U64 kLifetime = 7;

/// Each event is retracted `kLifetime` later, unless its value is a multiple of 10.
Changes with_retractions(const Events& input) {
  const auto as = [](mr::Diff diff) {
    return [diff](mr::View<Event> event) { return std::pair(event, diff); };
  };
  return input.map(as(1)).concat(
      input.filter([](mr::View<Event> event) { return kValue(event) % 10 != 0; })
          .delay([](U64 time) { return time + kLifetime; })
          .map(as(-1)));
}

template <class T>
mr::Stream<std::string> as_text(const mr::Stream<mr::Update<T>>& updates, auto text_of) {
  return updates.map([text_of](const auto& update) {
    return std::to_string(update.second) + ' ' + text_of(update.first);
  });
}

using Groups = std::map<std::string, std::multiset<U64>>;

void check_each_time(const mr::Config& config, const std::vector<Event>& events, bool retracts,
                     mr::FunctionRef<mr::Stream<std::string>(const Events&)> build,
                     mr::FunctionRef<void(const Groups&, Bag&)> by_hand) {
  const Lines lines = run(config, events, build);
  Bag sent;
  auto next = lines.begin();
  U64 wrong_times = 0;
  for (U64 time = 0; time <= events.back().time + kLifetime; ++time) {
    for (; next != lines.end() && next->first == time; ++next) {
      sent[next->second.substr(next->second.find(' ') + 1)] += std::stoll(next->second);
    }
    std::erase_if(sent, [](const auto& own) { return own.second == 0; });
    Groups left;
    for (const Event& event : events) {
      if (event.time <= time &&
          (!retracts || event.value % 10 == 0 || time < event.time + kLifetime)) {
        left[event.key].insert(event.value);
      }
    }
    Bag expected;
    by_hand(left, expected);
    wrong_times += sent != expected ? 1 : 0;
  }
  CHECK(next == lines.end());
  CHECK(lines.size() > 10);
  CHECK(wrong_times == 0);
}

constexpr auto kEventText = [](mr::View<Event> event) { return text(kKey(event), kValue(event)); };

void top_three(const Groups& groups, Bag& bag) {
  for (const auto& [key, values] : groups) {
    auto value = values.rbegin();
    for (int rank = 0; rank < 3 && value != values.rend(); ++rank) {
      ++bag[text(key, *value++)];
    }
  }
}

TEST_CASE("a ranking sends the records that enter and leave it") {
  const bool retracts = GENERATE(false, true);
  const auto build = [retracts](const Events& input) {
    return as_text(retracts ? with_retractions(input).updates_by_key(kKey).top_k(3, kValue)
                            : input.by_key(kKey).updating().top_k(3, kValue),
                   kEventText);
  };
  check_each_time(each_group(), make_events(500, 20, 40), retracts, build, top_three);
}

TEST_CASE("a maximum of records that come and go feeds a mean") {
  // With two keys, each has a tree of several levels, which grows and shrinks.
  const auto events = make_events(GENERATE(300, 4000), GENERATE(2, 50), 30);
  const auto build = [](const Events& input) {
    const auto largest = with_retractions(input).updates_by_key(kKey).summarize(
        agg::max(kValue), agg::sum(kValue), agg::fold(mr::detail::CountFold{}));
    const auto all = [](const auto& own) {
      return std::get<0>(own.second) + std::get<1>(own.second) + std::get<2>(own.second);
    };
    return as_text(largest.updates_by_key([](const auto& own) { return own.first.size() % 2; })
                       .summarize(agg::mean(all), agg::count_distinct(all)),
                   [](const auto& own) {
                     return text(own.first, static_cast<U64>(std::get<0>(own.second)),
                                 std::get<1>(own.second));
                   });
  };
  const auto by_hand = [](const Groups& groups, Bag& bag) {
    std::map<U64, std::vector<U64>> halves;
    for (const auto& [key, values] : groups) {
      halves[key.size() % 2].push_back(
          std::accumulate(values.begin(), values.end(), *values.rbegin() + values.size()));
    }
    for (const auto& [half, all] : halves) {
      ++bag[text(half, sum(all) / all.size(), std::set(all.begin(), all.end()).size())];
    }
  };
  for (const mr::Config& config : {group(1), group(3, 2)}) {
    check_each_time(config, events, true, build, by_hand);
  }
}

TEST_CASE("the last record of a key replaces the one before") {
  const auto build = [](const Events& input) {
    return as_text(input.by_key(kKey).updating().keep_last(kValue), kEventText);
  };
  check_each_time(group(GENERATE(1, 2, 64)), make_events(400, 20, 30), false, build,
                  [](const Groups& groups, Bag& bag) {
                    for (const auto& [key, values] : groups) {
                      ++bag[text(key, *values.rbegin())];
                    }
                  });
}

TEST_CASE("joins of records that come and go take back their matches and their lone records") {
  using Maybe = std::optional<mr::View<Event>>;
  const int kind = GENERATE(0, 1, 2);  // Full, semi and anti.
  const auto build = [kind](const Events& input) {
    const auto side = [&](U64 parity) {
      const auto own = [parity](mr::View<Event> event) { return kValue(event) % 2 == parity; };
      return with_retractions(input.filter(own)).updates_by_key(kKey);
    };
    const auto both = [](const Maybe& left, const Maybe& right) {
      return text(left ? kEventText(*left) : "-", right ? kEventText(*right) : "-");
    };
    const auto itself = [](std::string_view line) { return std::string(line); };
    return kind == 0 ? as_text(side(0).full_join(side(1), both), itself)
                     : as_text(kind == 1 ? side(0).semi_join(side(1)) : side(0).anti_join(side(1)),
                               kEventText);
  };
  const auto by_hand = [kind](const Groups& groups, Bag& bag) {
    for (const auto& [key, values] : groups) {
      for (const U64 own : values) {
        const std::string line = text(key, own);
        bool matched = false;
        for (const U64 other : values) {
          matched |= other % 2 != own % 2;
          if (kind == 0 && own % 2 == 0 && other % 2 == 1) {
            ++bag[text(line, text(key, other))];
          }
        }
        if (kind == 0 && !matched) {
          ++bag[own % 2 == 0 ? text(line, "-") : text("-", line)];
        } else if (kind != 0 && own % 2 == 0 && matched == (kind == 1)) {
          ++bag[line];
        }
      }
    }
  };
  const auto events = make_events(600, 20, 50);
  for (const mr::Config& config : {group(1), group(2), group(3, 3)}) {
    check_each_time(config, events, true, build, by_hand);
  }
}

/// It cannot lie in columns.
struct Label {
  std::shared_ptr<int> nothing;
};

TEST_CASE("updates of a trillion copies are folded into flags and durations and objects") {
  static constexpr mr::Diff kMany = (mr::Diff{1} << 40) + 37;
  const auto results = mr::collect(group(1), [](mr::Scope<>& scope) {
    const auto seconds = [](U64 n) { return std::chrono::seconds(n); };
    const auto label = [](U64) { return Label{}; };
    const auto keyed =
        scope.from_range(std::vector<mr::Update<U64>>{{3, kMany}, {3, -1}}).updates_by_key();
    const auto any = keyed.summarize(agg::max([](U64 n) { return n == 3; }));
    const auto others = keyed.summarize(agg::mean(seconds), agg::count_distinct(label));
    return scope.concat<U64>(
        {keyed.reduce(kItself, std::plus{}).map([](const auto& sum) { return sum.first.second; }),
         any.map([](const auto& flag) { return U64{flag.first.second}; }),
         others.map([](const auto& both) {
           const auto [mean, labels] = both.first.second;
           return static_cast<U64>(mean.count()) + labels;
         })});
  });
  CHECK(merged<U64>({results}) == std::vector<U64>{1, 4, 3 * (kMany - 1)});
}

TEST_CASE("a retraction of what was never added is an error") {
  const bool invertible = GENERATE(false, true);
  const auto build = [invertible](mr::Scope<>& scope) {
    const auto keyed =
        scope.from_range(std::vector<mr::Update<U64>>{{1, 1}, {1, -2}}).updates_by_key();
    return invertible ? keyed.count() : keyed.summarize(agg::max(kItself));
  };
  CHECK_THAT(error_of([&] { mr::collect(group(2), build); }), says("retracted more often"));
}

}  // namespace keyed::updates_test
