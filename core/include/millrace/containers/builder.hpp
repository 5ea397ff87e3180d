// Builders turn records into batches. One belongs to one thread.
#pragma once

#include <millrace/containers/filler.hpp>

namespace millrace {

/// Builds batches in place, in buffers from a pool.
template <Record T>
class BatchBuilder {
 public:
  /// `source` must outlive the builder and its batches.
  explicit BatchBuilder(BufferSource& source) : source_(&source) {}

  /// Appends a record, given whole, as a view, or as one value for each field.
  template <class... Args>
  void give(Args&&... args) {
    filler_.put(
        *source_, [this](detail::Sealed full) { full_.push(std::move(full)); },
        std::forward<Args>(args)...);
  }

  /// The next full batch, if there is one.
  std::optional<Batch<T>> extract() {
    if (full_.empty()) {
      return std::nullopt;
    }
    detail::Sealed full = full_.pop();
    return Batch<T>(std::move(full.buffer), full.count);
  }

  /// The next batch, full or not. Call it until it gives nothing.
  std::optional<Batch<T>> finish() {
    if (full_.empty() && !filler_.empty()) {
      full_.push(filler_.seal());
    }
    return extract();
  }

  /// Takes up a buffer now, the most recently returned one, rather than at the next record.
  void activate() { filler_.open(*source_); }

  /// Gives back a buffer that holds no record. A finished, relaxed builder holds no memory.
  void relax() {
    if (filler_.empty()) {
      filler_.seal();
    }
  }

 private:
  BufferSource* source_;
  detail::Filler<T> filler_;
  detail::Fifo<detail::Sealed> full_;
};

}  // namespace millrace
