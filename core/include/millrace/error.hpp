// The exceptions, and the assertion that stays on in release builds.
#pragma once

#include <cstddef>
#include <exception>
#include <source_location>
#include <stdexcept>
#include <string>
#include <utility>

namespace millrace {

/// A failure of set-up, of a peer, or of the caller's use of the API. The message says what
/// happened and what to do.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A mistake on the command line. millrace's own programs exit with 2 for it, and with 1 for any
/// other error.
class UsageError : public Error {
 public:
  using Error::Error;
};

/// What `execute` and `simulate` throw when a worker has failed.
class WorkerError : public Error {
 public:
  /// `message` is all of `what()`, so it should name the worker.
  WorkerError(const std::string& message, std::size_t worker, std::exception_ptr cause)
      : Error(message), worker_(worker), cause_(std::move(cause)) {}

  /// The worker that failed first. For a dead process, its first worker.
  [[nodiscard]] std::size_t worker() const { return worker_; }
  /// What the worker threw. Null if it ran in another process, or did not throw.
  [[nodiscard]] std::exception_ptr cause() const { return cause_; }

 private:
  std::size_t worker_;
  std::exception_ptr cause_;
};

namespace detail {

/// Throws `Error`. Out of line, so that callers on hot paths stay small.
[[noreturn]] void fail(const char* message);
[[noreturn]] void fail(const std::string& message);
/// Throws `Error` with "`what`: " and the text of `errno`.
[[noreturn]] void fail_errno(const std::string& what);

/// Prints a line on standard error. It does not throw if that is closed.
void warn(const std::string& message);

[[noreturn]] void broken_invariant(const char* what, std::source_location where);

/// Aborts when an invariant of millrace itself is broken. Use it per batch, never per record.
inline void ensure(bool holds, const char* what,
                   std::source_location where = std::source_location::current()) {
  if (!holds) [[unlikely]] {
    broken_invariant(what, where);
  }
}

}  // namespace detail
}  // namespace millrace
