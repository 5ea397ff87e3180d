#include "plan.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace simulator {
namespace {

constexpr std::size_t kMostEvents = 600;  // Of one node.

class Generator {
 public:
  explicit Generator(Random& random) : random_(random) {}

  Plan draw() && {
    plan_.epochs = 1 + random_.below(4);
    const U64 most_items = random_.one_in(30) ? 300 : 4 * (1 + random_.below(4));
    Streams streams;
    for (U64 left = 1 + random_.below(2); left > 0; --left) {
      streams.push_back(add(random_.one_in(3) ? Kind::source : Kind::input, 0));
      std::vector<Event>& events = plan_.nodes.back().events;
      events.resize(random_.below(most_items + 1));
      for (Event& event : events) {
        event.time[0] = random_.below(plan_.epochs);
        event.item.value = random_.next();
      }
      std::ranges::sort(events);
    }
    budget_ = 1 + random_.below(random_.one_in(8) ? 24 : 8);
    while (budget_ > 0) {
      grow(streams, {}, 0);
    }
    for (const std::size_t stream : streams) {
      if (stream == streams.back() || random_.one_in(4)) {
        add(Kind::probe, 0, stream);
      }
    }
    if (random_.one_in(4)) {
      add(Kind::probe, 0, add(Kind::watermark, 0, any(streams)));
    }
    return std::move(plan_);
  }

 private:
  using Streams = std::vector<std::size_t>;

  std::size_t add(Kind kind, std::size_t depth, std::size_t first = 0, std::size_t second = 0) {
    plan_.nodes.push_back({kind, depth, first, second, random_.next()});
    return plan_.nodes.size() - 1;
  }

  std::size_t any(const Streams& streams) { return streams[random_.below(streams.size())]; }

  void grow(Streams& streams, const Streams& outer, std::size_t depth) {
    static constexpr std::array kPlain{
        Kind::transform, Kind::expand,  Kind::exchange,  Kind::exchange,
        Kind::exchange,  Kind::gather,  Kind::broadcast, Kind::concat,
        Kind::dawdle,    Kind::hoard,   Kind::sum,       Kind::delay,
        Kind::join,      Kind::balance, Kind::reduce,    Kind::match};
    static constexpr std::array kOverTime{Kind::running, Kind::window, Kind::session};
    budget_ -= budget_ > 0 ? 1 : 0;
    const std::size_t first = random_.one_in(4) ? any(streams) : streams.back();
    if (budget_ > 0 && loops_ < kMostLoops && random_.one_in(3)) {
      if (depth < kMostDepth && !random_.one_in(4)) {
        Streams inner{add(Kind::open, depth + 1, first)};
        loop(inner, streams, depth + 1);
        streams.push_back(add(Kind::leave, depth, any(inner)));
      } else {
        streams.push_back(first);
        loop(streams, outer, depth);
      }
    } else if (!outer.empty() && random_.one_in(8)) {
      const std::size_t entered = add(Kind::enter, depth, any(outer));
      streams.push_back(add(random_.one_in(2) ? Kind::join : Kind::concat, depth, first, entered));
    } else {
      const Kind kind = depth == 0 && random_.one_in(6) ? kOverTime[random_.below(kOverTime.size())]
                                                        : kPlain[random_.below(kPlain.size())];
      streams.push_back(add(kind, depth, first, any(streams)));
    }
  }

  void loop(Streams& streams, const Streams& outer, std::size_t depth) {
    const std::size_t number = loops_++;
    const std::size_t feedback = add(Kind::feedback, depth);
    streams.push_back(add(Kind::concat, depth, streams.back(), feedback));
    for (U64 left = 1 + random_.below(3); left > 0; --left) {
      grow(streams, outer, depth);
    }
    const std::size_t again = add(Kind::again, depth, streams.back(), feedback);
    plan_.nodes[again].loop = number;
    plan_.nodes[feedback].first = again;
  }

  Random& random_;
  Plan plan_;
  U64 budget_ = 0;
  std::size_t loops_ = 0;
};

/// The times at which an event counts towards its key's result, given all times of that key.
std::vector<U64> result_times(const Node& node, const Event& event, const std::set<U64>& of_key) {
  const U64 time = node.event_time(event.time[0], event.item);
  std::vector<U64> times;
  if (node.kind == Kind::running) {
    times.assign(of_key.find(time), of_key.end());
  } else if (node.kind == Kind::session) {
    U64 end = time + node.size();
    for (auto next = of_key.find(time); next != of_key.end() && *next < end; ++next) {
      end = *next + node.size();
    }
    times.push_back(end - 1);
  } else {
    for (U64 end = time / node.slide() * node.slide() + node.size(); end > time;
         end -= std::min(end, node.slide())) {
      times.push_back(end - 1);
    }
  }
  return times;
}

std::vector<Event> sums_by_key(const Node& node, const std::vector<Event>& events) {
  std::map<U64, std::set<U64>> times_of;
  for (const Event& event : events) {
    times_of[node.key(event.item)].insert(event.time[0]);
  }
  std::map<std::pair<Stamp, U64>, Item> sums;
  for (const Event& event : events) {
    const U64 key = node.key(event.item);
    if (node.kind == Kind::sum || node.kind == Kind::reduce) {
      add(sums[{event.time, key}], event.item);
      continue;
    }
    for (const U64 time : result_times(node, event, times_of[key])) {
      add(sums[{{time}, key}], event.item);
    }
  }
  std::vector<Event> results;
  results.reserve(sums.size());
  for (const auto& [where, item] : sums) {
    results.push_back({where.first, item});
  }
  return results;
}

std::vector<Event> matches(const Node& node, const std::vector<Event>& left,
                           const std::vector<Event>& right) {
  std::multimap<std::pair<Stamp, U64>, Item> table;
  for (const Event& event : right) {
    table.emplace(std::pair(event.time, node.join_key(event.item)), event.item);
  }
  std::vector<Event> results;
  for (const Event& event : left) {
    for (auto [at, end] = table.equal_range({event.time, node.join_key(event.item)}); at != end;
         ++at) {
      add(results.emplace_back(event).item, at->second);
    }
  }
  return results;
}

// One operator as a function of whole streams.
std::vector<Event> evaluate(const Plan& plan, const Node& node) {
  std::vector<Event> events = plan.nodes[node.first].output;
  switch (node.kind) {
    case Kind::input:
    case Kind::source:
      return node.events;
    case Kind::transform:
    case Kind::expand:
    case Kind::again:
      for (const Event& event : std::exchange(events, {})) {
        for (const Item& item : node.transform(event.item)) {
          events.push_back({event.time, item});
        }
      }
      return events;
    case Kind::concat:
    case Kind::join:
      std::ranges::copy(plan.nodes[node.second].output, std::back_inserter(events));
      return events;
    case Kind::sum:
    case Kind::reduce:
    case Kind::running:
    case Kind::window:
    case Kind::session:
    case Kind::watermark:
      return sums_by_key(node, events);
    case Kind::match:
      return matches(node, events, plan.nodes[node.second].output);
    case Kind::delay:
    case Kind::feedback:
      std::ranges::for_each(events, [&](Event& event) { ++event.time[node.depth]; });
      return events;
    case Kind::leave:
      std::ranges::for_each(events, [&](Event& event) { event.time[node.depth + 1] = 0; });
      return events;
    default:
      return events;
  }
}

// The reference: evaluates every node over and over, until nothing changes. It knows nothing of
// workers, frontiers or the order of times. Returns false if a stream grows too long.
bool solve(Plan& plan) {
  // In a loop, a session can keep moving its own end, so that nothing settles.
  int passes_left = 200;
  for (bool changed = true; std::exchange(changed, false);) {
    if (--passes_left == 0) {
      return false;
    }
    for (Node& node : plan.nodes) {
      std::vector<Event> output = evaluate(plan, node);
      if (output.size() > kMostEvents) {
        return false;
      }
      changed |= output != node.output;
      node.output = std::move(output);
    }
  }
  return true;
}

}  // namespace

std::vector<Item> Node::transform(Item item) const {
  if (kind == Kind::again) {
    if (item.rounds[loop]++ > salt % 3 || hash(item) % 8 == 0) {
      return {};
    }
    std::fill(item.rounds.begin() + static_cast<std::ptrdiff_t>(loop) + 1, item.rounds.end(), 0);
    return {item};
  }
  std::vector<Item> items(salt % 3 == 0 ? 1 : hash(item) % (2 + salt % 3), item);
  for (Item& made : items) {
    made.value = item.value = hash(item);
  }
  return items;
}

void add(Item& sum, const Item& item) {
  sum.value += item.value;
  for (std::size_t loop = 0; loop < kMostLoops; ++loop) {
    sum.rounds[loop] = std::max(sum.rounds[loop], item.rounds[loop]);
  }
}

Plan Plan::draw(Random& random) {
  for (;;) {
    if (Plan plan = Generator(random).draw(); solve(plan)) {
      return plan;
    }
  }
}

std::string Plan::text() const {
  static constexpr std::array kNames{
      "input",   "source", "transform", "expand", "exchange", "gather",    "broadcast",
      "balance", "concat", "dawdle",    "hoard",  "sum",      "delay",     "join",
      "reduce",  "match",  "running",   "window", "session",  "watermark", "open",
      "enter",   "leave",  "feedback",  "again",  "probe"};
  std::string text;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const Node& node = nodes[i];
    std::string inputs = node.kind > Kind::source ? fmt::format(" of {}", node.first) : "";
    if (node.kind == Kind::concat || node.kind == Kind::join || node.kind == Kind::match) {
      inputs += fmt::format(" and {}", node.second);
    }
    text += fmt::format("{:3} {:{}}{}{}: {} records\n", i, "", 2 * node.depth,
                        kNames[static_cast<std::size_t>(node.kind)], inputs, node.output.size());
  }
  return text;
}

}  // namespace simulator
