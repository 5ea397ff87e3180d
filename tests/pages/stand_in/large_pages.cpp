// Preloaded, it makes the calls that depend on the page size act as if that were 64 KiB.
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <cerrno>
#include <cstdint>

namespace {

constexpr std::uintptr_t kPage = 65536;

std::uintptr_t whole_pages(std::uintptr_t bytes) { return (bytes + kPage - 1) / kPage * kPage; }

int on_pages(long call, void* start, std::size_t bytes, int argument) {
  if (reinterpret_cast<std::uintptr_t>(start) % kPage != 0) {
    errno = EINVAL;
    return -1;
  }
  return static_cast<int>(::syscall(call, start, whole_pages(bytes), argument));
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

long sysconf(int name) noexcept {
  return name == _SC_PAGESIZE
             ? long{kPage}
             : reinterpret_cast<long (*)(int)>(::dlsym(RTLD_NEXT, "sysconf"))(name);
}
int getpagesize() noexcept { return kPage; }

int madvise(void* start, std::size_t bytes, int advice) noexcept {
  return on_pages(SYS_madvise, start, bytes, advice);
}
int mprotect(void* start, std::size_t bytes, int access) noexcept {
  return on_pages(SYS_mprotect, start, bytes, access);
}
int munmap(void* start, std::size_t bytes) noexcept {
  return on_pages(SYS_munmap, start, bytes, 0);
}

void* mmap(void* place, std::size_t bytes, int access, int flags, int file, off_t offset) noexcept {
  if (offset % kPage != 0) {
    errno = EINVAL;
    return MAP_FAILED;
  }
  if ((flags & MAP_FIXED) != 0) {
    return reinterpret_cast<void*>(
        ::syscall(SYS_mmap, place, whole_pages(bytes), access, flags, file, offset));
  }
  const long room = ::syscall(SYS_mmap, 0, whole_pages(bytes) + kPage, PROT_NONE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return reinterpret_cast<void*>(room == -1
                                     ? room
                                     : ::syscall(SYS_mmap, whole_pages(room), whole_pages(bytes),
                                                 access, flags | MAP_FIXED, file, offset));
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
