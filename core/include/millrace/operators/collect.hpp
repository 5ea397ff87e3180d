// Collecting a stream into a vector, which checkpoints then hold.
#pragma once

#include <millrace/operators/generic.hpp>

#include <ranges>

namespace millrace::detail {

template <class T>
T copy_of(Argument<T> record) {
  if constexpr (Columnar<T>) {
    T copy{};
    millrace::assign(copy, record);
    return copy;
  } else {
    return record;
  }
}

/// The count of what the scope's dataflow has added to that vector, for all that add to it.
std::shared_ptr<std::size_t> collected_count(const ScopeCore& scope, const void* vector);
/// Adds a part for the records that the stream's operator collects. It takes `part` over.
void add_collected(const StreamCore& stream, SavedPart* part, Schema records);
[[noreturn]] void refuse_collecting(const StreamCore& stream, std::string_view reason);

template <class T>
struct CollectedPart final : SavedPart {
  CollectedPart(std::vector<T>& all, std::shared_ptr<const std::size_t> count, StreamRef of)
      : SavedPart("records"), records(all), collected(std::move(count)), stream(std::move(of)) {}

  void save(Saving& saving) override {
    if (records.size() != before + loaded + *collected) {
      refuse_collecting(*stream, "the program changes its vector while the dataflow runs");
    }
    save_records<T>(saving, 0, start, std::views::drop(std::as_const(records), before));
  }
  void load(const Piece& piece) override {
    for (const auto& record : records_in<T>(piece)) {
      records.push_back(detail::copy_of<T>(record));
      ++loaded;
    }
  }
  [[nodiscard]] std::uint64_t progress() const override { return *collected; }

  std::vector<T>& records;
  std::shared_ptr<const std::size_t> collected;
  StreamRef stream;
  std::size_t before = records.size();
  std::size_t loaded = 0;
  SavedStart start;
};

/// `Item` is a `T`, or a pair of its time and a `T`.
template <class T, class Time, class Item>
Stream<T, Time> add_collector(const Stream<T, Time>& input, std::vector<Item>& items, Where where) {
  const auto count = collected_count(Access::core(input)->scope, &items);
  const bool is_first = count.use_count() == 1;
  const auto add = [&items, count]([[maybe_unused]] const Time& time, Records<T> records) {
    for (const auto& record : records) {
      if constexpr (std::same_as<Item, T>) {
        items.push_back(detail::copy_of<T>(record));
      } else {
        items.emplace_back(time, detail::copy_of<T>(record));
      }
    }
    *count += records.size();
  };
  Stream<T, Time> stream = input.inspect_batch(add, where);
  if (const StreamRef& own = Access::core(stream); is_first && is_saved(own->scope)) {
    if constexpr (Savable<Item>) {
      add_collected(*own, new CollectedPart<Item>(items, count, own), schema_of<Item>());
    } else {
      refuse_collecting(*own,
                        "its records are not portable, or have a const field, bit-field or union");
    }
  }
  return stream;
}

}  // namespace millrace::detail
