// Shared ownership within one thread. The handles that build a graph are copied several times for
// each operator, and `std::shared_ptr` would make each copy an atomic operation.
#pragma once

#include <millrace/support/arena.hpp>

namespace millrace::detail {

template <class T>
class Shared {
 public:
  Shared() = default;
  explicit Shared(T value) : box_(arena_new<Box>(std::move(value))) {}
  Shared(const Shared& other);
  Shared(Shared&& other) noexcept : box_(std::exchange(other.box_, nullptr)) {}
  Shared& operator=(Shared other) noexcept {
    std::swap(box_, other.box_);
    return *this;
  }
  ~Shared();

  explicit operator bool() const { return box_ != nullptr; }
  T& operator*() const { return box_->value; }
  T* operator->() const { return &box_->value; }
  [[nodiscard]] bool unique() const { return box_->owners == 1; }

 private:
  struct Box {
    T value;
    std::size_t owners = 1;
  };

  Box* box_ = nullptr;
};

// These two are not inline, so that the library can hold them for programs.
template <class T>
Shared<T>::Shared(const Shared& other) : box_(other.box_) {
  if (box_ != nullptr) {
    ++box_->owners;
  }
}

template <class T>
Shared<T>::~Shared() {
  if (box_ != nullptr && --box_->owners == 0) {
    arena_delete(box_);
  }
}

}  // namespace millrace::detail
