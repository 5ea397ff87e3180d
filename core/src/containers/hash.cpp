// With -march=native, g++ 12 warns of its own AVX-512 headers where xxHash uses them.
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

#include <millrace/containers/hash.hpp>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace millrace::detail {

std::uint64_t hash_bytes(const void* data, std::size_t size) { return XXH3_64bits(data, size); }

}  // namespace millrace::detail
