// `exchange`, `epoch`, `barrier` and `chain` by hand, with no runtime.
#ifdef __AVX512DQ__
#include <immintrin.h>
#endif

#include <array>

#include "data.hpp"
#include "post.hpp"
#include "ring.hpp"

namespace bench::floor::numbers {

constexpr u64 chunk_records = 256;

/// For two workers: adds the records of `index` to `own`, and writes the others from `out` on.
u64* split_in_two(std::span<const u64> records, u64 index, u64* out, u64& own) {
  std::size_t at = 0;
  u64 kept = 0;
#ifdef __AVX512DQ__
  using Lanes = u64 __attribute__((vector_size(64)));
  Lanes totals{};
  for (; at + 8 <= records.size(); at += 8) {
    const auto x = Lanes(_mm512_loadu_si512(&records[at]));
    const Lanes product = x * 0x9E37'79B9'7F4A'7C15;
    const Lanes route = product ^ (product >> 32) ^ index;
    const __mmask8 leaves = _mm512_test_epi64_mask(__m512i(route), _mm512_set1_epi64(1));
    _mm512_storeu_si512(out, _mm512_maskz_compress_epi64(leaves, __m512i(x)));
    out += __builtin_popcount(leaves);
    totals += Lanes(_mm512_maskz_mov_epi64(_knot_mask8(leaves), __m512i(x)));
  }
  for (int lane = 0; lane < 8; ++lane) kept += totals[lane];
#endif
  for (const u64 x : records.subspan(at)) {
    const u64 leaves = (hash(x) ^ index) & 1;
    *out = x;
    out += leaves;
    kept += x & (leaves - 1);
  }
  own += kept;
  return out;
}

void exchange(const Args& args) {
  const u64 workers = args.number("workers");
  const u64 records = args.number("records");
  auto* channels = make_shared_array<Block<u64>::Channel>(workers * workers);
  launch(args, [&](u64 index) {
    u64 total = 0;
    const auto consume = [&](const u64* first, u64 size) { total += sum({first, size}); };
    Mesh<u64, decltype(consume)> mesh(channels, index, workers, consume);
    alignas(64) std::array<u64, chunk_records> buffer{};
    Report report = time_rounds(args, [&](u64 round) {
      const u64 first = first_record(round, index, workers, records);
      for (u64 done = 0; done < records; done += chunk_records) {
        std::iota(buffer.begin(), buffer.end(), first + done);
        const std::span chunk(buffer.data(), std::min(chunk_records, records - done));
        if (workers == 2) {
          auto& cursor = mesh.reserve(1 - index, chunk_records);
          cursor.at = split_in_two(chunk, index, cursor.at, total);
        } else {
          for (const u64 x : chunk) *mesh.reserve(hash(x) % workers, 1).at++ = x;
        }
      }
      mesh.finish_epoch();
    });
    report.checksum = total * (index + 1);
    return report;
  });
}

/// As with a probe, an epoch ends when every record is known to have been added where it went.
void epoch(const Args& args) {
  const u64 workers = args.number("workers");
  Post* posts = make_shared_array<Post>(workers);
  Post* receipts = make_shared_array<Post>(workers);
  launch(args, [&](u64 index) {
    u64 total = 0;
    std::vector<u64> receivers(workers);
    Report report = time_rounds(args, [&](u64 round) {
      posts[index].write(round, first_record(round, index, workers, 1));
      bool received = false;
      for (u64 from = 0; from < workers; ++from) {
        const u64 record = posts[from].read(round);
        receivers[from] = hash(record) % workers;
        total += receivers[from] == index ? record : 0;
        received |= receivers[from] == index && from != index;
      }
      if (received) receipts[index].write(round, 0);
      for (u64 from = 0; from < workers; ++from) {
        if (receivers[from] != from) receipts[receivers[from]].await(round);
      }
    });
    report.checksum = total * (index + 1);
    return report;
  });
}

void barrier(const Args& args) {
  const u64 workers = args.number("workers");
  Post* posts = make_shared_array<Post>(workers);
  launch(args, [&](u64 index) {
    u64 total = 0;
    Report report = time_rounds(args, [&](u64 round) {
      meet({posts, workers}, index, round);
      total += round;
    });
    report.checksum = total;
    return report;
  });
}

void chain(const Args& args) {
  const u64 workers = args.number("workers");
  const u64 records = args.number("records");
  launch(args, [&](u64 index) {
    u64 total = 0;
    Report report = time_rounds(args, [&](u64 round) {
      total += chain_sum(first_record(round, index, workers, records), records);
    });
    report.checksum = total;
    return report;
  });
}

const Workload workloads[] = {
    {"exchange", exchange}, {"epoch", epoch}, {"barrier", barrier}, {"chain", chain}};

}  // namespace bench::floor::numbers
