// `roundtrip` with a `Writer` and a `Reader` on each side.
#include "stream_link.hpp"

namespace bench::named_roundtrip {

void run(const Args& args) {
  over_streams(
      args, [&](u64 side, StreamLink& link) { return roundtrip<CountingWatch>(args, side, link); });
}

const Workload workload("roundtrip", run);

}  // namespace bench::named_roundtrip
