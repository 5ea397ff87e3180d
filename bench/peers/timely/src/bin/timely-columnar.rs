//! `wordcount` on timely, with words in the `columnar` crate's string columns.

use columnar::bytes::stash::Stash;
use columnar::common::IterOwn;
use columnar::{Borrow, Clear, Index, Len, Push, Strings};
use harness::{Args, Report, data};
use peer_timely::{Run, words};
use timely::Accountable;
use timely::bytes::arc::Bytes;
use timely::container::{
    CapacityContainerBuilder, ContainerBuilder, DrainContainer, LengthPreservingContainerBuilder,
    PushInto,
};
use timely::dataflow::channels::ContainerBytes;
use timely::dataflow::channels::pact::{ExchangeCore, Pipeline};
use timely::dataflow::operators::Operator;

const WORDS_PER_BATCH: usize = 2048;

/// A batch of words: columns while it is built, and bytes read in place once it was serialised.
#[derive(Clone, Default)]
struct Words(Stash<Strings, Bytes>);

impl Accountable for Words {
    #[inline]
    fn record_count(&self) -> i64 {
        self.0.len() as i64
    }
}

impl DrainContainer for Words {
    type Item<'a> = &'a [u8];
    type DrainIter<'a> = IterOwn<<Strings as Borrow>::Borrowed<'a>>;

    #[inline]
    fn drain(&mut self) -> Self::DrainIter<'_> {
        self.0.borrow().into_index_iter()
    }
}

impl ContainerBytes for Words {
    fn from_bytes(bytes: Bytes) -> Self {
        Self(Stash::try_from_bytes(bytes).expect("well-formed columns"))
    }

    fn length_in_bytes(&self) -> usize {
        self.0.length_in_bytes()
    }

    fn into_bytes<W: std::io::Write>(&self, writer: &mut W) {
        self.0.write_bytes(writer).expect("room for the batch");
    }
}

/// Fills plain columns, and reuses those that a channel hands back.
#[derive(Default)]
struct Builder {
    columns: Strings,
    sent: Words,
}

impl Builder {
    #[cold]
    fn seal(&mut self) -> &mut Words {
        let mut spare = match std::mem::take(&mut self.sent).0 {
            Stash::Typed(columns) => columns,
            _ => Strings::default(),
        };
        spare.clear();
        spare.bounds.reserve(WORDS_PER_BATCH);
        spare.values.reserve(8 * WORDS_PER_BATCH);
        self.sent = Words(Stash::Typed(std::mem::replace(&mut self.columns, spare)));
        &mut self.sent
    }
}

impl PushInto<&[u8]> for Builder {
    #[inline(always)]
    fn push_into(&mut self, word: &[u8]) {
        self.columns.push(word);
    }
}

impl ContainerBuilder for Builder {
    type Container = Words;

    #[inline(always)]
    fn extract(&mut self) -> Option<&mut Words> {
        (self.columns.len() >= WORDS_PER_BATCH).then(|| self.seal())
    }

    fn finish(&mut self) -> Option<&mut Words> {
        (!self.columns.is_empty()).then(|| self.seal())
    }
}

impl LengthPreservingContainerBuilder for Builder {}

fn wordcount(run: &mut Run) -> Report {
    words::count(run, |lines, counts| {
        let by_word = ExchangeCore::<Builder, _>::new_core(|word: &&[u8]| data::hash_text(word));
        lines
            .unary::<Builder, _, _, _>(Pipeline, "Split", |_, _| {
                |input, output| {
                    input.for_each(|time, lines| {
                        let mut session = output.session_with_builder(&time);
                        for line in lines.drain(..) {
                            harness::words::split(line, |word| session.give(word.as_bytes()));
                        }
                    })
                }
            })
            .unary::<CapacityContainerBuilder<_>, _, _, _>(by_word, "Count", |_, _| {
                move |input, _| {
                    let mut counts = counts.borrow_mut();
                    input.for_each(|_, batch| batch.drain().for_each(|word| counts.add(word)));
                    counts.settle();
                }
            })
    })
}

fn main() {
    let args = Args::parse();
    assert_eq!(args.workload, "wordcount");
    peer_timely::launch(args, wordcount);
}
