//! The dataflow workloads on timely. docs/benchmark.md defines them.

mod loops;
mod progress;
mod streaming;
mod windows;

fn main() {
    let args = harness::Args::parse();
    let workload = match args.workload.as_str() {
        "exchange" | "epoch" => streaming::exchange,
        "two-hops" => streaming::two_hops,
        "windows" => windows::windows,
        "latency" => streaming::latency,
        "chain" => streaming::chain,
        "wordcount" => streaming::wordcount,
        "idle-graph" => progress::idle_graph,
        "open-times" => progress::open_times,
        "barrier" => loops::barrier,
        "loop" => loops::walk,
        "bfs" => loops::bfs,
        "pagerank" => loops::pagerank,
        other => panic!("unknown workload {other}"),
    };
    peer_timely::launch(args, workload);
}
