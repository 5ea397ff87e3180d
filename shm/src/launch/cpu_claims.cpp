#include <millrace/shm/cpu_claims.hpp>

#include "named/segment.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <cerrno>
#include <cstdlib>
#include <thread>

namespace millrace::detail {
namespace {

// Each CPU has this many bytes, and each program on it locks one. More programs are not counted.
constexpr int kMostClaimsOnCpu = 8;
// A program that is stopped while it chooses must not hold up the others for longer.
constexpr int kLongestWaitForTurnMs = 2000;

struct flock claim_bytes(short type, int cpu, int first, int count) {
  return {.l_type = type,
          .l_whence = SEEK_SET,
          .l_start = off_t{cpu} * kMostClaimsOnCpu + first,
          .l_len = count};
}

bool is_claimed(int folder, int cpu, int first, int count = 1) {
  struct flock bytes = claim_bytes(F_WRLCK, cpu, first, count);
  return ::fcntl(folder, F_OFD_GETLK, &bytes) == 0 && bytes.l_type != F_UNLCK;
}

class TurnToChoose {
 public:
  explicit TurnToChoose(int folder) : folder_(folder) {
    for (int waited_ms = 0; ::flock(folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK &&
                            waited_ms < kLongestWaitForTurnMs;
         ++waited_ms) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }
  TurnToChoose(const TurnToChoose&) = delete;
  TurnToChoose& operator=(const TurnToChoose&) = delete;
  ~TurnToChoose() { ::flock(folder_, LOCK_UN); }

 private:
  int folder_;
};

}  // namespace

CpuClaims::CpuClaims(const Topology& topology) : topology_(topology) {
  const char* shares = std::getenv("MILLRACE_SHARE_CPUS");
  if (topology.is_local() && (shares == nullptr || *shares == 0)) {
    folder_ = OpenFile(open_file(segment_folder().c_str(), O_RDONLY | O_DIRECTORY));
  }
}

// Closing would not do: a child that the program has forked has the descriptor too.
CpuClaims::~CpuClaims() {
  if (folder_.get() >= 0) {
    struct flock all = claim_bytes(F_UNLCK, 0, 0, 0);
    ::fcntl(folder_.get(), F_OFD_SETLK, &all);
  }
}

Neighbours CpuClaims::neighbours() const {
  Neighbours found{topology_.cpu_quota()};
  for (const Topology::Cpu& cpu : topology_.cpus()) {
    if (folder_.get() >= 0 && is_claimed(folder_.get(), cpu.id, 0, kMostClaimsOnCpu)) {
      for (int byte = 0; byte < kMostClaimsOnCpu; ++byte) {
        found.claims[cpu.id] += is_claimed(folder_.get(), cpu.id, byte) ? 1 : 0;
      }
    }
  }
  return found;
}

Plan CpuClaims::take_seats(const Config& config) {
  if (folder_.get() < 0 || config.placement.policy == Placement::Policy::none) {
    return plan(topology_, config.placement, config.workers, config.processes);
  }
  const TurnToChoose turn(folder_.get());
  Plan made =
      plan_among(neighbours(), topology_, config.placement, config.workers, config.processes);
  for (const Seat& seat : made.workers) {
    if (seat.cpu >= 0) {
      int byte = 0;
      while (byte + 1 < kMostClaimsOnCpu && is_claimed(folder_.get(), seat.cpu, byte)) {
        ++byte;
      }
      struct flock claim = claim_bytes(F_RDLCK, seat.cpu, byte, 1);
      ::fcntl(folder_.get(), F_OFD_SETLK, &claim);
    }
  }
  return made;
}

}  // namespace millrace::detail
