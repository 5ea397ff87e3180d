#include "support/groups.hpp"

#include <map>
#include <set>

namespace config_test {
using namespace support;
using namespace std::chrono_literals;

constexpr std::string_view kUsage = R"(usage: program [--top N] FILE...
  --top N    how many
  --quiet    no progress
  -v)";

mr::Config parse(std::vector<const char*> words) {
  words.insert(words.begin(), "program");
  return mr::Config::from_args(static_cast<int>(words.size()), words.data(), kUsage);
}

TEST_CASE("runtime flags are taken and the rest is left to the program") {
  const mr::Config config =
      parse({"--top", "3", "--workers=4", "--processes", "2", "--memory", "2MiB", "--spin", "3ms",
             "-", "--quiet", "-5", "-v", "--", "--workers"});
  CHECK(config.workers == 4);
  CHECK(config.processes == 2);
  CHECK(config.memory_bytes == 2 << 20);
  CHECK(config.spin == 3ms);
  CHECK(config.arguments == std::vector<std::string>{"-", "-5", "--workers"});
  CHECK(config.flags == decltype(config.flags){{"--top", "3"}, {"--quiet", ""}, {"-v", ""}});
  CHECK(config.number("--top") == 3);
  CHECK(parse({"--top=1", "--top=2"}).number("--top") == 2);
  CHECK(!parse({}).number("--top"));
}

TEST_CASE("a bad runtime flag is named") {
  CHECK_THROWS_WITH(parse({"--workers", "0"}),
                    says("--workers needs a whole number from 1 to 1024"));
  CHECK_THROWS_WITH(parse({"--workers", "-1"}), says("'-1'"));
  CHECK_THROWS_WITH(parse({"--processes"}), says("--processes needs a value"));
  CHECK_THROWS_WITH(parse({"--memory", "99999999999T"}), says("--memory needs a size"));
  CHECK_THROWS_WITH(parse({"--spin", "5"}), says("--spin needs a time"));
}

TEST_CASE("a mistyped flag is refused and never becomes an argument") {
  CHECK_THROWS_WITH(parse({"--wrokers", "2"}), says("unknown flag --wrokers"));
  CHECK_THROWS_WITH(parse({"--to=2"}), says("unknown flag --to:"));
  CHECK_THROWS_WITH(parse({"-w", "2"}), says("unknown flag -w"));
  CHECK_THROWS_WITH(parse({"--quiet=1"}), says("--quiet takes no value"));
  CHECK_THROWS_WITH(parse({"--top"}), says("--top needs a value"));
  CHECK_THROWS_WITH(parse({"--top", "9"}).number("--top", 1, 8), says("from 1 to 8, not '9'"));
  CHECK_THROWS_AS(parse({"--bind", "tightly"}), mr::UsageError);
}

TEST_CASE("results of any standard shape come back from processes") {
  using Result = std::tuple<std::map<std::string, std::vector<int>>, std::set<char>,
                            std::optional<std::string>, std::variant<int, std::string>>;
  const auto make = [](std::size_t index) {
    return Result({{"key", {1, 2}}}, {'a', 'b'}, std::string(index * 100'000, 'x'), "text");
  };
  CHECK(mr::execute(group(3, 2), [&](mr::Worker& w) { return make(w.index()); }) ==
        std::vector{make(0), make(1), make(2)});
  CHECK_THROWS_WITH(mr::execute(group(2, 2), [](mr::Worker&) { return std::make_unique<int>(); }),
                    says("cannot return") && says("unique_ptr"));
}

TEST_CASE("misuse of inputs and streams and probes says what to do") {
  mr::LocalFabric fabric;
  mr::Worker worker(fabric);
  const auto build = [&](mr::FunctionRef<void(mr::Scope<>&)> graph) {
    return error_of([&] { auto flow = worker.dataflow("misuse", graph); });
  };
  mr::Input<U64> input;
  std::optional<mr::Stream<U64>> kept;
  CHECK_THROWS_WITH(input.send(1), says("pass it to scope.from"));
  CHECK_THROWS_WITH(worker.run_until(mr::Probe<>()), says("watches no stream"));
  CHECK(build([&](mr::Scope<>& scope) { kept = scope.from(input); }).empty());
  CHECK_THROWS_WITH(input.send(1), says("is closed"));
  CHECK_THROWS_WITH(kept->gather(), says("only inside the function that builds"));
  CHECK_THAT(build([](mr::Scope<>& scope) { scope.feedback<U64>(1); }), says("never connected"));
  CHECK_THAT(build([](mr::Scope<>& scope) { const mr::OperatorBuilder builder(scope, "Half"); }),
             says("has no logic"));
  CHECK_THAT(build([](mr::Scope<>& scope) {
               const auto outside = scope.concat<U64>({});
               scope.region("inside", [&](auto& inner) { inner.enter(outside).concat(outside); });
             }),
             says("with enter or leave"));
}

}  // namespace config_test
