// Restarts with several publishers, and files that vanish or cannot be removed.
#include "sandbox.hpp"

#include <fcntl.h>
#include <grp.h>
#include <sys/stat.h>

namespace stream_tests::restart {

constexpr U64 kA = 100;
constexpr U64 kB = 200;

void send_times(mr::Writer<U64>& writer, U64 base, mr::Epoch first, mr::Epoch last) {
  for (mr::Epoch time = first; time <= last; ++time) {
    writer.advance_to(time);
    writer.send(base + time);
  }
}

Timed records_of(U64 base, mr::Epoch first, mr::Epoch last, Timed more = {}) {
  for (mr::Epoch time = first; time <= last; ++time) {
    more.emplace_back(time, base + time);
  }
  std::ranges::sort(more);
  return more;
}

TEST_CASE("all that either of two publishers sends after one has restarted arrives") {
  const Sandbox sandbox;
  const auto [dies_at, other_at] = GENERATE(table<U64, U64>({{1, 5}, {5, 1}}));
  const bool restarts_first = GENERATE(false, true);
  const std::string next_id = GENERATE("", "another");
  std::optional<mr::Reader<U64>> reader(std::in_place, "s");
  mr::Writer<U64> b("s", {.publishers = 2, .index = 1});
  send_times(b, kB, 0, other_at);
  REQUIRE(Program([last = dies_at] {
            mr::Writer<U64> a("s", {.publishers = 2, .index = 0});
            send_times(a, kA, 0, last);
            die();
          }).join());
  Timed before;
  CHECK_THAT(drain(*reader, before), says("times before 1 are complete"));
  reader.reset();
  send_times(b, kB, other_at, 6);

  if (!restarts_first) {
    reader.emplace("s", mr::SubscribeOptions{.id = next_id});
  }
  mr::Writer<U64> a("s", {.publishers = 2, .index = 0});
  send_times(a, kA, a.time(), 7);
  a.close();
  if (restarts_first) {
    reader.emplace("s", mr::SubscribeOptions{.id = next_id});
  }
  b.close();
  CHECK(reader->start().time == 1);
  Timed after = drain(*reader);
  std::ranges::sort(after);
  CHECK(after == records_of(kA, dies_at, 7, records_of(kB, other_at, 6)));
}

TEST_CASE("a dataflow that subscribes again gets all that a restarted publisher sends again") {
  const Sandbox sandbox;
  const mr::Config config = support::each_group();
  const auto subscribe = [&] {
    return mr::collect(config, [](mr::Scope<>& scope) { return scope.subscribe<U64>("s"); });
  };
  mr::Writer<U64> b("s", {.publishers = 2, .index = 1});
  send_times(b, kB, 0, 5);
  b.close();
  REQUIRE(Program([] {
            mr::Writer<U64> a("s", {.publishers = 2, .index = 0});
            send_times(a, kA, 0, 1);
            die();
          }).join());
  CHECK_THAT(error_of([&] { subscribe(); }), says("times before 1 are complete"));
  mr::Writer<U64> a("s", {.publishers = 2, .index = 0});
  send_times(a, kA, 1, 7);
  a.close();
  CHECK(subscribe() == std::vector<U64>{101, 102, 103, 104, 105, 106, 107});
}

TEST_CASE("a publisher whose file is removed fails and so does a subscriber that looks for it") {
  const Sandbox sandbox;
  const bool subscribes_first = GENERATE(false, true);
  const int how = GENERATE(0, 1, 2);
  std::optional<mr::Reader<U64>> reader;
  {
    mr::Writer<U64> writer("s");
    writer.send(1);
    std::filesystem::remove(sandbox.path("s"));
    if (subscribes_first) {
      reader.emplace("s");
    }
    CHECK_THAT(error_of([&] {
                 while (how == 0) {
                   writer.send(2);
                 }
                 how == 1 ? writer.advance_to(1) : writer.close();
               }),
               says("its file was removed"));
  }
  if (!subscribes_first) {
    reader.emplace("s");
  }
  Timed records;
  CHECK_THAT(drain(*reader, records), says("its file was removed"));
  reader.emplace("s");
  mr::Writer<U64>("s").send(3);
  CHECK(drain(*reader) == Timed{{0, 3}});
}

TEST_CASE("a dataflow that waits for the other side fails when the stream's file is removed") {
  const Sandbox sandbox;
  const bool publishes = GENERATE(false, true);
  const mr::Config config = support::each_group();
  CHECK_THAT(error_of([&] {
               mr::execute(config, [&](mr::Worker& worker) {
                 auto flow = worker.dataflow("side", [&](mr::Scope<>& scope) {
                   publishes ? scope.range(0, U64{1} << 30).publish("s")
                             : void(scope.subscribe<U64>("s"));
                 });
                 worker.run_until([] { return false; }, mr::Clock::now() + 20ms);
                 if (worker.index() == 0) {
                   std::filesystem::remove(sandbox.path("s"));
                 }
               });
             }),
             says("was removed"));
}

TEST_CASE("removing the file harms no stream whose programs have all attached") {
  const Sandbox sandbox;
  mr::Reader<U64> reader("s");
  mr::Writer<U64> writer("s");
  std::filesystem::remove(sandbox.path("s"));
  CHECK(!reader.try_receive());
  send_times(writer, kA, 0, 2);
  writer.close();
  CHECK(drain(reader) == records_of(kA, 0, 2));
}

TEST_CASE("another user subscribes first to the next run in a sticky folder") {
  const auto become = [](uid_t user) {
    expect(::setgroups(0, nullptr) == 0 && ::setgid(4000) == 0 && ::setuid(user) == 0);
  };
  if (!Program([&] { become(4001); }).join()) {
    return support::skip("only root can be two users");
  }
  const Sandbox sandbox;
  ::chmod(sandbox.folder().c_str(), 01777);
  const auto feed = [&](U64 record) {
    become(4001);
    mr::Writer<U64>("s", {.unix_group = "4000"}).send(record);
  };
  REQUIRE(Program([&] { feed(1); }).join());
  Shared attached;
  Program reader([&] {
    become(4002);
    for (const U64 record : {1, 2}) {
      mr::Reader<U64> own("s", {.unix_group = "4000"});
      *attached = record;
      Timed records;
      expect(drain(own, records).empty() && records == Timed{{0, record}});
    }
  });
  attached.await(2);
  CHECK(Program([&] { feed(2); }).join());
  CHECK(reader.join());
}

TEST_CASE("no file of ours takes the place of a closed standard descriptor") {
  const Sandbox sandbox;
  const mr::Config config = support::each_group();
  CHECK(Program([&] {
          for (const int number : {0, 1, 2}) {
            ::close(number);
          }
          {
            mr::Writer<U64> writer("s");
            expect(writer.descriptor() > 2);
            writer.send(7);
          }
          const auto records = mr::collect(config, [&](mr::Scope<>& scope) {
            const auto stream = scope.subscribe<U64>("s");
            stream.capture(sandbox.folder() + "/capture");
            return stream.inspect([](U64) {
              for (const int number : {0, 1, 2}) {
                expect(::write(number, "12345678", 8) < 0 && errno == EBADF);
              }
            });
          });
          expect(records == std::vector<U64>{7});
        }).join());
}

}  // namespace stream_tests::restart
