// The tree of tasklets that were asked to run. It belongs to its worker's thread.
#pragma once

#include <millrace/support/small_vec.hpp>

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <span>

namespace millrace {

class Activator;
class Scheduler;

/// A path through nested tasklets, such as `{3, 0}`. It borrows its numbers: use it as a parameter.
class Address {
 public:
  /// From numbers in braces.
  Address(std::initializer_list<std::uint32_t> path) : path_(std::data(path), path.size()) {}
  /// From a vector, array or span.
  template <std::convertible_to<std::span<const std::uint32_t>> Path>
  Address(const Path& path) : path_(path) {}

  /// Its numbers, outermost first.
  [[nodiscard]] std::span<const std::uint32_t> path() const { return path_; }

 private:
  std::span<const std::uint32_t> path_;
};

/// One address, and the children under it that were asked for.
class Activations final : detail::Packed {
 public:
  Activations(const Activations&) = delete;
  Activations& operator=(const Activations&) = delete;

  /// The last number of the address.
  [[nodiscard]] std::uint32_t index() const { return index_; }
  /// Whether no child is asked for.
  [[nodiscard]] bool empty() const { return later_ == nullptr && now_ == nullptr; }

  /// Visits each child that was asked for, by rising index. A child that is activated meanwhile is
  /// visited in this pass if its index is still to come, and otherwise in the next step.
  template <std::invocable<Activations&> Visit>
  void for_each(Visit&& visit) {
    for_each([] {}, visit);
  }
  /// The same, after `prepare`, all of whose activations belong to this pass.
  template <std::invocable Prepare, std::invocable<Activations&> Visit>
  void for_each(Prepare&& prepare, Visit&& visit) {
    const Pass pass(*this);
    prepare();
    while (now_ != nullptr) {
      Activations& node = pop(now_);
      node.queued_ = false;
      still_to_come_ = std::uint64_t{node.index_} + 1;
      visit(node);
    }
  }

 private:
  friend class Activator;
  friend class Scheduler;

  static constexpr std::uint64_t kNoPass = ~std::uint64_t{0};

  class Pass {
   public:
    explicit Pass(Activations& node) : node_(node) {
      node.now_ = meld(node.now_, std::exchange(node.later_, nullptr));
      node.still_to_come_ = 0;
    }
    Pass(const Pass&) = delete;
    Pass& operator=(const Pass&) = delete;
    ~Pass() { node_.still_to_come_ = kNoPass; }

   private:
    Activations& node_;
  };

  Activations(Activations* parent, std::uint32_t index) : parent_(parent), index_(index) {}
  ~Activations();

  [[nodiscard]] std::size_t position_of(std::uint32_t index) const;
  [[nodiscard]] Activations* find(std::uint32_t index) const;
  Activations& child(std::uint32_t index);
  /// Takes the child's subtree out, so that activating it does nothing.
  void remove(std::uint32_t index);
  void detach() noexcept;
  void release() noexcept;

  void activate() {
    // It goes on past queued nodes: a tasklet may have returned without visiting its children.
    for (Activations* node = this; node->parent_ != nullptr; node = node->parent_) {
      Activations& parent = *node->parent_;
      const bool in_this_pass = node->index_ >= parent.still_to_come_;
      if (!std::exchange(node->queued_, true)) {
        Activations*& heap = in_this_pass ? parent.now_ : parent.later_;
        heap = meld(heap, node);
      }
      if (in_this_pass) {
        return;
      }
    }
  }

  // The children that were asked for are pairing heaps, with the lowest index on top.
  static Activations* meld(Activations* a, Activations* b) {
    if (a == nullptr || b == nullptr) {
      return a != nullptr ? a : b;
    }
    if (b->index_ < a->index_) {
      std::swap(a, b);
    }
    b->sibling_ = std::exchange(a->under_, b);
    return a;
  }
  static Activations* meld_siblings(Activations* first);
  static Activations& pop(Activations*& heap) {
    Activations& top = *heap;
    heap = top.under_ != nullptr ? meld_siblings(std::exchange(top.under_, nullptr)) : nullptr;
    return top;
  }

  Activations* parent_;  // Null for the root, and once removed.
  Activations* under_ = nullptr;
  Activations* sibling_ = nullptr;
  std::uint32_t index_;
  std::uint32_t references_ = 1;
  std::uint32_t timers_ = 0;
  bool queued_ = false;
  Activations* now_ = nullptr;  // For this pass.
  Activations* later_ = nullptr;
  std::uint64_t still_to_come_ = kNoPass;    // The lowest index that this pass can still visit.
  detail::SmallVec<Activations*> children_;  // By index.
};

/// Something that a worker runs when it is asked to.
class Tasklet {
 public:
  virtual ~Tasklet() = default;
  /// Does a bounded piece of work, and returns true while the tasklet is unfinished.
  virtual bool schedule(Activations& activations) = 0;
};

}  // namespace millrace
