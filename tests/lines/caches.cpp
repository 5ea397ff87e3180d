#include "caches.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <algorithm>
#include <utility>

namespace lines {
namespace {

constexpr std::uintptr_t kLineBytes = 64;
Caches* current = nullptr;

void note(const void* address, std::size_t bytes, bool writes) {
  if (Caches* caches = std::exchange(current, nullptr)) {  // The model's own accesses do not count.
    caches->access(address, bytes, writes);
    current = caches;
  }
}

template <class T>
T change(T* word, auto to) {
  note(word, sizeof(T), true);
  return std::exchange(*word, static_cast<T>(to(*word)));
}

}  // namespace

Caches::Caches(std::vector<int> node_of) : neighbours_(node_of.size()) {
  for (std::size_t worker = 0; worker < node_of.size(); ++worker) {
    for (std::size_t other = 0; other < node_of.size(); ++other) {
      neighbours_[worker][other] = node_of[worker] == node_of[other];
    }
  }
  current = this;
}

Caches::~Caches() { current = nullptr; }

void Caches::watch(std::span<const std::byte> memory, std::size_t home) {
  Caches* const own = std::exchange(current, nullptr);
  const auto start = reinterpret_cast<std::uintptr_t>(memory.data());
  regions_.insert(std::ranges::upper_bound(regions_, start, {}, &Region::start),
                  {start, start + memory.size(), home});
  current = own;
}

void Caches::access(const void* address, std::size_t bytes, bool writes) {
  const auto start = reinterpret_cast<std::uintptr_t>(address);
  const auto after = std::ranges::upper_bound(regions_, start, {}, &Region::start);
  if (bytes == 0 || after == regions_.begin() || start >= std::prev(after)->end) {
    return;
  }
  for (auto line = start / kLineBytes; line <= (start + bytes - 1) / kLineBytes; ++line) {
    access_line(line, std::prev(after)->home, writes);
  }
}

void Caches::access_line(std::uintptr_t number, std::size_t home, bool writes) {
  Line& line = lines_[number];
  if (line.holders.none()) {
    line.holders.set(home);
  }
  const bool misses = writes ? line.holders != Workers().set(running) : !line.holders[running];
  if (misses && await_transfer) {
    current = this;
    await_transfer();
    current = nullptr;
  }
  const Workers& near = neighbours_[running];
  if (writes) {
    transfers.all += line.holders != Workers().set(running) ? 1 : 0;
    transfers.remote += (line.holders & ~near).any() ? 1 : 0;
    line.holders.reset();
    line.writers.set(running);
  } else if (!line.holders[running]) {
    ++transfers.all;
    transfers.remote += (line.holders & near).none() ? 1 : 0;
  }
  line.holders.set(running);
}

std::size_t Caches::take_most_writers() {
  std::size_t most = 0;
  for (auto& [number, line] : lines_) {
    most = std::max(most, std::exchange(line.writers, {}).count());
  }
  return most;
}

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,bugprone-macro-parentheses)
#define PLAIN_ACCESSES(bytes)                                             \
  void __tsan_read##bytes(void* address) { note(address, bytes, false); } \
  void __tsan_write##bytes(void* address) { note(address, bytes, true); }

// There is only one thread.
#define ATOMIC_ACCESSES(bits, T)                                                              \
  T __tsan_atomic##bits##_load(T* word, int) { return note(word, sizeof(T), false), *word; }  \
  T __tsan_atomic##bits##_exchange(T* word, T value, int) {                                   \
    return change(word, [=](T) { return value; });                                            \
  }                                                                                           \
  void __tsan_atomic##bits##_store(T* word, T value, int) {                                   \
    change(word, [=](T) { return value; });                                                   \
  }                                                                                           \
  T __tsan_atomic##bits##_fetch_add(T* word, T value, int) {                                  \
    return change(word, [=](T old) { return old + value; });                                  \
  }                                                                                           \
  T __tsan_atomic##bits##_fetch_or(T* word, T value, int) {                                   \
    return change(word, [=](T old) { return old | value; });                                  \
  }                                                                                           \
  bool __tsan_atomic##bits##_compare_exchange_weak(T* word, T* expected, T value, int, int) { \
    const T wanted = *expected;                                                               \
    *expected = change(word, [=](T old) { return old == wanted ? value : old; });             \
    return *expected == wanted;                                                               \
  }

extern "C" {
PLAIN_ACCESSES(1)
PLAIN_ACCESSES(2)
PLAIN_ACCESSES(4)
PLAIN_ACCESSES(8)
PLAIN_ACCESSES(16)
ATOMIC_ACCESSES(8, std::uint8_t)
ATOMIC_ACCESSES(32, std::uint32_t)
ATOMIC_ACCESSES(64, std::uint64_t)
void __tsan_read_range(void* address, std::size_t bytes) { note(address, bytes, false); }
void __tsan_write_range(void* address, std::size_t bytes) { note(address, bytes, true); }
void __tsan_atomic_thread_fence(int /*order*/) {}
void __tsan_vptr_update(void* /*pointer*/, void* /*value*/) {}
void __tsan_acquire(void* /*address*/) {}
void __tsan_release(void* /*address*/) {}
void AnnotateIgnoreWritesBegin(const char* /*file*/, int /*line*/) {}
void AnnotateIgnoreWritesEnd(const char* /*file*/, int /*line*/) {}
void __tsan_init() {}

void lines_pause() {
  if (current != nullptr && current->await_transfer) {
    current->await_transfer();
  }
}

void* __real_memmove(void* to, const void* from, std::size_t bytes);
void* __wrap_memmove(void* to, const void* from, std::size_t bytes) {
  note(from, bytes, false);
  note(to, bytes, true);
  return __real_memmove(to, from, bytes);
}
void* __wrap_memcpy(void* to, const void* from, std::size_t bytes) {
  return __wrap_memmove(to, from, bytes);
}

long __real_syscall(long number, ...);
long __wrap_syscall(long number, std::uint32_t* word, long operation, long value, long d, long e,
                    long f) {
  if (current == nullptr || number != SYS_futex) {
    return __real_syscall(number, word, operation, value, d, e, f);
  }
  if (static_cast<int>(operation) == FUTEX_WAKE) {
    current->wake(word);
  } else if (*word == static_cast<std::uint32_t>(value)) {
    current->sleep(word);
  }
  return 0;
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,bugprone-macro-parentheses)

}  // namespace lines
