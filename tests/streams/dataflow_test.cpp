#include "sandbox.hpp"

namespace stream_tests::dataflow {

constexpr U64 kEpochs = 20;
constexpr U64 kPerEpoch = 9000;

void publish_epochs(const mr::Config& config, const mr::PublishOptions& options) {
  mr::execute(config, [&](mr::Worker& worker) {
    mr::Input<U64> input;
    mr::Probe<> probe;
    auto flow = worker.dataflow("publish", [&](mr::Scope<>& scope) {
      scope.from(input).probe(probe).publish("s", options);
    });
    for (U64 epoch = 0; epoch < kEpochs; ++epoch) {
      for (U64 i = worker.index(); i < kPerEpoch; i += worker.peers()) {
        input.send(i);
      }
      input.advance_to(epoch + 1);
      worker.run_until(probe, epoch + 1);
    }
  });
}

// Gives `report` each time and the sum of its records, once the time is complete.
void sum_by_time(const mr::Config& config, mr::FunctionRef<void(mr::Epoch, U64)> report,
                 Shared* records = nullptr) {
  mr::execute(config, [&](mr::Worker& worker) {
    std::map<mr::Epoch, U64> sums;
    auto flow = worker.dataflow("subscribe", [&](mr::Scope<>& scope) {
      scope.subscribe<U64>("s").gather(scope.peers() - 1).sink("Sum", [&](auto& input) {
        for (auto& batch : input) {
          sums[batch.time()] += std::accumulate(batch.begin(), batch.end(), U64{0});
          if (records != nullptr) {
            **records += batch.size();
          }
        }
        for (; !sums.empty() && input.complete(sums.begin()->first); sums.erase(sums.begin())) {
          report(sums.begin()->first, sums.begin()->second);
        }
      });
    });
  });
}

TEST_CASE("times are exact between dataflows with any numbers of workers in either order") {
  const Sandbox sandbox;
  const mr::Config reading = support::each_group();
  const mr::Config writing = reading.workers == 2 ? support::group(3, reading.processes)
                                                  : support::group(2, 2 - reading.processes % 2);
  const bool subscriber_first = reading.processes == 1;
  Shared times;
  const auto subscribe = [&] {
    sum_by_time(reading, [&](mr::Epoch time, U64 sum) {
      expect(time == (*times)++ && sum == kPerEpoch * (kPerEpoch - 1) / 2);
    });
  };
  const auto publish = [&] { publish_epochs(writing, {.memory_bytes = 128 << 10}); };
  Program first([&] { subscriber_first ? subscribe() : publish(); });
  while (mr::detail::list_streams().empty()) {
    std::this_thread::sleep_for(1ms);
  }
  Program second([&] { subscriber_first ? publish() : subscribe(); });
  CHECK(first.join());
  CHECK(second.join());
  CHECK(*times == kEpochs);
  CHECK(mr::detail::list_streams().empty());
}

TEST_CASE("each publishing worker has a lane and a plain reader merges them") {
  const Sandbox sandbox;
  Program publisher([] { publish_epochs(support::group(3), {}); });
  mr::Reader<U64> reader("s");
  reader.wait();
  CHECK(mr::detail::list_streams().at(0).lanes == 3);
  U64 records = 0;
  while (const auto batch = reader.receive()) {
    expect(batch.time() >= reader.frontier());
    records += batch.size();
    expect(records >= reader.frontier() * kPerEpoch);
  }
  CHECK(records == kEpochs * kPerEpoch);
  CHECK(publisher.join());
}

TEST_CASE("a stream that is not read holds back the source that feeds it") {
  const Sandbox sandbox;
  constexpr U64 kTotal = 2'000'000;
  Shared made;
  Program publisher([&] {
    mr::execute(support::group(1), [&](mr::Worker& worker) {
      auto flow = worker.dataflow("flood", [&](mr::Scope<>& scope) {
        const auto flood = [&](auto& capability, auto& output) {
          while (*made < kTotal && !output.throttled()) {
            auto session = output.at(capability);
            for (int i = 0; i < 1000; ++i) {
              session.give(1);
            }
            *made += 1000;
          }
          if (*made == kTotal) {
            capability.drop();
          }
        };
        scope.source<U64>("Flood", flood).publish("s");
      });
    });
  });
  mr::Reader<U64> reader("s");
  made.await(100'000);
  std::this_thread::sleep_for(50ms);
  U64 received = 0;
  while (const auto batch = reader.receive()) {
    expect(*made - received < 300'000);
    received += batch.size();
  }
  CHECK(received == kTotal);
  CHECK(publisher.join());
}

TEST_CASE("subscribers that keep every batch stall no one and their batches stay intact") {
  const Sandbox sandbox;
  constexpr U64 kBatches = 200;
  const auto hoard = [](U64 parity) {
    mr::execute(support::group(1), [&](mr::Worker& worker) {
      std::vector<mr::Batch<U64>> kept;
      worker
          .dataflow("hoard",
                    [&](mr::Scope<>& scope) {
                      scope.subscribe<U64>("s").sink("Keep", [&](auto& input) {
                        for (auto& batch : input) {
                          if (batch[0] % 2 == parity) {
                            kept.push_back(batch);
                          }
                        }
                      });
                    })
          .wait();
      expect(kept.size() == kBatches / 2);
      for (U64 i = 0; i < kept.size(); ++i) {
        expect(kept[i][0] == 2 * i + parity && kept[i][4095] == kept[i][0]);
      }
      expect(!worker.fabric().pool().in_home(kept[0].buffer().data()));
      expect(kept[0].buffer().block()->shared);
    });
  };
  Program even([&] { hoard(0); });
  Program odd([&] { hoard(1); });
  {
    mr::Writer<U64> writer("s", {.subscribers = 2});
    for (U64 i = 0; i < kBatches; ++i) {
      std::ranges::fill(writer.loan(4096), i);
      writer.send();
    }
  }
  CHECK(even.join());
  CHECK(odd.join());
}

TEST_CASE("a dataflow finishes the times that a dead publisher completed and only then fails") {
  const Sandbox sandbox;
  Program publisher([] {
    mr::Writer<U64> writer("s");
    for (U64 i = 0; i < 505; ++i) {
      writer.advance_to(i / 10);
      writer.send(1);
    }
    die();
  });
  REQUIRE(publisher.join());
  Shared times;
  Shared records;
  const mr::Config config = support::each_group();
  const auto report = [&](mr::Epoch time, U64 sum) { expect(time == (*times)++ && sum == 10); };
  CHECK_THAT(error_of([&] { sum_by_time(config, report, &records); }),
             says("times before 50 are complete"));
  CHECK(*times == 50);
  CHECK(*records == 505);
}

TEST_CASE("a dataflow that is cancelled has not ended its stream and its successor must resume") {
  const Sandbox sandbox;
  Shared seen;
  Program publisher([&] {
    mr::execute(support::group(2), [&](mr::Worker& worker) {
      mr::Input<U64> input;
      auto flow = worker.dataflow("f", [&](mr::Scope<>& scope) { scope.from(input).publish("s"); });
      input.advance_to(7);
      while (!worker.run_until([&] { return *seen != 0; }, mr::Clock::now() + 1ms)) {
      }
      flow.cancel();
    });
  });
  {
    mr::Reader<U64> reader("s");
    while (reader.frontier() < 7) {
      reader.wait();
    }
    *seen = 1;
    Timed records;
    CHECK_THAT(drain(reader, records), says("lost a publisher"));
  }
  CHECK(publisher.join());
  CHECK(mr::resume_time("s") == 7);
  CHECK_THAT(error_of([] { publish_epochs(support::group(1), {}); }), says("which is 7"));
}

void send_five_times_and_die() {
  mr::Writer<U64> writer("s");
  for (U64 time = 0; time <= 5; ++time) {
    writer.advance_to(time);
    writer.send(10 * time);
  }
  die();
}

TEST_CASE("a subscriber's failure waits for as long as the other input takes") {
  const Sandbox sandbox;
  REQUIRE(Program(send_five_times_and_die).join());
  Shared counted;
  const mr::Config config = support::group(2, GENERATE(1, 2));
  CHECK_THAT(error_of([&] {
               mr::execute(config, [&](mr::Worker& worker) {
                 mr::Input<U64> other;
                 mr::Probe<> probe;
                 auto flow = worker.dataflow("two", [&](mr::Scope<>& scope) {
                   scope.subscribe<U64>("s")
                       .concat(scope.from(other))
                       .by_key()
                       .count()
                       .inspect([&](auto) { ++*counted; })
                       .probe(probe);
                 });
                 worker.run_until([] { return false; }, mr::Clock::now() + 2200ms);
                 other.advance_to(9);
                 worker.run_until(probe);
               });
             }),
             says("times before 5 are complete"));
  CHECK(*counted == 5);
}

TEST_CASE("a subscriber fails although the times that it completed are held for good") {
  const Sandbox sandbox;
  REQUIRE(Program(send_five_times_and_die).join());
  const mr::Config config = support::each_group();
  CHECK_THAT(error_of([&] {
               mr::execute(config, [&](mr::Worker& worker) {
                 mr::Input<U64> silent;
                 mr::Probe<> probe;
                 auto flow = worker.dataflow("two", [&](mr::Scope<>& scope) {
                   scope.subscribe<U64>("s").concat(scope.from(silent)).probe(probe).publish("on");
                 });
                 worker.run_until(probe);
               });
             }),
             says("times before 5 are complete"));
}

TEST_CASE("frontiers alone end a subscriber's drain past a watermark and times that are kept") {
  const Sandbox sandbox;
  REQUIRE(Program(send_five_times_and_die).join());
  Shared windows;
  const mr::Config config = support::each_group();
  CHECK_THAT(error_of([&] {
               mr::execute(config, [&](mr::Worker& worker) {
                 mr::Input<U64> unrelated;
                 auto flow = worker.dataflow("marks", [&](mr::Scope<>& scope) {
                   scope.from(unrelated);
                   const auto events = scope.subscribe<U64>("s");
                   events.sink("Never", [](auto&) {});
                   events.unary<U64>("Keep",
                                     [kept = mr::Capability<>()](auto& in, auto& out) mutable {
                                       for (auto& batch : in) {
                                         kept = kept ? kept : out.retain(batch);
                                         out.activator().activate_after(30ms);
                                       }
                                     });
                   events.broadcast()
                       .watermark(support::kItself, 0)
                       .on_time.by_key([](U64) { return 0; })
                       .tumbling(10, support::kItself)
                       .count()
                       .inspect([&](auto) { ++*windows; });
                 });
                 while (!flow.cancelled()) {  // Polling is never taken for a stall.
                   worker.step();
                 }
               });
             }),
             says("times before 5 are complete"));
  CHECK(*windows == 5);
}

}  // namespace stream_tests::dataflow
