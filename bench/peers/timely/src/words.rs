//! What both word counts share: the feeding of lines.

use std::cell::RefCell;
use std::rc::Rc;

use harness::word_counts::WordCounts;
use harness::{Report, data};
use timely::dataflow::operators::Probe;
use timely::dataflow::{InputHandle, ProbeHandle, Stream};

use crate::Run;

/// Lines are borrowed from the text, so that feeding them costs no allocation each.
pub type Lines<'scope> = Stream<'scope, u64, Vec<&'static str>>;

/// Feeds the worker's text once a round into the dataflow that `build` makes.
pub fn count(
    run: &mut Run,
    build: impl for<'scope> FnOnce(
        Lines<'scope>,
        Rc<RefCell<WordCounts>>,
    ) -> Stream<'scope, u64, Vec<()>>,
) -> Report {
    let args = run.args;
    let text: &'static str =
        data::text(run.index, args.number("records"), args.number("keys")).leak();
    let lines: Vec<_> = text.lines().collect();
    let batch = (args.number("batch") / data::WORDS_PER_LINE) as usize;
    let counts = Rc::new(RefCell::new(WordCounts::default()));
    let (mut input, probe) = (InputHandle::new(), ProbeHandle::new());
    run.worker.dataflow(|scope| {
        build(input.to_stream(scope), Rc::clone(&counts)).probe_with(&probe);
    });
    let ns = harness::time_rounds(args, |round| {
        for part in lines.chunks(batch) {
            input.send_batch(&mut part.to_vec());
            run.worker.step();
        }
        input.advance_to(round + 1);
        run.until(&probe, round + 1);
    });
    Report::new(ns, counts.borrow().checksum())
}
