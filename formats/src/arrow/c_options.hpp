// The options of the C API.
#pragma once

#include <millrace/shm/streams/options.hpp>

namespace millrace::detail {

struct ReaderOptions : SubscribeOptions {
  bool binary = false;  // Strings need not be UTF-8.
};

/// These throw `Error` for a name or a value that they do not know.
PublishOptions writer_options(const char* const* options);
ReaderOptions reader_options(const char* const* options);

}  // namespace millrace::detail
