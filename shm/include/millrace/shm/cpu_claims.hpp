// How programs on one machine keep off each other's CPUs. One thread may use a `CpuClaims`.
//
// A claim is a read lock on one byte of the folder of named segments, and a program chooses its
// CPUs while it holds that folder's `flock`. So there is no file to leave behind, the kernel drops
// the claims of a program that dies, and they hold among users and containers that share the
// folder. Claims are advice: where they cannot be had, a program plans as if it were alone.
#pragma once

#include <millrace/io/kernel_handles.hpp>
#include <millrace/shm/config.hpp>

namespace millrace::detail {

class CpuClaims {
 public:
  /// Takes no part on a described machine, or if `MILLRACE_SHARE_CPUS` is set.
  explicit CpuClaims(const Topology& topology);
  CpuClaims(const CpuClaims&) = delete;
  CpuClaims& operator=(const CpuClaims&) = delete;
  ~CpuClaims();

  /// The quota, and what other programs have claimed at this moment.
  [[nodiscard]] Neighbours neighbours() const;
  /// Plans around them, and claims the plan's CPUs for as long as this exists.
  Plan take_seats(const Config& config);

 private:
  const Topology& topology_;
  OpenFile folder_;
};

}  // namespace millrace::detail
