// gzip and zstd. Both let whole files be joined, so workers can compress their pieces apart.
#pragma once

#include <millrace/io/text_plan.hpp>

namespace millrace::detail {

class Inflater {
 public:
  static std::unique_ptr<Inflater> make(Compression kind, std::string file);
  virtual ~Inflater() = default;

  /// Takes what it can off `packed`, and returns how much of `room` it has filled. Throws `Error`
  /// for damage.
  virtual std::size_t inflate(std::string_view& packed, std::span<char> room) = 0;

  /// Whether the data could end here.
  bool whole = false;
};

class Deflater {
 public:
  /// Null unless the path ends in `.gz` or `.zst`.
  static std::unique_ptr<Deflater> for_path(std::string_view path);
  virtual ~Deflater() = default;

  /// A whole file with `text`, valid until the next call.
  virtual std::string_view deflate(std::string_view text) = 0;
};

}  // namespace millrace::detail
