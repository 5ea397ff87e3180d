// Sinks that write structs as CSV and JSON Lines. Each worker makes the text of its own records.
#pragma once

#include <millrace/formats/options.hpp>
#include <millrace/operators/scope.hpp>

namespace millrace {
namespace detail {

/// Makes the pieces of a file, which may follow each other in any order after the first.
class TableWriter {
 public:
  /// These throw `Error` for options or a record type that make no sense.
  TableWriter(const Schema& schema, const std::string& path, const CsvWriteOptions& options);
  TableWriter(const Schema& schema, const std::string& path, const JsonWriteOptions& options);
  TableWriter(TableWriter&&) noexcept;
  ~TableWriter();

  /// Each result is valid until the next call.
  std::string_view start();
  /// Some rows from `next` on, which it moves past them.
  std::string_view rows(const RawBatch& batch, std::size_t& next);

 private:
  struct State;
  Hidden<State> state_;
};

template <class T, class Time>
Stream<std::string, Time> add_table_sink(const Stream<T, Time>& stream, const Name& name,
                                         const std::string& path, TableWriter writer) {
  const std::string start(writer.start());
  const auto pieces = stream.template unary<std::string>(
      prefixed("Format", name),
      [own = std::move(writer)](auto& input, auto& output) mutable {
        for (auto& batch : input) {
          for (std::size_t next = 0; next != batch.size();) {
            output.at(batch).give(own.rows(RawBatch::of(batch.buffer(), batch.size()), next));
          }
        }
      },
      Wake::never);
  return add_text_writer(keeps_nothing(pieces), path, prefixed("Write", name), start, "");
}

}  // namespace detail

/// Writes a header and a row for each record to `path`, as `Stream::write_lines` writes lines. A
/// path that ends in `.gz` or `.zst` is compressed.
///
/// The result has no records, and is for a probe: a time passes it once its rows are written.
template <PortableRecord T, Timestamp Time>
Stream<std::string, Time> write_csv(const Stream<T, Time>& stream, const std::string& path,
                                    const CsvWriteOptions& options = {},
                                    detail::Where where = detail::Where::current()) {
  return detail::add_table_sink(stream, {"Csv", where}, path,
                                {detail::schema_of<T>(), path, options});
}

/// The same with a JSON object on each line.
template <PortableRecord T, Timestamp Time>
Stream<std::string, Time> write_json(const Stream<T, Time>& stream, const std::string& path,
                                     const JsonWriteOptions& options = {},
                                     detail::Where where = detail::Where::current()) {
  return detail::add_table_sink(stream, {"Json", where}, path,
                                {detail::schema_of<T>(), path, options});
}

}  // namespace millrace
