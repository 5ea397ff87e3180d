#include <millrace/containers/sorter.hpp>
#include <millrace/simd/grouped.hpp>

namespace millrace::detail {

Sorter::Sorter(Route& route, std::size_t destinations, std::span<const std::uint16_t> order,
               Pool& pool)
    : route_(route),
      pool_(pool),
      modulus_(destinations),
      gathered_(route.layout, 1, pool, *this),
      places_(destinations),
      order_(order),
      rank_(order.size()) {
  for (std::size_t rank = 0; rank < order.size(); ++rank) {
    rank_[order[rank]] = static_cast<std::uint16_t>(rank);
  }
}

std::uint16_t* Sorter::stage(const RawBatch& batch) {
  const bool exclusive = batch.exclusive();
  Sealed& kept = staged_.emplace_back(Staged{keep(batch, pool_), exclusive}).batch;
  shrink(kept, pool_);
  bytes_ += std::max(fitting_bytes(kept.buffer), kCacheLineBytes);
  records_ += batch.count;
  if (destinations_.size() < records_) {
    destinations_.reserve(records_ > kTagRun ? kMostRecords : 0);
    destinations_.resize(records_);
  }
  return &destinations_[records_ - batch.count];
}

void Sorter::add(const RawBatch& batch) {
  std::uint16_t* const to = stage(batch);
  std::uint32_t* const counts = places_.data();
  alignas(64) std::array<std::uint64_t, kTagRun> keys;
  for (std::size_t first = 0; first < batch.count; first += kTagRun) {
    const std::size_t count = std::min(batch.count - first, kTagRun);
    route_.find_keys(batch, first, count, keys.data());
    modulus_.reduce({keys.data(), count}, to + first);
    in_groups(
        count, [own = to + first](std::size_t i) { return std::size_t{own[i]}; },
        [counts](std::size_t worker) { return ++counts[worker]; },
        [](std::size_t, std::uint32_t) {});
  }
}

void Sorter::lay_out() {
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

void Sorter::scatter() {
  const std::size_t stride = route_.layout.stride;
  Vec<Sealed> sorted;
  SmallVec<std::byte*, 16> starts;
  for (std::size_t first = 0; first < records_; first += kBufferBytes / stride) {
    const std::size_t count = std::min(kBufferBytes / stride, records_ - first);
    Buffer& buffer =
        sorted.emplace_back(Sealed{pool_.acquire_fitting(count * stride), count}).buffer;
    buffer.resize(count * stride);
    // Its last readers were other cores. This claims its lines in order, without fetching them.
    std::memset(buffer.data(), 0, buffer.size());
    starts.push_back(buffer.data());
  }
  with_record_bytes(stride, [this, to = starts.data()](auto bytes) {
    const auto each = static_cast<std::uint32_t>(kBufferBytes / bytes);
    std::byte* const* const first = to;
    std::uint32_t* const places = places_.data();
    const std::uint16_t* destination = destinations_.data();
    for (Staged& staged : staged_) {
      const std::byte* const from = staged.batch.buffer.data();
      in_groups(
          staged.batch.count, [destination](std::size_t i) { return std::size_t{destination[i]}; },
          [=](std::size_t worker) {
            const std::uint32_t place = places[worker]++;
            return first[place / each] + place % each * bytes;
          },
          [=](std::size_t i, std::byte* at) { std::memcpy(at, from + i * bytes, bytes); });
      destination += staged.batch.count;
      staged.batch = {};
    }
  });
  for (Sealed& batch : sorted) {
    ship_full(0, std::move(batch));
  }
}

// Records of any size cannot be put in their places at once, so their numbers are.
void Sorter::gather() {
  Vec<std::uint32_t> batches(records_);
  Vec<std::uint32_t> records(records_);
  const std::uint16_t* destination = destinations_.data();
  for (std::uint32_t batch = 0; batch < staged_.size(); ++batch) {
    in_groups(
        staged_[batch].batch.count, [destination](std::size_t i) { return destination[i]; },
        [places = places_.data()](std::size_t worker) { return places[worker]++; },
        [&](std::size_t record, std::uint32_t place) {
          batches[place] = batch;
          records[place] = static_cast<std::uint32_t>(record);
        });
    destination += staged_[batch].batch.count;
  }
  for (std::size_t first = 0, end = 0; first < records_; first = end) {
    while (end < records_ && batches[end] == batches[first]) {
      ++end;
    }
    const Staged& from = staged_[batches[first]];
    route_.copy({from.batch.raw(), from.exclusive, 0, {&records[first], end - first}}, nullptr,
                gathered_);
  }
  ship_full(0, gathered_.fillers()[0].seal());
}

void Sorter::ship_full(std::size_t /*to*/, Sealed batch) {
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
  (*ship_)(std::move(batch), portions_);
}

void Sorter::finish(ShipSorted ship) {
  ship_ = &ship;
  lay_out();
  route_.layout.flat() && route_.layout.stride <= kBufferBytes ? scatter() : gather();
  ship_ = nullptr;
  for (const Extent& extent : extents_) {
    places_[extent.worker] = 0;
  }
  staged_.clear();
  records_ = bytes_ = 0;
}

}  // namespace millrace::detail
