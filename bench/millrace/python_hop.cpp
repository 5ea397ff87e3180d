// The publisher of `python-hop`, which bench/python/hop.py starts. Each round is one batch.
#include <millrace/shm/streams/writer.hpp>

#include "harness.hpp"

namespace bench::python_hop {

struct Row {
  u64 key;
  u64 value;
};

/// A whole batch as one record. Python sees its lists in place.
struct Columns {
  std::vector<u64> key;
  std::vector<u64> value;
};

void send_columns(const Args& args, u64 records) {
  Columns batch;
  for (u64 i = 0; i < records; ++i) {
    batch.key.push_back(i);
    batch.value.push_back(3 * i);
  }
  const std::size_t bytes = records * sizeof(Row) + 4096;
  millrace::Writer<Columns> out(args.text("stream"),
                                {.memory_bytes = 8 * bytes, .batch_bytes = bytes});
  time_rounds(args, [&](u64 round) {
    out.send(batch);
    out.advance_to(round + 1);
  });
}

void send_rows(const Args& args, u64 records) {
  millrace::Writer<Row> out(args.text("stream"), {.memory_bytes = 4 * records * sizeof(Row)});
  time_rounds(args, [&](u64 round) {
    Row* const rows = out.loan(records).data();
    for (u64 i = 0; i < records; ++i) rows[i] = {i, 3 * i};
    out.send();
    out.advance_to(round + 1);
  });
}

void run(const Args& args) {
  args.pin(1);
  (args.text("layout") == "rows" ? send_rows : send_columns)(args, args.number("records"));
}

const Workload workload("python-hop", run);

}  // namespace bench::python_hop
