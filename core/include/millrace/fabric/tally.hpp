// Counts that a large group keeps together, without everyone telling everyone of each change.
//
// Workers add batches of changes, and are told which counts are above zero. The batches are summed
// in a tree of two levels: first in the worker's cluster, and then at the root, which has the
// totals. Whoever brings a change does the summing, so there is no leader that could be busy
// elsewhere. When a total falls to zero, the root announces what has changed in a log that all
// read.
//
// Most changes need not travel at once. Say that the 16 workers of a cluster each hold one of the
// 384 units of a count, and give them up one by one. The first 15 changes stay in the cluster,
// which knows that it still holds a unit. The last takes -16 to the root, which keeps quiet until
// the last of the 24 clusters has come. Everyone then reads one cache line.
//
// A worker may also call a change `covered`: by all that it has been told, nobody needs it yet. It
// then waits in the cluster. The root sweeps all clusters before it announces anything, so such a
// change never outlasts the knowledge that it was judged by, even if its whole cluster is blocked.
// No root can sweep another host's clusters, so with several hosts no change waits for that reason.
//
// A worker's batches reach the root whole and in their order. So whatever is announced is the sum
// of some first batches of each worker.
//
// The log waits for no reader. One that it has lapped starts again from the root's totals.
//
// Each worker has a `Tally` of its own, for its own thread, on memory that all of them share.
#pragma once

#include <millrace/support/arena.hpp>

#include <cstdint>
#include <map>
#include <span>

namespace millrace::detail {

class Tally {
 public:
  using Word = std::uint64_t;

  /// A count's name has a set, a place within it, and up to this many more words.
  static constexpr std::size_t kMostKeyWords = 64;
  /// What each cluster needs, zeroed and aligned to a cache line.
  static constexpr std::size_t kClusterBytes = 4096;
  /// What the root needs at least. It touches only as much as its counts take.
  static constexpr std::size_t kLeastRootBytes = std::size_t{1} << 20;

  /// The flags of a change.
  static constexpr std::uint8_t kOwned = 1;    // Whoever adds a unit is who takes it off.
  static constexpr std::uint8_t kCovered = 2;  // Nobody needs it before the next announcement.
  static constexpr std::uint8_t kEager = 4;    // A rise above zero is announced at once too.

  struct Change {
    std::uint32_t place;  // Below 2^30.
    std::int32_t delta;
    const Word* key;
    std::uint8_t key_words;
    std::uint8_t flags;
  };

  /// Hears of one set. Its calls come from `poll`, `open` and `refresh`, and must not come back.
  class Listener {
   public:
    /// For each count that has risen above zero or is no longer there, a word with its place and,
    /// in the upper half, 1 or -1; and then its key.
    virtual void counts_changed(std::span<const Word> changes) = 0;
    /// Forget all that was said. What holds now comes next.
    virtual void counts_reset() = 0;
    /// Some worker has yet to open the set, or the last has done so.
    virtual void awaits_others(bool awaits) = 0;
    /// Some worker has opened the set with another fingerprint.
    virtual void set_differs() = 0;

   protected:
    ~Listener() = default;
  };

  /// What the tally needs of its fabric.
  class Host {
   public:
    /// Waits a while for a lock whose word is `value`. Throws if the group has failed.
    virtual void await_lock(std::uint32_t& word, std::uint32_t value) = 0;
    /// Wakes the workers that sleep, for an announcement.
    virtual void wake_all() = 0;
    /// A point at which the simulator lets others run.
    virtual void take_turns() {}

    /// Differs between the workers.
    std::uint32_t backoff_seed = 0;

   protected:
    ~Host() = default;
  };

  /// Joins the roots of several hosts, each of which then has the totals of all.
  class Uplink {
   public:
    /// Has the other roots `import` this sum, after the earlier ones. No two calls overlap.
    virtual void export_sum(std::span<const Word> sum) = 0;

   protected:
    ~Uplink() = default;
  };
  /// The words of the first change of a sum. Its last holds the delta, and the others name a count.
  static std::size_t change_words(std::span<const Word> sum);

  /// The memory that all workers share.
  struct Memory {
    std::span<std::byte> root;  // Zeroed, and aligned to a cache line.
    std::span<std::byte* const> clusters;
    std::size_t workers;
    std::size_t first_log_lines = 1024;  // A power of two.
  };

  Tally(const Memory& memory, std::size_t cluster, Host& host);

  /// Call it on every worker before anything else. `workers` are those of all hosts.
  void join(Uplink& uplink, std::size_t workers);
  void import(std::span<const Word> sum);

  /// Adds `first`, and tells `listener` how the set stands. All workers open the same sets.
  void open(std::uint32_t set, std::uint32_t fingerprint, std::span<const Change> first,
            Listener& listener);
  void add(std::uint32_t set, std::uint32_t fingerprint, std::span<const Change> changes);
  /// Once all have closed it, what an `unfinished` set has left is dropped. It never throws.
  void close(std::uint32_t set, bool unfinished) noexcept;
  /// Has everything announced that any worker has added so far, and polls.
  void refresh();

  [[nodiscard]] bool has_news() const;
  /// Tells the listeners what was announced. Returns whether there was anything.
  bool poll();
  /// Grows whenever it adds or hears something.
  [[nodiscard]] std::uint64_t activity() const { return activity_; }

 private:
  struct Root;
  class Cluster;
  class Lock;
  class Visit;

  [[nodiscard]] Cluster& cluster(std::size_t number) const;
  /// Reads the log into `heard_`. Returns false if it has been lapped.
  bool read_log();
  /// With the root's lock: puts one set's totals into `heard_`, or else those of all.
  void read_totals(const std::uint32_t* only);
  void tell_listeners();

  struct Opened {
    Listener* listener;
    std::uint32_t fingerprint;
  };

  Memory memory_;
  Root& root_;
  std::size_t own_cluster_;
  Host& host_;
  Uplink* uplink_ = nullptr;
  std::size_t all_workers_;
  std::uint64_t position_ = 0;  // In the log.
  std::uint64_t log_lines_;
  std::uint64_t activity_ = 0;
  std::map<std::uint32_t, Opened, std::less<>,
           ArenaAllocator<std::pair<const std::uint32_t, Opened>>>
      opened_;
  Vec<Word> heard_;
  Vec<Word> said_;
  Vec<Word> exported_;
};

}  // namespace millrace::detail
