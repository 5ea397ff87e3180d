// Batches to and from Apache Arrow's C data and stream interfaces, with no Arrow library.
#pragma once

#include <millrace/arrow/import.hpp>
#include <millrace/operators/scope.hpp>

namespace millrace {
namespace detail {

/// Records of one schema as Arrow's record batches.
class ArrowExporter {
 public:
  explicit ArrowExporter(Schema schema);

  [[nodiscard]] const ArrowType& type() const;
  /// Fills `out`, which keeps `owner`. Throws `Error` for a string that is not UTF-8.
  void hand_over(const RawBatch& batch, std::shared_ptr<const void> owner, ArrowArray& out) const;
  /// The same with a copy of the batch.
  void hand_over_copy(const RawBatch& batch, ArrowArray& out) const;

 private:
  struct Shared;
  struct Shown;

  std::shared_ptr<Shared> shared_;
};

/// Takes the batches of a stream, or of one array, a pooled buffer at a time.
class ArrowFeed {
 public:
  /// Takes the stream over.
  ArrowFeed(ArrowArrayStream& stream, const Schema& schema);

  /// It has no records once the stream has ended.
  Sealed next(BufferSource& buffers);

 private:
  void check(int code);

  ArrowOwner<ArrowArrayStream> stream_;
  ArrowOwner<ArrowArray> array_;
  std::size_t done_ = 0;
  std::optional<ArrowImporter> importer_;
};

/// The next batch of `array`, from row `done` on, which it moves past those rows.
Sealed import_some(ArrowImporter& importer, const ArrowArray& array, std::size_t& done,
                   BufferSource& buffers);

}  // namespace detail

/// Fills `out` with the type of a record batch of `T`: a column for each field, or else one that is
/// called `value`. The caller releases it.
template <PortableRecord T>
void to_arrow_schema(ArrowSchema& out) {
  detail::ArrowType::of_records(detail::schema_of<T>()).write(out);
}

/// Fills `out` with a copy of the records, which may be kept for ever and released on any thread.
template <PortableRecord T>
void to_arrow(const Batch<T>& batch, ArrowArray& out) {
  static const detail::ArrowExporter exporter(detail::schema_of<T>());
  exporter.hand_over_copy(detail::RawBatch::of(batch.buffer(), batch.size()), out);
}

/// The same with no copy of columns of numbers, strings and lists. It can be read only for as long
/// as `batch`, or a copy of that, is kept.
template <PortableRecord T>
void view_as_arrow(const Batch<T>& batch, ArrowArray& out) {
  static const detail::ArrowExporter exporter(detail::schema_of<T>());
  exporter.hand_over(detail::RawBatch::of(batch.buffer(), batch.size()), nullptr, out);
}

/// Calls `each(Batch<T>)` with the rows of a record batch, which stays the caller's. Throws
/// `Error`, before the first call, if they are not records of `T`.
template <PortableRecord T, std::invocable<Batch<T>> Each>
void from_arrow(const ArrowSchema& schema, const ArrowArray& array, BufferSource& buffers,
                Each each) {
  detail::ArrowImporter importer(detail::ArrowType::from(schema), detail::schema_of<T>());
  importer.measure(array, {0, static_cast<std::size_t>(array.length)});
  for (std::size_t done = 0; done != static_cast<std::size_t>(array.length);) {
    detail::Sealed batch = detail::import_some(importer, array, done, buffers);
    each(Batch<T>(std::move(batch.buffer), batch.count));
  }
}

/// The records of this worker's `stream`, which it takes over, at the minimum time. A worker that
/// has none gives null. The worker waits for each `get_next`, so that should not block for long.
template <PortableRecord T, Timestamp Time>
Stream<T, Time> read_arrow(const Scope<Time>& scope, ArrowArrayStream* stream,
                           detail::Where where = detail::Where::current()) {
  constexpr int kBatchesPerRun = 8;
  auto own = stream != nullptr
                 ? std::make_unique<detail::ArrowFeed>(*stream, detail::schema_of<T>())
                 : nullptr;
  return scope.template source<T>(
      {"ReadArrow", where}, [feed = std::move(own), &pool = scope.worker().fabric().pool()](
                                auto& capability, auto& output) {
        for (int turn = 0; turn < kBatchesPerRun && !output.throttled(); ++turn) {
          detail::Sealed batch = feed ? feed->next(pool) : detail::Sealed();
          if (batch.count == 0) {
            return capability.drop();
          }
          output.at(capability).give_batch({std::move(batch.buffer), batch.count});
        }
        output.activator().activate();
      });
}

}  // namespace millrace
