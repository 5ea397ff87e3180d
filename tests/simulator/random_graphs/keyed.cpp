#include "keyed.hpp"

namespace simulator {
namespace {

struct KeyOf {
  U64 operator()(const Bulky& record) const {
    return node->kind == Kind::match ? node->join_key(record.item) : node->key(record.item);
  }
  const Node* node;
};

constexpr auto kItemOf = [](const Bulky& record) { return record.item; };
constexpr auto kAdd = [](Item& sum, const Item& more) { add(sum, more); };
constexpr auto kOfPair = [](const std::pair<U64, Item>& sum) { return Bulky{sum.second}; };
constexpr auto kOfWindow = [](const mr::Windowed<U64, Item>& sum) { return Bulky{sum.value}; };
constexpr auto kEventTime = [](const Bulky& record) { return record.ballast[0]; };

mr::Stream<Bulky> with_event_times(const Node& node, const mr::Stream<Bulky>& input) {
  return input.unary<Bulky>("Stamp", [&node](auto& in, auto& out) {
    for (auto& batch : in) {
      for (const Bulky& record : batch) {
        out.at(batch).give(Bulky{record.item, {node.event_time(batch.time(), record.item)}});
      }
    }
  });
}

// Which records are late depends on timing, so either none can be, or they are put back.
mr::Stream<Bulky> watermarked(const Node& node, const mr::Stream<Bulky>& input) {
  if (node.salt % 3 == 0) {
    U64 latest = 0;
    for (const Event& result : node.output) {
      latest = std::max(latest, result.time[0]);
    }
    return input.watermark(kEventTime, latest).on_time;
  }
  const auto idle = std::optional<mr::Clock::duration>(1 + (node.salt >> 24) % 50'000);
  const auto [on_time, late] =
      input.watermark(kEventTime, (node.salt >> 4) % 2, node.salt % 3 == 1 ? idle : std::nullopt);
  return on_time.concat(late);
}

}  // namespace

template <class Time>
mr::Stream<Bulky, Time> within_each_time(const Node& node, const mr::Stream<Bulky, Time>& first,
                                         const mr::Stream<Bulky, Time>& second) {
  const auto keyed = first.by_key(KeyOf{&node});
  if (node.kind == Kind::reduce) {
    return keyed.reduce(kItemOf, kAdd).map(kOfPair);
  }
  return keyed.join(second.by_key(KeyOf{&node}), [](Bulky left, const Bulky& right) {
    add(left.item, right.item);
    return left;
  });
}

template mr::Stream<Bulky, Outermost> within_each_time(const Node&,
                                                       const mr::Stream<Bulky, Outermost>&,
                                                       const mr::Stream<Bulky, Outermost>&);
template mr::Stream<Bulky, Middle> within_each_time(const Node&, const mr::Stream<Bulky, Middle>&,
                                                    const mr::Stream<Bulky, Middle>&);
template mr::Stream<Bulky, Innermost> within_each_time(const Node&,
                                                       const mr::Stream<Bulky, Innermost>&,
                                                       const mr::Stream<Bulky, Innermost>&);

mr::Stream<Bulky> over_time(const Node& node, const mr::Stream<Bulky>& input) {
  const auto keyed = input.by_key(KeyOf{&node});
  if (node.kind == Kind::session) {
    return keyed.sessions(node.size()).reduce(kItemOf, kAdd).map(kOfWindow);
  }
  if (node.kind != Kind::running) {
    const auto stamped = with_event_times(node, input);
    return (node.kind == Kind::watermark ? watermarked(node, stamped) : stamped)
        .by_key(KeyOf{&node})
        .sliding(node.size(), node.slide(), kEventTime)
        .reduce(kItemOf, kAdd)
        .map(kOfWindow);
  }
  if (node.salt % 2 == 0) {
    return keyed.running().reduce(kItemOf, kAdd).map(kOfPair);
  }
  return keyed.state_machine<Item, Bulky>(
      [](auto& key, const Bulky& record) {
        add(key.state(), record.item);
        key.set_timer(key.time());
      },
      [](auto& key) { key.give(Bulky{key.state()}); });
}

}  // namespace simulator
