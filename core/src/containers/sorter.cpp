#include <millrace/containers/sorter.hpp>

namespace millrace::detail {

SorterCore::SorterCore(std::size_t destinations, std::span<const std::uint16_t> order)
    : modulus_(destinations), places_(destinations), order_(order), rank_(order.size()) {
  for (std::size_t rank = 0; rank < order.size(); ++rank) {
    rank_[order[rank]] = static_cast<std::uint16_t>(rank);
  }
}

std::uint16_t* SorterCore::stage(const RawBatch& batch, Pool& pool) {
  const bool exclusive = batch.exclusive();
  Sealed& kept = staged_.emplace_back(Staged{keep(batch, pool), exclusive}).batch;
  shrink(kept, pool);
  bytes_ += std::max(fitting_bytes(kept.buffer), kCacheLineBytes);
  records_ += batch.count;
  if (destinations_.size() < records_) {
    destinations_.reserve(records_ > kTagRun ? kMostRecords : 0);
    destinations_.resize(records_);
  }
  return &destinations_[records_ - batch.count];
}

void SorterCore::lay_out() {
  const auto destinations = std::span(destinations_).first(records_);
  std::uint32_t* const places = places_.data();
  extents_.clear();
  shipped_extents_ = 0;
  if (8 * records_ < places_.size()) {  // Then the work must follow the records, not the workers.
    for (const std::uint16_t worker : destinations) {
      if (places[worker] != 0) {
        extents_.push_back({worker, std::exchange(places[worker], 0)});
      }
    }
    std::ranges::sort(extents_, {}, [this](const Extent& extent) {
      return rank_.empty() ? extent.worker : rank_[extent.worker];
    });
  } else {
    for (std::uint32_t rank = 0; rank < places_.size(); ++rank) {
      if (const std::uint32_t worker = order_.empty() ? rank : order_[rank]; places[worker] != 0) {
        extents_.push_back({worker, places[worker]});
      }
    }
  }
  std::uint32_t next = 0;
  for (const Extent& extent : extents_) {
    places[extent.worker] = next;
    next += extent.count;
  }
}

void SorterCore::ship_next(Sealed batch, ShipSorted ship) {
  portions_.clear();
  for (std::size_t first = 0; first != batch.count;) {
    Extent& extent = extents_[shipped_extents_];
    const auto count =
        static_cast<std::uint16_t>(std::min<std::size_t>(extent.count, batch.count - first));
    portions_.push_back({extent.worker, static_cast<std::uint16_t>(first), count});
    first += count;
    extent.count -= count;
    shipped_extents_ += extent.count == 0 ? 1 : 0;
  }
  ship(std::move(batch), portions_);
}

void SorterCore::clear() {
  for (const Extent& extent : extents_) {
    places_[extent.worker] = 0;
  }
  staged_.clear();
  records_ = bytes_ = 0;
}

}  // namespace millrace::detail
