// Writes a stream with its progress to files or memory, for `replay`.
#pragma once

#include <millrace/capture/file.hpp>
#include <millrace/operators/generic.hpp>

namespace millrace::detail {

template <class T, class Time>
class CaptureOperators {
 public:
  /// Writes each worker's records and frontiers to a new file of its own in `folder`, which is
  /// made if need be. A failed write fails the dataflow.
  void capture(const std::string& folder, Where where = Where::current()) const {
    const CaptureHeader own = header();
    write(CaptureWriter(prepare_capture_part(folder, own.part), own), where);
  }

  /// Writes this worker's records and frontiers to `part`, which must outlive the dataflow.
  void capture(Capture& part, Where where = Where::current()) const {
    write(CaptureWriter(part, header()), where);
  }

 private:
  [[nodiscard]] CaptureHeader header() const {
    static_assert(PortableRecord<T>,
                  "only numbers, strings, vectors, optionals, variants, pairs, tuples and plain "
                  "structs of these can be captured");
    const Fabric& fabric = Access::core(self(this))->scope.building().fabric();
    return {schema_of<T>().text(), StoredTime<Time>::text(), StoredTime<Time>::kBytes,
            static_cast<std::uint32_t>(fabric.index()), static_cast<std::uint32_t>(fabric.peers())};
  }

  void write(CaptureWriter writer, Where where) const {
    const auto minimum = store_time(TimestampTraits<Time>::minimum());
    auto logic = [out = std::move(writer), last = Vec<std::byte>(minimum.begin(), minimum.end()),
                  now = Vec<std::byte>()](InputPort<T, Time>& input) mutable {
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
    };
    self(this).sink({"Capture", where}, std::move(logic));
  }
};

}  // namespace millrace::detail
