// Dealing records out to a filler for each destination: the kernel of an exchange.
//
// Small flat records for few destinations go in vector passes: all keys, all destinations, and then
// the copies, or all three at once where `halve` applies. Other records take one scalar pass, which
// is bound by its scattered stores, and computes the keys while it waits for those.
#pragma once

#include <millrace/containers/bytes.hpp>
#include <millrace/containers/filler.hpp>
#include <millrace/containers/halve.hpp>
#include <millrace/containers/select.hpp>

#include <vector>

namespace millrace::detail {

/// Remainders of division by one number, without a division.
class Modulus {
 public:
  /// The constants of the vector form.
  struct Folds {
    std::uint32_t divisor, weight_32, weight_24, inverse, shift;
  };

  /// For a divisor of at most 65,536.
  explicit Modulus(std::uint64_t divisor);

  [[nodiscard]] std::uint64_t divisor() const { return divisor_; }
  [[nodiscard]] std::uint64_t remainder(std::uint64_t key) const {
    // The estimate of the quotient is at most one too small.
    __extension__ using Wide = unsigned __int128;
    const std::uint64_t rest =
        key - static_cast<std::uint64_t>(Wide{key} * inverse_ >> 64) * divisor_;
    return std::min(rest, rest - divisor_);
  }
  /// Calls `code` with the cheapest function that gives a key's remainder.
  template <class Code>
  [[gnu::always_inline]] void with_remainder(Code code) const {
    if (std::has_single_bit(divisor_)) {
      code([mask = divisor_ - 1](auto key) { return static_cast<std::uint64_t>(key) & mask; });
    } else {
      code([own = *this](auto key) { return own.remainder(static_cast<std::uint64_t>(key)); });
    }
  }
  void reduce(std::span<const std::uint64_t> keys, std::uint16_t* rests) const;
  /// The same into `tags`, for a divisor of at most 256.
  void reduce(std::span<const std::uint64_t> keys, std::uint8_t* tags) const;

 private:
  template <class Rest>
  void reduce_to(std::span<const std::uint64_t> keys, Rest* rests) const;

  std::uint64_t divisor_;
  std::uint64_t inverse_;
  Folds folds_;
};

/// The numbers below `kTagRun`.
extern const std::array<std::uint32_t, kTagRun> kRunPositions;

/// Writes the destinations of up to `kTagRun` records from `first` on, and returns their number.
template <class T, class Tag, class Route>
std::size_t find_destinations(const Records<T> records, std::size_t first, Route& route,
                              const Modulus& modulus, Tag* to) {
  const std::size_t count = std::min(records.size() - first, kTagRun);
  alignas(64) std::array<std::uint64_t, kTagRun> keys;
  auto key_of = [&route](const auto& record) { return static_cast<std::uint64_t>(route(record)); };
  if constexpr (Flat<T> && sizeof(T) <= 8) {  // Vectors gather wider records' fields slowly.
    if (std::has_single_bit(modulus.divisor())) {
      auto masked = [&key_of, mask = modulus.divisor() - 1](const T& record) {
        return static_cast<Tag>(key_of(record) & mask);
      };
      transform(simd_level(), &records[first], count, to, masked);
      return count;
    }
    transform(simd_level(), &records[first], count, keys.data(), key_of);
  } else {
    for (std::size_t i = 0; i < count; ++i) {
      keys[i] = key_of(records[first + i]);
    }
  }
  modulus.reduce(std::span(keys).first(count), to);
  return count;
}

template <class T>
class Partition {
 public:
  explicit Partition(std::size_t destinations) : fillers_(destinations), modulus_(destinations) {}

  [[nodiscard]] std::span<Filler<T>> fillers() { return fillers_; }

  /// Appends each record to filler `route(record) % destinations`. `ship(to, Sealed)` gets those
  /// that fill up, and must not come back here.
  template <class Route, class Ship>
  void deal(const RawBatch& batch, Route& route, Pool& pool, const Ship& ship) {
    const Records<T> records = records_of<T>(batch);
    if constexpr (Flat<T> && kHasHalveKernel<T>) {
      if (fillers_.size() == 2 && level_ == Simd::avx512 && batch.count >= kFewRecords) {
        return deal_between_two(records, route, pool, ship);
      }
    }
    if constexpr (kSelects || (Columnar<T> && kCopiesTextUnbranched)) {
      if (fillers_.size() <= kFewDestinations && batch.count >= kFewRecords) {
        return deal_among_few(records, route, pool, ship);
      }
    }
    if constexpr (Flat<T> && sizeof(T) <= kLargestUncheckedBytes) {
      if (fillers_.size() <= kSomeDestinations && batch.count >= 8 * fillers_.size()) {
        return deal_among_some(records, route, pool, ship);
      }
    }
    Filler<T>* const fillers = fillers_.data();
    const Modulus modulus = modulus_;
    const bool by_mask = std::has_single_bit(modulus.divisor());
    for (std::size_t i = 0, count = batch.count; i < count; ++i) {
      decltype(auto) record = records[i];
      const auto key = static_cast<std::uint64_t>(route(record));
      const std::size_t to = by_mask ? key & (modulus.divisor() - 1) : modulus.remainder(key);
      fillers[to].put(pool, ShipTo<Ship>{ship, to}, pass_on<T>(batch, record));
      fillers[to].prefetch();  // The processor follows only a few streams by itself.
    }
  }

 private:
  // Up to this many, a pass for each destination beats one pass for all.
  static constexpr std::size_t kFewDestinations = 4;
  // Up to this many, each can be given room for a whole run beforehand.
  static constexpr std::size_t kSomeDestinations = 16;
  static constexpr std::size_t kLargestUncheckedBytes = 32;
  static constexpr std::size_t kFewRecords = 16;
  static constexpr bool kSelects = Flat<T> && kHasSelectKernel<T> && sizeof(T) <= 8;

  template <class Ship>
  struct ShipTo {
    const Ship& ship;
    std::size_t to;
    void operator()(Sealed batch) const { ship(to, std::move(batch)); }
  };

  template <class Route, class Ship>
  [[gnu::noinline]] void deal_between_two(std::span<const T> records, Route& route, Pool& pool,
                                          const Ship& ship) {
    while (!records.empty()) {
      std::size_t count = records.size();
      for (std::size_t to = 0; to < 2; ++to) {
        if (fillers_[to].room().size() < std::min(count, kTagRun)) {
          ShipTo<Ship> full{ship, to};
          fillers_[to].renew(pool, full);
        }
        if (const std::size_t room = fillers_[to].room().size(); room < count) {
          count = room - room % kTagRun;
        }
      }
      const std::size_t odd =
          halve(records.data(), count, route, fillers_[0].room().data(), fillers_[1].room().data());
      fillers_[0].filled(count - odd);
      fillers_[1].filled(odd);
      records = records.subspan(count);
    }
  }

  template <class Route, class Ship>
  [[gnu::noinline]] void deal_among_few(const Records<T>& records, Route& route, Pool& pool,
                                        const Ship& ship) {
    alignas(64) std::array<std::uint8_t, kTagRun> tags;
    for (std::size_t first = 0; first < records.size(); first += kTagRun) {
      const std::size_t count = find_destinations<T>(records, first, route, modulus_, tags.data());
      for (std::size_t to = 0; to < fillers_.size(); ++to) {
        const auto tag = static_cast<std::uint8_t>(to);
        Filler<T>& filler = fillers_[to];
        ShipTo<Ship> full{ship, to};
        if constexpr (kSelects) {
          if (filler.room().size() < count) {
            filler.renew(pool, full);
          }
          filler.filled(select_(&records[first], tags.data(), count, tag, filler.room().data()));
        } else {
          alignas(64) std::array<std::uint32_t, kTagRun> chosen;
          const std::size_t size =
              select_(kRunPositions.data(), tags.data(), count, tag, chosen.data());
          filler.put_chosen(pool, full, records, first, {chosen.data(), size});
        }
      }
    }
  }

  template <class Route, class Ship>
  [[gnu::noinline]] void deal_among_some(std::span<const T> records, Route& route, Pool& pool,
                                         const Ship& ship) {
    std::array<T*, kSomeDestinations> ends;
    const std::size_t share_bytes = kTagRun * sizeof(T) / fillers_.size();
    for (std::size_t first = 0; first < records.size(); first += kTagRun) {
      const std::size_t count = std::min(records.size() - first, kTagRun);
      for (std::size_t to = 0; to < fillers_.size(); ++to) {
        if (ShipTo<Ship> full{ship, to}; fillers_[to].room().size() < count) {
          fillers_[to].renew(pool, full);
        }
        ends[to] = fillers_[to].room().data();
        for (std::size_t at = 0; at <= share_bytes; at += kCacheLineBytes) {
          prefetch_ahead(ends[to], share_bytes + at);
        }
      }
      modulus_.with_remainder([&](auto remainder) {
        for (const T& record : records.subspan(first, count)) {
          ::new (ends[remainder(route(record))]++) T(record);
        }
      });
      for (std::size_t to = 0; to < fillers_.size(); ++to) {
        fillers_[to].filled(static_cast<std::size_t>(ends[to] - fillers_[to].room().data()));
      }
    }
  }

  std::vector<Filler<T>> fillers_;
  Modulus modulus_;
  Simd level_ = simd_level();
  SelectKernel select_ = select_kernel(kSelects ? sizeof(T) : sizeof(std::uint32_t));
};

}  // namespace millrace::detail
