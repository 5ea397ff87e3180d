// Apache Arrow's types beside millrace's schemas.
#pragma once

#include <millrace/arrow/abi.h>
#include <millrace/containers/schema.hpp>

namespace millrace::detail {

/// What an `ArrowSchema` says, as a value.
struct ArrowType {
  /// Checks and copies one that is not trusted. It stays the caller's.
  static ArrowType from(const ArrowSchema& schema);
  /// The type of a record batch of such records: one that is no struct is the column `value`.
  /// Throws `Error` for an optional of an optional or of a variant.
  static ArrowType of_records(const Schema& schema);

  /// The caller releases `out`.
  void write(ArrowSchema& out) const;
  /// A layout that holds these values. A nullable one is optional.
  [[nodiscard]] Schema layout() const;

  std::string format;
  std::string name;
  bool nullable = false;
  std::vector<ArrowType> children;
  std::vector<ArrowType> dictionary;  // At most one.
};

/// The number, time, decimal or run of bytes that has this format, if it is one.
std::optional<Schema> scalar_with_format(std::string_view format);

inline bool is_struct(const Schema& schema) {
  return schema.kind == Schema::Kind::flat_struct || schema.kind == Schema::Kind::columns_struct;
}
/// A `char`, or an array of them that is padded with zeros.
inline bool is_fixed_text(const Schema& schema) {
  return schema.kind == Schema::Kind::character ||
         (schema.kind == Schema::Kind::flat_array &&
          schema.parts[0].kind == Schema::Kind::character);
}
/// What an optional holds, or else null.
inline const Schema* inside_optional(const Schema& schema) {
  return schema.kind == Schema::Kind::optional || schema.kind == Schema::Kind::flat_optional
             ? &schema.parts.back()
             : nullptr;
}
/// A variant's types. A flat one has its tag before them.
inline std::span<const Schema> alternatives_of(const Schema& schema) {
  return std::span(schema.parts).subspan(schema.flat() ? 1 : 0);
}

/// Owns one of the three structs, and releases it unless it was moved out.
template <class Struct>
struct ArrowOwner : Struct {
  ArrowOwner() : Struct{} {}
  ArrowOwner(const ArrowOwner&) = delete;
  ArrowOwner& operator=(const ArrowOwner&) = delete;
  ~ArrowOwner() { reset(); }

  void reset() {
    if (this->release != nullptr) {
      this->release(this);
    }
  }
};

}  // namespace millrace::detail
