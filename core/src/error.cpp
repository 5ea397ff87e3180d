#include <millrace/error.hpp>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace millrace::detail {

void fail(const char* message) { throw Error(message); }

void fail(const std::string& message) { throw Error(message); }

void fail_errno(const std::string& what) {
  const int code = errno;
  throw Error(what + ": " + std::generic_category().message(code));
}

void warn(const std::string& message) {
  std::fprintf(stderr, "millrace: warning: %s\n", message.c_str());
}

void broken_invariant(const char* what, std::source_location where) {
  std::fprintf(stderr, "millrace: broken invariant at %s:%u: %s\n", where.file_name(), where.line(),
               what);
  std::abort();
}

}  // namespace millrace::detail
