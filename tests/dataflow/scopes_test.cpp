#include "support/groups.hpp"
#include "support/memory.hpp"

namespace scopes_test {

/// Sets of bits, ordered by inclusion: a partial order that is no product.
struct Bits {
  std::uint8_t set = 0;
  auto operator<=>(const Bits&) const = default;
};

}  // namespace scopes_test

template <>
struct millrace::TimestampTraits<scopes_test::Bits> {
  using Summary = scopes_test::Bits;
  static Summary minimum() { return {}; }
  static bool less_equal(Summary a, Summary b) { return (a.set & ~b.set) == 0; }
  static std::optional<Summary> results_in(Summary path, Summary time) {
    return Summary{static_cast<std::uint8_t>(time.set | path.set)};
  }
};

namespace scopes_test {
using namespace support;
using namespace std::chrono_literals;
using Inner = mr::Product<U64, std::uint32_t>;

/// Counts each number down to zero, one step per round, and returns all steps.
template <class Time>
mr::Stream<U64, Time> count_down(const mr::Stream<U64, Time>& start) {
  const auto outer = start.scope();
  return outer.nested("count down", [&](auto& inner) {
    const auto back = inner.template feedback<U64>({{}, 1});
    const auto all = inner.enter(start).concat(back.stream()).exchange(kItself);
    back.connect(all.filter([](U64 n) { return n > 0; }).map([](U64 n) { return n - 1; }));
    return all.leave(outer);
  });
}

TEST_CASE("a region in a region wired from entry to exit completes every epoch") {
  const auto seen = mr::execute(each_group(), [](mr::Worker& worker) {
    U64 count = 0;
    mr::Input<U64> input;
    mr::Probe<> probe;
    auto flow = worker.dataflow("regions", [&](mr::Scope<>& scope) {
      const auto numbers = scope.from(input);
      scope
          .region("outer",
                  [&](auto& outer) {
                    const auto entered = outer.enter(numbers);
                    return outer
                        .region("inner",
                                [&](auto& inner) { return inner.enter(entered).leave(outer); })
                        .leave(scope);
                  })
          .inspect([&](U64) { ++count; })
          .probe(probe);
    });
    for (U64 time = 1; time <= 10; ++time) {
      input.send(time);
      input.advance_to(time);
      worker.run_until(probe, time);
      expect(count == time);
    }
    return count;
  });
  CHECK(seen[0] == 10);
}

TEST_CASE("an inner frontier starts at the minimum and never moves back") {
  const auto histories = mr::execute(each_group(), [](mr::Worker& worker) {
    std::vector<Inner> history;
    mr::Input<U64> input;
    auto flow = worker.dataflow("inner", [&](mr::Scope<>& scope) {
      const auto numbers = scope.from(input);
      scope.nested("watch", [&](auto& inner) {
        inner.enter(numbers).sink("Watch", [&](auto& in) {
          if (!in.frontier().empty()) {
            history.push_back(in.frontier()[0]);
          }
        });
      });
    });
    for (U64 time = 1; time < 20; ++time) {
      worker.step();
      input.advance_to(time);
    }
    flow.wait();
    return history;
  });
  for (const auto& history : histories) {
    CHECK(history.at(0) == Inner{0, 0});
    CHECK(std::is_sorted(history.begin(), history.end()));
  }
}

TEST_CASE("notifications come in order although a handler asks for an earlier one") {
  const auto orders = mr::execute(each_group(), [](mr::Worker& worker) {
    std::vector<U64> order;
    mr::Input<U64> input;
    auto flow = worker.dataflow("order", [&](mr::Scope<>& scope) {
      scope.from(input).unary<U64>(
          "Ask", [&, waiting = mr::Notifications<>()](auto& in, auto& out) mutable {
            for (auto& batch : in) {
              for (const U64 time : {3, 0, 2}) {
                waiting.request(out.retain(batch, time));
              }
            }
            waiting.for_each_complete(in, [&](auto& capability) {
              order.push_back(capability.time());
              if (capability.time() == 0) {
                waiting.request(capability.delayed(1));
              }
            });
          });
    });
    input.send(0);
    input.advance_to(4);
    flow.wait();
    return order;
  });
  CHECK(orders.back() == std::vector<U64>{0, 1, 2, 3});
}

TEST_CASE("a declared delay refuses earlier times and moves the frontier") {
  const auto refusals = mr::execute(each_group(), [](mr::Worker& worker) {
    std::string refusal;
    U64 granted = 0;
    mr::Input<U64> input;
    mr::Probe<> probe;
    auto flow = worker.dataflow("delay", [&](mr::Scope<>& scope) {
      const auto numbers = scope.from(input);
      mr::OperatorBuilder builder(scope, "Delay");
      auto& in = builder.input(numbers);
      auto out = builder.output<U64>();
      builder.connect(in, out.port, 5);
      out.stream.probe(probe);
      builder.build([&, &port = out.port] {
        for (auto& batch : in) {
          refusal = error_of([&] { static_cast<void>(port.retain(batch, 14)); });
          granted = port.retain(batch, 15).time();
        }
      });
    });
    input.advance_to(10);
    input.send(0);
    worker.run_until(probe, 15);
    expect(granted == 15);
    return refusal;
  });
  CHECK_THAT(refusals[0], says("asked for time 14") && says("nothing before 15"));
}

TEST_CASE("a record that always goes round an 8-bit loop is seen 256 times") {
  const auto program = [](auto order, mr::Worker& worker) {
    U64 seen = 0;
    mr::Input<U64> input;
    auto flow = worker.dataflow("overflow", [&](mr::Scope<>& scope) {
      const auto start = scope.from(input);
      order(scope, [&](auto& inner) {
        const auto back = inner.template feedback<U64>({0, 1});
        back.connect(inner.enter(start)
                         .concat(back.stream())
                         .map([&](U64 n) { return ++seen, n + 1; })
                         .exchange(kItself));
      });
    });
    if (worker.index() == 0) {
      input.send(0);
    }
    flow.wait();
    return seen;
  };
  const mr::Config config = each_group();
  const auto product = [](mr::Scope<>& scope, auto build) {
    scope.nested<std::uint8_t>("loop", build);
  };
  const auto lexicographic = [](mr::Scope<>& scope, auto build) {
    scope.nested<std::uint8_t, mr::Lexicographic>("loop", build);
  };
  CHECK(sum(mr::execute(config, [&](mr::Worker& w) { return program(product, w); })) == 256);
  CHECK(sum(mr::execute(config, [&](mr::Worker& w) { return program(lexicographic, w); })) == 256);
}

TEST_CASE("a cycle that never advances time is refused unless it is declared no path") {
  const mr::Config config = each_group();
  const auto run = [&](bool cut) {
    return mr::execute(config, [cut](mr::Worker& worker) {
      U64 returned = 0;
      mr::Input<U64> input;
      auto flow = worker.dataflow("cycle", [&](mr::Scope<>& scope) {
        const auto back = scope.feedback<U64>(0);
        const auto numbers = scope.from(input);
        mr::OperatorBuilder builder(scope, "Spin");
        auto& fresh = builder.input(numbers);
        auto& again = builder.input(back.stream());
        auto out = builder.output<U64>();
        if (cut) {
          builder.connect(again, out.port, std::nullopt);
        }
        builder.build([&, &port = out.port] {
          for (auto& batch : fresh) {
            port.at(batch).give_batch(batch);
          }
          for (auto& batch : again) {
            returned += batch.size();
          }
        });
        back.connect(out.stream);
      });
      input.send(1);
      flow.wait();
      return returned;
    });
  };
  CHECK_THROWS_WITH(run(false),
                    says("never advances time") && says("\"Feedback\"") && says("\"Spin\""));
  CHECK(sum(run(true)) == config.workers);
}

TEST_CASE("what an inner loop adds does not count for the cycle around it") {
  const auto program = [](mr::Worker& worker) {
    auto flow = worker.dataflow("outer cycle", [](mr::Scope<>& scope) {
      const auto outer = scope.feedback<U64>(0);
      outer.connect(scope.nested("inner", [&](auto& inner) {
        const auto step = inner.template feedback<U64>({0, 1});
        step.connect(inner.enter(outer.stream()));
        return step.stream().leave(scope);
      }));
    });
  };
  CHECK_THROWS_WITH(mr::execute(group(1), program), says("never advances time"));
}

TEST_CASE("several epochs share nested loops and none completes early") {
  const mr::Config config = each_group();
  const auto counts = mr::execute(config, [](mr::Worker& worker) {
    std::vector<U64> reported;
    mr::Input<U64> input;
    auto flow = worker.dataflow("nested", [&](mr::Scope<>& scope) {
      const auto start = count_down(scope.from(input));
      scope
          .nested("middle",
                  [&](auto& middle) { return count_down(middle.enter(start)).leave(scope); })
          .gather()
          .sink("Count", [&, counted = mr::Notifications<U64, U64>()](auto& in) mutable {
            for (auto& batch : in) {
              counted.request(batch.time()) += batch.size();
            }
            counted.for_each_complete(in, [&](auto&, U64 count) { reported.push_back(count); });
          });
    });
    for (U64 time = 0; time < 3; input.advance_to(++time)) {
      input.send(9 - time);
    }
    flow.wait();
    return reported;
  });
  CHECK(counts[0] ==
        std::vector<U64>{55 * config.workers, 45 * config.workers, 36 * config.workers});
}

TEST_CASE("signed and duration and partially ordered times of one's own are tracked") {
  mr::LocalFabric fabric;
  mr::Worker worker(fabric);
  const auto follow = [&]<class Time>(Time early, Time late) {
    mr::Input<U64, Time> input;
    mr::Probe<Time> probe;
    auto flow =
        worker.dataflow<Time>("times", [&](auto& scope) { scope.from(input).probe(probe); });
    input.advance_to(late);
    worker.run_until(probe, late);
    CHECK((probe.complete(early) && !probe.complete(late)));
    CHECK_THROWS_WITH(input.advance_to(early), says("only moves forward"));
  };
  follow(std::int16_t{-5}, std::int16_t{3});
  follow(2ms, 3ms);

  mr::Input<U64, Bits> left;
  mr::Input<U64, Bits> right;
  mr::Probe<Bits> probe;
  auto flow = worker.dataflow<Bits>(
      "bits", [&](auto& scope) { scope.from(left).concat(scope.from(right)).probe(probe); });
  left.advance_to({0b011});
  right.advance_to({0b110});
  worker.step();
  CHECK(probe.frontier().size() == 2);
  CHECK((probe.complete({0b101}) && !probe.complete({0b111})));
}

TEST_CASE("a finished chain is destroyed while another in its dataflow runs") {
  CHECK_NOTHROW(mr::execute(each_group(), [](mr::Worker& worker) {
    const auto first_state = std::make_shared<int>();
    const auto second_state = std::make_shared<int>();
    mr::Input<U64> first;
    mr::Input<U64> second;
    auto flow = worker.dataflow("two chains", [&](mr::Scope<>& scope) {
      const auto chain = [&](mr::Input<U64>& input, const std::shared_ptr<int>& state) {
        scope.from(input)
            .inspect([state](U64) {})
            .exchange(kItself)
            .inspect([state](U64) {})
            .sink("End", [state](auto&) {});
      };
      chain(first, first_state);
      chain(second, second_state);
    });
    first.close();
    worker.run_until([&] { return first_state.use_count() == 1; });
    expect(second_state.use_count() == 4);
  }));
}

TEST_CASE("dataflows cancelled with data in flight leave no record and no memory behind") {
  const U64 rounds = kSanitized ? 200 : 10'000;
  const auto growth = mr::execute(each_group(), [&](mr::Worker& worker) {
    std::size_t before = 0;
    for (U64 round = 0; round < rounds; ++round) {
      mr::Input<U64> input;
      auto flow = worker.dataflow("short", [&](mr::Scope<>& scope) {
        scope.from(input).broadcast().inspect([&](U64 n) { expect(n == round); });
      });
      input.send(round);
      for (U64 steps = mr::hash(round * 7 + worker.index()) % 3; steps > 0; --steps) {
        worker.step();
      }
      // They take turns, so that none can run ahead of the others for ever.
      if (round / 4 % worker.peers() != worker.index() && round % 4 == 0) {
        worker.run_until([&] { return flow.cancelled(); });
      }
      flow.cancel();
      before = round == rounds / 10 ? peak_resident_bytes() : before;
    }
    return peak_growth_since(before);
  });
  CHECK((kSanitized || *std::max_element(growth.begin(), growth.end()) < 2 << 20));
}

TEST_CASE("one worker cancels a loop that never converges and other dataflows go on") {
  const auto errors = mr::execute(each_group(), [](mr::Worker& worker) {
    const auto rounds = std::make_shared<U64>();
    mr::Input<U64> seed;
    mr::Input<U64> other;
    mr::Probe<> stuck;
    mr::Probe<> going;
    auto healthy =
        worker.dataflow("healthy", [&](mr::Scope<>& scope) { scope.from(other).probe(going); });
    auto endless = worker.dataflow("endless", [&](mr::Scope<>& scope) {
      count_down(scope.from(seed)).inspect([rounds](U64) { ++*rounds; }).probe(stuck);
    });
    seed.send(U64{1} << 60);
    seed.close();
    if (worker.index() == 0) {
      worker.run_until([&] { return *rounds > 50; });
      endless.cancel();
    }
    expect(!endless.wait() && !stuck.complete(0) && rounds.use_count() == 1);
    other.advance_to(1);
    worker.run_until(going, 1);
    return error_of([&] { worker.run_until(stuck); });
  });
  CHECK_THAT(errors.back(), says("\"endless\" was cancelled"));
}

}  // namespace scopes_test
