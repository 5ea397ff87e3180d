#include <millrace/containers/flag_guard.hpp>
#include <millrace/scheduling/activations.hpp>

#include <algorithm>

namespace millrace {
namespace {

constexpr auto kComesLater = [](const Activations* a, const Activations* b) {
  return a->index() > b->index();
};

auto position_of(const detail::Vec<Activations*>& children, std::uint32_t index) {
  return std::partition_point(children.begin(), children.end(),
                              [index](const Activations* node) { return node->index() < index; });
}

}  // namespace

Activations::~Activations() { detach(); }

void Activations::detach() noexcept {
  parent_ = nullptr;
  now_.clear();
  later_.clear();
  for (Activations* node : std::exchange(children_, {})) {
    node->detach();
    node->release();
  }
}

void Activations::release() noexcept {
  if (--references_ == 0) {
    this->~Activations();
    detail::arena_free(this, sizeof(Activations));
  }
}

Activations* Activations::find(std::uint32_t index) const {
  const auto position = position_of(children_, index);
  return position != children_.end() && (*position)->index_ == index ? *position : nullptr;
}

Activations& Activations::child(std::uint32_t index) {
  if (Activations* found = find(index)) {
    return *found;
  }
  auto* node = ::new (detail::arena_allocate(sizeof(Activations))) Activations(this, index);
  children_.insert(position_of(children_, index), node);
  return *node;
}

void Activations::remove(std::uint32_t index) {
  const auto position = position_of(children_, index);
  Activations* node = *position;
  children_.erase(position);
  if (node->queued_) {
    std::erase(later_, node);
    std::erase(now_, node);
    std::make_heap(now_.begin(), now_.end(), kComesLater);
  }
  node->detach();
  node->release();
}

void Activations::activate() {
  // It goes on past queued nodes: a tasklet may have returned without visiting its children.
  for (Activations* node = this; node->parent_ != nullptr; node = node->parent_) {
    Activations& parent = *node->parent_;
    const bool in_this_pass = parent.in_pass_ && node->index_ > parent.visiting_;
    if (!std::exchange(node->queued_, true)) {
      (in_this_pass ? parent.now_ : parent.later_).push_back(node);
      if (in_this_pass) {
        std::push_heap(parent.now_.begin(), parent.now_.end(), kComesLater);
      }
    }
    if (in_this_pass) {
      return;
    }
  }
}

void Activations::for_each(FunctionRef<void()> prepare, FunctionRef<void(Activations&)> visit) {
  for (Activations* node : later_) {
    now_.push_back(node);
    std::push_heap(now_.begin(), now_.end(), kComesLater);
  }
  later_.clear();
  const detail::FlagGuard guard(in_pass_);
  visiting_ = -1;
  prepare();
  while (!now_.empty()) {
    std::pop_heap(now_.begin(), now_.end(), kComesLater);
    Activations* node = now_.back();
    now_.pop_back();
    node->queued_ = false;
    visiting_ = node->index_;
    visit(*node);
  }
}

}  // namespace millrace
