#include "rows.hpp"

#include <fmt/core.h>
#include <random>

namespace formats_test {

const std::vector<Sale> kSales{{"Ann, \"A\"", 1200, 2.5, kDay + 9h + 250ms, true, "two\nlines"},
                               {"Zoë", -3, 1234.5, kDay, std::nullopt, std::nullopt}};

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

TEST_CASE("CSV as people save it gives the clean file's rows") {
  // `~` is the delimiter, `^` the decimal mark, and `$` ends a row.
  const std::string clean =
      "shop~units~unit_price~at~paid~note$\"Ann, "
      "\"\"A\"\"\"~1200~2^5~2025-03-14T09:00:00.250Z~true~\"two\nlines\"$"
      "Zoë~-3~1234^5~2025-03-14~~$";
  const std::string text = GENERATE_COPY(
      std::string(clean), "\xEF\xBB\xBF" + clean, "Sales of 5\" nails$$" + clean, "sep=~$" + clean,
      replaced(clean, "$", "$$~~~~~$ $"), replaced(clean, "$", "\r$"), replaced(clean, "$", "~$"),
      replaced(clean, "~", "~ "), clean.substr(0, clean.size() - 1),
      replaced(clean, "shop~units~unit_price", " Shop~\"UNITS\"~Unit Price"),
      replaced(clean, "$", "~x$"), replaced(clean, "T09:00:00.250Z", " 10:30:00.25+01:30"),
      replaced(clean, "2025-03-14~", "14/03/2025~"),
      replaced(clean, "2025-03-14~~", "14 Mar 2025~NA~"), replaced(clean, "1200", "1 200"),
      replaced(clean, "1200", "+1200^0"), replaced(clean, "true", "Yes"),
      replaced(clean, "-3", "(3)"),
      replaced(clean, "$Zoë", "$shop~units~unit_price~at~paid~note$Zoë"));
  const auto [delimiter, decimal] =
      GENERATE(table<const char*, const char*>({{",", "."}, {";", ","}, {"\t", "."}}));
  const std::string file =
      replaced(replaced(replaced(text, "~", delimiter), "^", decimal), "$", "\n");
  INFO(file);
  const auto read = csv_of(file);
  CHECK((read.bad.empty() ? "" : read.bad[0].problem).empty());
  CHECK((read.rows == kSales));
}

TEST_CASE("columns come in any order and may be renamed or absent or unnamed") {
  const Sale sale{"a", 1, 2, kDay, {}, {}};
  CHECK(
      (csv_of("at,x,cost,units,shop\n2025-03-14,\"?,\",2,1,a", {.names = {{"unit_price", "cost"}}})
           .rows == std::vector{sale}));
  CHECK((csv_of("a;1;2;2025-03-14;;\r", {.header = false}).rows == std::vector{sale}));
  CHECK((csv_of("shop,units,unit_price,at\ra,1,2,03/14/25\r", {.time_format = "%m/%d/%y"}).rows ==
         std::vector{sale}));
  CHECK((csv_of("shop,units,unit_price,at\na,1,2,1741910400", {.time_format = "unix"}).rows ==
         std::vector{sale}));
  CHECK(csv_of("").rows.empty());
  CHECK_THAT(error_of([] { csv_of("a;1;2,5;2,5;,;x,,", {.header = false}); }),
             says("more than one delimiter fits"));
}

TEST_CASE("a bad or ambiguous value names its line and column and text") {
  const auto [row, column, problem] = GENERATE(table<std::string, std::string, std::string>({
      {"a;1;2;03/04/2025", "at", "'03/04/2025' is ambiguous: set the option time_format"},
      {"a;1;1.234;2025-03-14", "unit_price", "'1.234' is ambiguous: set the option decimal"},
      {"a;1x;2;2025-03-14", "units", "'1x' is not a number"},
      {"a;;2;2025-03-14", "units", "is empty"},
      {"a;9223372036854775808;2;2025-03-14", "units", "out of its field's range"},
      {"a;1;1e999;2025-03-14", "unit_price", "out of its field's range"},
      {"a;1;2;2025-02-30", "at", "does not exist"},
      {"a;1;2;2025-03-14 00:00:00.0001", "at", "more precise"},
      {"Zo\xEB;1;2;2025-03-14", "shop", "'Zo\\xEB' is not UTF-8"},
      {"\"a\"b;1;2;2025-03-14", "shop", "after its closing quote"},
      {"a;1;2", "", "has 3 cells, where 4 are expected"},
      {"a;1;2;2025-03-14;5", "", "has 5 cells"},
  }));
  const auto read =
      csv_of("shop;units;unit_price;at\n\"x\ny\";1;2;2025-03-14\n" + row + "\nz;1;2;2025-03-14\n");
  CHECK(read.rows.size() == 2);
  REQUIRE(read.bad.size() == 1);
  CHECK(std::tie(read.bad[0].line, read.bad[0].column, read.bad[0].text) ==
        std::tuple(4U, column, row));
  CHECK_THAT(read.bad[0].problem, says(problem));
}

TEST_CASE("a file that cannot be read as a table fails the dataflow with the cause") {
  const auto [text, message] = GENERATE(table<std::string, std::string>({
      {"shop,units,unit_price,at\na,one,2,2025-03-14\n",
       "in.csv:2: column 'units': 'one' is not a number"},
      {"shop,count,unit_price,at\n",
       "no header with the column 'units'; the nearest is 'shop,count"},
      {"shop,units,UNIT PRICE,unit-price,at\n", "more than one column for the field 'unit_price'"},
      {"shop,units,unit_price,at\n\"a,1,2,2025-03-14\n",
       "in.csv:2: a quote in this row never closes"},
      {"shop,units,unit_price,at\n" + std::string(300'000, 'a'),
       "in.csv:2: a row is longer than the limit of 1000"},
      {"\x1F\x8B\x08", "cut short"},
      {"\x28\xB5\x2F\xFD rubbish", "zstd file that cannot be read"},
  }));
  const Scratch scratch;
  const mr::TextFiles files({scratch.write("in.csv", text)},
                            {.part_bytes = 4096, .longest_bytes = 1000});
  const mr::Config config = group(GENERATE(1, 3));
  CHECK_THAT(error_of([&] {
               mr::collect(config,
                           [&](mr::Scope<>& scope) { return mr::read_csv<Sale>(scope, files); });
             }),
             says(message));
}

TEST_CASE("quotes and line breaks and bad rows come out the same wherever the parts are cut") {
  std::mt19937 random(7);
  std::string text = "A \"title\n\nshop,units,unit_price,at\n";
  std::vector<Sale> sales;
  std::vector<std::uint64_t> bad_lines;
  for (std::int64_t row = 0; row < 150; ++row) {
    std::string shop;
    for (std::size_t left = random() % (row == 70 ? 3000 : 12); left != 0; --left) {
      shop += "\",\n\" ,\na"[random() % 8];
    }
    const bool bare = row % 9 == 0;
    shop = bare ? "5\" nail" : shop;
    row % 13 == 0 ? bad_lines.push_back(1 + std::ranges::count(text, '\n'))
                  : sales.push_back({shop, row, 1, kDay, {}, {}});
    text += fmt::format("{},{}{},1,2025-03-14\n",
                        bare ? shop : '"' + replaced(shop, "\"", "\"\"") + '"', row,
                        row % 13 == 0 ? "?" : "");
  }
  std::sort(sales.begin(), sales.end());
  const auto [workers, processes, part_bytes] = GENERATE(table<std::size_t, std::size_t,
                                                               std::size_t>(
      {{1, 1, 9}, {2, 1, 1}, {3, 1, 7}, {3, 3, 35}, {2, 2, 700}, {kSanitized ? 10 : 64, 1, 50}}));
  const auto read = csv_of(text, {}, group(workers, processes), {.part_bytes = part_bytes});
  CHECK((read.rows == sales));
  std::vector<std::uint64_t> lines;
  std::ranges::transform(read.bad, std::back_inserter(lines), &mr::BadRow::line);
  CHECK(lines == bad_lines);
}

TEST_CASE("what is written is read again and may be compressed") {
  const std::string name = GENERATE("out.csv", "out.csv.gz", "out.json", "out.json.zst");
  const bool json = name.starts_with("out.json");
  std::vector<Sale> sales = kSales;
  for (std::int64_t i = 0; i < 4000; ++i) {
    sales.push_back({std::string(i == 5 ? 100'000 : i % 40, 'x'), i << 40, 1.0 / double(i + 1),
                     kDay + i * 1ms, i % 2 == 0, " a;"});
  }
  std::sort(sales.begin(), sales.end());
  const Scratch scratch;
  mr::execute(group(2), [&](mr::Worker& worker) {
    worker
        .dataflow("write",
                  [&](mr::Scope<>& scope) {
                    const auto all =
                        scope.from_range(worker.index() == 1 ? sales : std::vector<Sale>());
                    json ? mr::write_json(all, scratch.path(name))
                         : mr::write_csv(all, scratch.path(name),
                                         {.delimiter = ';', .decimal = ',', .crlf = true});
                  })
        .wait();
  });
  const mr::TextFiles files({scratch.path(name)}, {.part_bytes = 70'000});
  CHECK((run_checked<Sale>(group(3), [&](mr::Scope<>& scope) {
           return json ? mr::try_read_json<Sale>(scope, files)
                       : mr::try_read_csv<Sale>(scope, files);
         }).rows == sales));
  CHECK(files.bytes_read() == files.total_bytes());
}

TEST_CASE("on request written text cannot become a formula") {
  const Scratch scratch;
  mr::execute(group(1), [&](mr::Worker& worker) {
    worker
        .dataflow("write",
                  [&](mr::Scope<>& scope) {
                    const auto sales =
                        scope.from_range(std::vector<Sale>{{"=1+1", -3, 0.5, kDay, false, " @x"}});
                    mr::write_csv(sales, scratch.path("out"),
                                  {.names = {{"at", "when"}}, .guard_formulas = true});
                  })
        .wait();
  });
  CHECK(scratch.read("out") ==
        "shop,units,unit_price,when,paid,note\n\"'=1+1\",-3,0.5,2025-03-14T00:00:00.000Z,false,\"' "
        "@x\"\n");
}

TEST_CASE("rows of a live pipe come as they are written") {
  const Pipe pipe;
  const mr::StopSignal stop;
  pipe.write("shop,units,unit_price,at\na,0,1,2025-03-14\n\"b");
  std::vector<std::int64_t> units;
  const mr::TextFiles files({pipe.path(0)});
  mr::execute(group(2), [&](mr::Worker& worker) {
    worker
        .dataflow("live",
                  [&](mr::Scope<>& scope) {
                    mr::read_csv<Sale>(scope, files, {.live = mr::LiveOptions{.stop = stop}})
                        .inspect([&](auto sale) {
                          units.push_back(mr::get<&Sale::units>(sale));
                          units.size() == 1 ? pipe.write("\n\",1,1,2025-03-14\nunfinished,")
                                            : stop.request();
                        });
                  })
        .wait();
  });
  CHECK(units == std::vector<std::int64_t>{0, 1});
}

TEST_CASE("a stop ends a source whose pipe comes before a file in parts") {
  const Pipe pipe;
  const Scratch scratch;
  const mr::StopSignal stop;
  const std::string rows = "shop,units,unit_price,at\na,0,1,2025-03-14\n";
  pipe.write(rows);
  const mr::TextFiles files({pipe.path(0), scratch.write("more", rows + std::string(99, '\n'))},
                            {.part_bytes = 4});
  const auto all = mr::collect(group(2), [&](mr::Scope<>& scope) {
    return mr::read_csv<Sale>(scope, files, {.live = mr::LiveOptions{.stop = stop}})
        .inspect([&](auto) { stop.request(); });
  });
  CHECK(!all.empty());
}

TEST_CASE("a followed file is read across growth and both kinds of rotation") {
  const Scratch scratch;
  const mr::StopSignal stop;
  const bool as_lines = GENERATE(false, true);
  const std::string header = as_lines ? "" : "shop,units,unit_price,at\n";
  const auto row = [](char shop) { return shop + std::string(",1,1,2025-03-14\n"); };
  const auto append = [&](const std::string& name, const std::string& text) {
    std::ofstream(scratch.path(name), std::ios::app) << text;
  };
  const mr::TextFiles files({scratch.write("log", header + row('a'))});
  std::string seen;
  const auto next = [&](std::string_view text) {
    seen += text[0];
    if (text[0] == 'a') {
      append("log", row('b'));
    } else if (text[0] == 'b') {  // The writer has not yet moved on to the new file.
      std::filesystem::rename(scratch.path("log"), scratch.path("log.1"));
      scratch.write("log", "");
      append("log.1", row('c'));
    } else if (text[0] == 'c') {
      append("log.1", row('d'));
      append("log", header + row('e') + "half");
    } else if (text[0] == 'e') {  // Cut short, and at once longer than before.
      scratch.write("log", header + row('f') + row('g') + row('g'));
    } else if (seen.ends_with("gg")) {
      append("log", row('h'));
      stop.request();
    }
  };
  mr::execute(group(2), [&](mr::Worker& worker) {
    worker
        .dataflow("follow",
                  [&](mr::Scope<>& scope) {
                    const mr::LiveOptions live{.stop = stop, .follow = true};
                    const auto shop = [](auto sale) { return mr::get<&Sale::shop>(sale); };
                    as_lines
                        ? scope.read_live_lines(files, live).inspect(next)
                        : mr::read_csv<Sale>(scope, files, {.live = live}).map(shop).inspect(next);
                  })
        .wait();
  });
  CHECK(seen == "abcdefggh");
}

}  // namespace formats_test
