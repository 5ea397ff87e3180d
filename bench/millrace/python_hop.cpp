// The publisher of `python-hop`, which bench/python/hop.py starts. Each round is one batch.
#include <millrace/shm/streams/writer.hpp>

#include "harness.hpp"

namespace bench::python_hop {

struct Row {
  u64 key;
  u64 value;
};

void run(const Args& args) {
  args.pin(1);
  const u64 records = args.number("records");
  millrace::Writer<Row> out(args.text("stream"), {.memory_bytes = 4 * records * sizeof(Row)});
  time_rounds(args, [&](u64 round) {
    Row* const rows = out.loan(records).data();
    for (u64 i = 0; i < records; ++i) rows[i] = {i, 3 * i};
    out.send();
    out.advance_to(round + 1);
  });
}

const Workload workload("python-hop", run);

}  // namespace bench::python_hop
