// The owner of a class's private part, which only that class's source defines. A `std::unique_ptr`
// would do, but each one in a header adds about 20 ms to every program's build.
#pragma once

#include <utility>

namespace millrace::detail {

template <class T>
class Hidden {
 public:
  Hidden() = default;
  explicit Hidden(T* made) : object_(made) {}
  Hidden(Hidden&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Hidden& operator=(Hidden&& other) noexcept {
    delete std::exchange(object_, std::exchange(other.object_, nullptr));
    return *this;
  }
  ~Hidden() {
    static_assert(sizeof(T) != 0, "its owner's destructor must be defined where T is");
    delete object_;
  }

  explicit operator bool() const { return object_ != nullptr; }
  T& operator*() const { return *object_; }
  T* operator->() const { return object_; }
  T* release() { return std::exchange(object_, nullptr); }

 private:
  T* object_ = nullptr;
};

}  // namespace millrace::detail
