// Where streams end: in a vector, or in a file.
#pragma once

#include <millrace/io/text_writer.hpp>
#include <millrace/operators/generic.hpp>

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

template <class T, class Time>
Stream<T, Time> add_collector(const Stream<T, Time>& input, std::vector<T>& records, Where where) {
  return input.inspect(
      [&records](Argument<T> record) { records.push_back(detail::copy_of<T>(record)); }, where);
}

template <class T, class Time>
Stream<T, Time> add_collector(const Stream<T, Time>& input,
                              std::vector<std::pair<Time, T>>& records, Where where) {
  return input.inspect(
      [&records](const Time& time, Argument<T> record) {
        records.emplace_back(time, detail::copy_of<T>(record));
      },
      where);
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
  builder.build([&input, &port = output.port, unwritten = CapabilitySet<Time>(),
                 file = scope.index() == 0 ? std::make_unique<TextWriter>(path, start) : nullptr,
                 ending]() mutable {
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
    return file != nullptr;  // There is more to write, or the file has yet to be closed.
  });
  return output.stream;
}

template <class T, class Time>
Stream<T, Time> add_line_writer(const Stream<T, Time>& stream, const std::string& path,
                                Where where) {
  return add_text_writer(stream, path, {"WriteLines", where}, "", "\n");
}

}  // namespace millrace::detail
