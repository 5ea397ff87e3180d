//! What both word counts share: the hash, the table and the feeding of lines.

use std::cell::RefCell;
use std::rc::Rc;

use harness::{Report, data};
use hashbrown::HashTable;
use timely::dataflow::operators::Probe;
use timely::dataflow::{InputHandle, ProbeHandle, Stream};

use crate::Run;

/// millrace's hash of a string.
#[inline(always)]
pub fn hash(word: &[u8]) -> u64 {
    if word.len() <= 16 { data::hash_short(word) } else { xxhash_rust::xxh3::xxh3_64(word) }
}

/// Short words lie in the table itself, as they do in a `std::string`.
type Key = smallvec::SmallVec<[u8; 16]>;

#[derive(Default)]
pub struct Counts(HashTable<(Key, u64)>);

impl Counts {
    #[inline(always)]
    pub fn add(&mut self, word: &[u8]) {
        // hashbrown places by the low bits, which routing has made equal within a worker.
        let place = |word: &[u8]| hash(word).rotate_left(32);
        let hash = place(word);
        match self.0.find_mut(hash, |entry| data::same_text(&entry.0, word)) {
            Some(entry) => entry.1 += 1,
            None => drop(self.0.insert_unique(hash, (word.into(), 1), |entry| place(&entry.0))),
        }
    }

    fn checksum(&self) -> u64 {
        let entries = self.0.iter().map(|(word, count)| data::hash(hash(word) ^ count));
        entries.fold(0, u64::wrapping_add)
    }
}

/// Lines are borrowed from the text, so that feeding them costs no allocation each.
pub type Lines<'scope> = Stream<'scope, u64, Vec<&'static str>>;

/// Feeds the worker's text once a round into the dataflow that `build` makes.
pub fn count(
    run: &mut Run,
    build: impl for<'scope> FnOnce(Lines<'scope>, Rc<RefCell<Counts>>) -> Stream<'scope, u64, Vec<()>>,
) -> Report {
    let args = run.args;
    let text: &'static str =
        data::text(run.index, args.number("records"), args.number("keys")).leak();
    let lines: Vec<_> = text.lines().collect();
    let batch = (args.number("batch") / data::WORDS_PER_LINE) as usize;
    let counts = Rc::new(RefCell::new(Counts::default()));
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
