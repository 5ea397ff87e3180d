// `stream` from a `Writer` to a `Reader`.
#include "stream_link.hpp"

namespace bench::named_stream {

void run(const Args& args) {
  with_message_size<64, 65536>(args, [&]<std::size_t Words>() {
    over_streams(args, [&](u64 side, StreamLink& link) {
      return stream<Words, CountingWatch>(args, side, link);
    });
  });
}

const Workload workload("stream", run);

}  // namespace bench::named_stream
