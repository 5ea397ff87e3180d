// Sources that fill structs from CSV and JSON Lines, by their fields' names.
#pragma once

#include <millrace/formats/table_reader.hpp>
#include <millrace/operators/scope.hpp>

namespace millrace {

/// The rows that were read, and those that could not be.
template <PortableRecord T, Timestamp Time = Epoch>
struct Checked {
  Stream<T, Time> rows;      ///< The good ones.
  Stream<BadRow, Time> bad;  ///< The others, on the worker that met them.
};

namespace detail {

template <class T>
inline const bool kReadsCompressed = reads_compressed_files = true;

template <class Time>
Stream<PartSummary, Time> add_part_loader(const Scope<Time>& scope,
                                          std::shared_ptr<TableReader> shared, Where where) {
  const auto load = [reader = std::move(shared)](auto& capability, auto& output) {
    for (PartSummary summary{}; capability && !output.throttled();) {
      const TableReader::Status status = reader->load(summary, output.activator());
      if (status != TableReader::Status::more) {
        return status == TableReader::Status::ended ? capability.drop() : void();
      }
      output.at(capability).give(summary);
    }
  };
  const auto own = keeps_nothing(scope.template source<PartSummary>({"LoadParts", where}, load));
  auto all = own.broadcast(where);
  mark_incidental(own);
  mark_incidental(all);
  return all;
}

extern template Stream<PartSummary, Epoch> add_part_loader(const Scope<Epoch>&,
                                                           std::shared_ptr<TableReader>, Where);

template <class T, class Time>
struct TableSource final : RowSink {
  static constexpr std::size_t kReadsPerRun = 8;

  TableSource(OperatorBuilder<Time>& builder, std::shared_ptr<TableReader> table,
              OutputPort<T, Time>& port)
      : reader(std::move(table)), rows(port), rows_right(builder.capability(port)) {}

  void operator()() {
    if (summaries != nullptr) {
      for (const auto& batch : *summaries) {
        std::ranges::for_each(batch,
                              [this](const PartSummary& summary) { reader->learn(summary); });
      }
    }
    if (rows_right && is_paused(rows) && reader->can_pause()) {
      return reader->flush(*this);
    }
    if (!rows_right || !advance()) {
      return;
    }
    const bool heard_all = summaries == nullptr || summaries->frontier().empty();
    auto status = TableReader::Status::more;
    for (std::size_t reads = 0;
         reads < kReadsPerRun && status == TableReader::Status::more && !rows.throttled();
         ++reads) {
      status = reader->read(*this, rows.activator(), heard_all);
    }
    if (status != TableReader::Status::more || ticker) {
      reader->flush(*this);
    }
    if (status == TableReader::Status::ended) {
      rows_right.drop();
      bad_right.drop();
    } else if (status == TableReader::Status::more) {
      rows.activator().activate();
    }
  }

  bool advance() {
    if constexpr (std::same_as<Time, Epoch>) {
      const bool reads = !ticker || ticker->advance(rows_right, rows.activator());
      if (bad_right) {
        bad_right.downgrade(rows_right.time());
      }
      return reads;
    } else {
      return true;
    }
  }

  void take(Sealed batch) override {
    rows.at(rows_right).give_batch({std::move(batch.buffer), batch.count});
  }
  void reject(std::string_view file, std::uint64_t line, std::string_view column,
              std::string_view problem, std::string_view row) override {
    if (bad == nullptr) {
      fail_row(file, line, column, problem);
    }
    bad->at(bad_right).give(file, line, column, problem, row);
  }

  std::shared_ptr<TableReader> reader;
  OutputPort<T, Time>& rows;
  Capability<Time> rows_right;
  OutputPort<BadRow, Time>* bad = nullptr;
  Capability<Time> bad_right;
  InputPort<PartSummary, Time>* summaries = nullptr;
  std::optional<Ticker> ticker;
};

/// Gives `bad` the stream of bad rows, unless it is null.
template <class T, class Time, class Options>
Stream<T, Time> add_table_source(const Scope<Time>& scope, Name name, const DataFiles& files,
                                 const Options& options, std::optional<Stream<BadRow, Time>>* bad) {
  static_cast<void>(*static_cast<const volatile bool*>(&kReadsCompressed<T>));
  if (options.live && !std::same_as<Time, Epoch>) {
    fail("a live source needs a scope whose time is Epoch");
  }
  Fabric& fabric = scope.worker().fabric();
  const bool saved = is_saved(scope);
  const auto reader = std::make_shared<TableReader>(
      files.files(), schema_of<T>(), options,
      TableReader::Place{scope.index(), scope.peers(), fabric.pool(), saved});
  const auto parts = scope.peers() > 1 || saved
                         ? std::optional(add_part_loader(scope, reader, name.where))
                         : std::nullopt;
  OperatorBuilder<Time> builder(scope, std::move(name));
  auto* const summaries = parts ? &builder.input(*parts) : nullptr;
  const auto output = builder.template output<T>();
  TableSource<T, Time> logic(builder, reader, output.port);
  if (bad != nullptr) {
    const auto rejected = builder.template output<BadRow>();
    logic.bad = &rejected.port;
    logic.bad_right = builder.capability(rejected.port);
    *bad = rejected.stream;
  }
  if (summaries != nullptr) {
    logic.summaries = summaries;
    builder.connect(*summaries, output.port, std::nullopt);
    if (bad != nullptr) {
      builder.connect(*summaries, *logic.bad, std::nullopt);
    }
  }
  if (options.live) {
    logic.ticker.emplace(*options.live, fabric);
  }
  if (Operator& owner = keep_place(output.stream, logic.ticker ? logic.ticker->saved() : nullptr);
      saved) {
    TableReader::keep(reader, owner);
  }
  builder.build(std::move(logic));
  return output.stream;
}

template <class T, class Time, class Options>
Checked<T, Time> add_checked_source(const Scope<Time>& scope, Name name, const DataFiles& files,
                                    const Options& options) {
  std::optional<Stream<BadRow, Time>> bad;
  auto rows = add_table_source<T>(scope, std::move(name), files, options, &bad);
  return {std::move(rows), std::move(bad).value()};
}

}  // namespace detail

/// The rows of CSV files, which all workers read. A row that is not a `T` fails the dataflow, with
/// its file, line, column and text.
template <PortableRecord T, Timestamp Time>
Stream<T, Time> read_csv(const Scope<Time>& scope, const DataFiles& files,
                         const CsvOptions& options = {},
                         detail::Where where = detail::Where::current()) {
  return detail::add_table_source<T, Time>(scope, {"ReadCsv", where}, files, options, nullptr);
}

/// The same, but bad rows go to a stream of their own.
template <PortableRecord T, Timestamp Time>
Checked<T, Time> try_read_csv(const Scope<Time>& scope, const DataFiles& files,
                              const CsvOptions& options = {},
                              detail::Where where = detail::Where::current()) {
  return detail::add_checked_source<T>(scope, {"ReadCsv", where}, files, options);
}

/// As `read_csv`, for files with a JSON object on each line.
template <PortableRecord T, Timestamp Time>
Stream<T, Time> read_json(const Scope<Time>& scope, const DataFiles& files,
                          const JsonOptions& options = {},
                          detail::Where where = detail::Where::current()) {
  return detail::add_table_source<T, Time>(scope, {"ReadJson", where}, files, options, nullptr);
}

/// The same, but bad rows go to a stream of their own.
template <PortableRecord T, Timestamp Time>
Checked<T, Time> try_read_json(const Scope<Time>& scope, const DataFiles& files,
                               const JsonOptions& options = {},
                               detail::Where where = detail::Where::current()) {
  return detail::add_checked_source<T>(scope, {"ReadJson", where}, files, options);
}

}  // namespace millrace
