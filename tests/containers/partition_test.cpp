#include <millrace/containers/builder.hpp>
#include <millrace/containers/hash.hpp>
#include <millrace/containers/sorter.hpp>

#include "support/catch.hpp"

#include <numeric>
#include <random>

namespace partition_test {
namespace mr = millrace;
using U64 = std::uint64_t;

TEST_CASE("remainders without a division are exact for every key") {
  std::mt19937_64 random(1);
  for (const U64 divisor : {1, 2, 3, 7, 64, 255, 384, 1023, 65'535}) {
    std::vector<U64> keys{0, 1, divisor - 1, divisor, UINT64_MAX - 1, UINT64_MAX};
    for (int i = 0; i < 300; ++i) {
      const U64 multiple = (random() >> (i % 64)) / divisor * divisor;
      keys.insert(keys.end(), {multiple - 1, multiple, multiple + 1});
    }
    std::vector<U64> expected = keys;
    for (U64& key : expected) {
      key %= divisor;
    }
    const mr::detail::Modulus modulus(divisor);
    if (divisor <= 256) {
      std::vector<std::uint8_t> tags(keys.size());
      modulus.reduce(keys, tags.data());
      CHECK(std::vector<U64>(tags.begin(), tags.end()) == expected);
    }
    std::vector<std::uint16_t> rests(keys.size());
    modulus.reduce(keys, rests.data());
    CHECK(std::vector<U64>(rests.begin(), rests.end()) == expected);
  }
}

const auto kByHash = [](const auto& record) { return mr::hash(record); };

template <class T>
struct Dealt final : mr::detail::Partition::Sink {
  Dealt(std::size_t destinations, mr::Pool& pool)
      : got(destinations), partition(mr::detail::kLayout<T>, destinations, pool, *this) {}

  void ship_full(std::size_t to, mr::detail::Sealed full) override {
    const mr::Batch<T> batch(std::move(full.buffer), full.count);
    for (std::size_t i = 0; i < batch.size(); ++i) {
      got[to].push_back(batch.take(i));
    }
  }
  const std::vector<std::vector<T>>& finish() {
    for (std::size_t to = 0; to < got.size(); ++to) {
      ship_full(to, partition.fillers()[to].seal());
    }
    return got;
  }

  std::vector<std::vector<T>> got;
  mr::detail::Partition partition;
};

template <class T, class Key = decltype(kByHash)>
void check_dealing(std::size_t destinations, const std::vector<T>& records, Key key = {}) {
  mr::Pool pool;
  std::vector<std::vector<T>> expected(destinations);
  std::size_t calls = 0;
  const auto counted = [&calls, key](const auto& record) {
    ++calls;
    return key(record);
  };
  mr::detail::FusedRoute<T, decltype(counted)> fused{decltype(counted)(counted)};
  mr::detail::KeyRoute<T, decltype(counted)> plain{decltype(counted)(counted)};
  Dealt<T> in_one_pass(destinations, pool);
  Dealt<T> in_two(destinations, pool);
  std::vector<std::uint16_t> backwards(destinations);
  std::iota(backwards.rbegin(), backwards.rend(), 0);
  mr::detail::Sorter sorter(fused, destinations, backwards, pool);
  std::vector<std::vector<T>> sorted(destinations);
  const auto ship_sorted = [&](mr::detail::Sealed full,
                               std::span<const mr::detail::Portion> portions) {
    const mr::Batch<T> batch(std::move(full.buffer), full.count);
    CHECK(std::ranges::is_sorted(portions, std::greater(), &mr::detail::Portion::worker));
    for (const auto [to, first, count] : portions) {
      for (std::size_t i = 0; i < count; ++i) {
        sorted[to].push_back(batch.take(first + i));
      }
    }
  };
  mr::BatchBuilder<T> builder(pool);
  for (std::size_t i = 0; i < records.size(); ++i) {
    builder.give(records[i]);
    expected[key(records[i]) % destinations].push_back(records[i]);
    // Batches of 1, 1, 2, 4 and so on, so that every path has its turn.
    if (std::has_single_bit(i + 1) || i + 1 == records.size()) {
      while (const auto batch = builder.finish()) {
        const auto raw = mr::detail::RawBatch::of(batch->buffer(), batch->size());
        fused.deal(raw, in_one_pass.partition);
        plain.deal(raw, in_two.partition);
        sorter.add(raw);
        if (sorter.full() || i < 8 || i + 1 == records.size()) {
          sorter.finish(ship_sorted);
        }
      }
    }
  }
  CHECK(in_one_pass.finish() == expected);
  CHECK(in_two.finish() == expected);
  CHECK(sorted == expected);
  CHECK(calls == 3 * records.size());
}

TEST_CASE("each record is dealt once and in order to the remainder of its key") {
  const std::size_t destinations = GENERATE(2, 3, 4, 5, 16, 64, 384);
  std::mt19937_64 random(destinations);
  std::vector<U64> numbers(40'003);
  std::ranges::generate(numbers, random);
  // Runs that all go one way fill some buffers long before the others.
  for (U64 run = 0; run < 4; ++run) {
    std::ranges::fill(std::span(numbers).subspan(9'000 + 5'000 * run, 4'500), run);
  }
  check_dealing(destinations, numbers);
  check_dealing(destinations, std::vector<std::uint32_t>(numbers.begin(), numbers.end()));
  std::vector<std::array<U64, 3>> wide;
  for (const U64 number : numbers) {
    wide.push_back({number, wide.size()});
  }
  check_dealing(destinations, wide, [](const auto& record) { return record[0]; });
  std::vector<std::array<std::uint8_t, 7>> odd(9'000);
  std::memcpy(odd.data(), numbers.data(), odd.size() * 7);
  check_dealing(destinations, odd);

  std::vector<std::pair<std::string, U64>> texts;
  for (std::size_t i = 0; i < 8'000; ++i) {
    const std::size_t size = i % 1000 == 500 ? 3 * mr::kBufferBytes : random() % 24;
    texts.emplace_back(std::string(size, static_cast<char>('a' + i % 26)), i);
  }
  check_dealing(destinations, texts);
}

TEST_CASE("each record is dealt by a key that is rounded as in the rest of the program") {
  std::vector<double> places(2'000);
  std::iota(places.begin(), places.end(), 0.0);
  // The last bit of this depends on whether the product is rounded before the addition.
  check_dealing(GENERATE(2, 4), places, [](double x) { return std::bit_cast<U64>(x * 0.1 + 0.3); });
}

TEST_CASE("the AVX-512 form of a map gives what the portable one does") {
  using mr::detail::Simd;
  if (mr::detail::simd_level() != Simd::avx512) {
    return support::skip("this processor has no AVX-512, so no test runs those forms");
  }
  std::vector<std::uint64_t> numbers(1000);
  std::iota(numbers.begin(), numbers.end(), 0);
  auto function = [](std::uint64_t n) { return mr::hash(n); };
  std::vector<std::uint64_t> mapped(numbers.size());
  mr::detail::transform(Simd::avx512, numbers.data(), numbers.size(), mapped.data(), function);
  CHECK(std::ranges::equal(numbers, mapped, {}, function));
}

}  // namespace partition_test
