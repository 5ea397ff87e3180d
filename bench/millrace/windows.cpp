// `windows`: a round's events open many tumbling windows, which all close at the round's end.
#include "workers.hpp"

namespace bench::windows {

struct Event {
  u64 key;
  u64 time;
};

Report measure(const Args& args, mr::Worker& worker) {
  const u64 records = args.number("records");
  const u64 keys = args.number("keys") * worker.peers();
  u64 checksum = 0;
  mr::Input<Event> input;
  mr::Probe<> probe;
  auto flow = worker.dataflow("windows", [&](mr::Scope<>& scope) {
    scope.from(input)
        .by_key<&Event::key>()
        .tumbling(args.number("width"), [](Event event) { return event.time; })
        .count()
        .inspect([&](const auto& result) {
          checksum += window_checksum(result.window.start, result.key, result.value);
        })
        .probe(probe);
  });
  Report report = time_rounds<CountingWatch>(args, [&](u64 round) {
    const u64 end = (round + 1) * records;
    for (u64 time = round * records; time < end; ++time) {
      input.send(Event{event_key(time, worker.index(), worker.peers(), keys), time});
    }
    input.advance_to(end);
    worker.run_until(probe, end);
  });
  flow.wait();
  report.checksum = checksum;
  return report;
}

void run(const Args& args) {
  execute(args, [&](mr::Worker& worker) { return measure(args, worker); });
}

const Workload workload("windows", run);

}  // namespace bench::windows
