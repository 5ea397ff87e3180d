#ifdef __SANITIZE_ADDRESS__
#include <millrace/containers/builder.hpp>

#include "support/catch.hpp"

#include <sys/wait.h>
#include <unistd.h>

namespace stale_view_test {

char read_stale_view() {
  millrace::Pool pool;
  millrace::BatchBuilder<std::string> builder(pool);
  builder.give("kept too long");
  const std::string_view view = (*builder.finish())[0];
  return *static_cast<const volatile char*>(view.data());
}

TEST_CASE("reading a view that was kept too long says what to do") {
  std::array<int, 2> ends{};
  REQUIRE(::pipe(ends.data()) == 0);
  const pid_t child = ::fork();
  if (child == 0) {
    ::dup2(ends[1], STDERR_FILENO);
    read_stale_view();
    ::_exit(0);
  }
  ::close(ends[1]);
  std::string report;
  for (char byte = 0; ::read(ends[0], &byte, 1) == 1;) {
    report += byte;
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  CHECK(status != 0);
  CHECK(report.find("keep millrace::own(view)") != std::string::npos);
}

}  // namespace stale_view_test
#endif
