#include <millrace/operators/keyed/in_order.hpp>
#include <millrace/operators/keyed/shared_join.hpp>

namespace millrace::detail {

template Vec<Timed<Epoch>> requeue_slots(ChangedEntries::Extent, const Epoch*, TimeQueue<Epoch>&,
                                         Notes&);

bool Holding::waits(std::uint64_t records, const Activator& own) {
  const Clock::time_point now = fabric_->now();
  if (const bool news = std::exchange(records_, records) != records; news || !waiting_) {
    deadline_ = now + 5 * fabric_->shortcuts().tuning.patience;
  }
  waiting_ = now < deadline_;
  if (!waiting_) {
    allowed_bytes_ *= 4;
  } else if (timer_ <= now || !own.pending()) {
    own.activate_at(timer_ = deadline_);
  }
  return waiting_;
}

Sharers sharers_of(const Fabric& fabric) {
  const auto place_of = [&](std::size_t worker) {
    const Site site = fabric.site(worker);
    return std::pair(site.process, site.node);
  };
  Sharers sharers;
  for (std::size_t worker = 0; worker < fabric.peers(); ++worker) {
    if (std::ranges::find(sharers.builders, place_of(worker), place_of) == sharers.builders.end()) {
      sharers.builders.push_back(worker);
    }
    if (place_of(worker) == place_of(fabric.index())) {
      sharers.neighbours.push_back(worker);
    }
  }
  return sharers;
}

}  // namespace millrace::detail
