#include "graph.hpp"

#include "keyed.hpp"

namespace simulator {
namespace {

template <class Time>
using Inside = std::conditional_t<std::same_as<Time, Outermost>, Middle, Innermost>;

// These are not lambdas of the builder, so that all scopes share their instantiations.
struct Transform {
  void operator()(const Bulky& record, mr::Emitter<Bulky>& out) const {
    if (node->kind != Kind::broadcast) {
      for (const Item& item : node->transform(record.item)) {
        out.give(Bulky{item});
      }
    } else if (node->hash(record.item) % worker->peers() == worker->index()) {
      out.give(record);
    }
  }
  const Node* node;
  const mr::Worker* worker;
};

struct ToRange {
  std::vector<Bulky> operator()(const Bulky& record) const {
    std::vector<Bulky> records;
    for (const Item& item : node->transform(record.item)) {
      records.push_back({item});
    }
    return records;
  }
  const Node* node;
};

struct Route {
  U64 operator()(const Bulky& record) const {
    return node->kind == Kind::sum ? node->key(record.item) : node->hash(record.item);
  }
  const Node* node;
};

void ask_for_another_run(const Node& node, const mr::Activator& activator) {
  if (node.salt % 2 == 0) {
    activator.activate();
  } else {
    activator.activate_after(std::chrono::nanoseconds(node.salt % 50'000));
  }
}

/// The logic of all kinds of node that have one input and are scheduled.
template <class Time>
class Unary {
 public:
  Unary(Copy& copy, const Node& node, Ledger& ledger)
      : copy_(&copy), node_(&node), watch_(ledger) {}

  void operator()(mr::InputPort<Bulky, Time>& input, mr::OutputPort<Bulky, Time>& output) {
    watch_.look(input.frontier());
    while (auto batch = watch_.next(input)) {
      if (node_->kind == Kind::dawdle) {
        output.at(*batch).give_batch(*batch);
        ask_for_another_run(*node_, input.activator());
        break;
      }
      if (node_->kind == Kind::delay) {
        Stamp later = Stamps<Time>::of(batch->time());
        ++later[node_->depth];
        output.at(output.retain(*batch, Stamps<Time>::time(later))).give_batch(*batch);
      } else {
        kept_.request(output.retain(*batch)).push_back(*batch);
      }
    }
    kept_.for_each_complete(input, [&](mr::Capability<Time>& capability, Batches& batches) {
      auto session = output.at(capability);
      std::map<U64, Item> sums;
      for (const mr::Batch<Bulky>& batch : batches) {
        if (node_->kind == Kind::hoard) {
          session.give_batch(batch);
          continue;
        }
        for (const Bulky& record : batch) {
          add(sums[node_->key(record.item)], record.item);
        }
      }
      for (const auto& [key, sum] : sums) {
        session.give(Bulky{sum});
      }
    });
    copy_->ran(input.throttled());
  }

 private:
  using Batches = std::vector<mr::Batch<Bulky>>;

  Copy* copy_;
  const Node* node_;
  Watch<Time> watch_;
  mr::Notifications<Time, Batches> kept_;
};

/// Builds the nodes of one scope.
template <class Time>
class Builder {
 public:
  using Stream = mr::Stream<Bulky, Time>;

  Builder(Copy& copy, const mr::Scope<Time>& scope) : copy_(copy), scope_(scope) {}

  /// Builds from node `at` on, and returns where the scope ends.
  std::size_t build(std::size_t at, mr::FunctionRef<Stream(std::size_t)> enter) {
    const std::vector<Node>& nodes = copy_.plan.nodes;
    for (; at < nodes.size() && nodes[at].kind != Kind::leave; ++at) {
      const Node& node = nodes[at];
      if (node.depth > Stamps<Time>::kDepth) {
        nest(at);
      } else {
        const bool enters = node.kind == Kind::open || node.kind == Kind::enter;
        streams_.emplace(at, enters ? enter(node.first) : make(at, node));
      }
    }
    return at;
  }

  const Stream& stream(std::size_t node) const { return streams_.at(node); }

 private:
  void nest(std::size_t& at) {
    if constexpr (Stamps<Time>::kDepth < kMostDepth) {
      const auto inside = [&](mr::Scope<Inside<Time>>& scope) {
        Builder<Inside<Time>> inner(copy_, scope);
        at = inner.build(at, [&](std::size_t node) { return scope.enter(stream(node)); });
        streams_.emplace(at, inner.stream(copy_.plan.nodes[at].first).leave(scope_));
      };
      if constexpr (std::same_as<Time, Outermost>) {
        scope_.nested("middle", inside);
      } else {
        scope_.template nested<std::uint32_t, mr::Lexicographic>("innermost", inside);
      }
    }
  }

  Ledger& ledger(std::size_t at, std::size_t from, int port = 0) {
    return copy_.books.ledger(copy_.plan, at, from, port);
  }

  Stream transformed(const Stream& input, const Node& node) {
    return input.template flat_map<Bulky>(Transform{&node, &copy_.worker});
  }

  Stream make(std::size_t at, const Node& node) {
    switch (node.kind) {
      case Kind::transform:
        return transformed(stream(node.first), node);
      case Kind::expand:
        return stream(node.first).flat_map(ToRange{&node});
      case Kind::exchange:
        return stream(node.first).exchange(Route{&node});
      case Kind::gather:
        return stream(node.first).gather(node.salt % scope_.peers());
      case Kind::broadcast:
        return transformed(stream(node.first).broadcast(), node);
      case Kind::balance:
        return stream(node.first).balance();
      case Kind::concat:
        return stream(node.first).concat(stream(node.second));
      case Kind::dawdle:
      case Kind::delay:
      case Kind::hoard:
        return unary(at, node, stream(node.first));
      case Kind::sum:
        return unary(at, node, stream(node.first).exchange(Route{&node}));
      case Kind::join:
        return join(at, node);
      case Kind::reduce:
      case Kind::match:
        return within_each_time(node, stream(node.first), stream(node.second));
      case Kind::feedback: {
        mr::Summary<Time> step{};
        if constexpr (std::same_as<Time, Outermost>) {
          step = 1;
        } else {
          step.inner = 1;
        }
        return feedbacks_.emplace(at, scope_.template feedback<Bulky>(step)).first->second.stream();
      }
      case Kind::again: {
        Stream again = transformed(stream(node.first), node);
        feedbacks_.at(node.second).connect(again);
        return again;
      }
      default:
        return outermost_only(at, node);
    }
  }

  Stream unary(std::size_t at, const Node& node, const Stream& input) {
    return input.template unary<Bulky>(
        fmt::format("node {}", at), Unary<Time>(copy_, node, ledger(at, node.first)),
        node.salt % 3 == 0 ? mr::Wake::while_holding : mr::Wake::always);
  }

  Stream join(std::size_t at, const Node& node) {
    using Port = mr::InputPort<Bulky, Time>;
    auto logic = [copy = &copy_, watch_first = Watch<Time>(ledger(at, node.first)),
                  watch_second = Watch<Time>(ledger(at, node.second, 1))](
                     Port& first, Port& second, mr::OutputPort<Bulky, Time>& output) mutable {
      watch_first.look(first.frontier());
      watch_second.look(second.frontier());
      while (auto batch = watch_first.next(first)) {
        output.at(*batch).give_batch(*batch);
      }
      for (std::size_t i = 0; i < second.frontier().size(); ++i) {
        while (auto batch = first.complete(second.frontier()[i]) ? watch_second.next(second)
                                                                 : std::nullopt) {
          output.at(*batch).give_batch(*batch);
        }
      }
      copy->ran(output.throttled());
    };
    return stream(node.first)
        .template binary<Bulky>(stream(node.second), fmt::format("node {}", at), std::move(logic));
  }

  Stream outermost_only(std::size_t at, const Node& node) {
    if constexpr (std::same_as<Time, Outermost>) {
      if (node.kind == Kind::input) {
        return scope_.from(copy_.inputs[at]);
      }
      if (node.kind == Kind::source) {
        return source(at, node);
      }
      if (node.kind != Kind::probe) {
        return over_time(node, stream(node.first));
      }
      Ledger& due = ledger(at, node.first);
      return stream(node.first)
          .inspect([&due](Time time, const Bulky& record) { due.arrived({{time}, record.item}); })
          .probe(copy_.taps
                     .emplace_back(mr::Probe<>(), Watch<Time>(due),
                                   copy_.plan.nodes[node.first].kind != Kind::watermark)
                     .probe);
    }
    throw std::logic_error("this node belongs in the outermost scope");
  }

  Stream source(std::size_t at, const Node& node) {
    auto logic = [copy = &copy_, &node, next = std::size_t{0}](auto& capability,
                                                               auto& output) mutable {
      for (U64 left = 1 + node.salt % 7; left > 0 && next < node.events.size(); ++next) {
        const Event& event = node.events[next];
        if (owner(node, event, copy->worker.peers()) == copy->worker.index()) {
          capability.downgrade(event.time[0]);
          output.at(capability).give(Bulky{event.item});
          --left;
        }
      }
      if (next == node.events.size()) {
        capability.drop();
      } else if (!output.throttled()) {
        ask_for_another_run(node, output.activator());
      }
      copy->ran(output.throttled());
    };
    return scope_.template source<Bulky>(fmt::format("node {}", at), std::move(logic));
  }

  Copy& copy_;
  mr::Scope<Time> scope_;
  std::map<std::size_t, Stream> streams_;
  std::map<std::size_t, mr::Feedback<Bulky, Time>> feedbacks_;
};

}  // namespace

void Copy::ran(bool throttled) {
  mr::Fabric& fabric = worker.fabric();
  met.out_of_credit |= throttled ? 1 : 0;
  met.tallied |= fabric.shortcuts().tally != nullptr ? 1 : 0;
  met.sorted |= fabric.peers() >= fabric.shortcuts().tuning.sorts_from ? 1 : 0;
  met.congested |= fabric.congested() ? 1 : 0;
  met.dry_pool |= fabric.pool().in_home(fabric.pool().acquire(1).data()) ? 0 : 1;
  const auto now = static_cast<U64>(fabric.now().time_since_epoch().count());
  met.fingerprint = Random::mix(met.fingerprint + now * 64 + worker.index());
  if (books.runs_until_cancel && (*books.runs_until_cancel)-- == 0) {
    flow->cancel();
  }
}

std::size_t owner(const Node& node, const Event& event, std::size_t workers) {
  return (node.salt % 2 == 0 ? node.salt / 2 : node.hash(event.item)) % workers;
}

void build(Copy& copy, mr::Scope<>& scope) {
  Builder<Outermost>(copy, scope).build(0, [](std::size_t) -> mr::Stream<Bulky> {
    throw std::logic_error("nothing enters the outermost scope");
  });
}

}  // namespace simulator
