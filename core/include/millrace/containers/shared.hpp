// Shared ownership within one thread. The handles that build a graph are copied several times for
// each operator, and `std::shared_ptr` would make each copy an atomic operation.
#pragma once

#include <millrace/containers/arena.hpp>

namespace millrace::detail {

template <class T>
class Shared {
 public:
  Shared() = default;
  explicit Shared(T value) : box_(arena_new<Box>(std::move(value))) {}
  Shared(const Shared& other) : box_(other.box_) {
    if (box_ != nullptr) {
      ++box_->owners;
    }
  }
  Shared(Shared&& other) noexcept : box_(std::exchange(other.box_, nullptr)) {}
  Shared& operator=(Shared other) noexcept {
    std::swap(box_, other.box_);
    return *this;
  }
  ~Shared() {
    if (box_ != nullptr && --box_->owners == 0) {
      destroy(box_);
    }
  }

  explicit operator bool() const { return box_ != nullptr; }
  T& operator*() const { return box_->value; }
  T* operator->() const { return &box_->value; }
  [[nodiscard]] bool unique() const { return box_->owners == 1; }

 private:
  struct Box {
    T value;
    std::size_t owners = 1;
  };

  [[gnu::noinline]] static void destroy(Box* box) { arena_delete(box); }

  Box* box_ = nullptr;
};

}  // namespace millrace::detail
