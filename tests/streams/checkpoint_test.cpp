// Named streams between stages that are killed and restarted, with checkpoints and without.
#include "sandbox.hpp"

#include <millrace/checkpoint/manifest.hpp>

#include <fstream>
#include <mutex>
#include <random>

namespace stream_tests::checkpoints {

mr::Config saved_in(const Sandbox& sandbox, const std::string& name,
                    mr::Config config = support::group(1)) {
  config.checkpoint = sandbox.folder() + '/' + name;
  config.checkpoint_every = 1ms;
  return config;
}

void run(const mr::Config& config, const std::function<void(mr::Scope<>&)>& build) {
  mr::execute(config, [&](mr::Worker& worker) { auto flow = worker.dataflow("stage", build); });
}

void await(const std::function<bool()>& done) {
  while (!done()) {
    std::this_thread::sleep_for(1ms);
  }
}

bool stream_lags() {
  return std::ranges::any_of(mr::detail::list_streams(),
                             [](const auto& info) { return info.lag_batches != 0; });
}

void await_acknowledgement() { await(std::not_fn(stream_lags)); }

void send_times(mr::Writer<U64>& writer, mr::Epoch first, mr::Epoch end) {
  for (mr::Epoch time = first; time < end; ++time) {
    writer.advance_to(time);
    writer.send(1);
  }
}

/// Each window's start and sum.
auto minutes(mr::Scope<>& scope) {
  return scope.subscribe<U64>("s").by_key().tumbling(60).count().map(
      [](const auto& sum) { return std::pair(sum.window.start, sum.value); });
}

/// Leaves the stream with times 0 to 89 read by a subscriber that has gone, and the rest unread.
void restart_at_90() {
  mr::Writer<U64> writer("s", {.when_deserted = mr::WhenDeserted::wait});
  {
    mr::Reader<U64> reader("s");
    send_times(writer, 0, 90);
    while (reader.try_receive()) {
    }
  }
  send_times(writer, 90, 180);
}

TEST_CASE("a stage that restarts without checkpoints withholds the window that it saw in part") {
  const Sandbox sandbox;
  const mr::Config config = support::each_group();
  restart_at_90();
  CHECK(mr::collect(config, minutes) == Timed{{120, 60}});
}

TEST_CASE("a stage that restarts without checkpoints fails rather than send partial totals") {
  const Sandbox sandbox;
  restart_at_90();
  mr::SubscribeOptions options;
  const auto total = [&](mr::Scope<>& scope) {
    return scope.subscribe<U64>("s", options).by_key().running().count();
  };
  CHECK_THAT(error_of([&] { mr::collect(support::group(2), total); }),
             says("times before 90 again") && says("\"RunningCount\""));
  options.on_start = [](const mr::StreamStart& start) { expect(start.time == 90); };
  CHECK(mr::collect(support::group(2), total).size() == 90);
}

TEST_CASE("a subscriber with checkpoints gets each record once whichever side is killed") {
  const Sandbox sandbox;
  const mr::Config config = saved_in(sandbox, "saved", support::each_group());
  const bool stream_is_lost = GENERATE(false, true);
  const auto subscribe = [&] { mr::collect(config, minutes); };
  Shared sent;
  Program publisher([&] {
    mr::Writer<U64> writer("s");
    send_times(writer, 0, 91);  // Time 90 is not complete, and is sent anew.
    *sent = 1;
    ::pause();
  });
  sent.await(1);
  Program subscriber(subscribe);
  await_acknowledgement();
  subscriber.kill();
  publisher.kill();
  await([] { return !mr::detail::list_streams().at(0).in_use; });  // Worker processes die later.
  CHECK(mr::detail::collect_dead_streams().empty());
  if (stream_is_lost) {
    mr::detail::remove_stream("s");
  }
  {
    mr::Writer<U64> writer("s");
    CHECK(writer.time() == (stream_is_lost ? 0 : 90));
    send_times(writer, writer.time(), 180);
  }
  Timed sums = mr::collect(saved_in(sandbox, "saved", support::group(2)), minutes);
  std::ranges::sort(sums);
  CHECK(sums == Timed{{0, 60}, {60, 60}, {120, 60}});
  CHECK(mr::detail::list_streams().empty());
}

TEST_CASE("a full lane brings on a checkpoint and a time too long to hold is not taken twice") {
  const Sandbox sandbox;
  mr::Config config = saved_in(sandbox, "saved", support::group(2));
  config.checkpoint_every = 1h;
  config.memory_bytes = 256 << 10;
  const bool dies = GENERATE(false, true);
  constexpr U64 kRecords = 500'000;
  Program publisher([&] {
    mr::Writer<U64> writer("s", {.memory_bytes = 128 << 10});
    for (U64 i = 0; i < kRecords; ++i) {
      writer.give(7);
    }
    if (dies) {
      die();
    }
  });
  const auto count = [&] {
    return mr::collect(
        config, [](mr::Scope<>& scope) { return scope.subscribe<U64>("s").by_key().count(); });
  };
  if (!dies) {
    CHECK(count() == Timed{{7, kRecords}});
    return;
  }
  CHECK_THAT(error_of([&] { count(); }), says("lost a publisher"));
  mr::Writer<U64>("s").send(7);
  CHECK_THAT(error_of([&] { count(); }), says("has taken part of time 0"));
}

TEST_CASE("two stages with checkpoints pass one long time on through kills and lost streams") {
  const Sandbox sandbox;
  constexpr U64 kRecords = 600'000;
  const bool loses_stream = GENERATE(false, true);
  std::mt19937_64 random(loses_stream ? 1 : 2);
  const auto config = [&](const char* name) {
    return saved_in(sandbox, name, support::group(1 + random() % 3));
  };
  Shared received;
  const auto publisher = [&] {
    return std::make_unique<Program>([&, own = config("publisher")] {
      run(own, [](mr::Scope<>& scope) {
        scope.range(0, kRecords).publish("s", {.memory_bytes = 128 << 10});
      });
    });
  };
  const auto sum = [&](mr::Scope<>& scope) {
    return scope.subscribe<U64>("s")
        .inspect_batch([&](mr::Epoch, auto records) { *received += records.size(); })
        .by_key([](U64) { return U64{0}; })
        .reduce([](U64 number) { return mr::hash(number); }, std::plus{});
  };
  const auto subscriber = [&] {
    return std::make_unique<Program>([&, own = config("subscriber")] { mr::collect(own, sum); });
  };
  auto first = publisher();
  auto second = subscriber();
  for (U64 kills = 1; kills <= 8; ++kills) {
    received.await(kills * kRecords / 12);
    const U64 which = loses_stream ? 2 : random() % 3;
    which != 0 ? first->kill() : void();
    which != 1 ? second->kill() : void();
    if (loses_stream && kills % 2 != 0) {
      std::filesystem::remove(sandbox.path("s"));
    }
    first = which != 0 ? publisher() : std::move(first);
    second = which != 1 ? subscriber() : std::move(second);
  }
  REQUIRE(first->join());
  REQUIRE(second->join());
  U64 expected = 0;
  for (U64 number = 0; number < kRecords; ++number) {
    expected += mr::hash(number);
  }
  CHECK(mr::collect(config("subscriber"), sum) == Timed{{0, expected}});

  const std::string folder = sandbox.folder() + "/publisher/dataflow-1-1";
  std::ofstream(mr::detail::manifest_path(folder, mr::detail::list_checkpoints(folder)[0]))
      << "torn";
  CHECK_THAT(error_of([&] {
               run(config("publisher"),
                   [](mr::Scope<>& scope) { scope.range(0, kRecords).publish("s"); });
             }),
             says("is damaged") && says("cannot take its place"));
}

/// Counts all records of the stream, and returns the last count.
U64 total(const mr::Config& config, const mr::SubscribeOptions& options = {}) {
  const Timed counts = mr::collect(config, [&](mr::Scope<>& scope) {
    return scope.subscribe<U64>("s", options).by_key([](U64) { return U64{0}; }).running().count();
  });
  return std::ranges::max(counts).second;
}

/// Kills a subscriber once its checkpoint has all that has been sent.
void take_all_and_die(const mr::Config& config) {
  const Program subscriber([&] { total(config); });
  await_acknowledgement();
}

TEST_CASE(
    "a subscriber goes on after the loss of a stream whose publishers were at different times") {
  const Sandbox sandbox;
  const mr::Config config = saved_in(sandbox, "saved");
  {
    mr::Writer<U64> ahead("s", {.publishers = 2});
    mr::Writer<U64> behind("s", {.publishers = 2});
    send_times(ahead, 0, 100);
    send_times(behind, 0, 50);
    take_all_and_die(config);
  }
  std::filesystem::remove(sandbox.path("s"));
  for (int publisher = 0; publisher < 2; ++publisher) {
    mr::Writer<U64> writer("s", {.publishers = 2});
    send_times(writer, 0, 200);
  }
  CHECK(total(saved_in(sandbox, "saved", support::group(3))) == 400);
}

/// Publishes the first `count` records of time 0 with checkpoints, and dies unless it `ends`.
void publish_and_die(const Sandbox& sandbox, U64 count, bool ends = false) {
  const auto publish = [&](mr::Worker& worker) {
    mr::Input<U64> input;
    auto flow = worker.dataflow("stage", [&](auto& scope) { scope.from(input).publish("s"); });
    input.resume();
    input.send_all(std::vector<U64>(count));
    while (!ends) {
      worker.run_until([] { return false; }, mr::Clock::now() + 1ms);
      stream_lags() ? die() : void();
    }
  };
  REQUIRE(Program([&] { mr::execute(saved_in(sandbox, "publisher"), publish); }).join());
}

TEST_CASE("a subscriber that returns to a stream which was made anew gets the rest of its time") {
  const Sandbox sandbox;
  const mr::Config config = saved_in(sandbox, "saved");
  publish_and_die(sandbox, 1);
  take_all_and_die(config);
  publish_and_die(sandbox, 2);
  mr::detail::remove_stream("s");
  publish_and_die(sandbox, 2);
  take_all_and_die(config);
  publish_and_die(sandbox, 3, true);
  CHECK(total(config) == 3);
}

TEST_CASE("a subscriber does not take again what another publisher with checkpoints has sent") {
  const Sandbox sandbox;
  const mr::Config config = saved_in(sandbox, "saved");
  publish_and_die(sandbox, 1);
  take_all_and_die(config);
  if (GENERATE(false, true)) {
    mr::detail::remove_stream("s");
  }
  mr::Writer<U64>("s").send(1);
  for (int restart = 0; restart < 2; ++restart) {
    CHECK_THAT(error_of([&] { total(config); }), says("has taken part of time 0"));
  }
}

TEST_CASE("held records go to the worker of their lane which sees their publisher die") {
  const Sandbox sandbox;
  const auto begin_time = [] {
    return std::make_unique<Program>([] {
      mr::Writer<U64> writer("s");
      writer.advance_to(1);
      writer.send(1);
      ::pause();
    });
  };
  auto publisher = begin_time();
  await(stream_lags);
  take_all_and_die(saved_in(sandbox, "saved"));
  publisher->kill();
  publisher = begin_time();  // In lane 1.
  await(stream_lags);
  take_all_and_die(saved_in(sandbox, "saved"));
  mr::SubscribeOptions options;
  options.on_start = [&, once = std::make_shared<std::once_flag>()](const mr::StreamStart&) {
    std::call_once(*once, [&] { publisher->kill(); });
  };
  CHECK_THAT(error_of([&] { total(saved_in(sandbox, "saved", support::group(2)), options); }),
             says("lost a publisher"));
  mr::Writer<U64>("s").send(1);
  CHECK(total(saved_in(sandbox, "saved", support::group(3))) == 1);
}

TEST_CASE("a refusal to start late leaves the unread records") {
  const Sandbox sandbox;
  restart_at_90();
  CHECK_THAT(error_of([&] { total(saved_in(sandbox, "saved")); }), says("times before 90 again"));
  CHECK(total(saved_in(sandbox, "saved"), {.on_start = [](const mr::StreamStart&) {}}) == 90);
}

TEST_CASE("a time that only one of two sources has is not taken for whole") {
  const Sandbox sandbox;
  restart_at_90();
  mr::Writer<U64>("other").send(1);
  const auto counts = [](mr::Scope<>& scope) {
    return scope.subscribe<U64>("s").concat(scope.subscribe<U64>("other")).by_key().count();
  };
  CHECK_THAT(error_of([&] { mr::collect(support::group(1), counts); }), says("partial results"));
  const auto alone = [](mr::Scope<>& scope) { return scope.subscribe<U64>("s").by_key().count(); };
  CHECK(mr::collect(support::group(2), alone).size() == 90);
}

TEST_CASE("a publisher with checkpoints lets a reader acknowledge many short times and ends once") {
  const Sandbox sandbox;
  constexpr U64 kTimes = 3000;
  mr::Config config = saved_in(sandbox, "saved", support::group(3));
  config.checkpoint_every = 1h;
  const auto publish = [&] {
    run(config, [](mr::Scope<>& scope) {
      scope.range(0, 3 * kTimes)
          .delay([](mr::Epoch, U64 number) { return number % kTimes; })
          .publish("s");
    });
  };
  Program publisher(publish);
  mr::Reader<U64> reader("s", {.acknowledges = true});
  U64 records = 0;
  while (const auto batch = reader.receive()) {
    records += batch.size();
    reader.acknowledge(reader.frontier());
  }
  reader.acknowledge(reader.frontier());
  CHECK(records == 3 * kTimes);
  REQUIRE(publisher.join());
  // Whichever checkpoint it died at after the end, it needs no reader to finish.
  const std::string folder = config.checkpoint + "/dataflow-1-1";
  const std::vector<U64> numbers = mr::detail::list_checkpoints(folder);
  CHECK(numbers[0] < 10);
  std::filesystem::remove(mr::detail::manifest_path(folder, numbers[0]));
  std::filesystem::remove(sandbox.path("s"));
  CHECK(Program(publish).join());
  CHECK_THAT(error_of([&] { total(saved_in(sandbox, "fresh")); }),
             says("for an earlier subscriber"));
}

TEST_CASE("a reader that acknowledges gets again what it has not acknowledged") {
  const Sandbox sandbox;
  const mr::SubscribeOptions options{.acknowledges = true};
  std::optional<mr::Writer<U64>> writer(std::in_place, "s", mr::PublishOptions{.subscribers = 2});
  mr::Reader<U64> other("s", {.id = "other"});
  send_times(*writer, 0, 10);
  REQUIRE(Program([&] {
            mr::Reader<U64> reader("s", options);
            while (reader.try_receive()) {
            }
            expect(!error_of([&] { reader.acknowledge(10); }).empty());
            reader.acknowledge(4);
            die();
          }).join());
  writer.reset();
  CHECK(drain(other).size() == 10);
  CHECK_THAT(error_of([&] { other.acknowledge(1); }), says("acknowledges"));
  {
    mr::Reader<U64> reader("s", options);
    CHECK_THAT(error_of([&] { mr::Reader<U64>("s", options); }), says("id of its own"));
    CHECK(reader.start().time == 4);
    CHECK(drain(reader).front() == Timed::value_type{4, 1});
  }
  mr::Reader<U64> reader("s", options);
  CHECK(drain(reader).size() == 6);
  reader.acknowledge(reader.frontier());
}

TEST_CASE("a reader that could wait for ever for want of its own acknowledgement is told so") {
  const Sandbox sandbox;
  Program publisher([] {
    mr::Writer<U64> writer("s");
    send_times(writer, 0, 1500);
  });
  mr::Reader<U64> reader("s", {.acknowledges = true});
  Timed records;
  CHECK_THAT(drain(reader, records), says("has not acknowledged"));
  reader.acknowledge(reader.frontier());
  CHECK(drain(reader, records).empty());
  CHECK(records.size() == 1500);
}

}  // namespace stream_tests::checkpoints
