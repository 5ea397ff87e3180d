#include <millrace/scheduling/activations.hpp>

#include <algorithm>

namespace millrace {

Activations::~Activations() { detach(); }

void Activations::detach() noexcept {
  parent_ = now_ = later_ = nullptr;
  for (Activations* node : std::exchange(children_, {})) {
    node->detach();
    node->release();
  }
}

void Activations::release() noexcept {
  if (--references_ == 0) {
    delete this;
  }
}

std::size_t Activations::position_of(std::uint32_t index) const {
  if (children_.empty() || children_[children_.size() - 1]->index_ < index) {
    return children_.size();
  }
  const auto before = [index](const Activations* node) { return node->index_ < index; };
  return static_cast<std::size_t>(std::ranges::partition_point(children_, before) -
                                  children_.begin());
}

Activations* Activations::find(std::uint32_t index) const {
  const std::size_t position = position_of(index);
  const bool found = position != children_.size() && children_[position]->index_ == index;
  return found ? children_[position] : nullptr;
}

Activations& Activations::child(std::uint32_t index) {
  if (Activations* found = find(index)) {
    return *found;
  }
  const std::size_t position = position_of(index);
  children_.resize(children_.size() + 1);
  std::copy_backward(children_.begin() + position, children_.end() - 1, children_.end());
  children_[position] = new Activations(this, index);
  return *children_[position];
}

void Activations::remove(std::uint32_t index) {
  const std::size_t position = position_of(index);
  Activations* node = children_[position];
  std::copy(children_.begin() + position + 1, children_.end(), children_.begin() + position);
  children_.resize(children_.size() - 1);
  if (node->queued_) {
    for (Activations** heap : {&now_, &later_}) {
      for (Activations* rest = std::exchange(*heap, nullptr); rest != nullptr;) {
        if (Activations& first = pop(rest); &first != node) {
          *heap = meld(*heap, &first);
        }
      }
    }
  }
  node->detach();
  node->release();
}

// The two passes of a pairing heap: neighbours first, and then all pairs from the last on.
Activations* Activations::meld_siblings(Activations* first) {
  Activations* pairs = nullptr;
  while (first != nullptr) {
    Activations* second = std::exchange(first->sibling_, nullptr);
    Activations* rest = second != nullptr ? std::exchange(second->sibling_, nullptr) : nullptr;
    Activations* pair = meld(first, second);
    pair->sibling_ = std::exchange(pairs, pair);
    first = rest;
  }
  Activations* all = nullptr;
  while (pairs != nullptr) {
    Activations* rest = std::exchange(pairs->sibling_, nullptr);
    all = meld(all, std::exchange(pairs, rest));
  }
  return all;
}

}  // namespace millrace
