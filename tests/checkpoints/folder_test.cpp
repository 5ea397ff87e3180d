// The files of checkpoints: power cuts, full disks, damage, and what they cost.
#include "trial.hpp"

#include <map>

namespace checkpoint_tests::files {

namespace fs = std::filesystem;

/// Fails for good at some operation. It knows what has been synced, and so what a power cut leaves.
class FailingDisk final : public mr::detail::Disk {
 public:
  FailingDisk(const Folder& folder, U64 operations) : root_(folder / "."), left_(operations) {
    for (const auto& entry : fs::recursive_directory_iterator(root_)) {
      durable_[key(entry.path())] = {true, entry.is_directory() ? "" : contents(entry.path())};
    }
  }

  bool make_folder(const std::string& path) override {
    return spend(path), Disk::make_folder(path);
  }
  void write(const std::string& path, U64 offset, std::string_view bytes) override {
    Disk::write(path, offset, bytes.substr(0, left_ == 0 ? bytes.size() / 2 : bytes.size()));
    spend(path);
  }
  void sync(const std::string& path) override {
    spend(path);
    if (!fs::is_directory(path)) {
      durable_[key(path)].bytes = contents(path);
      return;
    }
    for (const auto& entry : fs::directory_iterator(path)) {
      durable_[key(entry.path())].named = true;
    }
  }
  void rename(const std::string& from, const std::string& to) override {
    spend(to);
    Disk::rename(from, to);
    durable_[key(to)] = {false, std::exchange(durable_[key(from)], {}).bytes};
  }
  void remove(const std::string& path) override {
    spend(path);
    Disk::remove(path);
    durable_.erase(key(path));
  }

  /// Each name and each file's bytes that were not synced are lost, or not, by chance.
  void cut_power(std::mt19937_64& random) {
    const std::vector<fs::path> paths(fs::recursive_directory_iterator(root_), {});
    for (const fs::path& path : paths) {
      const Durable& own = durable_[key(path)];
      if (!own.named && random() % 2 == 0) {
        fs::remove_all(path);
      } else if (fs::is_regular_file(path) && random() % 4 != 0) {
        std::ofstream(path, std::ios::binary) << own.bytes;
      }
    }
  }

 private:
  struct Durable {
    bool named = false;
    std::string bytes;
  };

  static std::string key(const fs::path& path) { return fs::weakly_canonical(path); }
  void spend(const std::string& path) {
    if (left_ == 0) {
      throw mr::Error("cannot write " + path + ": No space left on device, as asked");
    }
    --left_;
  }

  std::string root_;
  U64 left_;
  std::map<std::string, Durable> durable_;
};

TEST_CASE("neither a power cut nor a full disk at any step loses or damages a checkpoint") {
  const bool loses_power = GENERATE(true, false);
  const Folder folder;
  const Program program = feeding(folder, 40, 20, totals);
  mr::simulate({}, program);
  const Lines expected = folder.sorted_lines("out");
  for (U64 operations = 0; operations < from_environment("MILLRACE_SEEDS", 70); ++operations) {
    INFO(operations << " operations");
    fs::remove_all(folder / "saved");
    fs::remove(folder / "out");
    std::mt19937_64 random(operations);
    for (U64 allowed = operations;; allowed += 1 + random() % 40) {
      FailingDisk disk(folder, allowed);
      mr::Simulation simulation = folder.simulation(1 + random() % 3, random());
      simulation.disk = &disk;
      const bool finished = run_until_crash(simulation, program);
      if (loses_power) {
        disk.cut_power(random);
      }
      // No checkpoint that has its name is less than whole.
      for (const U64 number : mr::detail::list_checkpoints(folder.dataflow())) {
        const auto manifest = mr::detail::Manifest::read(folder.dataflow(), number);
        for (std::size_t worker = 0; worker < manifest.workers.size(); ++worker) {
          mr::detail::verify_log(folder.dataflow(), manifest, worker);
        }
      }
      if (finished) {
        REQUIRE(folder.newest().finished);
        break;
      }
    }
    REQUIRE(folder.sorted_lines("out") == expected);
  }
}

void flip_byte(const std::string& path, U64 offset) {
  std::string bytes = contents(path);
  bytes.at(offset) ^= 0x10;
  std::ofstream(path, std::ios::binary) << bytes;
}

TEST_CASE("a damaged checkpoint gives way to the one before and otherwise is an error") {
  const Folder folder;
  const Program program = feeding(folder, 300, 20, totals);
  mr::simulate({}, program);
  const Lines expected = folder.sorted_lines("out");
  crash_half_way(folder, program);
  const auto newest = folder.newest();
  const std::string manifest = mr::detail::manifest_path(folder.dataflow(), newest.number);
  const std::string log = mr::detail::log_path(folder.dataflow(), newest.workers[1].log, 1);
  const auto resume = [&] {
    return error_of([&] { mr::simulate(folder.simulation(3), program); });
  };

  SECTION("in the newest") {
    const int how = GENERATE(0, 1, 2);
    how == 0   ? flip_byte(manifest, 40)
    : how == 1 ? fs::resize_file(manifest, 0)
               : flip_byte(log, newest.workers[1].log_bytes - 1);
    CHECK(resume().empty());
    CHECK(folder.sorted_lines("out") == expected);
  }
  SECTION("in both") {
    GENERATE(false, true) ? flip_byte(log, 60) : void(fs::remove(log));
    CHECK_THAT(resume(), says(log + " is damaged") && says("no whole checkpoint"));
  }
  SECTION("with no manifest left") {
    fs::remove(manifest);
    fs::remove(mr::detail::manifest_path(folder.dataflow(), newest.number - 1));
    CHECK_THAT(resume(), says("has saved state but no checkpoint file"));
  }
  SECTION("of a later version") {
    std::string bytes = contents(manifest);
    bytes[8] = 2;
    const U64 sum = mr::detail::hash_bytes(bytes.data(), bytes.size() - 8);
    std::memcpy(&bytes[bytes.size() - 8], &sum, 8);
    std::ofstream(manifest, std::ios::binary) << bytes;
    CHECK_THAT(resume(), says("has version 2"));
  }
  SECTION("in the output") {
    fs::resize_file(folder / "out", 1);
    CHECK_THAT(resume(), says("out no longer starts with"));
    fs::remove(folder / "out");
    CHECK_THAT(resume(), says("there is no file " + folder / "out"));
  }
}

TEST_CASE("an output that is rotated while it is written is an error") {
  const Folder folder;
  const bool moves = GENERATE(false, true);
  const Program program = feeding(folder, 300, 20, [&](const mr::Stream<U64>& numbers) {
    return totals(numbers.inspect([&](U64 number) {
      if (number == 3000) {
        moves ? fs::rename(folder / "out", folder / "out.1") : void();
        folder.write("out", "");
      }
    }));
  });
  CHECK_THAT(error_of([&] { mr::simulate(folder.simulation(1), program); }),
             says("out was moved, cut short"));
}

/// Counts what is written to logs.
struct CountingDisk final : UnsyncedDisk {
  void write(const std::string& path, U64 offset, std::string_view bytes) override {
    written += path.find("/log-") != std::string::npos ? bytes.size() : 0;
    Disk::write(path, offset, bytes);
  }
  U64 written = 0;
};

TEST_CASE("a checkpoint writes what has changed and old files go") {
  constexpr U64 kKeys = 100'000;  // Of 16 bytes each.
  constexpr U64 kRounds = 600;
  const U64 each = GENERATE(10, 1000);
  const Folder folder;
  CountingDisk disk;
  mr::Simulation simulation = folder.simulation(2);
  simulation.disk = &disk;
  U64 most_bytes = 0;
  mr::simulate(simulation, [&](mr::Worker& worker) {
    mr::Input<U64> input;
    mr::Probe<> probe;
    auto flow = worker.dataflow("test", [&](mr::Scope<>& scope) {
      scope.from(input).by_key().running().count().probe(probe);
    });
    for (U64 round = *input.resume(); round < kRounds; ++round) {
      for (U64 i = 0; worker.index() == 0 && i < (round == 0 ? kKeys : each); ++i) {
        input.send((round * each + i) % kKeys);
      }
      input.advance_to(round + 1);
      worker.run_until(probe, round + 1);
      U64 bytes = 0;
      for (const auto& entry : fs::directory_iterator(folder.dataflow())) {
        bytes += entry.file_size();
      }
      most_bytes = std::max(most_bytes, bytes);
    }
  });
  const U64 changed = 16 * (kKeys + kRounds * each);
  CHECK(folder.newest().number > 50);
  CHECK(disk.written > changed);
  CHECK(disk.written < 2 * changed);
  CHECK(most_bytes < 16 * kKeys * 5);
  CHECK(mr::detail::list_checkpoints(folder.dataflow()).size() == 2);
}

TEST_CASE("after a restart on as many workers a checkpoint still writes only what has changed") {
  const Folder folder;
  const Program program = feeding(folder, 2000, 40, [](const mr::Stream<U64>& numbers) {
    const auto keyed = numbers.by_key().running();
    keyed.count();
    return keyed.join(numbers.filter([](U64 n) { return n % 9 == 0; })
                          .map([](U64 n) { return n / 9; })
                          .by_key()
                          .running(),
                      [](U64 number, U64) { return std::to_string(number); });
  });
  CountingDisk disk;
  mr::Simulation simulation = folder.simulation(2);
  simulation.disk = &disk;
  simulation.checkpoint_every = 500us;
  simulation.crash_after_turns = 1000;
  while (!run_until_crash(simulation, program)) {
    REQUIRE(++simulation.seed < 1000);
  }
  CHECK(simulation.seed >= 5);
  CHECK(disk.written < 2 * 2000 * 40 * (16 + 8));
  CHECK(folder.sorted_lines("out").size() == 2000 * 40 / 9 + 1);
}

TEST_CASE("a log stays short when one large value among many small ones keeps changing") {
  const Folder folder;
  mr::simulate(folder.simulation(1), [&](mr::Worker& worker) {
    mr::Input<U64> input;
    auto flow = worker.dataflow("test", [&](mr::Scope<>& scope) {
      scope.from(input).by_key().state_machine<std::string, U64>(
          [](auto& context, U64 key) { context.state().resize(key == 0 ? 200'000 : 1); });
    });
    for (U64 round = *input.resume(); round < 400; ++round) {
      for (U64 key = 0; key < (round == 0 ? 5000 : 1); ++key) {
        input.send(key);
      }
      input.advance_to(round + 1);
      worker.step();
    }
  });
  CHECK(folder.newest().number > 20);
  for (const auto& entry : fs::directory_iterator(folder.dataflow())) {
    CHECK(entry.file_size() < 2'500'000);
  }
  CHECK(folder.newest().workers[0].log != 2);
}

// data/version-1 was written by this program, and must open in every later release.
TEST_CASE("a checkpoint of version 1 opens") {
  const Folder folder;
  const Program program = feeding(folder, 60, 8, [](const mr::Stream<U64>& numbers) {
    const auto keyed = numbers.by_key([](U64 number) { return std::to_string(number % 5); });
    const auto sizes = keyed.sessions(3).count().map([](const auto& session) {
      return fmt::format("session {}", mr::get<&mr::Windowed<std::string, U64>::value>(session));
    });
    const auto pairs =
        keyed.interval_join(keyed, 1, 2, [](U64 a, U64 b) { return fmt::format("{} {}", a, b); });
    return totals(numbers).concat(sizes).concat(pairs);
  });
  mr::simulate({}, program);
  const Lines expected = folder.sorted_lines("out");
  if (const char* const to = std::getenv("MILLRACE_WRITE_CHECKPOINT")) {
    crash_half_way(folder, program);
    fs::copy(folder / ".", to, fs::copy_options::recursive);
    fs::remove_all(folder / "saved");
  }
  fs::copy(DATA "/version-1", folder / ".",
           fs::copy_options::recursive | fs::copy_options::overwrite_existing);
  REQUIRE(folder.newest().number > 3);
  mr::simulate(folder.simulation(3), program);
  CHECK(folder.sorted_lines("out") == expected);
}

}  // namespace checkpoint_tests::files
