#include "sandbox.hpp"

namespace stream_tests::plain {

struct Note {
  std::string text;
  std::vector<U64> numbers;
};
using Line = std::array<U64, 8>;
struct Frame {
  std::array<U64, (4 << 20) / 8> words;
};

TEST_CASE("records that are sent before any reader exists all arrive and then the end") {
  const Sandbox sandbox;
  Program writer([] {
    mr::Writer<U64> out("s");
    out.send(7);
    out.advance_to(3);
    out.give(8);
    out.give(9);
  });
  REQUIRE(writer.join());
  {
    mr::Reader<U64> reader("s");
    CHECK(reader.start().time == 0);
    CHECK(drain(reader) == Timed{{0, 7}, {3, 8}, {3, 9}});
    CHECK(reader.ended());
  }
  CHECK(sandbox.empty());
}

TEST_CASE("a writer with no reader fills its queue and drops nothing") {
  const Sandbox sandbox;
  mr::Writer<U64> writer("s");
  U64 sent = 0;
  while (writer.try_send(sent)) {
    ++sent;
  }
  CHECK(sent == 1024);
  CHECK(writer.loan_for(2ms).empty());
  mr::Reader<U64> reader("s");
  for (U64 i = 0; i < sent; ++i) {
    REQUIRE(reader.receive()[0] == i);
  }
  CHECK(!reader.try_receive());
  CHECK(!reader.receive_for(2ms));
  CHECK(!reader.ended());
  CHECK(writer.try_send(sent));
}

TEST_CASE("round trips between programs keep their contents while spinning and while sleeping") {
  const Sandbox sandbox;
  const auto spin = GENERATE(0us, 20us);
  Program echo([&] {
    mr::Reader<Line> in("ping", {.spin = spin});
    mr::Writer<Line> out("pong");
    while (const auto lines = in.receive()) {
      out.loan()[0] = lines[0];
      out.send();
    }
  });
  mr::Writer<Line> out("ping");
  mr::Reader<Line> in("pong", {.spin = spin});
  for (U64 round = 0; round < 1500; ++round) {
    Line line{};
    std::iota(line.begin(), line.end(), round);
    out.send(line);
    expect(in.receive()[0] == line);
  }
  out.close();
  CHECK(!in.receive());
  CHECK(echo.join());
}

TEST_CASE("records of every size arrive intact and in order at each of several readers") {
  const Sandbox sandbox;
  constexpr U64 kCount = 1500;
  const auto note = [](U64 i) {
    const std::size_t bytes = i % 100 == 99 ? 32700 + i * 200 : i * 7 % 300;
    return Note{std::string(bytes, static_cast<char>('a' + i % 26)), std::vector<U64>(i % 3, i)};
  };
  const auto read = [&] {
    mr::Reader<Note> reader("s");
    U64 next = 0;
    while (const auto batch = reader.receive()) {
      for (const auto [text, numbers] : batch) {
        const Note expected = note(next);
        expect(text == expected.text && std::ranges::equal(numbers, expected.numbers));
        expect(batch.time() == next++ / 50);
      }
    }
    expect(next == kCount);
  };
  Program first(read);
  Program second(read);
  mr::Writer<Note> writer(
      "s", {.subscribers = 2, .memory_bytes = 128 << 10, .largest_bytes = 400 << 10});
  for (U64 i = 0; i < kCount; ++i) {
    if (i % 50 == 0) {
      writer.advance_to(i / 50);
    }
    i % 200 < 100 ? writer.send(note(i)) : writer.give(note(i));
  }
  CHECK_THAT(error_of([&] { writer.send(Note{std::string(1 << 20, 'x')}); }),
             says("raise largest_bytes"));
  writer.close();
  CHECK(first.join());
  CHECK(second.join());
  CHECK(sandbox.empty());
}

TEST_CASE("a large loan is read in the memory that it was written in") {
  const Sandbox sandbox;
  mr::Writer<Frame> writer("s");
  mr::Reader<Frame> reader("s");
  for (U64 round = 0; round < 20; ++round) {
    Frame& frame = writer.loan()[0];
    frame.words.back() = round;
    writer.send();
    const auto received = reader.receive();
    CHECK(received[0].words.back() == round);
    frame.words.back() = 99;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    CHECK(received[0].words.back() == 99);
  }
}

TEST_CASE("deliveries may be released in any order and a held one is never overwritten") {
  const Sandbox sandbox;
  mr::Writer<U64> writer("s");
  std::optional<mr::Reader<U64>> reader(std::in_place, "s");
  const auto send = [&](U64 value) {
    const std::span<U64> room = writer.try_loan(4096);
    std::ranges::fill(room, value);
    return !room.empty() && (writer.send(), true);
  };
  REQUIRE(send(1));
  mr::Delivery<U64> held = reader->receive();
  while (send(2)) {
    expect(reader->receive()[4095] == 2);
  }
  CHECK(std::ranges::count(held, 1) == 4096);
  held.release();
  REQUIRE(send(3));
  held = reader->receive();
  reader.reset();
  CHECK(held[4095] == 3);
}

TEST_CASE("the frontiers of several publishers are merged and one that is absent holds time back") {
  const Sandbox sandbox;
  mr::Reader<U64> reader("s");
  mr::Writer<U64> first("s", {.publishers = 2});
  for (mr::Epoch time = 1; time <= 100'000; ++time) {
    first.advance_to(time);
  }
  CHECK(!reader.wait_for(1ms));
  mr::Writer<U64> second("s", {.publishers = 2});
  second.send(5);
  second.advance_to(4);
  reader.wait();
  CHECK(reader.frontier() == 0);
  CHECK(reader.receive().time() == 0);
  reader.wait();
  CHECK(reader.frontier() == 4);
  second.close();
  reader.wait();
  CHECK(reader.frontier() == 100'000);
  CHECK(!reader.ended());
  first.close();
  CHECK(!reader.receive());
  CHECK(reader.ended());
}

TEST_CASE("a late reader starts at a time boundary and is told which") {
  const Sandbox sandbox;
  mr::Writer<U64> writer("s");
  mr::Reader<U64> early("s");
  writer.advance_to(4);
  writer.send(1);
  mr::Reader<U64> late("s");
  CHECK(late.start().time == 5);
  CHECK(late.frontier() == 5);
  CHECK(writer.subscribers() == 2);
  writer.send(2);
  writer.advance_to(5);
  writer.send(3);
  writer.close();
  CHECK(drain(early) == Timed{{4, 1}, {4, 2}, {5, 3}});
  CHECK(drain(late) == Timed{{5, 3}});
}

TEST_CASE("a writer that waits for no one never blocks and leaves nothing behind") {
  const Sandbox sandbox;
  mr::Writer<U64> writer("s", {.subscribers = 0});
  for (U64 i = 0; i < 5000; ++i) {
    expect(writer.try_send(i));
  }
  writer.close();
  CHECK(sandbox.empty());
}

TEST_CASE("descriptors are readable when there is something to do and quiet otherwise") {
  const Sandbox sandbox;
  mr::Reader<U64> reader("s");
  const int news = reader.descriptor();
  mr::Writer<U64> writer("s");
  const int room = writer.descriptor();
  CHECK(readable(news, 0));
  CHECK(!reader.try_receive());
  CHECK(!readable(news, 60));
  writer.advance_to(1);
  CHECK(readable(news, -1));
  CHECK(!reader.try_receive());
  CHECK(reader.frontier() == 1);
  while (writer.try_send(1)) {
  }
  CHECK(!readable(room, 60));
  CHECK(readable(news, -1));
  while (reader.try_receive()) {
  }
  CHECK(readable(room, -1));
  writer.close();
  CHECK(readable(news, -1));
  CHECK(!reader.try_receive());
  CHECK(reader.ended());
}

TEST_CASE("a record that cannot be made leaves the writer's later records intact") {
  struct Unconvertible {
    explicit operator U64() const { throw mr::Error("no number"); }
  };
  const Sandbox sandbox;
  mr::Writer<U64> writer("s");
  CHECK_THAT(error_of([&] { writer.give(Unconvertible()); }), says("no number"));
  writer.send(1);
  writer.give(2);
  writer.close();
  mr::Reader<U64> reader("s");
  CHECK(drain(reader) == Timed{{0, 1}, {0, 2}});
}

TEST_CASE("misuse of a writer is an error") {
  const Sandbox sandbox;
  mr::Writer<U64> writer("s");
  writer.advance_to(2);
  CHECK_THAT(error_of([&] { writer.send(); }), says("no loan"));
  CHECK_THAT(error_of([&] { writer.advance_to(1); }), says("only moves forward"));
  CHECK_THAT(error_of([&] { std::ignore = writer.loan(0); }), says("not 0"));
  CHECK_THAT(error_of([&] { std::ignore = writer.loan(U64{1} << 61); }), says("largest_bytes"));
  writer.close();
  CHECK_THAT(error_of([&] { writer.send(1); }), says("was closed"));
  CHECK_THAT(error_of([&] { writer.give(1); }), says("was closed"));
}

}  // namespace stream_tests::plain
