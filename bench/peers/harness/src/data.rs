//! The workloads' inputs and arithmetic: the twin of `bench/harness/data.hpp`, which explains them.

pub const PERIOD: u64 = 100;
pub const WORDS_PER_LINE: u64 = 10;
pub const LATENCY_SAMPLE: u64 = 1024;
pub const UNREACHED: u32 = u32::MAX;
const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;

/// millrace's hash of an integer.
#[inline(always)]
pub fn hash(x: u64) -> u64 {
    let x = x.wrapping_mul(GOLDEN);
    x ^ (x >> 32)
}

/// millrace's hash of a string of at most 16 bytes.
#[inline(always)]
pub fn hash_short(bytes: &[u8]) -> u64 {
    let [a, b] = load_padded(bytes);
    let product =
        u128::from(a ^ GOLDEN) * u128::from(b ^ 0xC2B2_AE3D_27D4_EB4F ^ bytes.len() as u64);
    hash(product as u64 ^ (product >> 64) as u64)
}

/// millrace's comparison of strings.
#[inline(always)]
pub fn same_text(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && if a.len() <= 16 { load_padded(a) == load_padded(b) } else { a == b }
}

#[cfg(all(target_feature = "avx512bw", target_feature = "avx512vl"))]
#[inline(always)]
fn load_padded(bytes: &[u8]) -> [u64; 2] {
    let mask = ((1u32 << bytes.len()) - 1) as u16;
    // SAFETY: the masked load reads only the slice's bytes.
    unsafe {
        std::mem::transmute(std::arch::x86_64::_mm_maskz_loadu_epi8(mask, bytes.as_ptr().cast()))
    }
}

#[cfg(not(all(target_feature = "avx512bw", target_feature = "avx512vl")))]
#[inline(always)]
fn load_padded(bytes: &[u8]) -> [u64; 2] {
    let size = bytes.len();
    if let (Some(&head), Some(&tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let rest = u64::from_le_bytes(tail).checked_shr(8 * (16 - size as u32));
        [u64::from_le_bytes(head), rest.unwrap_or(0)]
    } else if let (Some(&head), Some(&tail)) = (bytes.first_chunk(), bytes.last_chunk()) {
        let [head, tail] = [head, tail].map(|part| u64::from(u32::from_le_bytes(part)));
        [head | tail << (8 * (size - 4)), 0]
    } else if size > 0 {
        let byte = |at: usize| u64::from(bytes[at]) << (8 * at);
        [byte(0) | byte(size / 2) | byte(size - 1), 0]
    } else {
        [0, 0]
    }
}

#[inline]
pub fn random(index: u64) -> u64 {
    hash(hash(hash(index + 1)))
}

#[inline]
pub fn first_record(round: u64, worker: u64, workers: u64, records: u64) -> u64 {
    (round % PERIOD * workers + worker) * records
}

#[inline(always)]
pub fn chain_map<const STAGE: u32>(x: u64) -> u64 {
    if STAGE % 2 == 0 { x ^ (x >> (STAGE + 3)) } else { x.wrapping_add(x << (STAGE + 4)) }
}

#[inline(always)]
pub fn chain_keeps(x: u64) -> bool {
    x & 3 != 0
}

#[inline(always)]
pub fn sum(values: &[u64]) -> u64 {
    values.iter().fold(0, |total, &value| total.wrapping_add(value))
}

/// One worker's text: `words` words, drawn from `keys` spellings.
pub fn text(worker: u64, words: u64, keys: u64) -> String {
    let levels = u64::from(keys.ilog2()) + 1;
    let mut text = String::new();
    for position in 0..words {
        let draw = random(worker * words + position);
        let level = (draw & 0xFFFF_FFFF) % levels;
        let rank = ((1 << level) + ((draw >> 32) & ((1 << level) - 1))) % keys;
        let shape = random(rank << 8);
        let long = if level > 8 && (shape >> 32) % 64 == 0 { 12 } else { 0 };
        for letter in 0..2 + level / 3 + shape % 5 + long {
            text.push(char::from(b'a' + (random((rank << 8) + letter + 1) % 26) as u8));
        }
        text.push(if (position + 1) % WORDS_PER_LINE == 0 { '\n' } else { ' ' });
    }
    text
}

/// The edges whose source is `worker` modulo `workers`, grouped by `source / workers`.
pub struct Graph {
    pub offsets: Vec<u32>,
    pub sources: Vec<u32>,
    pub targets: Vec<u32>,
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
        let (mut sources, mut targets) = (vec![0; owned.len()], vec![0; owned.len()]);
        for (source, target) in owned {
            let at = next[source as usize] as usize;
            next[source as usize] += 1;
            (sources[at], targets[at]) = (source, target);
        }
        Self { offsets, sources, targets }
    }

    pub fn nodes(&self) -> usize {
        self.offsets.len() - 1
    }

    #[inline]
    pub fn neighbours(&self, local: usize) -> &[u32] {
        &self.targets[self.offsets[local] as usize..self.offsets[local + 1] as usize]
    }

    /// One step of PageRank. Adds each owned node's shares to `sent`, and zeroes `received`.
    pub fn spread_ranks(&self, received: &mut [u32], sent: &mut [u32]) {
        for (value, ends) in received.iter_mut().zip(self.offsets.windows(2)) {
            *value = (*value + 150) / 20 * 17 / (ends[1] - ends[0]).max(1);
        }
        for (&source, &target) in self.sources.iter().zip(&self.targets) {
            sent[target as usize] += received[source as usize];
        }
        received.fill(0);
    }
}

/// Sums `(node + 1) * (value + 1)` over a worker's nodes, so that `UNREACHED` counts as nothing.
pub fn node_checksum(values: &[u32], worker: u64, workers: u64) -> u64 {
    values.iter().zip(0u64..).fold(0, |total: u64, (value, local)| {
        total.wrapping_add((local * workers + worker + 1) * u64::from(value.wrapping_add(1)))
    })
}
