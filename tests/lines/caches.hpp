// A model of private caches that are kept coherent. It sees every access of the fabric's code.
#pragma once

#include <bitset>
#include <cstdint>
#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

namespace lines {

/// Reads and writes of a line that another worker has had since, or that lies in its memory.
struct Transfers {
  std::uint64_t all = 0;
  std::uint64_t remote = 0;  // Those that the worker's own node cannot settle.
};

class Caches {
 public:
  /// While it exists, it gets all accesses. `node_of` has an entry for each worker.
  explicit Caches(std::vector<int> node_of);
  Caches(const Caches&) = delete;
  Caches& operator=(const Caches&) = delete;
  ~Caches();

  /// Memory that counts. A line that nobody has touched is taken to be in `home`'s cache.
  void watch(std::span<const std::byte> memory, std::size_t home);
  void access(const void* address, std::size_t bytes, bool writes);

  /// The most workers that have written any one line since the last call.
  std::size_t take_most_writers();

  std::size_t running = 0;
  Transfers transfers;
  /// If it is set, other workers may run while a line is on its way.
  std::function<void()> await_transfer;
  /// These take the place of the futex calls.
  std::function<void(const void* word)> sleep;
  std::function<void(const void* word)> wake;

 private:
  using Workers = std::bitset<384>;
  struct Region {
    std::uintptr_t start;
    std::uintptr_t end;
    std::size_t home;
  };
  struct Line {
    Workers holders;
    Workers writers;
  };

  void access_line(std::uintptr_t number, std::size_t home, bool writes);

  std::vector<Workers> neighbours_;  // For each worker, those of its node.
  std::vector<Region> regions_;      // Sorted.
  std::unordered_map<std::uintptr_t, Line> lines_;
};

}  // namespace lines
