// Fields by name: as keys, as event times, and in schemas.
#include "support/groups.hpp"

namespace fields_test {
using namespace support;
using namespace std::chrono;
using mr::detail::Schema;
using mr::detail::schema_of;

struct Flight {
  std::string origin;
  std::string carrier;
  sys_seconds at;
  int delay;
};

constexpr sys_days kNewYear = 2013y / 1 / 1;

template <class Time>
mr::Stream<Flight, Time> flights(const mr::Scope<Time>& scope, sys_days first = kNewYear) {
  return scope.range(0, 48).map([=](int hour) {
    return Flight{hour % 2 == 0 ? "JFK" : "EWR", hour % 4 < 2 ? "AA" : "UA", first + hours(hour),
                  hour};
  });
}

TEST_CASE("several fields are one key and a time point's windows have time points") {
  auto days = mr::collect(each_group(), [](mr::Scope<>& scope) {
    return flights(scope)
        .by_key<&Flight::origin, &Flight::carrier>()
        .tumbling<&Flight::at>(24h)
        .reduce(mr::get<&Flight::delay>(), std::plus{});
  });
  using Key = std::tuple<std::string, std::string>;
  static_assert(std::same_as<decltype(days)::value_type, mr::Windowed<Key, int, sys_seconds>>);
  std::ranges::sort(days, {}, &mr::Windowed<Key, int, sys_seconds>::value);
  REQUIRE(days.size() == 8);
  CHECK((days[0].key == Key("JFK", "AA")));
  CHECK(days[0].value == 60);
  CHECK((days[0].window == mr::Window<sys_seconds>{kNewYear, kNewYear + 24h}));
  CHECK((days[7].key == Key("EWR", "UA")));
  CHECK((days[7].window.start == kNewYear + 24h));
}

TEST_CASE(
    "a time point serves sliding windows and sessions and watermarks in a scope of durations") {
  const auto counts = mr::execute(each_group(), [](mr::Worker& worker) {
    std::array<U64, 4> seen{};
    auto flow = worker.dataflow<milliseconds>("chrono", [&](mr::Scope<milliseconds>& scope) {
      const auto [on_time, late] = flights(scope).watermark<&Flight::at>(5min);
      const auto keyed = on_time.by_key<&Flight::origin>();
      keyed.sliding<&Flight::at>(days(1), 12h).count().inspect([&](auto all) {
        const auto [key, window, count] = all;
        expect(window.end - window.start == 24h);
        seen[0] += count;
      });
      keyed.sessions<&Flight::at>(121min).distinct().inspect([&](auto session) {
        expect(session.second.end - session.second.start == 46h + 121min);
        ++seen[1];
      });
      const auto daily = keyed.tumbling<&Flight::at>(24h);
      daily.join(daily, [](auto, auto) { return 0; }).inspect([&](int) { ++seen[2]; });
      late.inspect([&](auto) { ++seen[3]; });
    });
    flow.wait();
    return seen;
  });
  std::array<U64, 4> all{};
  for (const auto& own : counts) {
    std::ranges::transform(all, own, all.begin(), std::plus{});
  }
  CHECK(all == std::array<U64, 4>{96, 2, 4 * 12 * 12, 0});
}

TEST_CASE("dates before 1970 need a signed time and lengths must be whole") {
  const auto daily = [](auto& scope) {
    return flights(scope, 1969y / 12 / 31)
        .template by_key<&Flight::origin>()
        .template tumbling<&Flight::at>(24h)
        .count();
  };
  const auto found = mr::collect<std::int64_t>(group(2), daily);
  CHECK(found.size() == 4);
  CHECK(std::ranges::count(found, sys_seconds(-24h), [](auto& day) { return day.window.start; }) ==
        2);
  CHECK_THAT(error_of([&] { mr::collect(group(2), daily); }), says("before 1970"));
  CHECK_THAT(
      error_of([] {
        mr::collect(group(1), [](mr::Scope<>& scope) {
          return flights(scope).by_key<&Flight::origin>().tumbling<&Flight::at>(1500ms).count();
        });
      }),
      says("whole number"));
}

TEST_CASE("event times that overflow or that count in different units are refused") {
  struct Row {
    sys_days day;
    sys_time<nanoseconds> fine;
  };
  const auto rows = [](auto& scope) {
    return scope.range(0, 1).map(
        [](int) { return Row{2600y / 1 / 1, sys_time<nanoseconds>::max()}; });
  };
  CHECK_THAT(error_of([&] {
               mr::collect<nanoseconds>(group(1), [&](mr::Scope<nanoseconds>& scope) {
                 return rows(scope).by_key<&Row::day>().tumbling<&Row::day>(24h).count();
               });
             }),
             says("past the greatest time"));
  const auto fine_windows = [&](bool marked) {
    return error_of([&] {
      mr::collect(group(1), [&](mr::Scope<>& scope) {
        const mr::Stream<Row> all = rows(scope);
        return (marked ? all.watermark<&Row::day>(0h).on_time.gather() : all)
            .by_key<&Row::day>()
            .tumbling<&Row::fine>(1h)
            .count();
      });
    });
  };
  CHECK_THAT(fine_windows(false), says("past the greatest time"));
  CHECK_THAT(fine_windows(true), says("give both fields one unit") && says("86400 s"));
}

TEST_CASE("fields that are plain numbers are keys and event times too") {
  struct Row {
    U64 second;
    int a;
    int b;
  };
  const auto counts = mr::collect(each_group(), [](mr::Scope<>& scope) {
    return scope.range(0, 120)
        .map([](int n) { return Row{static_cast<U64>(n), n % 2, n % 3}; })
        .by_key<&Row::a, &Row::b>()
        .tumbling<&Row::second>(60)
        .count();
  });
  CHECK(counts.size() == 12);
  CHECK(std::ranges::all_of(counts, [](auto& window) { return window.value == 10; }));
}

namespace {
struct Place {
  double lat, lon;
};

template <class T, char Mark = ';'>
struct Tagged {
  T first;
  std::vector<Place> größe;
};
}  // namespace

TEST_CASE("a schema has its fields' names and its text stays its structure") {
  struct Local {
    Place at;
    std::pair<int, Tagged<std::string>> pair;
    std::optional<Place> maybe_;
  };
  const Schema schema = schema_of<Local>();
  const std::string names = "{at{lat,lon},pair{,{first,größe{{lat,lon}}}},maybe_{,{lat,lon}}}";
  CHECK(schema.names() == names);
  CHECK(schema_of<Flight>().text() == "{string,string,i64,i32}");
  CHECK(schema_of<std::tuple<std::string, std::vector<int>>>().names().empty());

  Schema parsed = Schema::parse(schema.text());
  parsed.read_names(names);
  CHECK(parsed.names() == names);
  for (const char* bad :
       {"{a}", "{a,b,c,d}", "{a{x,y}", "{a,b,c}x", "a", "{a{x{y},z},b,c}", "{\x1b,b,c}"}) {
    INFO(bad);
    CHECK_THAT(error_of([&] { parsed.read_names(bad); }), says("bad field names"));
  }
}

TEST_CASE("a capture carries names and is replayed by structure") {
  struct Renamed {
    std::string from;
    std::string airline;
    std::int64_t second;
    int late;
  };
  const auto parts = mr::execute(group(2), [](mr::Worker& worker) {
    mr::Capture part;
    worker.dataflow("write", [&](mr::Scope<>& scope) { flights(scope).capture(part); }).wait();
    return part;
  });
  CHECK(mr::detail::CaptureReader(parts[0], "part").schema().names() ==
        "{origin,carrier,at@tss:UTC,delay}");
  CHECK(mr::collect(group(3), [&](mr::Scope<>& scope) {
          return scope.replay<Renamed>(parts);
        }).size() == 48);
  CHECK_THAT(error_of([&] {
               mr::collect(group(1),
                           [&](mr::Scope<>& scope) { return scope.replay<Place>(parts); });
             }),
             says("{origin,carrier,at@tss:UTC,delay}") && says("{lat,lon}"));
}

}  // namespace fields_test
