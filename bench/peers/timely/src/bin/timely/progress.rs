//! Workloads that stress scheduling and progress tracking rather than data.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use harness::{Report, data};
use peer_timely::Run;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Concat, Operator, Probe};
use timely::dataflow::{InputHandle, ProbeHandle};

use crate::streaming::{Builder, Summing};

pub fn idle_graph(run: &mut Run) -> Report {
    let (dataflows, operators) = (run.args.number("dataflows"), run.args.number("operators"));
    let start = Instant::now();
    let mut flows: Vec<_> = (0..dataflows)
        .map(|_| {
            Summing::new(
                run,
                |stream| (0..operators).fold(stream, |stream, _| stream.map_in_place(|x| *x += 1)),
                Pipeline,
            )
        })
        .collect();
    let build_ns = Some(harness::ns_since(start));
    let ns = harness::time_rounds(run.args, |round| {
        flows[(round % dataflows) as usize].epoch(run, round..round + 1);
    });
    Report { build_ns, ..Report::new(ns, flows.iter().map(|flow| flow.total.get()).sum()) }
}

/// Opens `times` times behind a gate, and then completes them one by one.
pub fn open_times(run: &mut Run) -> Report {
    let times = run.args.number("times");
    let mut input = InputHandle::<u64, Builder<u64>>::new();
    let mut gate = InputHandle::<u64, Builder<u64>>::new();
    let probe = ProbeHandle::new();
    let checksum = Rc::new(Cell::new(0));
    let folded = Rc::clone(&checksum);
    run.worker.dataflow(|scope| {
        let by_value = Exchange::new(|x: &u64| data::hash(*x));
        let mut open = BTreeMap::new();
        input
            .to_stream(scope)
            .concat(gate.to_stream(scope))
            .unary_frontier::<Builder<()>, _, _, _>(by_value, "Totals", |_, _| {
                move |(input, frontier), _| {
                    input.for_each(|stamp, batch| {
                        let time = *stamp.least().expect("a time");
                        let entry = open.entry(time).or_insert_with(|| (stamp.retain_least(0), 0));
                        entry.1 += data::sum(batch);
                    });
                    while let Some(entry) =
                        open.first_entry().filter(|e| !frontier.less_equal(e.key()))
                    {
                        folded.set(data::hash(folded.get() ^ entry.remove().1));
                    }
                }
            })
            .probe_with(&probe);
    });
    let ns = harness::time_rounds(run.args, |round| {
        for time in round * times..(round + 1) * times {
            input.send(time * run.peers + run.index);
            input.advance_to(time + 1);
            run.worker.step();
        }
        for time in round * times..(round + 1) * times {
            gate.advance_to(time + 1);
            run.until(&probe, time + 1);
        }
    });
    Report::new(ns, checksum.get())
}
