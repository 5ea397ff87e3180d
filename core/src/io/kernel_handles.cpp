#include <millrace/io/kernel_handles.hpp>

#include <millrace/error.hpp>

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>
#include <new>

namespace millrace::detail {

void occupy_standard_descriptors() {
  for (;;) {
    OpenFile placeholder(::open("/dev/null", O_PATH | O_CLOEXEC));
    if (placeholder.get() < 0 || placeholder.get() > STDERR_FILENO) {
      return;
    }
    placeholder.release();
  }
}

int open_file(const char* path, int flags, mode_t mode) {
  occupy_standard_descriptors();
  return ::open(path, flags | O_CLOEXEC, mode);
}

WriteSignalsHeld::WriteSignalsHeld() {
  ::sigemptyset(&held_);
  ::sigaddset(&held_, SIGPIPE);
  ::sigaddset(&held_, SIGXFSZ);
  ::pthread_sigmask(SIG_BLOCK, &held_, &before_);
}

WriteSignalsHeld::~WriteSignalsHeld() {
  const int cause = errno;
  const timespec at_once{};
  ::sigtimedwait(&held_, nullptr, &at_once);
  ::pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  errno = cause;
}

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
