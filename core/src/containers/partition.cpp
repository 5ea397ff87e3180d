#include <millrace/containers/partition.hpp>
#include <millrace/simd/grouped.hpp>

#include <numeric>

namespace millrace::detail {

constinit const std::array<std::uint32_t, kTagRun> kRunPositions = [] {
  std::array<std::uint32_t, kTagRun> positions{};
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}();

Route::~Route() = default;

void Route::copy(const Picked& picked, const std::uint16_t* to, Partition& into) const {
  FillerCore* const fillers = into.fillers().data();
  with_record_bytes(layout.stride, [&](auto bytes) {
    const std::byte* const from = picked.batch.data + picked.first * bytes;
    const std::uint16_t* next = to;
    for (const std::size_t index : picked.records) {
      const std::size_t own = next != nullptr ? *next++ : 0;
      Cursor& cursor = fillers[own].array;
      if (cursor.at == cursor.end) [[unlikely]] {
        into.renew(own, nullptr);
      }
      std::byte* const at = std::exchange(cursor.at, cursor.at + bytes);
      std::memcpy(at, from + index * bytes, bytes);
      prefetch_ahead(at);
    }
  });
}

void Route::deal(const RawBatch& batch, Partition& into) { into.deal(batch, *this); }

Partition::Partition(const RecordLayout& layout, std::size_t destinations, Pool& pool, Sink& sink)
    : columns_(destinations * layout.columns),
      used_(columns_.size()),
      modulus_(destinations),
      stride_(layout.stride),
      pool_(pool),
      sink_(sink),
      select_(select_kernel(layout.flat() && layout.stride == 8 ? 8 : 4)) {
  fillers_.reserve(destinations);
  for (std::size_t first = 0; fillers_.size() < destinations; first += layout.columns) {
    fillers_.emplace_back(layout, layout.columns != 0 ? &columns_[first] : nullptr,
                          used_.data() + first);
  }
}

Partition::~Partition() = default;

void Partition::renew(std::size_t to, const std::size_t* need) {
  fillers_[to].renew(pool_, [&](Sealed full) { sink_.ship_full(to, std::move(full)); }, need);
}

void Partition::deal(const RawBatch& batch, Route& route) {
  const bool selects = route.layout.flat() && (stride_ == 4 || stride_ == 8) &&
                       fillers_.size() <= kFewDestinations && batch.count >= kFewRecords;
  alignas(64) std::array<std::uint64_t, kTagRun> keys;
  alignas(64) std::array<std::uint16_t, kTagRun> to;
  alignas(64) std::array<std::uint8_t, kTagRun> tags;
  const bool scattered = !selects && route.layout.flat() && scatters(batch.count);
  // A filler ships when it has no room for a whole run.
  const std::size_t run = scattered ? std::min(kTagRun, kBufferBytes / 4 / stride_) : kTagRun;
  for (std::size_t first = 0; first < batch.count; first += run) {
    const std::size_t count = std::min(batch.count - first, run);
    route.find_keys(batch, first, count, keys.data());
    if (selects) {
      modulus_.reduce({keys.data(), count}, tags.data());
      deal_tagged(batch.data + first * stride_, tags.data(), count);
      continue;
    }
    modulus_.reduce({keys.data(), count}, to.data());
    if (scattered) {
      scatter(batch.data + first * stride_, to.data(), count);
    } else {
      route.copy({batch, batch.exclusive(), first, {kRunPositions.data(), count}}, to.data(),
                 *this);
    }
  }
}

void Partition::scatter(const std::byte* records, const std::uint16_t* to, std::size_t count) {
  std::array<std::byte*, kSomeDestinations> ends;
  const std::size_t share_bytes = count * stride_ / fillers_.size();
  for (std::size_t own = 0; own < fillers_.size(); ++own) {
    const Cursor& cursor = fillers_[own].array;
    if (static_cast<std::size_t>(cursor.end - cursor.at) < count * stride_) {
      renew(own, nullptr);
    }
    ends[own] = cursor.at;
    for (std::size_t at = 0; at <= share_bytes; at += kCacheLineBytes) {
      prefetch_ahead(cursor.at, share_bytes + at);
    }
  }
  with_record_bytes(stride_, [&ends, records, to, count](auto bytes) {
    in_groups(
        count, [to](std::size_t i) { return std::size_t{to[i]}; },
        [&ends, bytes](std::size_t own) { return std::exchange(ends[own], ends[own] + bytes); },
        [=](std::size_t i, std::byte* at) { std::memcpy(at, records + i * bytes, bytes); });
  });
  for (std::size_t own = 0; own < fillers_.size(); ++own) {
    fillers_[own].array.at = ends[own];
  }
}

void Partition::deal_tagged(const void* records, const std::uint8_t* tags, std::size_t count) {
  for (std::size_t to = 0; to < fillers_.size(); ++to) {
    Cursor& cursor = fillers_[to].array;
    if (static_cast<std::size_t>(cursor.end - cursor.at) < count * stride_) {
      renew(to, nullptr);
    }
    cursor.at += stride_ * select_(records, tags, count, static_cast<std::uint8_t>(to), cursor.at);
  }
}

}  // namespace millrace::detail
