// The tally alone, with all its workers on this thread.
#include <millrace/fabric/tally.hpp>

#include "support/catch.hpp"

#include <deque>
#include <random>
#include <set>

namespace tally_test {
using millrace::detail::Tally;
using Word = Tally::Word;

class Member final : private Tally::Listener, private Tally::Host {
 public:
  Member(const Tally::Memory& memory, std::size_t cluster) : tally(memory, cluster, *this) {
    tally.open(0, 7, {}, *this);
  }

  void add(std::initializer_list<std::pair<Word, std::int32_t>> deltas, std::uint8_t flags) {
    std::vector<Tally::Change> changes;
    for (const auto& [key, delta] : deltas) {
      changes.push_back({0, delta, &key, 1, flags});
    }
    tally.add(0, 7, changes);
  }
  const std::set<Word>& positive() {
    tally.poll();
    return positive_;
  }

  Tally tally;
  int resets = -1;

 private:
  void counts_changed(std::span<const Word> changes) override {
    for (; !changes.empty(); changes = changes.subspan(2)) {
      REQUIRE((changes[0] >> 32 == 1 ? positive_.insert(changes[1]).second
                                     : positive_.erase(changes[1]) == 1));
    }
  }
  void counts_reset() override { ++resets, positive_.clear(); }
  void awaits_others(bool /*awaits*/) override {}
  void set_differs() override { FAIL("there is one set"); }
  void await_lock(std::uint32_t& /*word*/, std::uint32_t /*value*/) override { FAIL("locked"); }
  void wake_all() override {}

  std::set<Word> positive_;
};

/// Two clusters of two.
struct Four {
  struct alignas(64) Line {
    std::array<std::byte, 64> bytes{};
  };

  Four() {
    for (std::size_t index = 0; index < 4; ++index) {
      members.emplace_back(Tally::Memory{{start(0), Tally::kLeastRootBytes}, clusters, 4, 4},
                           index / 2);
    }
  }
  std::byte* start(std::size_t offset) { return memory[offset / 64].bytes.data(); }

  std::vector<Line> memory{(Tally::kLeastRootBytes + 2 * Tally::kClusterBytes) / 64};
  std::array<std::byte*, 2> clusters{start(Tally::kLeastRootBytes),
                                     start(Tally::kLeastRootBytes + Tally::kClusterBytes)};
  std::deque<Member> members;
};

using Keys = std::set<Word>;

TEST_CASE("a count is announced as gone when its last owner lets go and not before") {
  Four four;
  for (Member& member : four.members) {
    member.add({{1, 1}}, Tally::kOwned);
  }
  four.members[0].tally.refresh();
  for (Member& member : four.members) {
    CHECK(four.members[3].positive() == Keys{1});
    CHECK_FALSE(four.members[3].tally.has_news());
    member.add({{2, 1}, {1, -1}}, Tally::kOwned);
  }
  for (Member& member : four.members) {
    CHECK(member.positive() == Keys{2});
  }
}

TEST_CASE("a covered change is announced with the next though its cluster does nothing more") {
  Four four;
  four.members[0].add({{1, 1}, {2, 1}}, Tally::kEager);
  CHECK(four.members[2].positive() == Keys{1, 2});
  four.members[2].add({{2, -1}}, Tally::kCovered);
  CHECK(four.members[0].positive() == Keys{1, 2});
  four.members[0].add({{1, -1}}, 0);
  CHECK(four.members[1].positive().empty());
}

TEST_CASE("a reader that the log has lapped starts again from the totals") {
  Four four;
  std::mt19937 random(1);
  std::map<Word, int> model;
  for (int step = 0; step < 20'000; ++step) {
    const Word key = random() % 300;
    const int delta = model[key] > 0 && random() % 3 != 0 ? -1 : 1;
    model[key] += delta;
    four.members[random() % 3].add({{key, delta}}, step % 2000 < 1000 ? Tally::kEager : 0);
  }
  four.members[0].tally.refresh();
  std::erase_if(model, [](const auto& count) { return count.second == 0; });
  Keys expected;
  for (const auto& [key, count] : model) {
    expected.insert(key);
  }
  CHECK(four.members[3].positive() == expected);
  CHECK(four.members[3].resets == 1);
}

TEST_CASE("a tally that is full says so and announces no part of the batch") {
  Four four;
  const auto fill = [&] {
    for (Word key = 0; key < 1'000'000; ++key) {
      four.members[0].add({{key, 1}}, Tally::kOwned);
    }
  };
  CHECK_THROWS_WITH(fill(), support::says("no room for more than"));
  CHECK_THROWS_WITH(four.members[1].add({{0, -1}}, Tally::kEager),
                    support::says("a worker failed"));
}

}  // namespace tally_test
