#include "fabric/totals.hpp"

#include <millrace/containers/hash.hpp>
#include <millrace/error.hpp>

namespace millrace::detail {
namespace {

// Whole lines: the last to touch an entry was usually on another node.
std::size_t entry_bytes(const CountName& name) {
  const std::size_t bytes = sizeof(Totals::Entry) + (2 + name.key_words()) * sizeof(Tally::Word);
  return (bytes + kCacheLineBytes - 1) / kCacheLineBytes * kCacheLineBytes;
}

}  // namespace

void Totals::prepare(std::span<std::byte> memory) {
  if (buckets_ == nullptr) {
    // An entry takes at least 64 bytes, and there are at most two buckets for each.
    buckets_ = reinterpret_cast<Entry**>(memory.data());
    bucket_count_ = 8;
    unused_ = memory.data() + memory.size() / 4 / kCacheLineBytes * kCacheLineBytes;
    end_ = memory.data() + memory.size();
  }
}

Totals::Entry*& Totals::bucket_of(const CountName& name) const {
  std::uint64_t hash = combine(name.owner, name.head);
  for (const Word word : std::span(name.key, name.key_words())) {
    hash = combine(hash, word);
  }
  return buckets_[mix(hash) & (bucket_count_ - 1)];
}

Totals::Entry& Totals::at(const CountName& name) {
  Entry*& bucket = bucket_of(name);
  for (Entry* entry = bucket; entry != nullptr; entry = entry->next) {
    if (name.is_at(entry->words())) {
      return *entry;
    }
  }
  void* memory = free_[name.key_words()];
  if (memory != nullptr) {
    free_[name.key_words()] = free_[name.key_words()]->next;
  } else if (const std::size_t bytes = entry_bytes(name);
             bytes <= static_cast<std::size_t>(end_ - unused_)) {
    memory = std::exchange(unused_, unused_ + bytes);
  } else {
    fail("the group has no room for more than " + std::to_string(size_) +
         " open times: let earlier ones complete, or raise the limit on address space");
  }
  Entry& entry = *(bucket = ::new (memory) Entry{bucket});
  name.write(entry.words());
  if (++size_ > bucket_count_) {
    grow();
  }
  return entry;
}

void Totals::grow() {
  const std::size_t before = std::exchange(bucket_count_, 2 * bucket_count_);
  for (std::size_t i = 0; i < before; ++i) {
    for (Entry* entry = std::exchange(buckets_[i], nullptr); entry != nullptr;) {
      Entry* const next = entry->next;
      entry->next = std::exchange(bucket_of(entry->name()), entry);
      entry = next;
    }
  }
}

void Totals::set(Entry& entry, std::int64_t count, bool eager) {
  due_ -= entry.due() ? 1 : 0;
  entry.count = count;
  entry.eager |= eager;
  due_ += entry.due() ? 1 : 0;
  if (!std::exchange(entry.changed, true)) {
    entry.next_changed = nullptr;
    (changed_++ == 0 ? first_changed_ : last_changed_->next_changed) = &entry;
    last_changed_ = &entry;
  }
}

void Totals::announce(FunctionRef<void(Entry&)> visit) {
  for (; changed_ != 0; --changed_) {
    Entry& entry = *std::exchange(first_changed_, first_changed_->next_changed);
    entry.changed = false;
    if (std::exchange(entry.announced, entry.count > 0) != (entry.count > 0)) {
      visit(entry);
    }
    if (entry.count == 0) {
      Entry** link = &bucket_of(entry.name());
      while (*link != &entry) {
        link = &(*link)->next;
      }
      *link = entry.next;
      entry.next = std::exchange(free_[entry.name().key_words()], &entry);
      --size_;
    }
  }
  due_ = 0;
}

void Totals::for_each(FunctionRef<void(Entry&)> visit) {
  for (Entry* entry : std::span(buckets_, bucket_count_)) {
    for (; entry != nullptr; entry = entry->next) {
      visit(*entry);
    }
  }
}

}  // namespace millrace::detail
