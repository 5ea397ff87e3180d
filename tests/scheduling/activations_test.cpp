#include <millrace/fabric/local_fabric.hpp>
#include <millrace/scheduling/scheduler.hpp>

#include "support/catch.hpp"

#include <map>
#include <random>
#include <set>

namespace activations_test {
namespace mr = millrace;
using Index = std::uint32_t;

/// The indices that were asked for at one level, and how far its pass has come.
struct Level {
  std::set<Index> asked;
  std::uint64_t next = 0;

  [[nodiscard]] bool pass_is_over() const { return asked.empty() || *asked.rbegin() < next; }
  void visit(Index index) {
    REQUIRE_FALSE(pass_is_over());
    REQUIRE(index == *asked.lower_bound(static_cast<Index>(next)));
    asked.erase(index);
    next = std::uint64_t{index} + 1;
  }
};

/// Tasklets that activate, spawn and remove each other at random, beside sets that do the same.
class Trial {
 public:
  explicit Trial(unsigned seed) : random_(seed) {
    while (spawned_ < 12) {
      spawn();
    }
  }

  void step() {
    for (Index count = below(20); count != 0; --count) {
      act();
    }
    root_.next = 0;
    try {
      scheduler_.step();
      REQUIRE(root_.pass_is_over());
    } catch (const Thrown& thrown) {
      forget(thrown.tasklet);
    }
    running_.reset();
    REQUIRE(scheduler_.active() == !root_.asked.empty());
  }

  std::size_t visits = 0;

 private:
  struct Thrown {
    Index tasklet;
  };

  Index below(Index limit) { return static_cast<Index>(random_() % limit); }

  void spawn() {
    const Index id = scheduler_.spawn([this](mr::Activations& tree) { return run(tree), true; });
    children_[id];
    root_.asked.insert(id);
    ++spawned_;
  }
  void forget(Index id) {
    children_.erase(id);
    root_.asked.erase(id);
  }

  void act() {
    const Index id = running_ && below(2) == 0 ? *running_ : spawned_ - 1 - below(12);
    if (below(60) == 0 && id != running_) {
      scheduler_.remove(id);
      forget(id);
      spawn();
      return;
    }
    const Index child = below(10) == 0 ? UINT32_MAX - below(2) : below(30);
    scheduler_.activate({id, child});
    if (const auto found = children_.find(id); found != children_.end()) {
      found->second.asked.insert(child);
      if (id != running_ || child < found->second.next) {
        root_.asked.insert(id);
      }
    }
  }

  void run(mr::Activations& tree) {
    root_.visit(tree.index());
    if (below(8) == 0) {
      return;  // Its children stay asked for.
    }
    running_ = tree.index();
    Level& own = children_.at(tree.index());
    own.next = 0;
    const auto visit = [&](mr::Activations& child) {
      own.visit(child.index());
      ++visits;
      if (below(200) == 0) {
        throw Thrown{tree.index()};
      }
      if (below(3) == 0) {
        act();
      }
    };
    tree.for_each([this] { act(); }, visit);
    REQUIRE(own.pass_is_over());
    REQUIRE(tree.empty() == own.asked.empty());
  }

  std::mt19937 random_;
  mr::LocalFabric fabric_;
  mr::Scheduler scheduler_{fabric_};
  Level root_;
  std::map<Index, Level> children_;  // Of the tasklets that are alive.
  std::optional<Index> running_;
  Index spawned_ = 0;
};

TEST_CASE("activations run once and by rising index whatever is removed or thrown meanwhile") {
  for (unsigned seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    Trial trial(seed);
    for (int step = 0; step < 60; ++step) {
      trial.step();
    }
    CHECK(trial.visits > 200);
  }
}

}  // namespace activations_test
