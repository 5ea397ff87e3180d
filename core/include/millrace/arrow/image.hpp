// A batch as Arrow arrays.
//
// Columns of numbers, strings and lists are shown where they are: the zero before a column of ends
// makes it Arrow's offsets. So is an optional's column, while no value is absent. The rest is
// converted into memory of the image's own, which serves the next batch too: rows of flat structs,
// bools, nulls, variants, which become sparse unions, and times in units that Arrow lacks.
#pragma once

#include <millrace/arrow/types.hpp>
#include <millrace/containers/column_table.hpp>

namespace millrace::detail {

class ArrowImage {
 public:
  /// `schema` must outlive it, and `type` is its `ArrowType::of_records`.
  ArrowImage(const Schema& schema, const ArrowType& type);
  ArrowImage(const ArrowImage&) = delete;
  ArrowImage& operator=(const ArrowImage&) = delete;
  ~ArrowImage();

  /// A record batch, valid while `batch` is and until the next call. The batch must have been
  /// checked. No one releases these arrays.
  const ArrowArray& show(const RawBatch& batch);

 private:
  struct Node;

  std::unique_ptr<Node> root_;
};

/// Fills `out` with arrays like `shown` that can be released on any thread, also one by one.
/// `owner` lives until the last is.
void hand_over(const ArrowArray& shown, const std::shared_ptr<const void>& owner, ArrowArray& out);

}  // namespace millrace::detail
