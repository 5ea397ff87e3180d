// The operator on a loop's back edge. It decides which records go round next.
//
// Mostly those are simply the oldest. Two kinds of loop need more, and for them it keeps what has
// arrived by time:
//
// - One with an exchange would split its batches in every round. So what has come waits at a
//   `Gate` for the rest of its round, and then goes on as one wave, each time in one piece.
// - One that makes more records than it was given cannot be throttled, since only going round makes
//   room. Past its budget it takes the latest time first. Like a depth-first search, that keeps a
//   few batches of each round instead of all of one.
//
// While any worker's back edge is over its credit, the loop's entries are closed on all.
#include <millrace/dataflow/gate.hpp>
#include <millrace/dataflow/wiring.hpp>

#include <map>

namespace millrace::detail {
namespace {

constexpr std::size_t kDepthFirstBytesPerRun = 8 * kBufferBytes;
constexpr Word kCrowdedTime = 0;

class FeedbackLogic final : public Logic {
 public:
  FeedbackLogic(Edge& edge, const TimeMap& map, std::optional<Location> crowding)
      : edge_(edge),
        flow_(edge.consumer().dataflow),
        domain_(flow_.tracker().domain(edge.location())),
        map_(map),
        crowding_(crowding),
        waiting_(Before{&domain_}) {}

  void start() override {
    const Tracker& tracker = flow_.tracker();
    for (const auto& other : flow_.edges()) {
      if (other->remote() && crowding_ &&
          tracker.in_one_loop(other->location(), edge_.location())) {
        has_exchange_ = true;
        if (&tracker.domain(other->location()) == &domain_) {
          gate_.watch(*other);
        }
      }
    }
    if (gate_.watches()) {
      laggards_.watch(edge_, &map_);
      edge_.widen();
    }
  }

  bool run() override {
    if (waiting_.empty() && !edge_.bulky && !over_budget()) {
      pass_on_oldest();
    } else {
      take_arrivals();
      over_budget() ? pass_on_latest() : pass_on_wave();
    }
    if (has_exchange_ && std::exchange(crowded_, edge_.over_credit()) != edge_.over_credit()) {
      flow_.update(*crowding_, &kCrowdedTime, crowded_ ? 1 : -1);
    }
    return false;
  }

  Tee readers;

 private:
  using Time = SmallVec<Word, 2>;
  struct Before {
    using is_transparent = void;
    bool operator()(const auto& a, const auto& b) const {
      return domain->compare(a.data(), b.data()) < 0;
    }
    const TimeDomain* domain;
  };
  using Waiting =
      std::map<Time, Fifo<Sealed>, Before, ArenaAllocator<std::pair<const Time, Fifo<Sealed>>>>;

  [[nodiscard]] bool over_budget() const {
    return edge_.in_flight_bytes * flow_.tuning().loop_divisor >
           edge_.budget() + kDepthFirstBytesPerRun + edge_.limit();
  }

  void pass_on(const Word* time, const Sealed& batch) {
    if (std::array<Word, kMaxTimeWords> later; map_.apply(time, later.data())) {
      readers.push(later.data(), batch.raw());
    }
  }

  void pass_on_oldest() {
    std::size_t records = 0;
    while (!over_budget()) {
      const auto item = edge_.pull();
      if (!item) {
        break;
      }
      records += item->batch.count;
      if (gate_.watches() && records >= flow_.tuning().bulky_records) {
        keep(*item);
        take_arrivals();
        return pass_on_wave();
      }
      pass_on(item->time.data(), item->batch);
    }
    if (!edge_.empty()) {
      edge_.consumer().activator.activate();
    }
  }

  void keep(Queued& item) {
    auto place = waiting_.lower_bound(item.time);
    if (place == waiting_.end() || waiting_.key_comp()(item.time, place->first)) {
      place = waiting_.try_emplace(place, Time(std::span<const Word>(item.time)));
      flow_.update(edge_.location(), item.time.data(), 1);
    }
    records_ += item.batch.count;
    edge_.charge_kept(cost_of(item.batch.buffer));
    place->second.push(std::move(item.batch));
  }
  void take_arrivals() {
    while (const auto item = edge_.pull()) {
      keep(*item);
    }
  }

  /// Sends one batch of that time round. Returns the next time if it was the last, or else its own.
  Waiting::iterator pass_on_one(Waiting::iterator place) {
    const Sealed batch = place->second.pop();
    records_ -= batch.count;
    edge_.release_kept(cost_of(batch.buffer));
    pass_on(place->first.data(), batch);
    if (!place->second.empty()) {
      return place;
    }
    flow_.update(edge_.location(), place->first.data(), -1);
    return waiting_.erase(place);
  }

  void pass_on_latest() {
    const Operator& own = edge_.consumer();
    for (std::size_t bytes = 0;
         bytes < kDepthFirstBytesPerRun && !waiting_.empty() && !own.blocked();) {
      const auto latest = std::prev(waiting_.end());
      bytes += cost_of(latest->second.front().buffer);
      pass_on_one(latest);
      if (!edge_.empty()) {
        break;  // That is later still.
      }
    }
    own.activator.activate();
  }

  /// Whether `time` may get more records from what has been passed on in this wave.
  [[nodiscard]] bool is_of_next_wave(const Word* time) const {
    bool later = false;
    next_wave_.for_each(domain_, [&](const Word* own) { later |= domain_.less_equal(own, time); });
    return later;
  }
  void add_to_wave(const Word* time) {
    if (std::array<Word, kMaxTimeWords> later; map_.apply(time, later.data())) {
      next_wave_.insert(domain_, later.data());
    }
  }
  /// A good guess.
  const Word* last_of_wave() {
    constexpr std::size_t kMostLooks = 16;
    next_wave_.clear();
    add_to_wave(waiting_.begin()->first.data());
    auto last = waiting_.rbegin();
    for (std::size_t left = std::min(kMostLooks, waiting_.size());
         left > 1 && is_of_next_wave(last->first.data()); --left) {
      ++last;
    }
    return is_of_next_wave(last->first.data()) ? waiting_.begin()->first.data()
                                               : last->first.data();
  }

  // Waiting for laggards by the earliest time forms no cycle, and exchanges drain by themselves.
  bool waits_for_more() {
    recent_records_ = std::max(records_, recent_records_ / 2);
    edge_.bulky = gate_.watches() && recent_records_ >= flow_.tuning().bulky_records;
    if (!edge_.bulky || waiting_.empty()) {
      return false;
    }
    const Word* const first = waiting_.begin()->first.data();
    const bool expected = laggards_.expects(flow_, first) || gate_.expects(flow_, first) ||
                          (waiting_.size() > 1 && gate_.expects(flow_, last_of_wave()));
    return gate_.holds(flow_, expected, records_);
  }

  // A wave that is cut short goes on where it was, so that an endless time starves no other.
  void pass_on_wave() {
    if (resume_at_.empty()) {
      if (waits_for_more()) {
        return flow_.defer(watcher_);
      }
      next_wave_.clear();
    }
    const Operator& own = edge_.consumer();
    auto next = resume_at_.empty() ? waiting_.begin() : waiting_.lower_bound(resume_at_);
    while (next != waiting_.end() && !own.blocked() && !over_budget()) {
      if (edge_.bulky && is_of_next_wave(next->first.data())) {
        next = domain_.total ? waiting_.end() : std::next(next);
        continue;
      }
      add_to_wave(next->first.data());
      next = pass_on_one(next);
    }
    resume_at_ = next != waiting_.end() ? next->first : Time();
    if (!waiting_.empty()) {
      own.activator.activate();
    }
  }

  /// Runs the operator when the dataflow next does.
  struct Watcher final : Deferred {
    explicit Watcher(Activator own) : activator(std::move(own)) {}
    bool resume() override {
      activator.activate();
      return true;
    }
    Activator activator;
  };

  Edge& edge_;
  Dataflow& flow_;
  const TimeDomain& domain_;
  const TimeMap& map_;
  std::optional<Location> crowding_;
  Gate gate_;
  Gate laggards_;  // Workers that are a round behind.
  std::shared_ptr<Deferred> watcher_ = std::make_shared<Watcher>(edge_.consumer().activator);
  Waiting waiting_;
  Time resume_at_;
  TimeAntichain next_wave_;
  std::size_t records_ = 0;
  std::size_t recent_records_ = 0;
  bool has_exchange_ = false;
  bool crowded_ = false;
};

}  // namespace

Relay add_feedback(const ScopeCore& scope, Name name, std::string_view type, Merge merge,
                   std::unique_ptr<TimeMap> map) {
  Operator& own = add_operator(scope, std::move(name));
  Edge& edge = add_input(scope, own);
  edge.wake = Wake::never;
  edge.back_edge = true;
  own.reach = scope.depth == 0 ? Reach::retimes : Reach::one_record;
  edge.merge = merge;
  Dataflow& flow = *scope.flow;
  const TimeMap& advance = *map;
  own.location = scope.add_location(own.node);
  flow.add_path(edge.location(), own.location, std::move(map));
  auto logic = std::make_unique<FeedbackLogic>(
      edge, advance,
      flow.fabric().peers() > 1 ? std::optional(flow.watchers.add_crowding(edge)) : std::nullopt);
  Tee& readers = logic->readers;
  own.logic = std::move(logic);
  flow.graph.nodes[own.node].output_types.push_back(type);
  return {&edge, StreamRef({scope, own.node, own.location, SmallVec(&own), &readers})};
}

}  // namespace millrace::detail
