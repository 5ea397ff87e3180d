//! `windows`: counts by key in tumbling windows of event time, of which many are open at once.
//!
//! Events travel at their input's time, and the operator holds one capability for all its windows,
//! so progress tracking sees a window only when its results are sent.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasherDefault, Hasher};
use std::rc::Rc;

use harness::{Report, data};
use peer_timely::Run;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::{Capability, Operator, Probe};
use timely::dataflow::{InputHandle, ProbeHandle, StreamVec};

use crate::streaming::Builder;

/// A key and an event time.
type Event = (u64, u64);
/// A window's start, a key and its count.
type Count = (u64, u64, u64);
type Table = HashMap<u64, u64, BuildHasherDefault<KeyHasher>>;

/// Hashes twice, because the keys of one worker agree in the low bits of their first hash.
#[derive(Default)]
struct KeyHasher(u64);

impl Hasher for KeyHasher {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, _: &[u8]) {
        unreachable!("keys are integers");
    }

    fn write_u64(&mut self, key: u64) {
        self.0 = data::hash(data::hash(key));
    }
}

/// Sends each window's counts at its last time, as millrace does.
fn count_tumbling(events: StreamVec<'_, u64, Event>, width: u64) -> StreamVec<'_, u64, Count> {
    let by_key = Exchange::new(|event: &Event| data::hash(event.0));
    events.unary_frontier::<Builder<Count>, _, _, _>(by_key, "Windows", |_, _| {
        let mut open = BTreeMap::<u64, Table>::new(); // By last time.
        let mut spare = Vec::<Table>::new();
        let mut held: Option<Capability<u64>> = None;
        move |(input, frontier), output| {
            input.for_each(|stamp, events| {
                let sent = stamp.least().expect("a time");
                if held.as_ref().is_none_or(|held| sent < held.time()) {
                    held = stamp.retain_least(0);
                }
                let mut rest = events.as_slice();
                while let Some(&(_, time)) = rest.first() {
                    let start = time - time % width;
                    let table = open
                        .entry(start + width - 1)
                        .or_insert_with(|| spare.pop().unwrap_or_default());
                    let run =
                        rest.iter().take_while(|event| (start..start + width).contains(&event.1));
                    rest =
                        &rest[run.map(|event| *table.entry(event.0).or_default() += 1).count()..];
                }
            });
            while let (Some(capability), Some(window)) = (held.as_mut(), open.first_entry()) {
                let last = *window.key();
                capability.downgrade(&last);
                if frontier.less_equal(&last) {
                    return;
                }
                let mut table = window.remove();
                let counts = table.drain().map(|(key, count)| (last + 1 - width, key, count));
                // A batch of its own size: `give_iterator` would reserve a full one for each window.
                output.session(&*capability).give_container(&mut counts.collect());
                spare.push(table);
            }
            held = None;
        }
    })
}

pub fn windows(run: &mut Run) -> Report {
    let [records, width, batch] = ["records", "width", "batch"].map(|key| run.args.number(key));
    let (index, peers, keys) = (run.index, run.peers, run.args.number("keys") * run.peers);
    let (mut input, probe) = (InputHandle::<u64, Builder<Event>>::new(), ProbeHandle::new());
    let checksum = Rc::new(Cell::new(0u64));
    let total = Rc::clone(&checksum);
    run.worker.dataflow(|scope| {
        count_tumbling(input.to_stream(scope), width)
            .unary::<Builder<()>, _, _, _>(Pipeline, "Sum", |_, _| {
                move |input, _| {
                    input.for_each(|_, counts| {
                        let each =
                            counts.iter().map(|&(at, key, n)| data::window_checksum(at, key, n));
                        total.set(each.fold(total.get(), u64::wrapping_add));
                    })
                }
            })
            .probe_with(&probe);
    });
    let mut buffer = Vec::new();
    let ns = harness::time_rounds(run.args, |round| {
        let end = (round + 1) * records;
        for first in (round * records..end).step_by(batch as usize) {
            let times = first..end.min(first + batch);
            buffer.clear();
            buffer.extend(times.map(|time| (data::event_key(time, index, peers, keys), time)));
            input.send_batch(&mut buffer);
            run.worker.step();
        }
        input.advance_to(end);
        run.until(&probe, end);
    });
    input.close();
    run.finish_dataflows();
    Report::new(ns, checksum.get())
}
