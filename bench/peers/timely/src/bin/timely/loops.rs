//! Workloads that go round a feedback edge.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use harness::data::{self, Walker};
use harness::graph::{Graph, Ranking, Search, localiser, node_checksum};
use harness::{Args, Report};
use peer_timely::Run;
use timely::dataflow::StreamVec;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::generic::OutputBuilder;
use timely::dataflow::operators::generic::builder_rc::OperatorBuilder;
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{
    Capability, Concat, ConnectLoop, Enter, Feedback, Leave, Operator,
};
use timely::order::Product;
use timely::progress::frontier::MutableAntichain;
use timely::progress::operate::FrontierInterest;

use crate::streaming::{Builder, Summing};

/// Records in a batch that an operator builds by itself.
const BULK: usize = 4096;

/// Takes an operator's capability through the rounds of a loop, and times those after warm-up.
struct Rounds {
    capability: Option<Capability<u64>>,
    warmup: u64,
    last: u64,
    start: Option<Instant>,
    ns: Rc<Cell<u64>>,
}

impl Rounds {
    fn new(args: &Args, capability: Capability<u64>, ns: &Rc<Cell<u64>>) -> Self {
        let warmup = args.number("warmup");
        let last = warmup + args.number("rounds");
        Self { capability: Some(capability), warmup, last, start: None, ns: Rc::clone(ns) }
    }

    /// Calls `body` if the current round is complete, and moves on if it returns true. The last
    /// round only stops the clock.
    fn on_complete(
        &mut self,
        frontier: &MutableAntichain<u64>,
        body: impl FnOnce(&Capability<u64>) -> bool,
    ) {
        let Some(capability) = self.capability.as_mut().filter(|c| !frontier.less_equal(c.time()))
        else {
            return;
        };
        let round = *capability.time();
        if round == self.warmup {
            self.start.get_or_insert_with(Instant::now);
        }
        if round == self.last {
            self.ns.set(harness::ns_since(self.start.expect("a warm-up")));
            self.capability = None;
        } else if body(capability) {
            capability.downgrade(&(round + 1));
        }
    }
}

pub fn barrier(run: &mut Run) -> Report {
    let (ns, checksum) = (Rc::default(), Rc::new(Cell::new(0)));
    let total = Rc::clone(&checksum);
    run.worker.dataflow::<u64, _, _>(|scope| {
        let (handle, stream) = scope.feedback::<Vec<u64>>(1);
        stream
            .unary_frontier::<Builder<u64>, _, _, _>(Pipeline, "Barrier", |capability, _| {
                let mut rounds = Rounds::new(run.args, capability, &ns);
                move |(_, frontier), _| {
                    rounds.on_complete(frontier, |round| {
                        total.set(total.get() + round.time());
                        true
                    });
                }
            })
            .connect_loop(handle);
    });
    run.finish_dataflows();
    Report::new(ns.get(), checksum.get())
}

/// The trails of walkers that start at `keys`. One operator does a whole lap: it rewrites each
/// batch in place, and hands it on to the next lap or out of the loop.
fn trails(keys: StreamVec<'_, u64, u64>, laps: u32) -> StreamVec<'_, u64, u64> {
    let outer = keys.scope();
    let finished = outer.iterative::<u32, _, _>(|inner| {
        let (handle, returned) = inner.feedback::<Vec<Walker>>(Product::new(0, 1));
        let walkers = keys.map(|key| (key, 0)).enter(inner).concat(returned);
        let mut builder = OperatorBuilder::new("Lap".to_owned(), inner);
        let mut input =
            builder.new_input(walkers, Exchange::new(|walker: &Walker| data::hash(walker.0)));
        builder.set_notify_for(0, FrontierInterest::Never);
        let (again, going) = builder.new_output();
        let (out, finished) = builder.new_output();
        let mut outputs = [again, out].map(OutputBuilder::<_, Builder<Walker>>::from);
        builder.build(move |_| {
            move |_| {
                let mut outputs = outputs.each_mut().map(OutputBuilder::activate);
                // Batches of one lap go out together, so the exchange can fill its buffers.
                input.for_each_stamp(|time, batches| {
                    let last = time.stamp().iter().any(|time| time.inner + 1 == laps);
                    let mut session = outputs[usize::from(last)].session(&time);
                    for batch in batches {
                        batch.iter_mut().for_each(|walker| *walker = data::next_lap(*walker));
                        session.give_container(batch);
                    }
                });
            }
        });
        going.connect_loop(handle);
        finished.leave(outer)
    });
    finished.map(|(_, trail)| trail)
}

pub fn walk(run: &mut Run) -> Report {
    let laps = run.args.number("laps") as u32;
    Summing::new(run, |keys| trails(keys, laps), Pipeline).measure_routed(run)
}

fn generate(run: &Run) -> Rc<Graph> {
    Rc::new(Graph::generate(
        run.index,
        run.peers,
        run.args.number("nodes"),
        run.args.number("edges"),
    ))
}

/// One search from `root`. A record is a node, and its time is its depth.
fn search_from(root: u32, run: &mut Run, graph: Rc<Graph>, search: Rc<RefCell<Search>>) {
    let (index, peers) = (run.index as u32, run.peers as u32);
    let localise = localiser(run.peers);
    search.borrow_mut().restart();
    run.worker.dataflow::<u64, _, _>(|scope| {
        let (handle, stream) = scope.feedback::<Vec<u32>>(1);
        let by_node = Exchange::new(|node: &u32| u64::from(*node));
        stream
            .unary_frontier::<Builder<u32>, _, _, _>(by_node, "Search", |capability, _| {
                let mut levels = BTreeMap::new();
                if root % peers == index {
                    Search::mark(search.borrow_mut().level(0), root / peers);
                    levels.insert(0, capability);
                }
                move |(input, frontier), output| {
                    let mut search = search.borrow_mut();
                    input.for_each(|stamp, nodes| {
                        let depth = *stamp.least().expect("a time");
                        levels.entry(depth).or_insert_with(|| stamp.delayed(&depth, 0));
                        let level = search.level(depth);
                        nodes.iter().for_each(|&node| Search::mark(level, localise(node)));
                    });
                    if let Some(level) =
                        levels.first_entry().filter(|e| !frontier.less_equal(e.key()))
                    {
                        let (depth, capability) = level.remove_entry();
                        let mut session = output.session(&capability);
                        // Whole slices go into a batch of our own, which beats `give_iterator`.
                        let mut batch = Vec::with_capacity(BULK);
                        search.finish(depth, |local| {
                            let neighbours = graph.neighbours(local);
                            if batch.len() + neighbours.len() > BULK {
                                session.give_container(&mut batch);
                                batch.clear();
                                batch.reserve(BULK);
                            }
                            batch.extend_from_slice(neighbours);
                        });
                        session.give_container(&mut batch);
                    }
                }
            })
            .connect_loop(handle);
    });
    run.finish_dataflows();
}

pub fn bfs(run: &mut Run) -> Report {
    let graph = generate(run);
    let search = Rc::new(RefCell::new(Search::new(graph.nodes())));
    let mut checksum = 0u64;
    let ns = harness::time_rounds(run.args, |round| {
        search_from(round as u32, run, Rc::clone(&graph), Rc::clone(&search));
        checksum =
            checksum.wrapping_add(node_checksum(&search.borrow().depths, run.index, run.peers));
    });
    Report::new(ns, checksum)
}

pub fn pagerank(run: &mut Run) -> Report {
    let (graph, localise, ns) = (generate(run), localiser(run.peers), Rc::default());
    // Indexed by the round's parity: a peer can be one round ahead.
    let received =
        Rc::new(RefCell::new([vec![Ranking::INITIAL_RANK; graph.nodes()], vec![0; graph.nodes()]]));
    let sums = Rc::clone(&received);
    let ranking = Ranking::new(&graph, run.args.number("nodes"));
    let mut sent = vec![0; ranking.targets.len()];
    let (mut batch, mut done, chunk) = (Vec::new(), 0, run.args.number("batch") as usize);
    run.worker.dataflow::<u64, _, _>(|scope| {
        let (handle, stream) = scope.feedback::<Vec<(u32, u32)>>(1);
        let by_node = Exchange::new(|share: &(u32, u32)| u64::from(share.0));
        stream
            .unary_frontier::<Builder<(u32, u32)>, _, _, _>(by_node, "Rank", |capability, info| {
                let activator = scope.activator_for(info.address);
                let mut rounds = Rounds::new(run.args, capability, &ns);
                move |(input, frontier), output| {
                    let mut sums = sums.borrow_mut();
                    input.for_each(|stamp, shares| {
                        let sums = &mut sums[(stamp.least().expect("a time") % 2) as usize][..];
                        for &(node, share) in shares.iter() {
                            sums[localise(node) as usize] += share;
                        }
                    });
                    rounds.on_complete(frontier, |round| {
                        if done == 0 {
                            ranking.spread(&mut sums[(round.time() % 2) as usize], &mut sent);
                        }
                        let part = done..sent.len().min(done + chunk);
                        done = if part.end == sent.len() { 0 } else { part.end };
                        let (nodes, shares) = (&ranking.targets[part.clone()], &mut sent[part]);
                        let mut session = output.session(round);
                        for (nodes, shares) in nodes.chunks(BULK).zip(shares.chunks(BULK)) {
                            batch.clear();
                            batch.extend(nodes.iter().copied().zip(shares.iter().copied()));
                            session.give_container(&mut batch);
                        }
                        shares.fill(0);
                        if done != 0 {
                            activator.activate();
                        }
                        done == 0
                    });
                }
            })
            .connect_loop(handle);
    });
    run.finish_dataflows();
    let last = run.args.number("warmup") + run.args.number("rounds");
    let checksum = node_checksum(&received.borrow()[(last % 2) as usize], run.index, run.peers);
    Report::new(ns.get(), checksum)
}
