#include "sandbox.hpp"

#include <sched.h>
#include <random>

namespace stream_tests::death {

// Sends 1, 2 and 3 at the times 0, 1 and 2, and dies with time 2 open.
void send_three_and_die() {
  mr::Writer<U64> writer("s");
  for (U64 i = 0; i < 3; ++i) {
    writer.advance_to(i);
    writer.send(i + 1);
  }
  die();
}

TEST_CASE("a dead publisher's records arrive and then an error and its successor resumes") {
  const Sandbox sandbox;
  const bool subscribes_before_restart = GENERATE(false, true);
  REQUIRE(Program(send_three_and_die).join());
  std::optional<mr::Reader<U64>> reader(std::in_place, "s");
  Timed records;
  CHECK_THAT(drain(*reader, records), says("times before 2 are complete"));
  CHECK(records == Timed{{0, 1}, {1, 2}, {2, 3}});
  CHECK(!reader->ended());
  CHECK(mr::resume_time("s") == 2);

  if (subscribes_before_restart) {
    reader.emplace("s");
    CHECK(!reader->try_receive());
  }
  mr::Writer<U64> writer("s");
  CHECK(writer.time() == 2);
  writer.send(30);
  writer.close();
  if (!subscribes_before_restart) {
    reader.emplace("s");
  }
  CHECK(reader->start().time == 2);
  CHECK(reader->start().missed_from == 2);
  CHECK(drain(*reader) == Timed{{2, 30}});
  reader.reset();
  CHECK(sandbox.empty());
}

TEST_CASE("a restart loses no completed time and repeats no record for a reader that comes later") {
  const Sandbox sandbox;
  REQUIRE(Program(send_three_and_die).join());
  mr::Writer<U64>("s").send(30);
  mr::Reader<U64> reader("s");
  CHECK(drain(reader) == Timed{{0, 1}, {1, 2}, {2, 30}});
}

TEST_CASE("a reader learns of a death even if the publisher has restarted and ended since") {
  const Sandbox sandbox;
  mr::Reader<U64> reader("s");
  REQUIRE(Program(send_three_and_die).join());
  mr::Writer<U64>("s").send(30);
  Timed records;
  CHECK_THAT(drain(reader, records), says("times before 2 are complete"));
  CHECK(records == Timed{{0, 1}, {1, 2}, {2, 3}});
}

TEST_CASE("a writer that an exception destroys has not ended its stream") {
  const Sandbox sandbox;
  mr::Reader<U64> reader("s");
  error_of([] {
    mr::Writer<U64> writer("s");
    writer.send(1);
    throw mr::Error("broken input");
  });
  Timed records;
  CHECK_THAT(drain(reader, records), says("lost a publisher"));
  CHECK(records.size() == 1);
}

TEST_CASE("a death makes the descriptor readable") {
  const Sandbox sandbox;
  Shared attached;
  Program publisher([&] {
    const mr::Writer<U64> writer("s");
    *attached = 1;
    ::pause();
  });
  attached.await(1);
  mr::Reader<U64> reader("s");
  const int news = reader.descriptor();
  CHECK(!reader.try_receive());
  publisher.kill();
  CHECK(readable(news, -1));
  CHECK_THAT(error_of([&] { std::ignore = reader.try_receive(); }), says("lost a publisher"));
}

TEST_CASE("a writer that waits on a full queue learns that its reader has left or died") {
  const Sandbox sandbox;
  const bool dies = GENERATE(false, true);
  Shared full;
  Program subscriber([&] {
    mr::Reader<U64> reader("s");
    const auto held = reader.receive();
    full.await(1);
    if (dies) {
      die();
    }
  });
  mr::Writer<U64> writer("s");
  while (writer.try_send(1)) {
  }
  *full = 1;
  CHECK_THAT(error_of([&] {
               for (;;) {
                 writer.send(1);
               }
             }),
             says("lost its last subscriber"));
  CHECK(subscriber.join());
}

TEST_CASE("the buffers of a dead subscriber come back and the others go on") {
  const Sandbox sandbox;
  Program failing([] {
    mr::Reader<U64> reader("s");
    const auto held = reader.receive();
    die();
  });
  Program survivor([] {
    mr::Reader<U64> reader("s");
    Timed records;
    expect(drain(reader, records).empty() && records.size() == 3000);
  });
  mr::Writer<U64> writer("s", {.subscribers = 2});
  while (writer.subscribers() < 2) {
    std::this_thread::sleep_for(1ms);
  }
  for (U64 i = 0; i < 3000; ++i) {
    writer.send(i);
  }
  writer.close();
  CHECK(failing.join());
  CHECK(survivor.join());
}

TEST_CASE("a subscriber that restarts is told which times it missed and gets the rest") {
  const Sandbox sandbox;
  mr::Writer<U64> writer("s", {.when_deserted = mr::WhenDeserted::wait});
  for (U64 i = 0; i < 10; ++i) {
    writer.advance_to(i / 2);
    writer.send(i);
  }
  REQUIRE(Program([] {
            mr::Reader<U64> reader("s");
            while (reader.receive()[0] != 4) {
            }
            die();
          }).join());
  mr::Reader<U64> reader("s");
  CHECK(reader.start().missed_from == 2);
  CHECK(reader.start().time == 3);
  writer.close();
  CHECK(drain(reader) == Timed{{3, 6}, {3, 7}, {4, 8}, {4, 9}});
}

TEST_CASE("death is seen across PID namespaces") {
  const Sandbox sandbox;
  Shared isolated;
  Program parent([&] {
    if (::unshare(CLONE_NEWPID) == 0 || ::unshare(CLONE_NEWUSER | CLONE_NEWPID) == 0) {
      expect(Program([&] {
               *isolated = ::getpid() == 1 ? 1 : 0;
               send_three_and_die();
             }).join());
    }
  });
  REQUIRE(parent.join());
  if (*isolated == 0) {
    support::skip("this system makes no PID namespaces");
    return;
  }
  mr::Reader<U64> reader("s");
  Timed records;
  CHECK_THAT(drain(reader, records), says("lost a publisher"));
  CHECK(records.size() == 3);
}

U64 kills() {
  const char* asked = std::getenv("MILLRACE_KILLS");
  return asked != nullptr ? std::stoull(asked) : 40;
}

// Each time has three batches of different sizes, and each record is its time.
constexpr std::array<std::size_t, 3> kBatchSizes{1, 40, 3000};
constexpr U64 kPerTime = 3041;

void send_time(mr::Writer<U64>& writer) {
  for (const std::size_t size : kBatchSizes) {
    std::ranges::fill(writer.loan(size), writer.time());
    writer.send();
  }
  writer.advance_to(writer.time() + 1);
}

// Checks that times are whole and in order from `start`, and calls `whole` after each.
void check_times(mr::Reader<U64>& reader, mr::FunctionRef<void(mr::Epoch)> whole) {
  mr::Epoch time = reader.start().time;
  for (U64 records = 0; const auto batch = reader.receive();) {
    expect(batch.time() == time && batch[0] == time && batch[batch.size() - 1] == time);
    records += batch.size();
    if (records == kPerTime) {
      whole(time++);
      records = 0;
    }
  }
}

// Kills it at a moment from before it attaches to well into its work.
void kill_at_random(std::mt19937& random, mr::FunctionRef<void()> work) {
  Shared started;
  Shared failed;
  Program victim([&] {
    *started = 1;
    try {
      work();
    } catch (...) {
      *failed = 1;
      throw;
    }
  });
  started.await(1);
  std::this_thread::sleep_for(std::chrono::microseconds(random() % (U64{32} << random() % 8)));
  victim.kill();
  expect(*failed == 0);
}

TEST_CASE("a publisher that is killed at random moments loses and repeats no completed time") {
  const Sandbox sandbox;
  Shared completed;
  Program subscriber([&] {
    for (mr::Epoch whole = 0;;) {
      mr::Reader<U64> reader("s");
      expect(reader.start().time == *completed && reader.start().missed_from == *completed);
      const std::string error =
          error_of([&] { check_times(reader, [&](mr::Epoch time) { whole = time + 1; }); });
      if (error.empty()) {
        *completed = whole;
        return;
      }
      expect(error.find("lost a publisher") != std::string::npos && reader.frontier() <= whole);
      *completed = reader.frontier();
    }
  });
  const mr::PublishOptions options{.when_deserted = mr::WhenDeserted::wait,
                                   .memory_bytes = 128 << 10};
  std::mt19937 random(1);
  for (U64 round = 0; round < kills(); ++round) {
    kill_at_random(random, [&] {
      for (mr::Writer<U64> writer("s", options);;) {
        send_time(writer);
      }
    });
  }
  mr::Writer<U64> writer("s", options);
  send_time(writer);
  writer.close();
  CHECK(subscriber.join());
  CHECK(*completed == writer.time());
  CHECK(sandbox.empty());
}

TEST_CASE(
    "subscribers that are killed at random moments disturb neither the publisher nor others") {
  const Sandbox sandbox;
  const bool has_company = GENERATE(false, true);
  Shared stop;
  Shared sent;
  Shared received;
  Program publisher([&] {
    mr::Writer<U64> writer("s", {.when_deserted = mr::WhenDeserted::wait});
    do {
      send_time(writer);
      *sent = writer.time();
    } while (*stop == 0);
  });
  const auto read_to_the_end = [&] {
    mr::Reader<U64> reader("s", {.id = "steady"});
    *received = reader.start().time;
    check_times(reader, [&](mr::Epoch time) { *received = time + 1; });
  };
  std::optional<Program> steady;
  if (has_company) {
    steady.emplace(read_to_the_end);
    received.await(1);
  }
  std::mt19937 random(2);
  Shared whole;
  for (U64 round = 0; round < kills(); ++round) {
    kill_at_random(random, [&] {
      mr::Reader<U64> reader("s");
      // No time goes unreported: it was read whole, or some start named it as missed.
      expect(reader.start().missed_from <= *whole);
      *whole = reader.start().time;
      check_times(reader, [&](mr::Epoch time) { *whole = time + 1; });
    });
  }
  if (!has_company) {
    *received = 0;
    steady.emplace(read_to_the_end);
    received.await(1);
  }
  *stop = 1;
  CHECK(publisher.join());
  CHECK(steady->join());
  CHECK(*received == *sent);
  CHECK(sandbox.empty());
}

TEST_CASE("a stream that was read to its end is removed although another reader died unnoticed") {
  const Sandbox sandbox;
  Shared attached;
  Program steady([&] {
    mr::Reader<U64> reader("s");
    *attached = 1;
    attached.await(3);
    Timed records;
    expect(drain(reader, records).empty() && records.size() == 1);
  });
  attached.await(1);
  Program failing([&] {
    const mr::Reader<U64> reader("s");
    *attached = 2;
    ::pause();
  });
  attached.await(2);
  REQUIRE(Program([] { mr::Writer<U64>("s").send(1); }).join());
  failing.kill();
  *attached = 3;
  CHECK(steady.join());
  CHECK(sandbox.empty());
}

}  // namespace stream_tests::death
