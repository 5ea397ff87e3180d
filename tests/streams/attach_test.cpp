#include "sandbox.hpp"
#include "streams/layout.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <random>

namespace stream_tests::attach {

namespace layout = mr::detail::streams;

class StreamBytes {
 public:
  explicit StreamBytes(const std::string& path)
      : descriptor_(::open(path.c_str(), O_RDWR | O_CREAT, 0600)) {}
  StreamBytes(const StreamBytes&) = delete;
  ~StreamBytes() { ::close(descriptor_); }

  template <class T>
  void write(std::size_t offset, T value) const {
    expect(::pwrite(descriptor_, &value, sizeof value, static_cast<off_t>(offset)) > 0);
  }
  void lock_control() const {
    struct flock lock{.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = 0, .l_len = 1};
    expect(::fcntl(descriptor_, F_OFD_SETLK, &lock) == 0);
  }

 private:
  int descriptor_;
};

std::string error_of_writer(const mr::PublishOptions& options, const std::string& name = "s") {
  return error_of([&] { const mr::Writer<U64> writer(name, options); });
}
std::string error_of_reader(const mr::SubscribeOptions& options = {}) {
  return error_of([&] { std::ignore = mr::Reader<U64>("s", options).receive(); });
}

TEST_CASE("records match by structure and a mismatch shows both schemas") {
  struct Sent {
    std::string text;
    std::int32_t number;
  };
  using Alike = std::pair<std::string, std::int32_t>;
  const Sandbox sandbox;
  mr::Writer<Sent>("s").give("a", 1);
  CHECK_THAT(error_of_reader(), says("carries {string,i32}, but this program's record is u64"));
  CHECK(mr::Reader<Alike>("s").receive()[0].second == 1);
}

TEST_CASE("another layout version is refused with both numbers and is not garbage") {
  const Sandbox sandbox;
  CHECK(error_of_writer({}).empty());
  StreamBytes(sandbox.path("s")).write(offsetof(layout::StreamHeader, version), 9U);
  CHECK_THAT(error_of_reader(), says("layout version 9, and this program has version 2"));
  CHECK(mr::detail::collect_dead_streams().empty());
  mr::detail::remove_stream("s");
  CHECK(sandbox.empty());
}

TEST_CASE("bad names and options are refused and leave nothing behind") {
  const Sandbox sandbox;
  for (const std::string name : {"", "../up", "a/b", ".hidden", "-flag", "a b", "caf\xc3\xa9"}) {
    CHECK_THAT(error_of_writer({}, name), says("cannot name a stream"));
  }
  CHECK_THAT(error_of_writer({}, std::string(129, 'a')), says("1 to 128"));
  CHECK_THAT(error_of_writer({.subscribers = 32}), says("from 0 to 31"));
  CHECK_THAT(error_of_writer({.publishers = 0}), says("from 1 to 64"));
  CHECK_THAT(error_of_writer({.index = 1}), says("index"));
  CHECK_THAT(error_of_writer({.memory_bytes = 1}), says("memory_bytes"));
  CHECK_THAT(error_of_writer({.unix_group = "no such group"}), says("no Unix group"));
  CHECK(sandbox.empty());
}

TEST_CASE("a stream is private unless a group is asked for") {
  const Sandbox sandbox;
  const mode_t mask = ::umask(0);
  const mr::Writer<U64> own("own");
  const mr::Writer<U64> shared("shared", {.unix_group = std::to_string(::getegid())});
  ::umask(mask);
  CHECK(std::filesystem::status(sandbox.path("own")).permissions() == std::filesystem::perms{0600});
  CHECK(std::filesystem::status(sandbox.path("shared")).permissions() ==
        std::filesystem::perms{0660});
  std::filesystem::create_symlink(sandbox.path("own"), sandbox.path("s"));
  CHECK_THAT(error_of_reader(), says("cannot open"));
  if (::chown(sandbox.path("shared").c_str(), ::geteuid() + 1, ::getegid()) == 0) {
    CHECK_THAT(error_of([] { mr::Reader<U64>("shared"); }), says("name the same Unix group"));
    CHECK_NOTHROW(mr::Reader<U64>("shared", {.unix_group = std::to_string(::getegid())}));
  }
}

TEST_CASE("too little shared memory is an error with the bytes needed and free") {
  const Sandbox sandbox;
  struct statvfs space{};
  REQUIRE(::statvfs(sandbox.folder().c_str(), &space) == 0);
  constexpr std::size_t kLaneBytes = std::size_t{32} << 30;
  const std::size_t workers = space.f_blocks * space.f_frsize / kLaneBytes + 1;
  if (space.f_blocks == 0 || workers > 64) {
    support::skip("shared memory is too large to ask for more");
    return;
  }
  const std::string error = error_of([&] {
    mr::execute(support::group(workers), [](mr::Worker& worker) {
      auto flow = worker.dataflow("f", [](mr::Scope<>& scope) {
        scope.concat<U64>({}).publish("s", {.memory_bytes = kLaneBytes});
      });
    });
  });
  CHECK_THAT(error, says(" needs ") && says(" are free"));
  CHECK(mr::detail::list_streams().empty());
}

TEST_CASE("a creator that is stuck makes attaching fail by its deadline and a dead one does not") {
  const Sandbox sandbox;
  const std::size_t size = GENERATE(0, 100, 200'000);
  {
    const StreamBytes half_made(sandbox.path("s"));
    std::filesystem::resize_file(sandbox.path("s"), size);
    half_made.lock_control();
    CHECK_THAT(error_of_reader({.attach_timeout = 5ms}), says("stopped while it was attaching"));
    CHECK(mr::detail::collect_dead_streams().empty());
  }
  CHECK_THAT(error_of_reader({.publisher_timeout = 5ms}), says("did not get its publishers"));
  mr::Writer<U64>("s").send(1);
  CHECK(mr::Reader<U64>("s").receive()[0] == 1);
  CHECK(sandbox.empty());
}

TEST_CASE("of programs that publish one name at once one wins and the others are told why") {
  const Sandbox sandbox;
  Shared ready;
  Shared tried;
  Shared winners;
  const auto compete = [&] {
    ++*ready;
    ready.await(3);
    std::optional<mr::Writer<U64>> writer;
    const std::string error = error_of([&] { writer.emplace("s").send(++*winners); });
    ++*tried;
    tried.await(3);
    expect(error.empty() || error.find("already has a live publisher") != std::string::npos);
  };
  std::array programs{Program(compete), Program(compete), Program(compete)};
  for (Program& program : programs) {
    CHECK(program.join());
  }
  CHECK_THAT(error_of_writer({}), says("has ended and is not yet read"));
  CHECK_THAT(error_of_writer({.publishers = 2}), says("number of publishers"));
  mr::Reader<U64> reader("s");
  CHECK(drain(reader) == Timed{{0, 1}});
}

TEST_CASE("there is a limit on subscribers") {
  const Sandbox sandbox;
  std::vector<mr::Reader<U64>> readers;
  while (readers.size() < 31) {
    readers.emplace_back("s");
  }
  CHECK_THAT(error_of_reader(), says("more than 31 subscribers"));
}

TEST_CASE("streams are listed with their lag and only what the dead left is collected") {
  using State = mr::detail::StreamState;
  const Sandbox sandbox;
  REQUIRE(Program([] {
            const mr::Writer<U64> writer("a-dead");
            const mr::Reader<U64> reader("b-never-published");
            die();
          }).join());
  mr::Writer<U64>("c-ended").send(1);
  mr::Writer<U64> writer("d-live");
  mr::Reader<U64> reader("d-live");
  for (U64 i = 0; i < 5; ++i) {
    writer.send(i);
  }
  writer.advance_to(8);
  std::ignore = reader.receive();

  const auto streams = mr::detail::list_streams();
  REQUIRE(streams.size() == 4);
  CHECK(streams[0].state == State::broken);
  CHECK(streams[1].state == State::waiting);
  CHECK(streams[2].state == State::ended);
  CHECK(streams[3].state == State::live);
  CHECK(streams[3].lag_batches == 4);
  CHECK(streams[3].frontier == 8);
  CHECK(streams[3].subscribers == 1);
  CHECK(mr::detail::collect_dead_streams() ==
        std::vector<std::string>{"a-dead", "b-never-published"});
  CHECK_THAT(error_of([] { mr::detail::remove_stream("d-live"); }), says("in use"));
  CHECK(mr::detail::list_streams().size() == 2);
}

TEST_CASE("what one publisher closed is not collected while another is yet to come") {
  const Sandbox sandbox;
  mr::Writer<U64>("s", {.publishers = 2}).send(1);
  CHECK(mr::detail::collect_dead_streams().empty());
  REQUIRE(Program([] {
            const mr::Writer<U64> writer("s", {.publishers = 2});
            die();
          }).join());
  CHECK(mr::detail::collect_dead_streams() == std::vector<std::string>{"s"});
}

TEST_CASE("peeking never holds a publisher back and never shows a torn batch") {
  const Sandbox sandbox;
  Shared samples;
  Program publisher([&] {
    mr::Writer<U64> writer("s", {.subscribers = 0, .memory_bytes = 128 << 10});
    for (U64 i = 0; *samples < 300; ++i) {
      const std::span<U64> room = writer.try_loan(i % 2 == 0 ? 8 : 2000);
      expect(!room.empty());
      std::ranges::fill(room, i);
      writer.send();
    }
  });
  mr::detail::Peeker peeker("s");
  while (peeker.sample([&](const auto&, mr::Epoch, const mr::detail::RawBatch& batch) {
    const auto records = mr::detail::records_of<U64>(batch);
    expect(std::ranges::count(records, records[0]) == std::ssize(records));
    ++*samples;
  })) {
    std::this_thread::sleep_for(100us);
  }
  CHECK(publisher.join());
}

// Where in a stream with one lane damage can matter: offsets and lengths.
constexpr std::size_t kLane = layout::kHeaderBytes;
constexpr std::array<std::pair<std::size_t, std::size_t>, 10> kSensitive{{
    {0, 40},
    {offsetof(layout::StreamHeader, publisher), 24},
    {offsetof(layout::StreamHeader, subscriber), 96},
    {offsetof(layout::StreamHeader, lane), 112},
    {offsetof(layout::StreamHeader, schema), 24},
    {kLane, 16},
    {kLane + offsetof(layout::LaneControl, head), 144},
    {kLane + offsetof(layout::LaneControl, cursor), 160},
    {kLane + layout::kControlBytes, 8 * sizeof(layout::BatchSlot)},
    {kLane + layout::kBuffersOffset + (std::size_t{100} << 10), 600},
}};

TEST_CASE("damaged memory gives an error or records within bounds and never a crash or a hang") {
  using Entry = std::pair<std::string, std::vector<std::optional<bool>>>;
  const Sandbox sandbox;
  const char* asked = std::getenv("MILLRACE_FUZZ_ROUNDS");
  const U64 rounds = asked != nullptr ? std::stoull(asked) : 400;
  std::mt19937_64 random(3);
  U64 errors = 0;
  for (U64 round = 0; round < rounds; ++round) {
    const mr::SubscribeOptions options{.publisher_timeout = 0ms, .spin = 0ms};
    std::optional<mr::Reader<Entry>> reader;
    if (round % 2 == 0) {
      reader.emplace("s", options);
    }
    {
      mr::Writer<Entry> writer("s", {.memory_bytes = 128 << 10, .largest_bytes = 1});
      for (U64 i = 0; i < 8; ++i) {
        writer.send(Entry(std::string(i * 9, 'x'), {true, std::nullopt}));
        writer.advance_to(i);
      }
    }
    for (U64 hits = 1 + random() % 3; hits != 0; --hits) {
      const auto [start, bytes] = kSensitive[random() % kSensitive.size()];
      const std::array<U64, 4> values{0, ~U64{0}, U64{1} << random() % 32, random()};
      StreamBytes(sandbox.path("s"))
          .write(start + random() % bytes / 4 * 4,
                 static_cast<std::uint32_t>(values[random() % 4]));
    }
    std::ignore = mr::detail::list_streams();
    error_of([] { mr::detail::Peeker("s").sample([](const auto&, auto, const auto&) {}); });
    errors += !error_of([&] {
                 if (!reader) {
                   reader.emplace("s", options);
                 }
                 while (const auto batch = reader->try_receive()) {
                   for (const auto [text, flags] : batch) {
                     expect(mr::own(text).size() < 200'000);
                     expect(std::ranges::count(flags, true) <= std::ssize(flags));
                   }
                 }
               }).empty();
    reader.reset();
    std::filesystem::remove(sandbox.path("s"));
  }
  CHECK(errors > rounds / 10);
}

TEST_CASE("a damaged stamp is an error and not an early end") {
  const Sandbox sandbox;
  {
    mr::Writer<U64> writer("s");
    writer.send(1);
    writer.send(2);
  }
  StreamBytes(sandbox.path("s"))
      .write(kLane + layout::kControlBytes + sizeof(layout::BatchSlot), 0U);
  mr::Reader<U64> reader("s");
  Timed records;
  CHECK_THAT(drain(reader, records), says("a batch is missing"));
  CHECK(records == Timed{{0, 1}});
}

}  // namespace stream_tests::attach
