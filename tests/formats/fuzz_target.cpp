// `./dev fuzz-formats` links this with libFuzzer. The tests run it on a fixed set of changes.
//
// A text must give the same rows, bad rows or failure in one piece as in parts on three workers.
#include <millrace/containers/untyped.hpp>
#include <millrace/formats/table_reader.hpp>
#include <millrace/io/kernel_handles.hpp>
#include <millrace/json/records.hpp>

#include <sys/mman.h>
#include <unistd.h>
#include <set>

namespace formats_fuzz {
using namespace millrace;
using namespace millrace::detail;

struct Inner {
  std::optional<float> x;
  std::optional<std::chrono::sys_seconds> t;
};
struct Row {
  std::string a;
  std::optional<std::int16_t> b;
  std::optional<bool> c;
  Inner d;
};
struct Nested {
  std::optional<Row> r;
  std::vector<std::vector<std::optional<std::string>>> v;
  std::optional<std::array<std::uint8_t, 2>> p;
};

struct Results final : RowSink {
  explicit Results(Schema of) : schema(std::move(of)) {}
  void take(Sealed rows) override {
    validate_batch(schema, rows.raw());
    validate_values(schema, rows.raw());
    for (std::size_t i = 0; i < rows.count; ++i) {
      std::string json;
      append_json(json, schema, rows.raw(), i);
      all.insert(json);
    }
  }
  void reject(std::string_view /*file*/, std::uint64_t line, std::string_view column,
              std::string_view /*problem*/, std::string_view row) override {
    all.insert(std::to_string(line).append(column).append(row));
  }
  Schema schema;
  std::multiset<std::string> all;
};

template <class T, class Options>
std::multiset<std::string> read_all(const std::string& path, std::size_t peers,
                                    std::size_t part_bytes) try {
  Pool pool;
  Results results(schema_of<T>());
  const TextFiles files({path}, {.part_bytes = part_bytes});
  std::vector<std::unique_ptr<TableReader>> readers;
  while (readers.size() < peers) {
    readers.push_back(std::make_unique<TableReader>(
        files, results.schema, Options{}, TableReader::Place{readers.size(), peers, pool}));
  }
  for (std::set<TableReader*> ended; ended.size() < peers;) {
    for (const auto& reader : readers) {
      if (PartSummary summary{};
          peers > 1 && reader->load(summary, {}) == TableReader::Status::more) {
        std::ranges::for_each(readers, [&](const auto& other) { other->learn(summary); });
      }
      if (reader->read(results, {}, false) == TableReader::Status::ended) {
        reader->flush(results);
        ended.insert(reader.get());
      }
    }
  }
  return results.all;
} catch (const Error& error) {
  ensure(!std::string_view(error.what()).starts_with("bad batch"), error.what());
  return {"failed"};
}

}  // namespace formats_fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace formats_fuzz;
  const OpenFile file(::memfd_create("fuzz", 0));
  ensure(::pwrite(file.get(), data, size, 0) == static_cast<ssize_t>(size), "the text is written");
  const std::string path = "/dev/fd/" + std::to_string(file.get());
  const auto read =
      size != 0 && data[0] == '{' ? read_all<Nested, JsonOptions> : read_all<Row, CsvOptions>;
  ensure(read(path, 1, 1 << 20) == read(path, 3, 1 + size % 23), "parts change nothing");
  return 0;
}
