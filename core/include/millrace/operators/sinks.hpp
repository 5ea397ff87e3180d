// Where streams end: in a vector, or in a file.
#pragma once

#include <millrace/io/text_writer.hpp>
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
  const auto count = std::make_shared<std::size_t>();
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
  if (const StreamRef& own = Access::core(stream); is_saved(own->scope)) {
    if constexpr (PortableRecord<Item>) {
      add_collected(*own, new CollectedPart<Item>(items, count, own), schema_of<Item>());
    } else {
      refuse_collecting(*own, "its records are not portable");
    }
  }
  return stream;
}

/// Writes `start`, and then each string with `ending`, which must be a literal.
template <class T, class Time>
Stream<T, Time> add_text_writer(const Stream<T, Time>& stream, const std::string& path, Name name,
                                std::string_view start, std::string_view ending) {
  constexpr int kWritesPerRun = 16;
  static_assert(std::same_as<T, std::string>, "write_lines writes strings: map to them first");
  const Scope<Time> scope = stream.scope();
  const auto lines = stream.gather(0, name.where);
  OperatorBuilder<Time> builder(scope, std::move(name));
  auto& input = builder.input(lines, Wake::never);
  const auto output = builder.template output<T>();
  static_cast<void>(builder.remote_activator());  // What it leaves unread holds up the senders.
  const auto out = std::make_shared<TextOutput>(builder.own(), path, start);
  builder.own().reach = Reach::one_record;
  if (is_saved(builder.own())) {
    add_part(builder.own(), out);
  }
  builder.build([&input, &port = output.port, unwritten = CapabilitySet<Time>(), out,
                 ending]() mutable {
    std::optional<TextWriter>& file = out->file;
    for (int turn = 0; file && file->write(input.activator()); ++turn) {
      unwritten.clear();
      if (turn == kWritesPerRun) {
        input.activator().activate();
        break;
      }
      for (auto batch = input.next(); batch; batch = file->full() ? std::nullopt : input.next()) {
        unwritten.insert(port.retain(*batch));
        for (const std::string_view line : *batch) {
          file->add(line);
          file->add(ending);
        }
      }
      if (unwritten.empty()) {
        if (input.frontier().empty()) {
          file->close();
        }
        return false;
      }
    }
    return file.has_value();  // There is more to write, or the file has yet to be closed.
  });
  return output.stream;
}

template <class T, class Time>
Stream<T, Time> add_line_writer(const Stream<T, Time>& stream, const std::string& path,
                                Where where) {
  return add_text_writer(stream, path, {"WriteLines", where}, "", "\n");
}

}  // namespace millrace::detail
