// Batches whose record type is known only as a `Schema`, and which may come from a file or from
// another program. Only `validate_batch` takes bytes that are not trusted; the others need a batch
// that has passed it, or that a builder made. None allocates, except to throw or to grow `out`.
#pragma once

#include <millrace/containers/batch.hpp>
#include <millrace/containers/schema.hpp>

namespace millrace::detail {

/// Throws `Error` unless all `batch.count` records lie within the batch: checks the count, the
/// column table, alignment, offsets and the tags of variants in columns. Flat records cost O(1).
void validate_batch(const Schema& schema, const RawBatch& batch);

/// Throws `Error` unless every `bool` is 0 or 1 and every tag of a flat optional or variant is in
/// range. It reads each record only if the schema has one of those.
void validate_values(const Schema& schema, const RawBatch& batch);

/// The size of what `compact_batch` writes. Alignment can make it larger than `batch.bytes`.
std::size_t compacted_bytes(const Schema& schema, const RawBatch& batch,
                            std::size_t most_alignment = 64);

/// Writes the same records to `to` with no stale bytes: the columns are closed up, and what padding
/// remains between columns and fields is zero. The copy is a batch if `to` is aligned as much.
/// Capture files hold the form for 64 bytes, so it cannot change without a new version of their
/// format.
void compact_batch(const Schema& schema, const RawBatch& batch, std::byte* to,
                   std::size_t most_alignment = 64);

}  // namespace millrace::detail
