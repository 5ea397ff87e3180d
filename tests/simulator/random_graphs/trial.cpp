#include "trial.hpp"

#include <millrace/simulate.hpp>

#include "graph.hpp"

namespace simulator {
namespace {

/// What one worker does: builds, feeds and awaits the dataflows, at a pace of its own.
class Driver {
 public:
  Driver(mr::Worker& worker, const Plan& plan, U64 seed)
      : worker_(worker), plan_(plan), random_(Random::mix(seed + worker.index())) {}

  void run(std::vector<Books>& all_books, Coverage& met, bool may_cancel) {
    for (Books& books : all_books) {
      idle();
      Copy& copy = copies_.emplace_back(plan_, books, met, worker_);
      copy.flow = worker_.dataflow("plan", [&](mr::Scope<>& scope) { build(copy, scope); });
    }
    for (U64 epoch = 0; epoch < plan_.epochs; ++epoch) {
      for (Copy& copy : copies_) {
        feed(copy, epoch);
      }
      if (may_cancel && random_.one_in(worker_.peers() * 2)) {
        copies_[0].flow->cancel();
      }
      if (random_.one_in(2)) {
        Copy& copy = copies_[random_.below(copies_.size())];
        await(copy, epoch + random_.below(2));
      }
    }
    for (Copy& copy : copies_) {
      for (auto& [node, input] : copy.inputs) {
        input.close();
      }
    }
    worker_.run_until([&] {
      look();
      return std::ranges::all_of(
          copies_, [](Copy& copy) { return copy.flow->finished() || copy.flow->cancelled(); });
    });
    for (Copy& copy : copies_) {
      if (copy.flow->wait()) {
        finished(copy);
      }
    }
  }

  /// Stops what an exception has cut short, where the handles would wait for it.
  ~Driver() {
    for (Copy& copy : copies_) {
      if (copy.flow) {
        copy.flow->cancel();
      }
    }
  }

 private:
  void look() {
    for (Copy& copy : copies_) {
      for (Copy::Tap& tap : copy.taps) {
        tap.watch.look(tap.probe.frontier());
      }
    }
  }

  void idle() {
    if (random_.one_in(3)) {
      const auto pause = std::chrono::nanoseconds(random_.below(U64{100} << random_.below(12)));
      worker_.run_until([this] { return look(), false; }, worker_.fabric().now() + pause);
    }
  }

  void feed(Copy& copy, U64 epoch) {
    for (auto& [at, input] : copy.inputs) {
      const Node& node = plan_.nodes[at];
      for (const Event& event : node.events) {
        if (event.time[0] != epoch || owner(node, event, worker_.peers()) != worker_.index()) {
          continue;
        }
        if (random_.one_in(2) || !input.try_send(Bulky{event.item})) {
          input.send(Bulky{event.item});
        }
        if (random_.one_in(3)) {
          worker_.step();
          look();
        }
      }
      idle();
      input.advance_to(epoch + 1);
    }
  }

  void await(Copy& copy, U64 epoch) {
    const Copy::Tap& tap = copy.taps[random_.below(copy.taps.size())];
    const mr::Probe<>& probe = (tap.follows_epochs ? tap : copy.taps[0]).probe;
    worker_.run_until([&] { return look(), probe.reached(epoch) || copy.flow->cancelled(); });
  }

  static void finished(Copy& copy) {
    copy.books.finished = true;
    for (const auto& [where, ledger] : copy.books.ledgers) {
      ledger.check_all_arrived();
    }
    if (!std::ranges::all_of(copy.taps, [](Copy::Tap& tap) { return tap.probe.done(); })) {
      throw std::logic_error("a probe is not done, though its dataflow has finished");
    }
  }

  mr::Worker& worker_;
  const Plan& plan_;
  Random random_;
  std::deque<Copy> copies_;
};

// Mostly few, since most faults need only two or three and a run's cost grows with the square.
std::size_t draw_workers(Random& random) {
  if (random.one_in(200)) {
    return 1 + random.below(64);
  }
  return random.one_in(4) ? 1 + random.below(8) : 2 + random.below(2);
}

bool has_nested_loops(const Plan& plan) {
  return std::ranges::any_of(plan.nodes, [](const Node& node) {
    return node.kind == Kind::feedback && node.depth == kMostDepth && !node.output.empty();
  });
}

}  // namespace

void run_trial(std::uint64_t seed, Coverage& coverage) {
  Random random(seed);
  const Plan plan = Plan::draw(random);
  mr::Simulation simulation{.seed = seed, .workers = draw_workers(random), .max_turns = 10'000'000};
  simulation.as_processes = random.one_in(2);
  if (!random.one_in(4)) {
    simulation.memory_bytes = std::size_t{64} << 10;
  }
  // The first dataflow may be cancelled, by an operator or from outside. A second must not mind.
  std::vector<Books> books(random.one_in(6) ? 2 : 1);
  const bool cancels = random.one_in(6);
  if (cancels && random.one_in(2)) {
    books[0].runs_until_cancel = random.below(10 * simulation.workers);
  }

  Coverage met;
  try {
    mr::simulate(simulation, [&](mr::Worker& worker) {
      Driver(worker, plan, seed).run(books, met, cancels && !books[0].runs_until_cancel);
    });
    if ((!cancels && !books[0].finished) || (books.size() > 1 && !books[1].finished)) {
      throw std::logic_error(fmt::format("seed {}: a dataflow was cancelled by no one", seed));
    }
  } catch (const std::exception& error) {
    throw std::runtime_error(fmt::format("{}\n{}", error.what(), plan.text()));
  }
  ++coverage.trials;
  coverage.nested_loops += has_nested_loops(plan) ? 1 : 0;
  const auto gives = [&](Kind first, Kind last) {
    return std::ranges::any_of(plan.nodes, [=](const Node& node) {
      return node.kind >= first && node.kind <= last && !node.output.empty();
    });
  };
  coverage.keyed += gives(Kind::reduce, Kind::running) ? 1 : 0;
  coverage.windowed += gives(Kind::window, Kind::session) ? 1 : 0;
  coverage.watermarked += gives(Kind::watermark, Kind::watermark) ? 1 : 0;
  coverage.over_32_workers += simulation.workers > 32 ? 1 : 0;
  coverage.out_of_credit += met.out_of_credit;
  coverage.dry_pool += met.dry_pool;
  coverage.congested += met.congested;
  coverage.tallied += met.tallied;
  coverage.sorted += met.sorted;
  coverage.cancelled += books[0].finished ? 0 : 1;
  coverage.fingerprint = Random::mix(coverage.fingerprint + met.fingerprint);
}

std::string Coverage::text() const {
  return fmt::format(
      "{} seeds passed: {} with nested loops, {} with over 32 workers, {} out of credit, {} with a "
      "dry pool, {} congested, {} in clusters, {} with a sorting exchange, {} cancelled, {} with "
      "keyed operators, {} with windows, {} with a watermark",
      trials, nested_loops, over_32_workers, out_of_credit, dry_pool, congested, tallied, sorted,
      cancelled, keyed, windowed, watermarked);
}

}  // namespace simulator
