// Writes a stream with its progress to files or memory, for `replay`.
#pragma once

#include <millrace/capture/file.hpp>
#include <millrace/operators/generic.hpp>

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
  OperatorBuilder<Time> builder(stream.scope(), {"Capture", where});
  const CaptureHeader header = capture_header(stream);
  const auto open = [&] {
    if constexpr (std::same_as<To, Capture>) {
      return CaptureWriter(to, header);
    } else {
      return CaptureWriter(prepare_capture_part(to, header.part), header);
    }
  };
  const auto minimum = store_time(TimestampTraits<Time>::minimum());
  builder.build([&input = builder.input(stream), out = open(),
                 last = Vec<std::byte>(minimum.begin(), minimum.end()),
                 now = Vec<std::byte>()]() mutable {
    for (const auto& batch : input) {
      out.write_batch(store_time(batch.time()), RawBatch::of(batch.buffer(), batch.size()));
    }
    const Frontier<Time> frontier = input.frontier();
    now.resize(frontier.size() * StoredTime<Time>::kBytes);
    for (std::size_t i = 0; i < frontier.size(); ++i) {
      StoredTime<Time>::write(frontier[i], &now[i * StoredTime<Time>::kBytes]);
    }
    if (now != last) {
      out.write_frontier(now);
      last.swap(now);
    }
  });
}

}  // namespace millrace::detail
