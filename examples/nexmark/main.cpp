// Runs NEXMark's queries over generated auction events, or over files of them. Queries 3, 5 and 8
// over generated events are also checked against a plain sequential computation.
#include "files.hpp"
#include "queries.hpp"

#include <iostream>
#include <numeric>
#include <unordered_map>

namespace nexmark {
namespace {

constexpr std::string_view kUsage =
    "usage: nexmark [runtime flags] [--query N|all] [--events N | --input FOLDER] [--print]\n\n"
    "  --query N|all          run query N, from 0 to 22, or all (default: 3, 5 and 8)\n"
    "  --events N             events to generate, at most 1000000000 (default: 1000000)\n"
    "  --mix NAME             usual, as in the public suite, or disordered (the default)\n"
    "  --input FOLDER         read person.csv, auction.csv and bid.csv instead\n"
    "  --write FOLDER         write the generated events as those files, and run no query\n"
    "  --output FOLDER        where query 10 writes (default: nexmark-bids)\n"
    "  --print                write the final results, with tabs between their fields\n";

constexpr std::uint64_t kLastQuery = 22;

Updates<std::string> once(const Lines& lines) {
  return lines.map([](std::string_view line) { return std::pair(line, mr::Diff{1}); });
}

Updates<std::string> build(std::uint64_t query, const Events& events, const std::string& output) {
  switch (query) {
      // clang-format off
    case 0: return once(q0(events));
    case 1: return once(q1(events));
    case 2: return once(q2(events));
    case 3: return once(q3(events).map(row));
    case 4: return as_lines(q4(events));
    case 5: return once(q5(events).map(row));
    case 6: return once(q6(events));
    case 7: return once(q7(events).map(row));
    case 8: return once(q8(events).map(row));
    case 9: return as_lines(q9(events));
    case 10: return once(q10(events, output));
    case 11: return once(q11(events));
    case 12: return once(q12(events));
    case 13: return once(q13(events));
    case 14: return once(q14(events));
    case 15: return q15(events);
    case 16: return q16(events);
    case 17: return as_lines(q17(events));
    case 18: return as_lines(q18(events));
    case 19: return as_lines(q19(events));
    case 20: return once(q20(events));
    case 21: return once(q21(events));
    default: return once(q22(events));
      // clang-format on
  }
}

/// The lines that are left when the input ends, with their numbers of copies. Unless it is to
/// `keep` them, one empty line stands for all.
Updates<std::string> final_results(const Updates<std::string>& updates, bool keep) {
  using Update = mr::Update<std::string>;
  using Copies = mr::kit::Table<std::string, mr::Diff, mr::kit::Erase::allowed>;
  static constexpr mr::Epoch kEnd = ~mr::Epoch{0};
  const auto line_of = [](const auto& update) { return update.first; };
  if (!keep) {
    return updates.map([](const auto& update) { return update.second; })
        .delay([](mr::Epoch) { return kEnd; })
        .by_key([](mr::Diff) { return std::string_view(); })
        .reduce(std::identity{}, std::plus{});
  }
  const auto own = updates.exchange_by(line_of);
  mr::OperatorBuilder builder(updates.scope(), "FinalResults");
  auto& input = builder.input(own);
  auto output = builder.output<Update>();
  auto& open = builder.state_by_key<mr::Notifications<mr::Epoch, Copies>>("lines");
  builder.build([&input, &port = output.port, &open] {
    for (auto& batch : input) {
      Copies& copies = open.request(port.retain(batch, kEnd));
      for (const auto& [line, diff] : batch) {
        const auto [count, index, fresh] = copies.add(line);
        count = (fresh ? 0 : count) + diff;
        if (count == 0) {
          copies.erase(index);
        }
      }
    }
    open.for_each_complete(input, [&](const auto& capability, const Copies& copies) {
      copies.for_each(
          [&](std::uint32_t i) { port.at(capability).give(copies.key(i), copies.value(i)); });
    });
  });
  return output.stream;
}

struct Job {
  explicit Job(mr::Config given) : config(std::move(given)) {
    if (!config.arguments.empty()) {
      throw mr::UsageError("unexpected argument " + config.arguments[0] + ": see --help");
    }
    const std::string name = text("--mix", "disordered");
    if (name != "usual" && name != "disordered") {
      throw mr::UsageError("--mix must be usual or disordered");
    }
    mix = name == "usual" ? kUsual : kDisordered;
    events = config.number("--events", 0, 1'000'000'000).value_or(1'000'000);
    if (config.flags.contains("--input")) {
      for (const char* flag : {"--events", "--mix", "--write"}) {
        if (config.flags.contains(flag)) {
          throw mr::UsageError(flag + std::string(" is for generated events, and not for --input"));
        }
      }
      files.emplace(text("--input"));
    }
  }

  [[nodiscard]] std::string text(const char* flag, const char* otherwise = "") const {
    return config.flags.contains(flag) ? config.flags.at(flag) : otherwise;
  }

  [[nodiscard]] std::vector<std::uint64_t> queries() const {
    if (text("--query") == "all") {
      std::vector<std::uint64_t> all(kLastQuery + 1);
      std::iota(all.begin(), all.end(), 0);
      return all;
    }
    const auto only = config.number("--query", 0, kLastQuery);
    return only ? std::vector{*only} : std::vector<std::uint64_t>{3, 5, 8};
  }

  /// Returns the number of final results. With `keep`, it also gives them to `rows`, sorted.
  mr::Diff run(std::uint64_t query, bool keep, std::vector<std::string>& rows) const {
    const auto results = mr::collect(config, [&](mr::Scope<>& scope) {
      const Events all = files ? files->read(scope) : generate(scope, mix, events);
      return final_results(build(query, all, text("--output", "nexmark-bids")), keep);
    });
    mr::Diff all = 0;
    for (const auto& [line, copies] : results) {
      all += copies;
      rows.insert(rows.end(), keep ? copies : 0, line);
    }
    std::ranges::sort(rows);
    return all;
  }

  [[nodiscard]] bool run_and_check(std::uint64_t query) const {
    const bool print = config.flags.contains("--print");
    const bool check = !files && (query == 3 || query == 5 || query == 8);
    std::vector<std::string> rows;
    const mr::Diff count = run(query, print || check, rows);
    for (std::size_t i = 0; print && i < rows.size(); ++i) {
      std::cout << rows[i] << '\n';
    }
    std::vector<std::string> expected =
        check ? run_sequential(query, mix, events) : decltype(rows)();
    std::ranges::sort(expected);
    const bool right = !check || rows == expected;
    (print ? std::cerr : std::cout) << "query " << query << ": " << count << " results"
                                    << (!check  ? ""
                                        : right ? ", equal to the sequential computation"
                                                : ", DIFFERENT from the sequential computation")
                                    << '\n';
    return right;
  }

  void write() const {
    mr::execute(config, [&](mr::Worker& worker) {
      worker
          .dataflow("events",
                    [&](mr::Scope<>& scope) {
                      write_events(generate(scope, mix, events), text("--write"));
                    })
          .wait();
    });
  }

  mr::Config config;
  Mix mix{};
  std::uint64_t events = 0;
  std::optional<EventFiles> files;
};

}  // namespace
}  // namespace nexmark

int main(int argc, char** argv) try {
  const nexmark::Job job(millrace::Config::from_args(argc, argv, nexmark::kUsage));
  if (job.config.flags.contains("--write")) {
    job.write();
    return 0;
  }
  bool right = true;
  for (const std::uint64_t query : job.queries()) {
    right &= job.run_and_check(query);
  }
  if (!std::cout.flush()) {
    throw millrace::Error("cannot write the results");
  }
  return right ? 0 : 1;
} catch (const millrace::Error& error) {
  std::cerr << "nexmark: " << error.what() << '\n';
  return dynamic_cast<const millrace::UsageError*>(&error) != nullptr ? 2 : 1;
}
