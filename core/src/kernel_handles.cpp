#include <millrace/kernel_handles.hpp>

#include <millrace/error.hpp>

#include <sys/mman.h>
#include <unistd.h>
#include <new>

namespace millrace::detail {

OpenFile::~OpenFile() {
  if (number_ >= 0) {
    ::close(number_);
  }
}

SharedWord::SharedWord() {
  void* const page =
      ::mmap(nullptr, sizeof(*word_), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page == MAP_FAILED) {
    fail_errno("cannot map a shared page");
  }
  word_ = ::new (page) std::atomic<std::uint64_t>(0);
}

SharedWord::~SharedWord() { ::munmap(word_, sizeof(*word_)); }

}  // namespace millrace::detail
