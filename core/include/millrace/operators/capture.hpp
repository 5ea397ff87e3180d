// Writes a stream with its progress to files or memory, for `replay`.
#pragma once

#include <millrace/operators/generic.hpp>
#include <millrace/operators/saved_captures.hpp>

namespace millrace::detail {

template <class T, class Time>
CaptureHeader capture_header(const Stream<T, Time>& stream) {
  static_assert(PortableRecord<T>,
                "only numbers, strings, vectors, optionals, variants, pairs, tuples and plain "
                "structs of these can be captured");
  const Schema schema = schema_of<T>();
  const Scope<Time> scope = stream.scope();
  return {schema.text(),
          StoredTime<Time>::text(),
          StoredTime<Time>::kBytes,
          static_cast<std::uint32_t>(scope.index()),
          static_cast<std::uint32_t>(scope.peers()),
          schema.names()};
}

/// `to` is a folder or a `Capture`.
template <class T, class Time, class To>
void add_capture(const Stream<T, Time>& stream, To& to, Where where) {
  // One part can be continued by any number of workers.
  const auto records = is_saved(stream.scope()) ? stream.gather(0, where) : stream;
  OperatorBuilder<Time> builder(stream.scope(), {"Capture", where});
  const auto out = std::make_shared<CaptureOutput>(builder.own(), to, capture_header(stream),
                                                   time_format<Time>());
  builder.own().reach = Reach::one_record;
  if (is_saved(builder.own())) {
    add_part(builder.own(), out);
  }
  builder.build([&input = builder.input(records), out, now = Vec<std::byte>()]() mutable {
    for (const auto& batch : input) {
      out->writer->write_batch(store_time(batch.time()),
                               RawBatch::of(batch.buffer(), batch.size()));
    }
    const Frontier<Time> frontier = input.frontier();
    now.resize(frontier.size() * StoredTime<Time>::kBytes);
    for (std::size_t i = 0; i < frontier.size(); ++i) {
      StoredTime<Time>::write(frontier[i], &now[i * StoredTime<Time>::kBytes]);
    }
    out->advance(now);
  });
}

}  // namespace millrace::detail
