#include "fabric/group.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <cstring>

namespace millrace::detail {
namespace {

// Address space for the tally's root, which takes about 100 bytes for each open time of a port.
constexpr std::size_t kTallyBytes = std::size_t{16} << 30;
constexpr std::size_t kLargestPageBytes = std::size_t{64} << 10;
constexpr std::size_t kPartHugePageBytes = std::size_t{2} << 20;
constexpr std::size_t kMessageBytes = 8192;

// A worker has a ring for each cluster, so they shrink as the group grows.
std::size_t ring_slots_for(std::size_t clusters, bool small) {
  return small || clusters <= 4 ? 1024 : clusters <= 12 ? 256 : 128;
}

constexpr std::size_t round_to_pages(std::size_t bytes, std::size_t page = kLargestPageBytes) {
  return (bytes + page - 1) / page * page;
}

// Reserves addresses that start at a huge page, for a mapping to replace. Null if there are none.
void* reserve_at_huge_page(std::size_t bytes) {
  void* wide = ::mmap(nullptr, bytes + kPartHugePageBytes, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (wide == MAP_FAILED) {
    return nullptr;
  }
  const std::size_t before = -reinterpret_cast<std::uintptr_t>(wide) % kPartHugePageBytes;
  std::byte* start = static_cast<std::byte*>(wide) + before;
  if (before != 0) {
    ::munmap(wide, before);
  }
  ::munmap(start + bytes, kPartHugePageBytes - before);
  return start;
}

template <class T>
std::span<T> carve(std::byte*& next, std::size_t count) {
  return {reinterpret_cast<T*>(std::exchange(next, next + count * sizeof(T))), count};
}

}  // namespace

struct Group::Report {
  std::uint32_t cpu_plus_one;
  std::uint32_t node_plus_one;
  std::uint32_t claimed;
  std::uint32_t rank;  // 0 until the message is written; then lower is closer to the cause.
  std::array<char, kMessageBytes> message;
};

// Threads get private memory, which faults in faster and can have huge pages.
class Group::Mapping {
 public:
  Mapping(std::size_t bytes, bool shared, bool huge = false) : pages_(nullptr, Unmap{bytes}) {
    void* place = huge ? reserve_at_huge_page(bytes) : nullptr;
    const int flags = (shared ? MAP_SHARED : MAP_PRIVATE) | (place != nullptr ? MAP_FIXED : 0);
    void* pages =
        ::mmap(place, bytes, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED && place != nullptr) {
      const int cause = errno;
      ::munmap(place, bytes);
      errno = cause;
    } else if (pages != MAP_FAILED) {
      pages_.reset(pages);
      if (!shared) {
        ::madvise(pages, bytes, MADV_NOHUGEPAGE);  // Unless they are asked for: most stays idle.
      }
    }
  }

  /// Null if the system has refused it.
  [[nodiscard]] std::byte* data() const { return static_cast<std::byte*>(pages_.get()); }

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(void* pages) const { ::munmap(pages, bytes); }
  };

  std::unique_ptr<void, Unmap> pages_;
};

Group::Group(Options options)
    : options_(std::move(options)),
      clusters_(options_.process_of.size(), options_.seats),
      ring_slots_(
          ring_slots_for(clusters_.size(), options_.process_of.size() <= kMostInSmallGroup)),
      parts_(options_.process_of.size()),
      cluster_parts_(clusters_.size()),
      beds_(clusters_.size()),
      tally_clusters_(clusters_.size()) {
  const std::size_t workers = size();
  const std::size_t clusters = clusters_.size();
  mappings_.reserve(workers + 2);
  const auto map = [&](std::size_t bytes, bool huge) {
    std::byte* data = mappings_.emplace_back(bytes, !one_process(), huge).data();
    if (data == nullptr) {
      fail_errno(
          fmt::format("cannot map the {} bytes that a worker needs (lower --memory)", bytes));
    }
    return data;
  };
  std::byte* next = map(sizeof(Shared) + workers * sizeof(Report), false);
  shared_ = carve<Shared>(next, 1).data();
  reports_ = carve<Report>(next, workers).data();

  const std::size_t rings = small() ? 2 * workers : clusters;
  const std::size_t post_rings = small() ? 0 : clusters;
  const std::size_t tails = small() ? 0 : workers + clusters;
  const std::size_t control_bytes = round_to_pages(
      sizeof(Doorbell) + rings * (sizeof(ReadPosition) + ring_slots_ * sizeof(Slot)) +
      sizeof(Dormitory) + Tally::kClusterBytes + tails * sizeof(SharedTail) +
      post_rings * (kMostInCluster * sizeof(ReadPosition) + kPostSlots * sizeof(Slot)));
  const std::size_t bytes =
      round_to_pages(control_bytes + options_.pool_bytes,
                     options_.huge_pages ? kPartHugePageBytes : kLargestPageBytes);
  // Unless they must start elsewhere than at zero, the pages stay untouched until they are bound.
  const auto start = [this]<class T>(std::span<T> positions) {
    if (options_.first_position != 0) {
      std::ranges::fill(positions, T{options_.first_position});
    }
    return positions;
  };
  for (const std::size_t worker : clusters_.by_cluster) {
    Part& part = parts_[worker];
    part.whole = {next = map(bytes, options_.huge_pages), bytes};
    part.pool = part.whole.subspan(control_bytes);
    Doorbell* bell = carve<Doorbell>(next, 1).data();
    part.ring_positions = start(carve<ReadPosition>(next, rings));
    part.rings = carve<Slot>(next, rings * ring_slots_);
    const std::size_t cluster = clusters_.cluster_of[worker];
    std::vector<Bed>& beds = beds_[cluster];
    beds.push_back({bell, beds.empty() ? carve<Dormitory>(next, 1).data() : beds[0].dormitory,
                    options_.process_of[worker]});
    if (beds.size() == 1) {
      tally_clusters_[cluster] = carve<std::byte>(next, Tally::kClusterBytes).data();
      cluster_parts_[cluster] = {start(carve<SharedTail>(next, tails)),
                                 start(carve<ReadPosition>(next, post_rings * kMostInCluster)),
                                 carve<Slot>(next, post_rings * kPostSlots)};
    }
  }
  if (!small() || options_.joins_others) {
    reserve_tally();
  }
}

void Group::reserve_tally() {
  rlimit limit{};
  ::getrlimit(RLIMIT_AS, &limit);
  for (std::size_t bytes = std::min<std::size_t>(kTallyBytes, std::bit_floor(limit.rlim_cur / 16));
       bytes >= Tally::kLeastRootBytes; bytes /= 2) {
    if (Mapping mapping(bytes, !one_process()); mapping.data() != nullptr) {
      tally_ = {{mapping.data(), bytes}, tally_clusters_, size()};
      mappings_.push_back(std::move(mapping));
      return;
    }
  }
  detail::fail("cannot map the memory that the group tracks its progress in (lower --memory)");
}

RingReader<> Group::reader(std::size_t worker, std::size_t ring) const {
  const Part& part = parts_[worker];
  return {part.rings.subspan(ring * ring_slots_, ring_slots_), part.ring_positions[ring],
          options_.first_position};
}

RingWriter<> Group::writer(std::size_t from, std::size_t to, bool broadcasts) const {
  const std::size_t ring = small() ? 2 * from + (broadcasts ? 1 : 0) : clusters_.cluster_of[from];
  const Part& part = parts_[to];
  return {part.rings.subspan(ring * ring_slots_, ring_slots_), part.ring_positions.subspan(ring, 1),
          options_.first_position, small() ? nullptr : &cluster_parts_[ring].tails[to]};
}

RingReader<> Group::post_reader(std::size_t from_cluster, std::size_t worker) const {
  const ClusterPart& part = cluster_parts_[clusters_.cluster_of[worker]];
  return {part.posts.subspan(from_cluster * kPostSlots, kPostSlots),
          part.post_positions[from_cluster * kMostInCluster + clusters_.place_of[worker]],
          options_.first_position};
}

RingWriter<> Group::post_writer(std::size_t from_cluster, std::size_t to_cluster) const {
  const ClusterPart& part = cluster_parts_[to_cluster];
  return {part.posts.subspan(from_cluster * kPostSlots, kPostSlots),
          part.post_positions.subspan(from_cluster * kMostInCluster, beds_[to_cluster].size()),
          options_.first_position, &cluster_parts_[from_cluster].tails[size() + to_cluster]};
}

Group::~Group() = default;

void Group::ring_all() const {
  Bells<>::news_written();
  for (std::size_t worker = 0; worker < size(); ++worker) {
    Bells<>::ring(bed(worker));
  }
}

void Group::nudge(std::size_t first, std::size_t count) const {
  for (std::size_t worker = first; worker < first + count; ++worker) {
    Bells<>::ring_from_outside(*bed(worker).bell);
  }
}

void Group::set_site(std::size_t worker, const Site& site) const {
  Report& report = reports_[worker];
  Machine::store(report.cpu_plus_one, site.cpu ? *site.cpu + 1 : 0, std::memory_order_relaxed);
  Machine::store(report.node_plus_one, site.node ? *site.node + 1 : 0, std::memory_order_relaxed);
}

Site Group::site(std::size_t worker) const {
  const auto read = [](std::uint32_t& word) {
    const std::uint32_t plus_one = Machine::load(word, std::memory_order_relaxed);
    return plus_one != 0 ? std::optional(plus_one - 1) : std::nullopt;
  };
  return {read(reports_[worker].cpu_plus_one), read(reports_[worker].node_plus_one),
          options_.process_of[worker]};
}

void Group::fail(std::size_t worker, std::string_view message, bool consequence) const {
  Report& report = reports_[worker];
  const bool first = Machine::exchange(report.claimed, 1, std::memory_order_relaxed) == 0;
  if (first) {
    message.copy(report.message.data(), kMessageBytes - 1);
  }
  const std::uint32_t order = Machine::fetch_add(shared_->failed, 1, std::memory_order_seq_cst) + 1;
  if (first) {
    Machine::store(report.rank, order + (consequence ? 1U << 16 : 0),
                   std::memory_order_release);  // SYNC failure-written
  }
  ring_all();
  for (std::size_t other = 0; other < size(); ++other) {
    Machine::wake(bed(other).bell->state);  // A process may have died in the middle of ringing it.
  }
}

std::optional<Group::Failure> Group::failure() const {
  std::optional<Failure> cause;
  std::uint32_t best = ~0U;
  for (std::size_t worker = 0; worker < size(); ++worker) {
    Report& report = reports_[worker];
    const auto rank =
        Machine::load(report.rank, std::memory_order_acquire);  // SYNC failure-written
    if (rank != 0 && rank < best) {
      best = rank;
      cause = Failure{worker, report.message.data()};
    }
  }
  return cause;
}

void Group::check_for_stall(std::size_t worker) const {
  Bells<>::check_for_stall(bed(worker), beds_, shared_->stalls);
}

void Group::note_returned() const {
  Machine::fetch_add(shared_->returned, 1, std::memory_order_seq_cst);
}

void Group::note_finished() const {
  if (Machine::fetch_add(shared_->finished, 1, std::memory_order_seq_cst) + 1 == size()) {
    ring_all();
  }
}

bool Group::all_returned() const {
  return Machine::load(shared_->returned, std::memory_order_seq_cst) == size();
}

bool Group::all_finished() const {
  return Machine::load(shared_->finished, std::memory_order_seq_cst) == size();
}

}  // namespace millrace::detail
