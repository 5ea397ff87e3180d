// Lock-step between workers, by a cache line each.
#pragma once

#include <atomic>
#include <span>

#include "harness.hpp"

namespace bench::floor {

/// What a worker has said: a value for the last two rounds, since it can be one round ahead.
struct alignas(128) Post {
  std::atomic<u64> rounds;
  u64 values[2];

  void write(u64 round, u64 value) {
    values[round % 2] = value;
    rounds.store(round + 1, std::memory_order_release);  // SYNC posted
  }

  void await(u64 round) const {
    while (rounds.load(std::memory_order_acquire) <= round) continue;  // SYNC posted
  }

  u64 read(u64 round) const {
    await(round);
    return values[round % 2];
  }
};

/// Returns when every worker has come to its meeting of this number.
inline void meet(std::span<Post> posts, u64 index, u64 number) {
  posts[index].write(number, 0);
  for (const Post& post : posts) post.await(number);
}

}  // namespace bench::floor
