//! Workloads that push records through a short pipeline, an epoch at a time.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;
use std::time::Instant;

use harness::data::{self, chain_keeps, chain_map};
use harness::{Report, ns_since};
use peer_timely::{Run, words};
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::{Exchange, ParallelizationContract, Pipeline};
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Exchange as _, Operator, Probe};
use timely::dataflow::{InputHandle, ProbeHandle, StreamVec};

pub type Builder<D> = CapacityContainerBuilder<Vec<D>>;

/// A dataflow from an input of numbers to their sum.
pub struct Summing {
    input: InputHandle<u64, Builder<u64>>,
    probe: ProbeHandle<u64>,
    pub total: Rc<Cell<u64>>,
    buffer: Vec<u64>,
    batch: u64,
}

impl Summing {
    /// The records pass through `middle`, and reach the sum by `pact`.
    pub fn new(
        run: &mut Run,
        middle: impl for<'scope> FnOnce(StreamVec<'scope, u64, u64>) -> StreamVec<'scope, u64, u64>,
        pact: impl ParallelizationContract<u64, Vec<u64>>,
    ) -> Self {
        let (mut input, probe) = (InputHandle::new(), ProbeHandle::new());
        let total = Rc::new(Cell::new(0u64));
        let sum = Rc::clone(&total);
        run.worker.dataflow(|scope| {
            middle(input.to_stream(scope))
                .unary::<Builder<()>, _, _, _>(pact, "Sum", |_, _| {
                    move |input, _| {
                        input.for_each(|_, batch| sum.set(sum.get().wrapping_add(data::sum(batch))))
                    }
                })
                .probe_with(&probe);
        });
        Self { input, probe, total, buffer: Vec::new(), batch: run.args.number("batch") }
    }

    fn exchanging(run: &mut Run) -> Self {
        Self::new(run, |stream| stream, Exchange::new(|x: &u64| data::hash(*x)))
    }

    /// Sends `records` as one epoch and waits for it. Steps between batches keep them in cache.
    pub fn epoch(&mut self, run: &mut Run, mut records: Range<u64>) {
        while !records.is_empty() {
            let end = records.end.min(records.start + self.batch);
            self.buffer.clear();
            self.buffer.extend(records.start..end);
            self.input.send_batch(&mut self.buffer);
            records.start = end;
            if !records.is_empty() {
                run.worker.step();
            }
        }
        let next = self.input.time() + 1;
        self.input.advance_to(next);
        run.until(&self.probe, next);
    }

    fn measure(mut self, run: &mut Run) -> Report {
        let records = run.args.number("records");
        let ns = harness::time_rounds(run.args, |round| {
            let first = data::first_record(round, run.index, run.peers, records);
            self.epoch(run, first..first + records);
        });
        Report::new(ns, self.total.get())
    }

    /// With a checksum that also depends on which worker summed each record.
    pub fn measure_routed(self, run: &mut Run) -> Report {
        let report = self.measure(run);
        Report::new(report.ns, report.checksum.wrapping_mul(run.index + 1))
    }
}

pub fn exchange(run: &mut Run) -> Report {
    Summing::exchanging(run).measure_routed(run)
}

pub fn two_hops(run: &mut Run) -> Report {
    let second = Exchange::new(|x: &u64| data::second_route(*x));
    Summing::new(run, |stream| stream.exchange(|x| data::hash(*x)), second).measure_routed(run)
}

/// Records fall due at `rate` a second, whatever the system does. Each epoch takes all that are due.
pub fn latency(run: &mut Run) -> Report {
    let [records, warmup, rounds] = ["records", "warmup", "rounds"].map(|key| run.args.number(key));
    let (count, per_ns) = (records * rounds, run.args.number("rate") as f64 / 1e9);
    let mut flow = Summing::exchanging(run);
    let mut latencies_ns = Vec::with_capacity((count / data::LATENCY_SAMPLE + 1) as usize);
    for _ in 0..warmup {
        flow.epoch(run, 0..records);
    }
    let (start, first) = (Instant::now(), run.index * count);
    let (mut sent, mut sample) = (0, 0);
    while sent < count {
        let due = ((ns_since(start) as f64 * per_ns) as u64).min(sent + records).min(count);
        flow.epoch(run, first + sent..first + due);
        sent = due;
        let now = ns_since(start);
        while sample < sent {
            latencies_ns.push(now.saturating_sub(((sample + 1) as f64 / per_ns) as u64));
            sample += data::LATENCY_SAMPLE;
        }
    }
    let ns = ns_since(start);
    flow.input.close();
    run.finish_dataflows();
    Report { latencies_ns, ..Report::new(ns, flow.total.get().wrapping_mul(run.index + 1)) }
}

/// One operator, by timely's own fusion.
fn fused(stream: StreamVec<'_, u64, u64>) -> StreamVec<'_, u64, u64> {
    timely::dataflow::operators::core::Map::flat_map_builder(stream, chain_map::<0>)
        .map(chain_map::<1>)
        .map(chain_map::<2>)
        .map(chain_map::<3>)
        .map(chain_map::<4>)
        .map(chain_map::<5>)
        .map(chain_map::<6>)
        .map(chain_map::<7>)
        .map(|x| chain_keeps(x).then_some(x))
        .into_stream()
}

/// Nine operators, each rewriting the batch that it is given.
fn in_place(stream: StreamVec<'_, u64, u64>) -> StreamVec<'_, u64, u64> {
    stream
        .map_in_place(|x| *x = chain_map::<0>(*x))
        .map_in_place(|x| *x = chain_map::<1>(*x))
        .map_in_place(|x| *x = chain_map::<2>(*x))
        .map_in_place(|x| *x = chain_map::<3>(*x))
        .map_in_place(|x| *x = chain_map::<4>(*x))
        .map_in_place(|x| *x = chain_map::<5>(*x))
        .map_in_place(|x| *x = chain_map::<6>(*x))
        .map_in_place(|x| *x = chain_map::<7>(*x))
        .unary::<Builder<u64>, _, _, _>(Pipeline, "Filter", |_, _| {
            |input, output| {
                input.for_each(|time, batch| {
                    let (values, mut kept) = (batch.as_mut_slice(), 0);
                    for at in 0..values.len() {
                        let x = values[at];
                        values[kept] = x;
                        kept += usize::from(chain_keeps(x));
                    }
                    batch.truncate(kept);
                    output.session(&time).give_container(batch);
                })
            }
        })
}

pub fn chain(run: &mut Run) -> Report {
    let middle = if run.args.text("maps") == "in-place" { in_place } else { fused };
    Summing::new(run, middle, Pipeline).measure(run)
}

pub fn wordcount(run: &mut Run) -> Report {
    words::count(run, |lines, counts| {
        let by_word = Exchange::new(|word: &String| data::hash_text(word.as_bytes()));
        lines
            .unary::<Builder<String>, _, _, _>(Pipeline, "Split", |_, _| {
                |input, output| {
                    input.for_each(|time, lines| {
                        let mut session = output.session(&time);
                        for line in lines.drain(..) {
                            harness::words::split(line, |word| session.give(word.to_owned()));
                        }
                    })
                }
            })
            .unary::<Builder<()>, _, _, _>(by_word, "Count", |_, _| {
                move |input, _| {
                    let mut counts = counts.borrow_mut();
                    input.for_each(|_, batch| {
                        batch.drain(..).for_each(|w| counts.add(w.as_bytes()))
                    });
                    counts.settle();
                }
            })
    })
}
