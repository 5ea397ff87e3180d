//! Workloads that go round a feedback edge.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Instant;

use harness::data::{self, Graph, UNREACHED};
use harness::{Args, Report};
use peer_timely::Run;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::{Capability, ConnectLoop, Feedback, Operator};
use timely::progress::frontier::MutableAntichain;

use crate::streaming::Builder;

/// Takes an operator's capability through the rounds of a loop, and times those after warm-up.
struct Rounds {
    capability: Option<Capability<u64>>,
    warmup: u64,
    last: u64,
    start: Instant,
    ns: Rc<Cell<u64>>,
}

impl Rounds {
    fn new(args: &Args, capability: Capability<u64>, ns: &Rc<Cell<u64>>) -> Self {
        let warmup = args.number("warmup");
        let last = warmup + args.number("rounds");
        Self {
            capability: Some(capability),
            warmup,
            last,
            start: Instant::now(),
            ns: Rc::clone(ns),
        }
    }

    /// Calls `body` if the current round is complete. The last round only stops the clock.
    fn on_complete(
        &mut self,
        frontier: &MutableAntichain<u64>,
        body: impl FnOnce(&Capability<u64>),
    ) {
        let Some(capability) = self.capability.as_mut().filter(|c| !frontier.less_equal(c.time()))
        else {
            return;
        };
        let round = *capability.time();
        if round == self.warmup {
            self.start = Instant::now();
        }
        if round == self.last {
            self.ns.set(harness::ns_since(self.start));
            self.capability = None;
        } else {
            body(capability);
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
                    rounds.on_complete(frontier, |round| total.set(total.get() + round.time()));
                }
            })
            .connect_loop(handle);
    });
    run.finish_dataflows();
    Report::new(ns.get(), checksum.get())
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
fn search(run: &mut Run, graph: Rc<Graph>, depths: Rc<RefCell<Vec<u32>>>, root: u32) {
    let (index, peers) = (run.index as u32, run.peers as u32);
    depths.borrow_mut().fill(UNREACHED);
    run.worker.dataflow::<u64, _, _>(|scope| {
        let (handle, stream) = scope.feedback::<Vec<u32>>(1);
        let by_node = Exchange::new(|node: &u32| u64::from(*node));
        stream
            .unary_frontier::<Builder<u32>, _, _, _>(by_node, "Search", |capability, _| {
                let mut levels = BTreeMap::new();
                if root % peers == index {
                    depths.borrow_mut()[(root / peers) as usize] = 0;
                    levels.insert(0, (capability, vec![root / peers]));
                }
                move |(input, frontier), output| {
                    let depths = &mut depths.borrow_mut()[..];
                    // A level is sent only once the one before is complete, so first come is nearest.
                    input.for_each(|stamp, nodes| {
                        let depth = *stamp.least().expect("a time");
                        let (_, found) = levels
                            .entry(depth)
                            .or_insert_with(|| (stamp.delayed(&depth, 0), Vec::new()));
                        for local in nodes.iter().map(|node| node / peers) {
                            if depths[local as usize] == UNREACHED {
                                depths[local as usize] = depth as u32;
                                found.push(local);
                            }
                        }
                    });
                    if let Some(level) =
                        levels.first_entry().filter(|e| !frontier.less_equal(e.key()))
                    {
                        let (capability, found) = level.remove();
                        let mut session = output.session(&capability);
                        for local in found {
                            session.give_iterator(graph.neighbours(local as usize).iter().copied());
                        }
                    }
                }
            })
            .connect_loop(handle);
    });
    run.finish_dataflows();
}

pub fn bfs(run: &mut Run) -> Report {
    let graph = generate(run);
    let depths = Rc::new(RefCell::new(vec![UNREACHED; graph.nodes()]));
    let mut checksum = 0u64;
    let ns = harness::time_rounds(run.args, |round| {
        search(run, Rc::clone(&graph), Rc::clone(&depths), round as u32);
        checksum =
            checksum.wrapping_add(data::node_checksum(&depths.borrow(), run.index, run.peers));
    });
    Report::new(ns, checksum)
}

pub fn pagerank(run: &mut Run) -> Report {
    let (graph, peers, ns) = (generate(run), run.peers as u32, Rc::default());
    // Indexed by the round's parity: a peer can be one round ahead.
    let received = Rc::new(RefCell::new([vec![850; graph.nodes()], vec![0; graph.nodes()]]));
    let sums = Rc::clone(&received);
    let mut sent = vec![0; run.args.number("nodes") as usize];
    run.worker.dataflow::<u64, _, _>(|scope| {
        let (handle, stream) = scope.feedback::<Vec<(u32, u32)>>(1);
        let by_node = Exchange::new(|share: &(u32, u32)| u64::from(share.0));
        stream
            .unary_frontier::<Builder<(u32, u32)>, _, _, _>(by_node, "Rank", |capability, _| {
                let mut rounds = Rounds::new(run.args, capability, &ns);
                move |(input, frontier), output| {
                    let mut sums = sums.borrow_mut();
                    input.for_each(|stamp, shares| {
                        let sums = &mut sums[(stamp.least().expect("a time") % 2) as usize][..];
                        for &(node, share) in shares.iter() {
                            sums[(node / peers) as usize] += share;
                        }
                    });
                    rounds.on_complete(frontier, |round| {
                        graph.spread_ranks(&mut sums[(round.time() % 2) as usize], &mut sent);
                        let mut session = output.session(round);
                        for (node, share) in
                            (0u32..).zip(&mut sent).filter(|(_, share)| **share != 0)
                        {
                            session.give((node, std::mem::take(share)));
                        }
                    });
                }
            })
            .connect_loop(handle);
    });
    run.finish_dataflows();
    let last = run.args.number("warmup") + run.args.number("rounds");
    let checksum =
        data::node_checksum(&received.borrow()[(last % 2) as usize], run.index, run.peers);
    Report::new(ns.get(), checksum)
}
