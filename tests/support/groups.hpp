// The shapes of worker group that behaviour is tested in.
//
// Catch2's assertions work neither in other threads nor in other processes, so workers return what
// they saw, or `expect`, and the test judges afterwards.
#pragma once

#include <millrace/millrace.hpp>

#include "support/catch.hpp"

#include <algorithm>
#include <numeric>

namespace mr = millrace;

namespace support {

using U64 = std::uint64_t;

inline mr::Config group(std::size_t workers, std::size_t processes = 1) {
  mr::Config config;
  config.workers = workers;
  config.processes = processes;
  return config;
}

/// Runs the rest of the test with 1, 2 and 3 workers, as threads, processes and a mix.
inline mr::Config each_group() {
  const auto [workers, processes] =
      GENERATE(table<std::size_t, std::size_t>({{1, 1}, {2, 1}, {3, 1}, {2, 2}, {3, 2}, {3, 3}}));
  UNSCOPED_INFO(workers << " workers in " << processes << " processes");
  return group(workers, processes);
}

/// The same with two and three workers only.
inline mr::Config each_group_of_several() {
  const auto [workers, processes] =
      GENERATE(table<std::size_t, std::size_t>({{2, 1}, {3, 1}, {2, 2}, {3, 3}}));
  UNSCOPED_INFO(workers << " workers in " << processes << " processes");
  return group(workers, processes);
}

/// An assertion for use inside a worker: it fails the `execute`.
inline void expect(bool holds, std::source_location where = std::source_location::current()) {
  if (!holds) {
    throw std::logic_error(std::string("expectation failed at ") + where.file_name() + ':' +
                           std::to_string(where.line()));
  }
}

/// The message of the `millrace::Error` that `code` throws, or nothing.
inline std::string error_of(mr::FunctionRef<void()> code) {
  try {
    code();
  } catch (const mr::Error& error) {
    return error.what();
  }
  return {};
}

template <class T>
T sum(const std::vector<T>& values) {
  return std::accumulate(values.begin(), values.end(), T{});
}

/// All workers' results, in order of value.
template <class T>
std::vector<T> merged(const std::vector<std::vector<T>>& parts) {
  std::vector<T> all;
  for (const auto& part : parts) {
    all.insert(all.end(), part.begin(), part.end());
  }
  std::sort(all.begin(), all.end());
  return all;
}

inline constexpr auto kItself = [](U64 value) { return value; };

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
/// Sanitizers replace the allocator and multiply memory and time.
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

}  // namespace support
