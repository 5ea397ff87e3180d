// Sources go on where a checkpoint has them, and sinks take back what it does not have.
#include "trial.hpp"

#ifdef WITH_FORMATS
#include <millrace/formats.hpp>
#endif

namespace checkpoint_tests::sources {

constexpr U64 kSeeds = 4;

/// Lets a source's records through a few at a time, so that it is often stopped half-way.
mr::Stream<std::string> slowly(const mr::Stream<std::string>& lines) {
  return lines.unary<std::string>("Slowly", [](auto& input, auto& output) {
    if (auto batch = input.next()) {
      output.at(*batch).give_batch(std::move(*batch));
    }
  });
}

/// Leaves one line for each remainder of the lines' hashes, which shows any that is lost or
/// doubled.
mr::Stream<std::string> digest(const mr::Stream<std::string>& lines) {
  return slowly(lines)
      .map([](std::string_view line) { return mr::hash(line); })
      .by_key([](U64 hash) { return hash % 101; })
      .reduce(std::identity{}, std::plus{})
      .map([](const auto& sum) { return fmt::format("{} {}", sum.first, sum.second); });
}

std::string padded(U64 number) { return fmt::format("{:.>200}", number); }

std::string numbered_lines(U64 count, std::string_view ending = "\n") {
  std::string text;
  for (U64 number = 0; number < count; ++number) {
    text.append(std::to_string(number)).append(number % 300, '.').append(ending);
  }
  return text;
}

TEST_CASE("a range goes on with any number of workers") {
  const U64 part = GENERATE(0, 100);
  const Folder folder;
  check_crashes(folder,
                writing(folder,
                        [=](mr::Scope<>& scope) {
                          return digest((part == 0 ? scope.range(5, U64{30'000})
                                                   : scope.range(5, U64{30'000}, part))
                                            .map(padded));
                        }),
                kSeeds);
}

TEST_CASE("a worker's own items go on with as many workers and no other number") {
  const Folder folder;
  const Program program = writing(folder, [](mr::Scope<>& scope) {
    const auto items = std::views::iota(U64{0}, U64{scope.index() == 0 ? 8000U : 0U});
    return digest(scope.from_range(items | std::views::transform(padded)));
  });
  check_crashes(folder, program, kSeeds, true);
  std::filesystem::remove_all(folder / "saved");
  mr::Simulation simulation = folder.simulation(1);
  simulation.memory_bytes = 64 << 10;
  simulation.crash_after_turns = 60;
  REQUIRE(!run_until_crash(simulation, program));
  CHECK_THAT(error_of([&] { mr::simulate(folder.simulation(2), program); }),
             says("\"Range\"") && says("needs --workers 1"));
}

TEST_CASE("lines go on with their numbers in large files and in small ones") {
  const std::string ending = GENERATE("\n", "\r\n", "\r");
  const Folder folder;
  folder.write("large", "\xEF\xBB\xBF" + numbered_lines(12'000, ending) + "last");
  folder.write("small", numbered_lines(600, ending));
  folder.write("empty", "");
  const mr::TextFiles files(
      {folder / "small", folder / "large", folder / "empty", folder / "small"},
      {.part_bytes = 100'000});
  check_crashes(folder,
                writing(folder,
                        [&](mr::Scope<>& scope) {
                          return digest(scope.parse_lines<std::string>(
                              files, [](const mr::Line& line, auto& out) {
                                out.give(fmt::format("{} {} {} {}", line.file(), line.number(),
                                                     line.first(), line.text()));
                              }));
                        }),
                2);
}

TEST_CASE("a capture that is replayed into another goes on") {
  const Folder folder;
  mr::simulate({.workers = 3}, [&](mr::Worker& worker) {
    auto flow = worker.dataflow("record", [&](mr::Scope<>& scope) {
      scope.range(0, U64{12'000}, 50)
          .watermark(std::identity{}, 0)
          .on_time.map(padded)
          .capture(folder / "first");
    });
  });
  const auto timed = [](const mr::Stream<std::string>& lines) {
    return digest(
        mr::kit::inlined<std::string>(lines, "Timed", [](mr::Epoch time, auto all, auto& out) {
          for (const std::string_view line : all) {
            out.give(fmt::format("{} {}", time, line));
          }
        }).delay([](mr::Epoch) { return mr::Epoch{1} << 40; }));
  };
  const Program copy = writing(folder, [&](mr::Scope<>& scope) {
    // Each trial starts afresh.
    if (mr::detail::list_checkpoints(folder.dataflow()).empty() &&
        mr::detail::is_saved(mr::detail::Access::core(scope))) {
      std::filesystem::remove_all(folder / "second");
    }
    const auto lines = scope.replay<std::string>(folder / "first");
    lines.capture(folder / "second");
    return timed(lines);
  });
  check_crashes(folder, copy, kSeeds);
  const Lines expected = folder.sorted_lines("out");
  mr::simulate({.workers = 2}, writing(folder, [&](mr::Scope<>& scope) {
                 return timed(scope.replay<std::string>(folder / "second"));
               }));
  CHECK(folder.sorted_lines("out") == expected);
}

TEST_CASE("an input that is in the middle of a time drops what it has sent of it") {
  const Folder folder;
  const Program program = [&](mr::Worker& worker) {
    mr::Input<std::string> input;
    auto flow = worker.dataflow(
        "test", [&](mr::Scope<>& scope) { digest(scope.from(input)).write_lines(folder / "out"); });
    const bool open = input.resume().has_value();
    for (U64 number = 0; open && worker.index() == 0 && number < 1500; ++number) {
      input.send(padded(number));
      if (number % 37 == worker.peers()) {
        worker.run_until([] { return false; }, worker.fabric().now() + 50ms);
      }
    }
  };
  check_crashes(folder, program, kSeeds, true);
}

#ifdef WITH_FORMATS

struct Row {
  U64 number;
  std::string text;
};

TEST_CASE("CSV and JSON Lines go on also inside quotes and compressed files") {
  const std::string name = GENERATE("rows.csv", "rows.csv.gz", "rows.jsonl", "rows.jsonl.zst");
  const bool csv = name.find("csv") != std::string::npos;
  const Folder folder;
  mr::simulate({.workers = 1}, [&](mr::Worker& worker) {
    auto flow = worker.dataflow("write", [&](mr::Scope<>& scope) {
      const auto rows = scope.range(0, U64{14'000}).map([](U64 number) {
        return Row{number,
                   std::string(number % 200, ',') + "\"\n" + std::string(number % 100, '.')};
      });
      csv ? mr::write_csv(rows, folder / name) : mr::write_json(rows, folder / name);
    });
  });
  const std::string plain = csv ? "small.csv" : "small.jsonl";
  folder.write(plain, csv ? "number,text\n1,a\nbad,b\n"
                          : "{\"number\":1,\"text\":\"a\"}\n{\"number\":[]}\n");
  if (name.size() <= 10 && !name.ends_with("gz")) {
    std::ofstream(folder / name, std::ios::app) << "bad\n";
  }
  const mr::TextFiles files({folder / plain, folder / name, folder / plain},
                            {.part_bytes = 150'000});
  check_crashes(folder,
                writing(folder,
                        [&](mr::Scope<>& scope) {
                          const auto [rows, bad] = csv ? mr::try_read_csv<Row>(scope, files)
                                                       : mr::try_read_json<Row>(scope, files);
                          const auto lines = rows.map([](mr::View<Row> row) {
                            return fmt::format("{} {}", mr::get<&Row::number>(row),
                                               mr::get<&Row::text>(row));
                          });
                          return digest(lines).concat(bad.map([](const auto& row) {
                            return fmt::format("bad line {}", mr::get<&mr::BadRow::line>(row));
                          }));
                        }),
                2);
}

#endif

}  // namespace checkpoint_tests::sources
