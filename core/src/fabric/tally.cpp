// The root's lock is taken before a cluster's, and nobody holds two clusters'.
#include <millrace/fabric/fabric.hpp>
#include <millrace/fabric/tally.hpp>

#include "fabric/bulletin.hpp"
#include "fabric/tally_cluster.hpp"
#include "fabric/word_lock.hpp"

namespace millrace::detail {
namespace {

using Log = Bulletin<>;

constexpr std::size_t kRootHeadBytes = 4096;

// The places of a set's own counts, which have no key.
constexpr std::uint32_t kOpeners = ~std::uint32_t{0};
constexpr std::uint32_t kClosers =
    kOpeners - 1;  // The unfinished ones count in the upper half too.

/// A notice is a list of paragraphs: an owner, this above a number of words, and those words.
enum class Topic : std::uint8_t { counts, awaits_others, all_opened, reset };

Tally::Word owner_of(std::uint32_t set, std::uint32_t fingerprint) {
  return Tally::Word{set} << 32 | fingerprint;
}

CountName name_of(Tally::Word owner, const Tally::Change& change) {
  return {owner, Tally::Word{change.key_words} << 32 | change.place, change.key};
}

class NoticeWriter {
 public:
  using Word = Tally::Word;
  explicit NoticeWriter(Vec<Word>& words) : words_(words) {}

  void start(Word owner, Topic topic) {
    paragraph_ = topic == Topic::counts ? words_.size() : kNone;
    words_.insert(words_.end(), {owner, static_cast<Word>(topic) << 56});
  }
  void add(Totals::Entry& entry) {
    const CountName name = entry.name();
    if (name.place() == kOpeners) {
      start(name.owner, entry.announced ? Topic::awaits_others : Topic::all_opened);
    } else if (name.place() != kClosers) {
      if (paragraph_ == kNone || words_[paragraph_] != name.owner) {
        start(name.owner, Topic::counts);
      }
      words_.push_back(static_cast<Word>(entry.announced ? 1 : -1) << 32 | name.place());
      words_.insert(words_.end(), name.key, name.key + name.key_words());
      words_[paragraph_ + 1] += 1 + name.key_words();
    }
  }

 private:
  static constexpr std::size_t kNone = ~std::size_t{0};
  Vec<Word>& words_;
  std::size_t paragraph_ = kNone;
};

/// The log's lines may take a quarter of the root's memory, and the totals have the rest.
std::size_t most_log_lines(std::span<std::byte> root) {
  return std::bit_floor(root.size() / 4 / sizeof(Log::Line));
}

Log log_in(std::span<std::byte> root, std::size_t lines) {
  return Log({reinterpret_cast<Log::Line*>(&root[kRootHeadBytes]), lines});
}

}  // namespace

struct Tally::Root {
  std::uint32_t lock;
  std::uint16_t log_doublings;
  bool torn;  // An exception has left half a batch behind, which nobody must announce.
  std::uint64_t log_end;
  Totals totals;
};

class Tally::Lock {
 public:
  Lock(std::uint32_t& word, Host& host) : word_(word) {
    host.take_turns();
    WordLock<>::lock(word, host.backoff_seed,
                     [&](std::uint32_t& own, std::uint32_t value) { host.await_lock(own, value); });
  }
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock() { WordLock<>::unlock(word_); }

 private:
  std::uint32_t& word_;
};

/// A worker's stay at the root.
class Tally::Visit {
 public:
  /// Has `work(visit)` done under the root's lock, and then wakes the others if there is news.
  template <class Work>
  static void make(Tally& tally, Work&& work) {
    ++tally.activity_;
    Visit visit(tally);
    {
      const Lock lock(tally.root_.lock, tally.host_);
      const std::span<std::byte> root = tally.memory_.root;
      visit.totals.prepare(root.subspan(kRootHeadBytes + most_log_lines(root) * sizeof(Log::Line)));
      if (std::exchange(tally.root_.torn, true)) [[unlikely]] {
        throw PeerError("a worker failed while it was counting the group's progress");
      }
      work(visit);
      tally.root_.torn = false;
      if (!tally.exported_.empty()) {
        tally.uplink_->export_sum(tally.exported_);
        tally.exported_.clear();
      }
    }
    if (visit.announced_) {
      tally.host_.wake_all();
    }
  }

  void add_imported(const CountName& name, std::int64_t delta, bool eager) {
    Totals::Entry& entry = totals.at(name);
    const std::int64_t count = entry.count + delta;
    const bool all_opened =
        name.place() == kOpeners && count == static_cast<std::int64_t>(tally_.all_workers_);
    totals.set(entry, all_opened ? 0 : count, eager);
  }
  void add(const CountName& name, std::int64_t delta, bool eager) {
    add_imported(name, delta, eager);
    if (tally_.uplink_ != nullptr) {
      Vec<Word>& sum = tally_.exported_;
      sum.insert(sum.end(), {name.owner, name.head});
      sum.insert(sum.end(), name.key, name.key + name.key_words());
      sum.insert(sum.end(), {Word{eager}, static_cast<Word>(delta)});
    }
  }
  void add(Word owner, std::span<const Change> changes) {
    for (const Change& change : changes) {
      add(name_of(owner, change), change.delta, (change.flags & kEager) != 0);
    }
  }

  /// With `forget`, the cluster may afterwards be passed by.
  void drain(std::size_t number, bool forget, bool sweeping = false) {
    Cluster& cluster = tally_.cluster(number);
    const Lock lock(cluster.lock, tally_.host_);
    cluster.drain(forget, [this](const CountName& name, std::int64_t delta, bool eager) {
      add(name, delta, eager);
    });
    cluster.on_the_way = false;
    if (sweeping) {
      cluster.swept_for = tally_.root_.log_end + 1;
    }
  }

  /// All of a worker's changes reach the root before it counts among a set's closers.
  void drop_if_closed(const CountName& closers) {
    Totals::Entry& own = totals.at(closers);
    const std::int64_t count = own.count;
    if (static_cast<std::uint32_t>(count) != tally_.all_workers_) {
      return;
    }
    totals.set(own, 0, false);
    if (count >> 32 != 0) {
      for (std::size_t number = 0; number < tally_.memory_.clusters.size(); ++number) {
        drain(number, true);
      }
      totals.for_each([&](Totals::Entry& entry) {
        if (entry.name().owner >> 32 == closers.owner >> 32) {
          totals.set(entry, 0, false);
        }
      });
    }
  }

  void announce_if_due() {
    if (totals.due()) {
      announce();
    }
  }

  void announce() {
    for (std::size_t number = 0; number < tally_.memory_.clusters.size(); ++number) {
      __builtin_prefetch(&tally_.cluster(number), 1);
    }
    for (std::size_t number = 0; number < tally_.memory_.clusters.size(); ++number) {
      drain(number, false, true);
    }
    Vec<Word>& notice = tally_.said_;
    notice.clear();
    NoticeWriter writer(notice);
    totals.announce([&](Totals::Entry& entry) { writer.add(entry); });
    announced_ = !notice.empty();
    if (announced_) {
      write(notice);
    }
  }

  Totals& totals;

 private:
  explicit Visit(Tally& tally) : totals(tally.root_.totals), tally_(tally) {}

  // The log grows with the totals, so a lapped reader has saved as much as starting again costs.
  void write(std::span<const Word> notice) {
    Root& root = tally_.root_;
    const std::span<std::byte> memory = tally_.memory_.root;
    const auto lines = [&] { return tally_.memory_.first_log_lines << root.log_doublings; };
    const Log log = log_in(memory, lines());
    const std::size_t wanted = std::min(std::max(totals.size(), 2 * Log::lines_for(notice.size())),
                                        most_log_lines(memory));
    if (wanted <= lines() && Log::lines_for(notice.size()) <= lines()) {
      return log.write(root.log_end, notice);
    }
    log.write_break(root.log_end);
    while (lines() < wanted) {
      ++root.log_doublings;
    }
  }

  Tally& tally_;
  bool announced_ = false;
};

Tally::Tally(const Memory& memory, std::size_t cluster, Host& host)
    : memory_(memory),
      root_(*reinterpret_cast<Root*>(memory.root.data())),
      own_cluster_(cluster),
      host_(host),
      all_workers_(memory.workers),
      log_lines_(memory_.first_log_lines) {
  static_assert(sizeof(Root) <= kRootHeadBytes && sizeof(Cluster) == kClusterBytes);
}

Tally::Cluster& Tally::cluster(std::size_t number) const {
  return *reinterpret_cast<Cluster*>(memory_.clusters[number]);
}

void Tally::join(Uplink& uplink, std::size_t workers) {
  uplink_ = &uplink;
  all_workers_ = workers;
}

std::size_t Tally::change_words(std::span<const Word> sum) {
  return 4 + CountName::at(sum.data()).key_words();
}

void Tally::import(std::span<const Word> sum) {
  Visit::make(*this, [&](Visit& visit) {
    for (auto rest = sum; !rest.empty(); rest = rest.subspan(change_words(rest))) {
      const std::size_t words = change_words(rest);
      visit.add_imported(CountName::at(rest.data()), static_cast<std::int64_t>(rest[words - 1]),
                         rest[words - 2] != 0);
    }
    for (auto rest = sum; !rest.empty(); rest = rest.subspan(change_words(rest))) {
      if (const CountName name = CountName::at(rest.data()); name.place() == kClosers) {
        visit.drop_if_closed(name);
      }
    }
    visit.announce_if_due();
  });
}

void Tally::open(std::uint32_t set, std::uint32_t fingerprint, std::span<const Change> first,
                 Listener& listener) {
  poll();
  const Word owner = owner_of(set, fingerprint);
  add(set, fingerprint, first);
  Visit::make(*this, [&](Visit& visit) {
    visit.drain(own_cluster_, false);
    visit.add({owner, kOpeners, nullptr}, 1, true);
    visit.announce_if_due();
    opened_[set] = {&listener, fingerprint};
    read_totals(read_log() ? &set : nullptr);
  });
  tell_listeners();
}

void Tally::add(std::uint32_t set, std::uint32_t fingerprint, std::span<const Change> changes) {
  ++activity_;
  const Word owner = owner_of(set, fingerprint);
  Cluster& own = cluster(own_cluster_);
  bool fits = false;
  {
    const Lock lock(own.lock, host_);
    fits = own.has_room(changes);
    if (fits) {
      const bool may_wait = uplink_ == nullptr && position_ >= own.swept_for;
      bool urgent = false;
      for (const Change& change : changes) {
        urgent |=
            own.add(name_of(owner, change), change, may_wait && (change.flags & kCovered) != 0);
      }
      if (!urgent || std::exchange(own.on_the_way, true)) {
        return;
      }
    }
  }
  Visit::make(*this, [&](Visit& visit) {
    visit.drain(own_cluster_, !fits);
    if (!fits) {
      visit.add(owner, changes);
    }
    visit.announce_if_due();
  });
}

void Tally::close(std::uint32_t set, bool unfinished) noexcept try {
  opened_.erase(set);
  Visit::make(*this, [&](Visit& visit) {
    const CountName closers{owner_of(set, 0), kClosers, nullptr};
    visit.drain(own_cluster_, false);
    visit.add(closers, 1 + (unfinished ? std::int64_t{1} << 32 : 0), false);
    visit.drop_if_closed(closers);
    visit.announce_if_due();
  });
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the whole group is failing.
}

void Tally::refresh() {
  Visit::make(*this, [](Visit& visit) { visit.announce(); });
  poll();
}

bool Tally::has_news() const { return log_in(memory_.root, log_lines_).has_news(position_); }

bool Tally::read_log() {
  const Log log = log_in(memory_.root, log_lines_);
  // It is bounded, so that busy writers cannot keep a reader here.
  for (const Word end = position_ + log_lines_; position_ < end;) {
    const std::size_t before = heard_.size();
    const Log::Result result = log.read(position_, [this](Word word) { heard_.push_back(word); });
    if (result != Log::Result::read) {
      heard_.resize(before);
      return result == Log::Result::nothing;
    }
  }
  return false;
}

void Tally::read_totals(const std::uint32_t* only) {
  position_ = root_.log_end;
  log_lines_ = memory_.first_log_lines << root_.log_doublings;
  NoticeWriter writer(heard_);
  for (auto [at, end] = only != nullptr ? opened_.equal_range(*only)
                                        : std::pair(opened_.begin(), opened_.end());
       at != end; ++at) {
    writer.start(owner_of(at->first, at->second.fingerprint), Topic::reset);
  }
  root_.totals.for_each([&](Totals::Entry& entry) {
    if (entry.announced && (only == nullptr || entry.name().owner >> 32 == *only)) {
      writer.add(entry);
    }
  });
}

bool Tally::poll() {
  if (!has_news()) [[likely]] {
    return false;
  }
  if (!read_log()) {
    Visit::make(*this, [this](Visit&) { read_totals(nullptr); });
  }
  tell_listeners();
  return true;
}

void Tally::tell_listeners() {
  ++activity_;
  for (std::span<const Word> rest = heard_; !rest.empty();) {
    const Word owner = rest[0];
    const auto topic = static_cast<Topic>(rest[1] >> 56);
    const auto words = rest.subspan(2, rest[1] << 8 >> 8);
    rest = rest.subspan(2 + words.size());
    const auto found = opened_.find(static_cast<std::uint32_t>(owner >> 32));
    if (found == opened_.end()) {
      continue;
    }
    Listener& listener = *found->second.listener;
    if (static_cast<std::uint32_t>(owner) != found->second.fingerprint) {
      listener.set_differs();
    } else if (topic == Topic::counts) {
      listener.counts_changed(words);
    } else if (topic == Topic::reset) {
      listener.counts_reset();
    } else {
      listener.awaits_others(topic == Topic::awaits_others);
    }
  }
  heard_.clear();
}

}  // namespace millrace::detail
