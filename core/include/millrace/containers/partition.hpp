// Dealing records out to a filler for each destination: the kernel of an exchange.
//
// It works on runs of records, in passes: first all keys, then all destinations, then the copies.
// No pass has a branch that depends on a record, and none waits for the one before's arithmetic.
// Where `halve` applies, it does all three at once.
#pragma once

#include <millrace/containers/filler.hpp>
#include <millrace/containers/halve.hpp>
#include <millrace/containers/select.hpp>

#include <vector>

namespace millrace::detail {

/// Remainders of division by one number, without a division.
class Modulus {
 public:
  explicit Modulus(std::uint64_t divisor) : divisor_(divisor), inverse_(UINT64_MAX / divisor) {}

  void reduce(std::span<std::uint64_t> keys) const;
  /// The same into `tags`, for a divisor of at most 256.
  void reduce(std::span<const std::uint64_t> keys, std::uint8_t* tags) const;

 private:
  [[nodiscard]] std::uint64_t remainder(std::uint64_t key) const;

  std::uint64_t divisor_;
  std::uint64_t inverse_;
};

/// The numbers below `kTagRun`.
extern const std::array<std::uint32_t, kTagRun> kRunPositions;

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
    if constexpr (kSelects || Columnar<T>) {
      if (fillers_.size() <= kFewDestinations && batch.count >= kFewRecords) {
        return deal_among_few(records, route, pool, ship);
      }
    }
    Filler<T>* const fillers = fillers_.data();
    for (std::size_t first = 0; first < batch.count; first += kTagRun) {
      Keys keys;
      const std::span places = find_keys(records, first, route, keys);
      modulus_.reduce(places);
      for (std::size_t i = 0; i < places.size(); ++i) {
        const std::size_t to = places[i];
        fillers[to].put(pool, ShipTo<Ship>{ship, to}, pass_on<T>(batch, records[first + i]));
        fillers[to].prefetch();  // The processor follows only a few streams by itself.
      }
    }
  }

 private:
  // Up to this many, a pass for each destination beats one pass for all.
  static constexpr std::size_t kFewDestinations = 4;
  static constexpr std::size_t kFewRecords = 16;
  static constexpr bool kSelects = Flat<T> && kHasSelectKernel<T>;

  using Keys = std::array<std::uint64_t, kTagRun>;

  template <class Ship>
  struct ShipTo {
    const Ship& ship;
    std::size_t to;
    void operator()(Sealed batch) const { ship(to, std::move(batch)); }
  };

  template <class Route>
  static std::span<std::uint64_t> find_keys(const Records<T> records, std::size_t first,
                                            Route& route, Keys& keys) {
    const std::size_t count = std::min(records.size() - first, kTagRun);
    for (std::size_t i = 0; i < count; ++i) {
      keys[i] = static_cast<std::uint64_t>(route(records[first + i]));
    }
    return {keys.data(), count};
  }

  template <class Route>
  void find_tags(const Records<T>& records, std::size_t first, Route& route, std::uint8_t* tags) {
    if constexpr (kSelects) {
      if (std::has_single_bit(fillers_.size())) {
        auto tag = [&route, mask = fillers_.size() - 1](const T& record) {
          return static_cast<std::uint8_t>(static_cast<std::uint64_t>(route(record)) & mask);
        };
        return transform(level_, &records[first], std::min(records.size() - first, kTagRun), tags,
                         tag);
      }
    }
    Keys keys;
    modulus_.reduce(find_keys(records, first, route, keys), tags);
  }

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
      const std::size_t count = std::min(records.size() - first, kTagRun);
      find_tags(records, first, route, tags.data());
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

  std::vector<Filler<T>> fillers_;
  Modulus modulus_;
  Simd level_ = simd_level();
  SelectKernel select_ = select_kernel(kSelects ? sizeof(T) : sizeof(std::uint32_t));
};

}  // namespace millrace::detail
