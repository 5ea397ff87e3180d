// What cannot be saved, and what cannot go on from a checkpoint.
#include "trial.hpp"

#include <deque>

namespace checkpoint_tests::refusals {

namespace fs = std::filesystem;

TEST_CASE("another dataflow is refused with the first difference") {
  const Folder folder;
  const auto windows = [](U64 size, auto value) {
    return [=](const mr::Stream<U64>& numbers) {
      return numbers.by_key().tumbling(size).reduce(value, std::plus{}).map([](const auto& sum) {
        return std::to_string(sum.value);
      });
    };
  };
  const auto real = [](U64 number) { return static_cast<double>(number); };
  crash_half_way(folder, feeding(folder, 300, 5, windows(10, std::identity{})));
  const std::string before = contents(folder / "out");
  const auto resume = [&](auto build) {
    return error_of([&] { mr::simulate(folder.simulation(2), feeding(folder, 300, 5, build)); });
  };
  CHECK_THAT(resume(totals),
             says("as operator 2 it has \"WindowReducePartial\"") && says("this program has"));
  CHECK_THAT(resume(windows(10, real)), says("\"WindowReduce\"") && says("u64}") && says("f64}"));
  CHECK_THAT(resume(windows(20, std::identity{})), says("size 10") && says("size 20"));
  CHECK(contents(folder / "out") == before);
  CHECK(resume(windows(10, std::identity{})).empty());
}

TEST_CASE("a file that has changed since its checkpoint is said to be so") {
  const Folder folder;
  folder.write("in", "one\ntwo\n");
  const auto run = [&] {
    const mr::TextFiles files({folder / "in"});
    return error_of([&] {
      mr::simulate(folder.simulation(2),
                   writing(folder, [&](mr::Scope<>& scope) { return scope.read_lines(files); }));
    });
  };
  CHECK(run().empty());
  CHECK(run().empty());
  CHECK(contents(folder / "out") == "one\ntwo\n");
  const auto modified = fs::last_write_time(folder / "in");
  folder.write("in", "one\ntwo\nthree\n");
  CHECK_THAT(run(), says("in has changed since: it had 8 bytes, and has 14"));
  folder.write("in", "one\nTWO\n");
  fs::last_write_time(folder / "in", modified);
  CHECK_THAT(run(), says("in has changed since"));
}

TEST_CASE("what cannot be saved is refused by name when the graph is built") {
  const Folder folder;
  const auto refusal = [&](const std::function<void(mr::Scope<>&)>& build) {
    return error_of([&] {
      mr::simulate(folder.simulation(2), [&](mr::Worker& worker) {
        auto flow = worker.dataflow("refused", build);
        throw mr::Error("it was built");
      });
    });
  };
  const auto numbers = [](mr::Scope<>& scope) { return scope.range(0, U64{9}); };
  CHECK_THAT(refusal([&](auto& scope) {
               numbers(scope).sink("Tally", [count = 0](auto& /*input*/) mutable { ++count; });
             }),
             says("\"Tally\" (refusals_test.cpp:") && says("mutable"));
  CHECK_THAT(refusal([](mr::Scope<>& scope) {
               scope.source<U64>("Sensor", [](auto& capability, auto&) { capability.drop(); });
             }),
             says("\"Sensor\"") && says("where to go on from"));
  CHECK_THAT(refusal([&](auto& scope) {
               numbers(scope).by_key().template state_machine<std::unique_ptr<int>, U64>(
                   [](auto&, U64) {});
             }),
             says("\"StateMachine\"") && says("unique_ptr"));
  CHECK_THAT(refusal([](auto& scope) { scope.read_lines(mr::TextFiles({"/dev/zero"})); }),
             says("/dev/zero is a pipe or the like"));
  CHECK_THAT(refusal([&](auto& scope) { totals(numbers(scope)).write_lines("-"); }),
             says("standard output cannot be taken back"));
  mr::Capture memory;
  CHECK_THAT(refusal([&](auto& scope) { numbers(scope).capture(memory); }), says("in memory"));
  CHECK_THAT(error_of([&] {
               mr::simulate(folder.simulation(1), [](mr::Worker& worker) {
                 mr::Input<U64> input;
                 auto flow = worker.dataflow("unasked", [&](auto& scope) { scope.from(input); });
                 input.send(1);
               });
             }),
             says("Call resume()"));
}

struct Bits {
  unsigned seen : 1;
  unsigned count : 31;
};
struct [[gnu::packed]] Packed {
  char tag;
  U64 sum;
};
struct Either {
  bool whole;
  union {
    int number;
    float real;
  };
};
struct Fixed {
  const U64 id = 0;
  std::string text;
};
struct Recent : std::deque<U64> {
  U64 total = 0;
};

TEST_CASE(
    "state that would not come back whole works without checkpoints and is refused with them") {
  const Folder folder;
  const auto check = [&](const char* name, const std::function<void(mr::Stream<U64>)>& build) {
    const Program program = [&](mr::Worker& worker) {
      auto flow = worker.dataflow("test", [&](auto& scope) { build(scope.range(0, U64{9})); });
    };
    mr::simulate({}, program);
    CHECK_THAT(error_of([&] { mr::simulate(folder.simulation(2), program); }),
               says("cannot be part of a checkpoint") && says(name));
  };
  const auto machine = []<class State>(State) {
    return [](const mr::Stream<U64>& numbers) {
      numbers.by_key().state_machine<State, U64>([](auto&, U64) {});
    };
  };
  check("Bits", machine(Bits{}));
  check("Either", machine(Either{}));
  check("Recent", machine(Recent{}));
  check("Fixed", [](const auto& numbers) {
    mr::OperatorBuilder builder(numbers.scope(), "Keep");
    builder.build([&kept = builder.template state<std::vector<Fixed>>("kept")] { kept.clear(); });
  });
  check("\"Map\" (refusals_test.cpp:", [](const auto& numbers) {
    numbers.map([count = U64{0}](U64) mutable { return ++count; });
  });
  check("\"Number\"", [](const auto& numbers) {
    mr::kit::inlined<U64>(numbers, "Number", [count = U64{0}](mr::Epoch, auto, auto& out) mutable {
      out.give(++count);
    });
  });
  mr::simulate({}, [&](mr::Worker& worker) {  // Only g++ cannot refer to its fields.
    auto flow =
        worker.dataflow("test", [&](auto& scope) { machine(Packed{})(scope.range(0, U64{9})); });
  });
}

TEST_CASE("collected records come back once and those of a broadcast only to as many workers") {
  const Folder folder;
  const bool broadcasts = GENERATE(false, true);
  const auto sizes = [&](std::size_t workers) {
    return mr::simulate(folder.simulation(workers), [&](mr::Worker& worker) {
      std::vector<U64> all;
      worker
          .dataflow("test",
                    [&](mr::Scope<>& scope) {
                      const auto numbers = scope.range(0, U64{100});
                      const auto own = broadcasts ? numbers.broadcast() : numbers.gather();
                      own.map([](U64 number) { return number + 1; }).collect(all);
                      own.collect(all);
                    })
          .wait();
      return all.size();
    });
  };
  const std::vector<std::size_t> expected{200, broadcasts ? 200U : 0U};
  CHECK(sizes(2) == expected);
  CHECK(sizes(2) == expected);
  if (broadcasts) {
    CHECK_THAT(error_of([&] { sizes(1); }), says("needs --workers 2"));
  } else {
    CHECK(sizes(1)[0] == 200);
  }
}

TEST_CASE("state that belongs to a worker cannot move to another number of them") {
  const Folder folder;
  const Program program = feeding(folder, 300, 5, [](const mr::Stream<U64>& numbers) {
    mr::OperatorBuilder builder(numbers.scope(), "Hoard");
    builder.build([&input = builder.input(numbers), &all = builder.state<std::vector<U64>>("all")] {
      for (const auto& batch : input) {
        all.insert(all.end(), batch.begin(), batch.end());
      }
    });
    return totals(numbers);
  });
  crash_half_way(folder, program);
  CHECK_THAT(error_of([&] { mr::simulate(folder.simulation(3), program); }),
             says("\"all\" of \"Hoard\"") && says("--workers 2"));
}

}  // namespace checkpoint_tests::refusals
