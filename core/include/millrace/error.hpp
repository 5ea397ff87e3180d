// The one exception type, and the assertion that stays on in release builds.
#pragma once

#include <source_location>
#include <stdexcept>
#include <string>

namespace millrace {

/// A failure of set-up, of a peer, or of the caller's use of the API. The message says what
/// happened and what to do.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

namespace detail {

/// Throws `Error`. Out of line, so that callers on hot paths stay small.
[[noreturn]] void fail(const char* message);
[[noreturn]] void fail(const std::string& message);
/// Throws `Error` with "`what`: " and the text of `errno`.
[[noreturn]] void fail_errno(const std::string& what);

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
