// The tree of tasklets that were asked to run. It belongs to its worker's thread.
#pragma once

#include <millrace/containers/arena.hpp>
#include <millrace/containers/function_ref.hpp>

#include <cstdint>
#include <initializer_list>
#include <span>

namespace millrace {

class Activator;
class Scheduler;

/// A path through nested tasklets, such as `{3, 0}`. It borrows its numbers: use it as a parameter.
class Address {
 public:
  Address(std::initializer_list<std::uint32_t> path) : path_(std::data(path), path.size()) {}
  template <std::convertible_to<std::span<const std::uint32_t>> Path>
  Address(const Path& path) : path_(path) {}

  [[nodiscard]] std::span<const std::uint32_t> path() const { return path_; }

 private:
  std::span<const std::uint32_t> path_;
};

/// One address, and the children under it that were asked for.
class Activations {
 public:
  Activations(const Activations&) = delete;
  Activations& operator=(const Activations&) = delete;

  /// The last number of the address.
  [[nodiscard]] std::uint32_t index() const { return index_; }
  /// Whether no child is asked for.
  [[nodiscard]] bool empty() const { return later_.empty() && now_.empty(); }

  /// Visits each child that was asked for, by rising index. A child that is activated meanwhile is
  /// visited in this pass if its index is still to come, and otherwise in the next step.
  void for_each(FunctionRef<void(Activations&)> visit) {
    for_each([] {}, visit);
  }
  /// The same, after `prepare`, all of whose activations belong to this pass.
  void for_each(FunctionRef<void()> prepare, FunctionRef<void(Activations&)> visit);

 private:
  friend class Activator;
  friend class Scheduler;

  Activations(Activations* parent, std::uint32_t index) : parent_(parent), index_(index) {}
  ~Activations();

  Activations* find(std::uint32_t index) const;
  Activations& child(std::uint32_t index);
  /// Takes the child's subtree out, so that activating it does nothing.
  void remove(std::uint32_t index);
  void activate();
  void detach() noexcept;
  void release() noexcept;

  Activations* parent_;  // Null for the root, and once removed.
  std::uint32_t index_;
  std::uint32_t references_ = 1;
  std::uint32_t timers_ = 0;
  std::int64_t visiting_ = -1;  // The child that `for_each` has reached.
  bool in_pass_ = false;
  bool queued_ = false;
  detail::Vec<Activations*> children_;  // By index.
  detail::Vec<Activations*> now_;       // This pass: a heap with the lowest index on top.
  detail::Vec<Activations*> later_;
};

/// Something that a worker runs when it is asked to.
class Tasklet {
 public:
  virtual ~Tasklet() = default;
  /// Does a bounded piece of work, and returns true while the tasklet is unfinished.
  virtual bool schedule(Activations& activations) = 0;
};

}  // namespace millrace
