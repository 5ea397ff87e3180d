#include "text/compression.hpp"

#include <fmt/core.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

namespace millrace::detail {
namespace {

constexpr int kGzipWindowBits = 16 + MAX_WBITS;
constexpr int kGzipMemoryLevel = 8;

template <class Context>
Context* made(Context* context) {
  if (context == nullptr) {
    throw std::bad_alloc();
  }
  return context;
}

void aim(z_stream& stream, std::string_view from, std::span<char> to) {
  stream.next_in = reinterpret_cast<const Bytef*>(from.data());
  stream.avail_in = static_cast<uInt>(from.size());
  stream.next_out = reinterpret_cast<Bytef*>(to.data());
  stream.avail_out = static_cast<uInt>(to.size());
}

class GzipInflater final : public Inflater {
 public:
  explicit GzipInflater(std::string file) : file_(std::move(file)) {
    made(inflateInit2(&stream_, kGzipWindowBits) == Z_OK ? this : nullptr);
  }
  ~GzipInflater() override { inflateEnd(&stream_); }

  std::size_t inflate(std::string_view& packed, std::span<char> room) override {
    if (whole && packed.empty()) {
      return 0;
    }
    if (whole) {
      inflateReset(&stream_);
    }
    aim(stream_, packed, room);
    const int result = ::inflate(&stream_, Z_NO_FLUSH);
    if (result != Z_OK && result != Z_STREAM_END && result != Z_BUF_ERROR) {
      fail(fmt::format("{} is a damaged gzip file: {}", file_,
                       stream_.msg != nullptr ? stream_.msg : zError(result)));
    }
    whole = result == Z_STREAM_END;
    packed.remove_prefix(packed.size() - stream_.avail_in);
    return room.size() - stream_.avail_out;
  }

 private:
  std::string file_;
  z_stream stream_{};
};

class ZstdInflater final : public Inflater {
 public:
  explicit ZstdInflater(std::string file) : file_(std::move(file)) {}
  ~ZstdInflater() override { ZSTD_freeDCtx(context_); }

  std::size_t inflate(std::string_view& packed, std::span<char> room) override {
    if (whole && packed.empty()) {
      return 0;
    }
    ZSTD_inBuffer from{packed.data(), packed.size(), 0};
    ZSTD_outBuffer to{room.data(), room.size(), 0};
    const std::size_t result = ZSTD_decompressStream(context_, &to, &from);
    if (ZSTD_isError(result) != 0) {
      fail(fmt::format("{} is a zstd file that cannot be read: {}", file_,
                       ZSTD_getErrorName(result)));
    }
    whole = result == 0;
    packed.remove_prefix(from.pos);
    return to.pos;
  }

 private:
  std::string file_;
  ZSTD_DCtx* context_ = made(ZSTD_createDCtx());
};

class GzipDeflater final : public Deflater {
 public:
  GzipDeflater() {
    made(deflateInit2(&stream_, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzipWindowBits,
                      kGzipMemoryLevel, Z_DEFAULT_STRATEGY) == Z_OK
             ? this
             : nullptr);
  }
  ~GzipDeflater() override { deflateEnd(&stream_); }

  std::string_view deflate(std::string_view text) override {
    deflateReset(&stream_);
    packed_.resize(std::max<std::size_t>(packed_.size(), deflateBound(&stream_, text.size())));
    aim(stream_, text, packed_);
    ensure(::deflate(&stream_, Z_FINISH) == Z_STREAM_END, "gzip stays within its bound");
    return {packed_.data(), stream_.total_out};
  }

 private:
  z_stream stream_{};
  std::vector<char> packed_;
};

class ZstdDeflater final : public Deflater {
 public:
  ZstdDeflater() { ZSTD_CCtx_setParameter(context_, ZSTD_c_checksumFlag, 1); }
  ~ZstdDeflater() override { ZSTD_freeCCtx(context_); }

  std::string_view deflate(std::string_view text) override {
    packed_.resize(std::max(packed_.size(), ZSTD_compressBound(text.size())));
    const std::size_t bytes =
        ZSTD_compress2(context_, packed_.data(), packed_.size(), text.data(), text.size());
    if (ZSTD_isError(bytes) != 0) {
      fail(fmt::format("cannot compress with zstd: {}", ZSTD_getErrorName(bytes)));
    }
    return {packed_.data(), bytes};
  }

 private:
  ZSTD_CCtx* context_ = made(ZSTD_createCCtx());
  std::vector<char> packed_;
};

}  // namespace

std::unique_ptr<Inflater> Inflater::make(Compression kind, std::string file) {
  if (kind == Compression::gzip) {
    return std::make_unique<GzipInflater>(std::move(file));
  }
  return kind == Compression::zstd ? std::make_unique<ZstdInflater>(std::move(file)) : nullptr;
}

std::unique_ptr<Deflater> Deflater::for_path(std::string_view path) {
  if (path.ends_with(".gz")) {
    return std::make_unique<GzipDeflater>();
  }
  return path.ends_with(".zst") ? std::make_unique<ZstdDeflater>() : nullptr;
}

}  // namespace millrace::detail
