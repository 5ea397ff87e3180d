// Sorting a run of records by destination: the kernel of an exchange among many workers.
//
// A buffer for each destination would take memory for every pair of workers. This keeps the batches
// that it is given, notes where each record goes, and then writes all to as many buffers as they
// fill, one destination after the other. It is a counting sort, so each destination's records keep
// their order.
#pragma once

#include <millrace/containers/function_ref.hpp>
#include <millrace/containers/merge.hpp>
#include <millrace/containers/partition.hpp>
#include <millrace/containers/small_vec.hpp>

namespace millrace::detail {

/// One worker's run of records in a batch that is sorted by worker.
struct Portion {
  std::uint32_t worker;
  std::uint16_t first;
  std::uint16_t count;
};

/// Gets a sorted batch, and whose its records are. It must not come back to the sorter.
using ShipSorted = FunctionRef<void(Sealed, std::span<const Portion>)>;

/// The part of a `Sorter` that needs no types.
class SorterCore {
 public:
  /// `order` lists all destinations as they are to lie, or is empty.
  SorterCore(std::size_t destinations, std::span<const std::uint16_t> order);

  [[nodiscard]] bool empty() const { return records_ == 0; }
  /// Whether it has as much as it should take before it ships.
  [[nodiscard]] bool full() const { return bytes_ >= run_bytes || records_ >= kMostRecords; }

  /// A run, with the one being sorted and those in flight, should fit a core's L2 cache.
  std::size_t run_bytes = 8 * kBufferBytes;

 protected:
  static constexpr std::size_t kMostRecords = std::size_t{1} << 15;

  struct Staged {
    Sealed batch;
    bool exclusive;  // When it came. Whoever pushed it may not have let go of it yet.
  };

  /// Keeps the batch, and returns where the destinations of its records go.
  std::uint16_t* stage(const RawBatch& batch, Pool& pool);
  /// Turns the counts into each destination's first place.
  void lay_out();
  /// Ships the next records of the sorted run.
  void ship_next(Sealed batch, ShipSorted ship);
  void clear();

  Modulus modulus_;
  Vec<Staged> staged_;
  Vec<std::uint16_t> destinations_;  // For each record.
  Vec<std::uint32_t> places_;        // For each destination: its count, and then its next place.
  std::size_t records_ = 0;

 private:
  struct Extent {
    std::uint32_t worker;
    std::uint32_t count;
  };

  std::span<const std::uint16_t> order_;
  Vec<std::uint16_t> rank_;  // The reverse of `order_`.
  Vec<Extent> extents_;
  std::size_t shipped_extents_ = 0;
  Vec<Portion> portions_;
  std::size_t bytes_ = 0;
};

template <class T>
class Sorter : public SorterCore {
 public:
  using SorterCore::SorterCore;

  /// Takes a batch, each of whose records goes to `route(record) % destinations`.
  template <class Route>
  void add(const RawBatch& batch, Route& route, Pool& pool) {
    std::uint16_t* const to = stage(batch, pool);
    const Records<T> records = records_of<T>(batch);
    std::uint32_t* const counts = places_.data();
    if constexpr (Flat<T> && sizeof(T) <= 8) {
      for (std::size_t first = 0; first < batch.count; first += kTagRun) {
        const std::size_t count = find_destinations<T>(records, first, route, modulus_, to + first);
        for (const std::uint16_t worker : std::span(to + first, count)) {
          ++counts[worker];
        }
      }
    } else {
      modulus_.with_remainder([&](auto remainder) {
        for (std::size_t i = 0; i < records.size(); ++i) {
          ++counts[to[i] = static_cast<std::uint16_t>(remainder(route(records[i])))];
        }
      });
    }
  }

  /// Ships all that it has.
  void finish(Pool& pool, ShipSorted ship) {
    lay_out();
    if constexpr (Flat<T> && sizeof(T) <= kBufferBytes) {
      scatter(pool, ship);
    } else {
      gather(pool, ship);
    }
    clear();
  }

 private:
  void scatter(Pool& pool, ShipSorted ship) {
    constexpr std::size_t kEach = kBufferBytes / sizeof(T);
    Vec<Sealed> sorted;
    SmallVec<T*, 16> starts;
    for (std::size_t first = 0; first < records_; first += kEach) {
      const std::size_t count = std::min(kEach, records_ - first);
      Buffer& buffer =
          sorted.emplace_back(Sealed{pool.acquire_fitting(count * sizeof(T)), count}).buffer;
      buffer.resize(count * sizeof(T));
      // Its last readers were other cores. This claims its lines in order, without fetching them.
      std::memset(buffer.data(), 0, buffer.size());
      starts.push_back(reinterpret_cast<T*>(buffer.data()));
    }
    T* const* const to = starts.data();
    std::uint32_t* const places = places_.data();
    const std::uint16_t* destination = destinations_.data();
    for (Staged& staged : staged_) {
      for (const T& record : records_of<T>(staged.batch.raw())) {
        const std::uint32_t place = places[*destination++]++;
        ::new (to[place / kEach] + place % kEach) T(record);
      }
      staged.batch = {};
    }
    for (Sealed& batch : sorted) {
      ship_next(std::move(batch), ship);
    }
  }

  // Records of any size cannot be put in their places at once, so their numbers are.
  void gather(Pool& pool, ShipSorted ship) {
    struct Source {
      RawBatch batch;
      Records<T> records;
    };
    struct Number {
      std::uint32_t batch;
      std::uint32_t record;
    };
    Vec<Source> sources;
    Vec<Number> numbers(records_);
    const std::uint16_t* destination = destinations_.data();
    for (const Staged& staged : staged_) {
      const Sealed& batch = staged.batch;
      const auto number = static_cast<std::uint32_t>(sources.size());
      sources.push_back({batch.raw(), records_of<T>(batch.raw())});
      for (std::size_t i = 0; i < batch.count; ++i) {
        numbers[places_[*destination++]++] = {number, static_cast<std::uint32_t>(i)};
      }
    }
    const auto full = [&](Sealed batch) { ship_next(std::move(batch), ship); };
    for (const auto [batch, record] : numbers) {
      const Source& source = sources[batch];
      if constexpr (Boxed<T>) {
        if (staged_[batch].exclusive) {
          filler_.put(pool, full, std::move(const_cast<T&>(source.records[record])));
          continue;
        }
      }
      filler_.put(pool, full, pass_on<T>(source.batch, source.records[record]));
    }
    full(filler_.seal());
  }

  Filler<T> filler_;
};

}  // namespace millrace::detail
