#include <millrace/formats/arrow.hpp>
#include <millrace/support/printable.hpp>

#include "text/row_parser.hpp"

#include <fmt/core.h>
#include <mutex>

namespace millrace::detail {
namespace {

/// Arrow's readers trust its strings.
void check_strings(const ArrowType& type, const ArrowArray& array) {
  if (type.format == "u") {
    const auto* const starts = static_cast<const std::int32_t*>(array.buffers[1]);
    const std::string_view letters(static_cast<const char*>(array.buffers[2]),
                                   static_cast<std::size_t>(starts[array.length]));
    bool whole = is_utf8(letters);
    unsigned char all_bits = 0;
    for (const char letter : letters) {
      all_bits |= static_cast<unsigned char>(letter);
    }
    for (std::int64_t i = 0;
         all_bits >= 0x80 && i < array.length && starts[i] != std::ssize(letters); ++i) {
      whole &= (letters[static_cast<std::size_t>(starts[i])] & 0xC0) != 0x80;
    }
    if (!whole) {
      fail(fmt::format(
          "column '{}' has a string that is not UTF-8, as Arrow's must be; a subscriber "
          "can ask for strings as binary",
          printable(type.name)));
    }
  }
  for (std::size_t i = 0; i < type.children.size(); ++i) {
    check_strings(type.children[i], *array.children[i]);
  }
}

}  // namespace

struct ArrowExporter::Shared {
  // A consumer mostly drops a batch soon after it has the next. New pages for each would cost more
  // than the conversion.
  static constexpr std::size_t kMostSpares = 3;

  explicit Shared(Schema own) : schema(std::move(own)), type(ArrowType::of_records(schema)) {
    spares.reserve(kMostSpares);
  }

  Schema schema;
  ArrowType type;
  std::mutex mutex;
  std::vector<std::unique_ptr<ArrowImage>> spares;
};

struct ArrowExporter::Shown {
  Shown(std::shared_ptr<Shared> from, std::shared_ptr<const void> bytes)
      : shared(std::move(from)), owner(std::move(bytes)) {
    if (const std::lock_guard lock(shared->mutex); !shared->spares.empty()) {
      image = std::move(shared->spares.back());
      shared->spares.pop_back();
      return;
    }
    image = std::make_unique<ArrowImage>(shared->schema, shared->type);
  }
  Shown(const Shown&) = delete;
  Shown& operator=(const Shown&) = delete;
  ~Shown() {
    if (const std::lock_guard lock(shared->mutex); shared->spares.size() < Shared::kMostSpares) {
      shared->spares.push_back(std::move(image));
    }
  }

  std::shared_ptr<Shared> shared;
  std::shared_ptr<const void> owner;
  std::unique_ptr<ArrowImage> image;
};

ArrowExporter::ArrowExporter(Schema schema)
    : shared_(std::make_shared<Shared>(std::move(schema))) {}

const ArrowType& ArrowExporter::type() const { return shared_->type; }

void ArrowExporter::hand_over(const RawBatch& batch, std::shared_ptr<const void> owner,
                              ArrowArray& out) const {
  const auto kept = std::make_shared<Shown>(shared_, std::move(owner));
  const ArrowArray& shown = kept->image->show(batch);
  check_strings(shared_->type, shown);
  detail::hand_over(shown, kept, out);
}

void ArrowExporter::hand_over_copy(const RawBatch& batch, ArrowArray& out) const {
  const auto copy = std::make_shared<LooseBytes>();
  hand_over(concatenate_batches(shared_->schema, {&batch, batch.count != 0 ? 1U : 0U}, *copy), copy,
            out);
}

Sealed import_some(ArrowImporter& importer, const ArrowArray& array, std::size_t& done,
                   BufferSource& buffers) {
  const auto [rows, bytes] = importer.measure_some(array, done, kBufferBytes);
  Buffer buffer = buffers.acquire(bytes);
  importer.write(array, rows, buffer.data());
  buffer.resize(bytes);
  done += rows.count;
  return {std::move(buffer), rows.count};
}

ArrowFeed::ArrowFeed(ArrowArrayStream& stream, const Schema& schema) {
  if (stream.release == nullptr) {
    fail("this Arrow stream was released, or another worker has taken it");
  }
  static_cast<ArrowArrayStream&>(stream_) = stream;
  stream.release = nullptr;
  ArrowOwner<ArrowSchema> type;
  check(stream_.get_schema(&stream_, &type));
  importer_.emplace(ArrowType::from(type), schema);
}

void ArrowFeed::check(int code) {
  if (code != 0) {
    const char* const message = stream_.get_last_error(&stream_);
    fail(fmt::format("an Arrow stream failed: {}",
                     message != nullptr ? message : std::strerror(code)));
  }
}

Sealed ArrowFeed::next(BufferSource& buffers) {
  while (array_.release == nullptr || std::cmp_equal(done_, array_.length)) {
    array_.reset();
    done_ = 0;
    check(stream_.get_next(&stream_, &array_));
    if (array_.release == nullptr) {
      return {};
    }
  }
  return import_some(*importer_, array_, done_, buffers);
}

}  // namespace millrace::detail
