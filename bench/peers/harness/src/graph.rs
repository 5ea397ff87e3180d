//! The graph workloads' data and arithmetic: the twin of `bench/harness/graph.hpp`.

use std::mem::{replace, take};

use crate::data::random;

/// The edges whose source is `worker` modulo `workers`, grouped by `source / workers`.
pub struct Graph {
    offsets: Vec<u32>,
    targets: Vec<u32>,
}

impl Graph {
    pub fn generate(worker: u64, workers: u64, nodes: u64, edges: u64) -> Self {
        let endpoint = |index| {
            let u = random(index) >> 32;
            (((((u * u) >> 32) * u) >> 32) * nodes) >> 32
        };
        let owned: Vec<(u32, u32)> = (0..edges)
            .map(|edge| (edge, endpoint(2 * edge)))
            .filter(|(_, source)| source % workers == worker)
            .map(|(edge, source)| ((source / workers) as u32, endpoint(2 * edge + 1) as u32))
            .collect();
        let mut offsets = vec![0; ((nodes + workers - 1 - worker) / workers) as usize + 1];
        for &(source, _) in &owned {
            offsets[source as usize + 1] += 1;
        }
        for node in 1..offsets.len() {
            offsets[node] += offsets[node - 1];
        }
        let mut next = offsets.clone();
        let mut targets = vec![0; owned.len()];
        for (source, target) in owned {
            targets[next[source as usize] as usize] = target;
            next[source as usize] += 1;
        }
        Self { offsets, targets }
    }

    pub fn nodes(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn neighbours(&self, local: usize) -> &[u32] {
        &self.targets[self.offsets[local] as usize..self.offsets[local + 1] as usize]
    }
}

/// Sums `(node + 1) * (value + 1)` over a worker's nodes, so that `u32::MAX` counts as nothing.
pub fn node_checksum(values: &[u32], worker: u64, workers: u64) -> u64 {
    values.iter().zip(0u64..).fold(0, |total: u64, (value, local)| {
        total.wrapping_add((local * workers + worker + 1) * u64::from(value.wrapping_add(1)))
    })
}

/// Gives a node's local number without a division.
pub fn localiser(workers: u64) -> impl Fn(u32) -> u32 + Copy {
    let inverse = (1u64 << 63).div_ceil(workers);
    move |node| ((u128::from(inverse) * u128::from(2 * u64::from(node))) >> 64) as u32
}

/// A breadth-first search over a worker's nodes, with a bitmap for each level.
pub struct Search {
    levels: [Vec<u64>; 2],
    seen: Vec<u64>,
    pub depths: Vec<u32>,
}

impl Search {
    pub fn new(nodes: usize) -> Self {
        let seen = vec![0; nodes.div_ceil(64)];
        Self { levels: [seen.clone(), seen.clone()], seen, depths: vec![0; nodes] }
    }

    pub fn restart(&mut self) {
        self.seen.fill(0);
        self.depths.fill(u32::MAX);
    }

    #[inline]
    pub fn level(&mut self, depth: u64) -> &mut [u64] {
        &mut self.levels[depth as usize % 2]
    }

    #[inline(always)]
    pub fn mark(level: &mut [u64], local: u32) {
        level[local as usize / 64] |= 1 << (local % 64);
    }

    /// Empties a complete level, and calls `visit` for the nodes that are new in it.
    #[inline]
    pub fn finish(&mut self, depth: u64, mut visit: impl FnMut(usize)) {
        let words = self.levels[depth as usize % 2].iter_mut().zip(&mut self.seen);
        for (word, (reached, seen)) in words.enumerate() {
            let mut fresh = take(reached) & !*seen;
            *seen |= fresh;
            while fresh != 0 {
                let local = word * 64 + fresh.trailing_zeros() as usize;
                self.depths[local] = depth as u32;
                visit(local);
                fresh &= fresh - 1;
            }
        }
    }
}

/// A worker's edges for PageRank, in tiles of 65,536 sources by 65,536 targets.
pub struct Ranking {
    degrees: Vec<u32>,
    /// The nodes that get shares, in order.
    pub targets: Vec<u32>,
    source_tiles: usize,
    tiles: Vec<Vec<u32>>,
}

impl Ranking {
    pub const INITIAL_RANK: u32 = 850;

    pub fn new(graph: &Graph, nodes: u64) -> Self {
        let degrees = graph.offsets.windows(2).map(|ends| (ends[1] - ends[0]).max(1)).collect();
        let (mut places, mut targets) = (vec![0; nodes as usize], Vec::new());
        for &target in &graph.targets {
            places[target as usize] = 1;
        }
        for (node, place) in (0..).zip(&mut places) {
            if replace(place, targets.len() as u32) != 0 {
                targets.push(node);
            }
        }
        let source_tiles = (graph.nodes() >> 16) + 1;
        let mut tiles = vec![Vec::new(); source_tiles * ((targets.len() >> 16) + 1)];
        for local in 0..graph.nodes() {
            for &target in graph.neighbours(local) {
                let place = places[target as usize];
                tiles[(place >> 16) as usize * source_tiles + (local >> 16)]
                    .push((local as u32) << 16 | place % 65536);
            }
        }
        Self { degrees, targets, source_tiles, tiles }
    }

    /// One step. Adds each owned node's shares to `sent`, and zeroes `received`.
    pub fn spread(&self, received: &mut [u32], sent: &mut [u32]) {
        assert!(received.len() == self.degrees.len() && sent.len() == self.targets.len());
        for (value, &degree) in received.iter_mut().zip(&self.degrees) {
            let share = f64::from((*value + 150) / 20 * 17) / f64::from(degree);
            // SAFETY: the share is a u32 divided by at least one.
            *value = unsafe { share.to_int_unchecked() };
        }
        for (tile, edges) in self.tiles.iter().enumerate() {
            let from = &received[(tile % self.source_tiles) << 16..];
            let to = &mut sent[(tile / self.source_tiles) << 16..];
            for &edge in edges {
                // SAFETY: `new` made each edge from a place in `received` and one in `sent`.
                unsafe {
                    *to.get_unchecked_mut(edge as usize % 65536) +=
                        from.get_unchecked(edge as usize >> 16)
                };
            }
        }
        received.fill(0);
    }
}
