// The runtime's own small objects: operators, queue nodes, buffer handles, progress counts.
//
// How many of them exist at once depends on timing, so a new high-water mark can come at any point
// of a run. Each thread therefore reserves address space once and carves them from it, which keeps
// malloc and mmap out of the steady state. An object is freed on the thread that made it.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <new>
#include <utility>
#include <vector>

namespace millrace::detail {

inline constexpr std::size_t kCacheLineBytes = 64;
inline constexpr std::size_t kArenaLargestBytes = std::size_t{1} << 18;

/// No buffer, and so no item of a list in one, is aligned to more.
inline constexpr std::size_t kMostAlignment = 128;

// That flag changes the layout of the standard containers, so a mismatch must not link.
#ifdef _GLIBCXX_DEBUG
#define MILLRACE_BUILT_WITH millrace_must_be_built_with_GLIBCXX_DEBUG_too
#else
#define MILLRACE_BUILT_WITH millrace_must_be_built_without_GLIBCXX_DEBUG_too
#endif
extern const char MILLRACE_BUILT_WITH;
[[gnu::used]] inline const char* const kBuiltWith = &MILLRACE_BUILT_WITH;

inline constexpr std::size_t kPackedUnitBytes = 16;
inline constexpr std::size_t kPackedLargestBytes = 512;

struct ArenaLists {
  std::array<void*, 19> free{};                                            // By log2 of the size.
  std::array<void*, kPackedLargestBytes / kPackedUnitBytes + 1> packed{};  // By units.
  std::ptrdiff_t live = 0;
  // The library decides, whatever flags the program has. Under AddressSanitizer it uses the heap.
  bool enabled = true;
};
extern constinit thread_local ArenaLists arena_lists;

void* arena_carve(std::size_t bytes, std::size_t alignment);
/// For what the arena does not hold. Blocks of megabytes are mapped, on huge pages.
void* allocate_outside(std::size_t bytes);
void free_outside(void* memory, std::size_t bytes) noexcept;
/// Moves the first `used` bytes to a larger block, without a copy if both are mapped.
void* arena_grow(void* memory, std::size_t bytes, std::size_t used, std::size_t new_bytes);

constexpr unsigned arena_class(std::size_t bytes) {
  return static_cast<unsigned>(std::bit_width((bytes - 1) | 15U));
}

inline void* pop_free(void*& head) {
  void* const next = *static_cast<void**>(head);
  __builtin_prefetch(next, 1);  // A burst would otherwise wait for one cache miss after the other.
  return std::exchange(head, next);
}

/// Memory aligned to its size, up to `kMostAlignment`. `bytes` is not zero.
inline void* arena_allocate(std::size_t bytes) {
  if (!arena_lists.enabled || bytes > kArenaLargestBytes) [[unlikely]] {
    return allocate_outside(bytes);
  }
  ++arena_lists.live;
  void*& head = arena_lists.free[arena_class(bytes)];
  if (head == nullptr) [[unlikely]] {
    const std::size_t size = std::size_t{1} << arena_class(bytes);
    return arena_carve(size, size < kMostAlignment ? size : kMostAlignment);
  }
  return pop_free(head);
}

inline void arena_free(void* memory, std::size_t bytes) noexcept {
  if (!arena_lists.enabled || bytes > kArenaLargestBytes) [[unlikely]] {
    free_outside(memory, bytes);
    return;
  }
  --arena_lists.live;
  ::new (memory) void*(std::exchange(arena_lists.free[arena_class(bytes)], memory));
}

/// A base that makes `new` and `delete` use the arena, with no gaps. Objects that are made one
/// after the other lie side by side, so a pass over a graph reads its memory in order.
class Packed {
 public:
  // NOLINTNEXTLINE(misc-new-delete-overloads): its partner is the sized one.
  static void* operator new(std::size_t bytes) {
    if (!arena_lists.enabled || bytes > kPackedLargestBytes) [[unlikely]] {
      return allocate_outside(bytes);
    }
    ++arena_lists.live;
    void*& head = arena_lists.packed[units(bytes)];
    if (head == nullptr) [[unlikely]] {
      return arena_carve(units(bytes) * kPackedUnitBytes, kPackedUnitBytes);
    }
    return pop_free(head);
  }
  static void operator delete(void* memory, std::size_t bytes) noexcept {
    if (!arena_lists.enabled || bytes > kPackedLargestBytes) [[unlikely]] {
      free_outside(memory, bytes);
      return;
    }
    --arena_lists.live;
    ::new (memory) void*(std::exchange(arena_lists.packed[units(bytes)], memory));
  }
  static void* operator new(std::size_t bytes, std::align_val_t alignment) {
    return ::operator new(bytes, alignment);
  }
  static void operator delete(void* memory, std::align_val_t alignment) noexcept {
    ::operator delete(memory, alignment);
  }

 private:
  static constexpr std::size_t units(std::size_t bytes) {
    return (bytes + kPackedUnitBytes - 1) / kPackedUnitBytes;
  }
};

template <class T, class... Args>
T* arena_new(Args&&... args) {
  return ::new (arena_allocate(sizeof(T))) T{std::forward<Args>(args)...};
}

template <class T>
void arena_delete(T* object) noexcept {
  object->~T();
  arena_free(object, sizeof(T));
}

template <class T>
struct ArenaAllocator {
  using value_type = T;
  ArenaAllocator() = default;
  template <class U>
  ArenaAllocator(ArenaAllocator<U> /*other*/) {}
  T* allocate(std::size_t count) { return static_cast<T*>(arena_allocate(count * sizeof(T))); }
  void deallocate(T* items, std::size_t count) noexcept { arena_free(items, count * sizeof(T)); }
  bool operator==(const ArenaAllocator&) const = default;
};

template <class T>
using Vec = std::vector<T, ArenaAllocator<T>>;

/// A first-in, first-out queue of arena nodes. Items never move while they are queued.
template <class T>
class Fifo {
  struct Node {
    Node* next;
    T item;
  };

 public:
  Fifo() = default;
  Fifo(Fifo&& other) noexcept
      : head_(std::exchange(other.head_, nullptr)), tail_(std::exchange(other.tail_, nullptr)) {}
  Fifo& operator=(Fifo&& other) noexcept {
    std::swap(head_, other.head_);
    std::swap(tail_, other.tail_);
    return *this;
  }
  ~Fifo() { clear(); }

  [[nodiscard]] bool empty() const { return head_ == nullptr; }
  T& front() { return head_->item; }
  T& back() { return tail_->item; }

  T& push(T item) {
    Node* node = arena_new<Node>(nullptr, std::move(item));
    (head_ == nullptr ? head_ : tail_->next) = node;
    tail_ = node;
    return node->item;
  }

  T pop() {
    Node* node = std::exchange(head_, head_->next);
    T item = std::move(node->item);
    arena_delete(node);
    return item;
  }

  void clear() {
    while (!empty()) {
      pop();
    }
  }

  template <class Visit>
  void for_each(Visit&& visit) const {
    for (Node* node = head_; node != nullptr; node = node->next) {
      visit(node->item);
    }
  }

 private:
  Node* head_ = nullptr;
  Node* tail_ = nullptr;
};

}  // namespace millrace::detail
