// Arrow arrays as batches.
//
// A batch is one buffer, so its columns are copied, once. One walk over the arrays checks them and
// adds up each column's size; the same walk then writes. Both go by runs of rows, so a column
// without nulls is one copy.
#pragma once

#include <millrace/arrow/image.hpp>
#include <millrace/arrow/source.hpp>

namespace millrace::detail {

class ArrowImporter {
 public:
  using Run = ArrowSource::Run;

  /// Columns go to the fields of their names if each has one, and otherwise in order. Throws
  /// `Error` unless values of `type` can be records of `schema`.
  ArrowImporter(const ArrowType& type, Schema schema);
  ArrowImporter(const ArrowImporter&) = delete;
  ArrowImporter& operator=(const ArrowImporter&) = delete;
  ~ArrowImporter();

  /// Checks these rows, and returns the size of their batch.
  std::size_t measure(const ArrowArray& array, Run rows);
  /// The same for as many from `first` on as fit in `most_bytes`, but at least one.
  std::pair<Run, std::size_t> measure_some(const ArrowArray& array, std::size_t first,
                                           std::size_t most_bytes);
  /// Writes the batch that was measured last.
  void write(const ArrowArray& array, Run rows, std::byte* to);

 private:
  struct Node;
  struct Columns {
    std::vector<std::size_t> sizes;
    std::vector<std::byte*> starts;
    bool writing = false;
  };

  Schema schema_;
  ColumnPlacer placer_;
  Columns columns_;
  std::unique_ptr<Node> root_;
  std::size_t rows_that_fit_ = 1024;
};

/// Turns batches of one schema into those of another that holds the same values.
class BatchConverter {
 public:
  /// Throws `Error` if it cannot.
  BatchConverter(Schema from, const Schema& to)
      : from_(std::move(from)),
        type_(ArrowType::of_records(from_)),
        image_(from_, type_),
        importer_(type_, to) {}

  [[nodiscard]] const Schema& from() const { return from_; }
  /// Throws `Error` for a value that the other type cannot hold.
  RawBatch convert(const RawBatch& batch, LooseBytes& into);

 private:
  Schema from_;
  ArrowType type_;
  ArrowImage image_;
  ArrowImporter importer_;
};

}  // namespace millrace::detail
