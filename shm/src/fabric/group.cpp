#include "fabric/group.hpp"

#include <fmt/core.h>
#include <sys/mman.h>
#include <boost/interprocess/anonymous_shared_memory.hpp>
#include <boost/interprocess/mapped_region.hpp>
#include <cstring>

namespace millrace::detail {
namespace {

constexpr std::size_t kLogSlots = 1024;
constexpr std::size_t kLargestPageBytes = std::size_t{64} << 10;
constexpr std::size_t kMessageBytes = 8192;

// There is a ring for each ordered pair, so they shrink as the group grows.
std::size_t ring_slots_for(std::size_t workers) {
  return workers <= 8 ? 1024 : workers <= 32 ? 256 : 64;
}

constexpr std::size_t round_to_pages(std::size_t bytes) {
  return (bytes + kLargestPageBytes - 1) / kLargestPageBytes * kLargestPageBytes;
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
  Mapping(std::size_t bytes, bool shared) : private_(nullptr, Unmap{bytes}) {
    if (shared) {
      try {
        shared_ = boost::interprocess::anonymous_shared_memory(bytes);
      } catch (const boost::interprocess::interprocess_exception& error) {
        detail::fail(fmt::format("{}: {}", refusal(bytes), error.what()));
      }
      return;
    }
    void* pages = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED) {
      fail_errno(refusal(bytes));
    }
    private_.reset(pages);
    ::madvise(pages, bytes, MADV_NOHUGEPAGE);  // Unless they are asked for: most of it stays idle.
  }

  [[nodiscard]] std::byte* data() const {
    return static_cast<std::byte*>(private_ ? private_.get() : shared_.get_address());
  }

 private:
  struct Unmap {
    std::size_t bytes;
    void operator()(void* pages) const { ::munmap(pages, bytes); }
  };

  static std::string refusal(std::size_t bytes) {
    return fmt::format("cannot map the {} bytes that a worker needs (lower --memory)", bytes);
  }

  boost::interprocess::mapped_region shared_;
  std::unique_ptr<void, Unmap> private_;
};

Group::Group(Options options)
    : options_(std::move(options)), ring_slots_(ring_slots_for(options_.process_of.size())) {
  const std::size_t workers = options_.process_of.size();
  mappings_.reserve(workers + 1);
  const auto map = [&](std::size_t bytes) {
    return mappings_.emplace_back(bytes, !one_process()).data();
  };
  std::byte* next = map(sizeof(Shared) + workers * sizeof(Report));
  shared_ = carve<Shared>(next, 1).data();
  reports_ = carve<Report>(next, workers).data();

  const std::size_t control_bytes =
      round_to_pages(sizeof(Doorbell) + 2 * workers * sizeof(ReadPosition));
  const std::size_t ring_bytes = round_to_pages((kLogSlots + workers * ring_slots_) * sizeof(Slot));
  const std::size_t pool_bytes = round_to_pages(options_.pool_bytes);
  for (std::size_t worker = 0; worker < workers; ++worker) {
    Part& part = parts_.emplace_back();
    const std::size_t bytes = control_bytes + ring_bytes + pool_bytes;
    part.whole = {next = map(bytes), bytes};
    part.bell = carve<Doorbell>(next, 1).data();
    part.ring_positions = carve<ReadPosition>(next, workers);
    part.log_positions = carve<ReadPosition>(next, workers - 1);
    next = part.whole.data() + control_bytes;
    part.log = carve<Slot>(next, kLogSlots);
    part.rings = carve<Slot>(next, workers * ring_slots_);
    part.pool = part.whole.last(pool_bytes);
    if (options_.first_position != 0) {  // Otherwise the pages stay untouched until they are bound.
      std::ranges::fill(part.ring_positions, ReadPosition{options_.first_position});
      std::ranges::fill(part.log_positions, ReadPosition{options_.first_position});
    }
  }
}

Group::~Group() = default;

void Group::ring_all() const {
  Bells<>::news_written();
  for (const Part& part : parts_) {
    bells().ring(*part.bell);
  }
}

void Group::nudge(std::size_t first, std::size_t count) const {
  for (const Part& part : std::span(parts_).subspan(first, count)) {
    Bells<>::ring_from_outside(*part.bell);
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
  const auto bell_of = [](const Part& part) -> Doorbell& { return *part.bell; };
  bells().check_for_stall(*parts_[worker].bell, parts_, bell_of, shared_->stalls);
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
