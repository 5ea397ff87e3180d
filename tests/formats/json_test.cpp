#include "rows.hpp"

namespace formats_test {

struct Place {
  float lat;
  float lon;
  auto operator<=>(const Place&) const = default;
};
struct Item {
  std::string name;
  std::vector<std::uint8_t> sizes;
  auto operator<=>(const Item&) const = default;
};
struct Order {
  std::uint64_t order_id;
  chrono::year_month_day day;
  std::optional<Place> place;
  std::vector<Item> items;
  auto operator<=>(const Order&) const = default;
};

Read<Order> orders_of(std::string_view text, std::size_t part_bytes = 16) {
  const Scratch scratch;
  const mr::TextFiles files({scratch.write("in.json", text)}, {.part_bytes = part_bytes});
  return run_checked<Order>(
      group(3), [&](mr::Scope<>& scope) { return mr::try_read_json<Order>(scope, files); });
}

TEST_CASE("JSON fills nested structs and vectors by their keys") {
  const auto read = orders_of(
      "\xEF\xBB\xBF"
      R"({"items":[{"sizes":[1,2],"name":"\u00e9\n"},{"name":"b"}],"x":{"day":[1]},"day":"2025-03-14","orderId":18446744073709551615,"place":{"lon":Infinity,"lat":-1.5}})"
      "\r\n\n"
      R"({ "order_id" : "7" , "day" : "2025-03-14T00:00:00" , "place" : null })");
  CHECK(read.bad.empty());
  CHECK((read.rows == std::vector<Order>{{7, kDay, {}, {}},
                                         {UINT64_MAX,
                                          kDay,
                                          Place{-1.5, std::numeric_limits<float>::infinity()},
                                          {{"é\n", {1, 2}}, {"b", {}}}}}));
}

TEST_CASE("a bad JSON line names its key and leaves nothing behind") {
  const auto [line, key, problem] = GENERATE(table<std::string, std::string, std::string>({
      {R"({"items":[{"name":"a","sizes":[1,256]}]})", "items.sizes",
       "'256' is out of its field's range"},
      {R"({"day":"2025-03-14"})", "order_id", "missing"},
      {R"({"order_id":null})", "order_id", "null"},
      {R"({"order_id":1,"order_id":2})", "order_id", "more than one key"},
      {R"({"order_id":1,"day":"2025-03-14","place":[1]})", "place", "not a JSON object"},
      {R"({"order_id":1,"day":"2025-03-14")", "", "JSON"},
      {R"({"order_id":1,"day":"2025-03-14"}{})", "", "more after its first value"},
      {R"({"order_id":1,"day":"2025-03-14"},{"order_id":1,"day":"2025-03-14"})", "", "more after"},
      {"12", "", "not a JSON object"},
  }));
  const std::string good =
      R"({"order_id":1,"day":"2025-03-14","items":[{"name":"z","sizes":[9]}]})";
  const auto read = orders_of(good + '\n' + line + '\n' + good + '\n', GENERATE(16, 1000));
  CHECK((read.rows == std::vector<Order>(2, {1, kDay, {}, {{"z", {9}}}})));
  REQUIRE(read.bad.size() == 1);
  CHECK(std::tie(read.bad[0].line, read.bad[0].column, read.bad[0].text) ==
        std::tuple(2U, key, line));
  CHECK_THAT(read.bad[0].problem, says(problem));
}

TEST_CASE("JSON that is not in lines and records that CSV cannot hold are refused by name") {
  CHECK_THAT(error_of([] { orders_of("[\n{}\n]"); }), says("jq -c '.[]'"));
  CHECK_THAT(error_of([] { csv_of<Order>("a\n"); }),
             says("field 'place'") && says("use JSON Lines"));
}

}  // namespace formats_test
