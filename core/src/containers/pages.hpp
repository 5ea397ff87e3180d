// Address space that costs nothing until it is touched.
#pragma once

#include <millrace/error.hpp>

#include <sys/mman.h>
#include <cstddef>

namespace millrace::detail {

inline std::byte* reserve_pages(std::size_t bytes) {
  void* pages = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) {
    fail_errno("cannot map " + std::to_string(bytes) + " bytes of memory");
  }
  return static_cast<std::byte*>(pages);
}

}  // namespace millrace::detail
