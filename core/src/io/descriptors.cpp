#include "io/descriptors.hpp"

#include <sys/eventfd.h>
#include <unistd.h>
#include <array>
#include <charconv>

namespace millrace::detail {

OpenFile make_event() {
  occupy_standard_descriptors();
  OpenFile event(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (event.get() < 0) {
    fail_errno("cannot make an eventfd");
  }
  return event;
}

void raise_event(int event) { ::eventfd_write(event, 1); }

int named_descriptor(std::string_view path, int dash) {
  if (path == "-") {
    return dash;
  }
  constexpr std::array<std::string_view, 3> kStandard{"/dev/stdin", "/dev/stdout", "/dev/stderr"};
  for (int number = 0; number < 3; ++number) {
    if (path == kStandard[number]) {
      return number;
    }
  }
  for (const std::string_view folder : {"/dev/fd/", "/proc/self/fd/"}) {
    if (path.starts_with(folder)) {
      int number = -1;
      const char* const end = path.data() + path.size();
      return std::from_chars(path.data() + folder.size(), end, number).ptr == end ? number : -1;
    }
  }
  return -1;
}

}  // namespace millrace::detail
