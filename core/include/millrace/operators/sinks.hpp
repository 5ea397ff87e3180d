// Where streams end: in a vector, or in a file.
#pragma once

#include <millrace/io/text_writer.hpp>
#include <millrace/operators/collect.hpp>

namespace millrace::detail {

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
