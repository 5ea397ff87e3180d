// Dealing records out to a filler for each destination: the kernel of an exchange.
//
// `Partition::deal` takes two passes over a run of records: the keys, and then the copies. Only the
// first depends on the key's function, and for flat records the second is compiled once.
//
// `FusedRoute` is faster, and is compiled for each function. Small flat records for few
// destinations go in vector passes, or in one where `halve` applies. Other flat records take those
// two passes with vectorised keys, and the rest one scalar pass.
#pragma once

#include <millrace/containers/filler.hpp>
#include <millrace/simd/bytes.hpp>
#include <millrace/simd/halve.hpp>
#include <millrace/simd/select.hpp>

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

class Partition;

/// Some records of a batch: `first` plus each of `records`.
struct Picked {
  const RawBatch& batch;
  bool exclusive;  // Its objects may be moved.
  std::size_t first;
  std::span<const std::uint32_t> records;
};

/// What an exchange must be told of its records.
class Route {
 public:
  explicit Route(const RecordLayout& of) : layout(of) {}
  Route(const Route&) = delete;
  Route& operator=(const Route&) = delete;
  virtual ~Route();

  /// Writes the keys of `count` records from `first` on, at most `kTagRun`.
  virtual void find_keys(const RawBatch& batch, std::size_t first, std::size_t count,
                         std::uint64_t* keys) = 0;
  /// Appends each record to the filler that `to` names, or with no `to` to the first.
  virtual void copy(const Picked& picked, const std::uint16_t* to, Partition& into) const;
  /// Appends each record to the filler for its key's remainder.
  virtual void deal(const RawBatch& batch, Partition& into);

  const RecordLayout& layout;
};

class Partition {
 public:
  /// Gets the fillers' records as they fill up, and must not come back to them.
  class Sink {
   public:
    virtual void ship_full(std::size_t to, Sealed batch) = 0;

   protected:
    ~Sink() = default;
  };

  // Up to this many, a pass for each destination beats one pass for all.
  static constexpr std::size_t kFewDestinations = 4;
  static constexpr std::size_t kFewRecords = 16;

  Partition(const RecordLayout& layout, std::size_t destinations, Pool& pool, Sink& sink);
  Partition(const Partition&) = delete;
  Partition& operator=(const Partition&) = delete;
  ~Partition();

  [[nodiscard]] std::span<FillerCore> fillers() { return fillers_; }
  [[nodiscard]] const Modulus& modulus() const { return modulus_; }
  [[nodiscard]] Simd level() const { return level_; }
  /// For records of 4 or 8 bytes, or else for positions in a run.
  [[nodiscard]] SelectKernel select() const { return select_; }

  /// Whether that many flat records are worth making room for at all destinations beforehand.
  [[nodiscard]] bool scatters(std::size_t count) const {
    return count >= kFewRecords && count >= 4 * fillers_.size() &&
           fillers_.size() <= kSomeDestinations && stride_ <= kLargestScatteredBytes;
  }
  void deal(const RawBatch& batch, Route& route);
  /// Appends a run of flat records of 4 or 8 bytes to the fillers that their tags name.
  void deal_tagged(const void* records, const std::uint8_t* tags, std::size_t count);
  void renew(std::size_t to, const std::size_t* need);

  /// For `append`.
  struct Renew {
    Partition& partition;
    std::size_t to;
    void operator()(const std::size_t* need) const { partition.renew(to, need); }
  };

 private:
  static constexpr std::size_t kSomeDestinations = 16;
  static constexpr std::size_t kLargestScatteredBytes = 256;

  void scatter(const std::byte* records, const std::uint16_t* to, std::size_t count);

  Vec<Cursor> columns_;
  Vec<std::uint32_t> used_;
  Vec<FillerCore> fillers_;
  Modulus modulus_;
  std::size_t stride_;
  Pool& pool_;
  Sink& sink_;
  Simd level_ = simd_level();
  SelectKernel select_;
};

/// Calls `code` with a record's size: as a constant if it is a common one.
template <class Code>
void with_record_bytes(std::size_t bytes, Code code) {
  const auto among = [&]<std::size_t... Common>(std::index_sequence<Common...>) {
    return ((bytes == Common && (code(std::integral_constant<std::size_t, Common>{}), true)) ||
            ...);
  };
  if (!among(std::index_sequence<4, 8, 12, 16, 24, 32, 40, 48, 64>{})) {
    code(bytes);
  }
}

/// The part of a route that depends on the record alone.
template <class T>
class RecordRoute : public Route {
 public:
  RecordRoute() : Route(kLayout<T>) {}

  void copy(const Picked& picked, const std::uint16_t* to, Partition& into) const final {
    const Records<T> records = records_of<T>(picked.batch);
    FillerCore* const fillers = into.fillers().data();
    for (const std::uint32_t index : picked.records) {
      const Partition::Renew renew{into, to != nullptr ? *to++ : 0U};
      Cursor* const cursors = fillers[renew.to].cursors<T>();
      if constexpr (Boxed<T>) {
        if (picked.exclusive) {
          detail::append<T>(cursors, renew,
                            std::move(const_cast<T&>(records[picked.first + index])));
          continue;
        }
      }
      detail::append<T>(cursors, renew, pass_on<T>(picked.batch, records[picked.first + index]));
    }
  }
};

/// Routes by `key(record)`, with as little code as can be.
template <class T, class Key>
class KeyRoute : public std::conditional_t<Flat<T>, Route, RecordRoute<T>> {
 public:
  explicit KeyRoute(Key&& key)
    requires Flat<T>
      : Route(kLayout<T>), key_(std::move(key)) {}
  explicit KeyRoute(Key&& key) : key_(std::move(key)) {}

  void find_keys(const RawBatch& batch, std::size_t first, std::size_t count,
                 std::uint64_t* keys) override {
    const Records<T> records = records_of<T>(batch);
    for (std::size_t i = 0; i < count; ++i) {
      keys[i] = static_cast<std::uint64_t>(key_(records[first + i]));
    }
  }

 protected:
  Key key_;
};

/// The same with the fastest kernels.
template <class T, class Key>
class FusedRoute final : public KeyRoute<T, Key> {
 public:
  using KeyRoute<T, Key>::KeyRoute;

  void find_keys(const RawBatch& batch, std::size_t first, std::size_t count,
                 std::uint64_t* keys) override {
    if constexpr (Flat<T> && sizeof(T) <= 8) {  // Vectors gather wider records' fields slowly.
      auto key_of = [&key = key_](const T& record) {
        return static_cast<std::uint64_t>(key(record));
      };
      if (count >= Partition::kFewRecords) {
        return transform(simd_level(), &records_of<T>(batch)[first], count, keys, key_of);
      }
    }
    KeyRoute<T, Key>::find_keys(batch, first, count, keys);
  }

  void deal(const RawBatch& batch, Partition& into) override {
    const Records<T> records = records_of<T>(batch);
    const std::size_t destinations = into.fillers().size();
    if constexpr (Flat<T> && kHasHalveKernel<T>) {
      if (destinations == 2 && into.level() == Simd::avx512 &&
          batch.count >= Partition::kFewRecords) {
        return deal_between_two(records, into);
      }
    }
    if constexpr (kSelects || (Columnar<T> && kCopiesTextUnbranched)) {
      if (destinations <= Partition::kFewDestinations && batch.count >= Partition::kFewRecords) {
        return deal_among_few(batch, into);
      }
    }
    if (Flat<T> && into.scatters(batch.count)) {
      return into.deal(batch, *this);
    }
    FillerCore* const fillers = into.fillers().data();
    const Modulus modulus = into.modulus();
    const bool by_mask = std::has_single_bit(modulus.divisor());
    for (std::size_t i = 0, count = batch.count; i < count; ++i) {
      decltype(auto) record = records[i];
      const auto key = static_cast<std::uint64_t>(key_(record));
      const std::size_t to = by_mask ? key & (modulus.divisor() - 1) : modulus.remainder(key);
      Cursor* const cursors = fillers[to].cursors<T>();
      detail::append<T>(cursors, Partition::Renew{into, to}, pass_on<T>(batch, record));
      prefetch_ahead(cursors[kLastColumn].at);  // The processor follows only a few streams itself.
    }
  }

 private:
  using KeyRoute<T, Key>::key_;

  static constexpr bool kSelects = Flat<T> && kHasSelectKernel<T> && sizeof(T) <= 8;
  static constexpr std::size_t kLastColumn = std::max(kLayout<T>.columns, 1U) - 1;

  [[gnu::noinline]] void deal_between_two(std::span<const T> records, Partition& into) {
    FillerCore* const fillers = into.fillers().data();
    while (!records.empty()) {
      std::size_t count = records.size();
      for (std::size_t to = 0; to < 2; ++to) {
        if (fillers[to].room<T>().size() < std::min(count, kTagRun)) {
          into.renew(to, nullptr);
        }
        if (const std::size_t room = fillers[to].room<T>().size(); room < count) {
          count = room - room % kTagRun;
        }
      }
      const std::size_t odd = halve(records.data(), count, key_, fillers[0].room<T>().data(),
                                    fillers[1].room<T>().data());
      fillers[0].filled<T>(count - odd);
      fillers[1].filled<T>(odd);
      records = records.subspan(count);
    }
  }

  void find_tags(const RawBatch& batch, std::size_t first, std::size_t count,
                 const Modulus& modulus, std::uint8_t* tags) {
    if constexpr (kSelects) {
      if (std::has_single_bit(modulus.divisor())) {
        auto masked = [&key = key_, mask = modulus.divisor() - 1](const T& record) {
          return static_cast<std::uint8_t>(static_cast<std::uint64_t>(key(record)) & mask);
        };
        return transform(simd_level(), &records_of<T>(batch)[first], count, tags, masked);
      }
    }
    alignas(64) std::array<std::uint64_t, kTagRun> keys;
    find_keys(batch, first, count, keys.data());
    modulus.reduce(std::span(keys).first(count), tags);
  }

  [[gnu::noinline]] void deal_among_few(const RawBatch& batch, Partition& into) {
    const Records<T> records = records_of<T>(batch);
    alignas(64) std::array<std::uint8_t, kTagRun> tags;
    for (std::size_t first = 0; first < batch.count; first += kTagRun) {
      const std::size_t count = std::min(batch.count - first, kTagRun);
      find_tags(batch, first, count, into.modulus(), tags.data());
      if constexpr (kSelects) {
        into.deal_tagged(&records[first], tags.data(), count);
      } else {
        for (std::size_t to = 0; to < into.fillers().size(); ++to) {
          alignas(64) std::array<std::uint32_t, kTagRun> chosen;
          const std::size_t size = into.select()(kRunPositions.data(), tags.data(), count,
                                                 static_cast<std::uint8_t>(to), chosen.data());
          copy_chosen(records, first, {chosen.data(), size}, to, into);
        }
      }
    }
  }

  static void copy_chosen(const Records<T> records, std::size_t first,
                          std::span<const std::uint32_t> chosen, std::size_t to, Partition& into) {
    constexpr std::size_t kColumns = kLayout<T>.columns;
    Cursor* const kept = into.fillers()[to].cursors<T>();
    for (const std::uint32_t *next = chosen.data(), *end = next + chosen.size(); next != end;) {
      // A copy can stay in registers, as long as it is never moved as a whole.
      std::array<Cursor, kColumns> columns;
      for_indices<kColumns>([&](auto i) {
        columns[i].begin = kept[i].begin;
        columns[i].at = kept[i].at;
        columns[i].end = kept[i].end;
      });
      std::array<std::size_t, kColumns> need{};
      for (; next != end; ++next) {
        const View<T> record = records[first + *next];
        need = {};
        Codec<T>::measure(record, need.data());
        if (!fits<kColumns>(need.data(), columns.data())) [[unlikely]] {
          break;
        }
        Codec<T>::write(record, columns.data());
      }
      for_indices<kColumns>([&](auto i) { kept[i].at = columns[i].at; });
      if (next != end) {
        const auto copy = need;
        into.renew(to, copy.data());
      }
    }
  }
};

}  // namespace millrace::detail
