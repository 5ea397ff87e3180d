//! The workloads' inputs and arithmetic: the twin of `bench/harness/data.hpp`, which explains them.

pub const PERIOD: u64 = 100;
pub const WORDS_PER_LINE: u64 = 1000;
pub const LATENCY_SAMPLE: u64 = 1024;
const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;

/// millrace's hash of an integer.
#[inline(always)]
pub fn hash(x: u64) -> u64 {
    let x = x.wrapping_mul(GOLDEN);
    x ^ (x >> 32)
}

/// millrace's hash of a string.
#[inline(always)]
pub fn hash_text(bytes: &[u8]) -> u64 {
    if bytes.len() > 16 {
        return xxhash_rust::xxh3::xxh3_64(bytes);
    }
    let [a, b] = load_padded(bytes);
    let product =
        u128::from(a ^ GOLDEN) * u128::from(b ^ 0xC2B2_AE3D_27D4_EB4F ^ bytes.len() as u64);
    hash(product as u64 ^ (product >> 64) as u64)
}

#[cfg(all(target_feature = "avx512bw", target_feature = "avx512vl"))]
#[inline(always)]
pub fn load_padded(bytes: &[u8]) -> [u64; 2] {
    let mask = ((1u32 << bytes.len()) - 1) as u16;
    // SAFETY: the masked load reads only the slice's bytes.
    unsafe {
        std::mem::transmute(std::arch::x86_64::_mm_maskz_loadu_epi8(mask, bytes.as_ptr().cast()))
    }
}

#[cfg(not(all(target_feature = "avx512bw", target_feature = "avx512vl")))]
#[inline(always)]
pub fn load_padded(bytes: &[u8]) -> [u64; 2] {
    let size = bytes.len();
    #[cfg(target_arch = "x86_64")]
    if size != 0 && bytes.as_ptr().addr() % 4096 <= 4080 {
        static MASKS: [u128; 2] = [!0, 0];
        // SAFETY: as in millrace, the load stays on the text's page, and what follows is masked out.
        unsafe {
            let loaded: std::arch::x86_64::__m128i;
            std::arch::asm!("movdqu {}, [{}]", out(xmm_reg) loaded, in(reg) bytes.as_ptr(),
                options(pure, readonly, nostack, preserves_flags));
            let mask = MASKS.as_ptr().byte_add(16 - size).cast();
            let mask = std::arch::x86_64::_mm_loadu_si128(mask);
            return std::mem::transmute(std::arch::x86_64::_mm_and_si128(loaded, mask));
        }
    }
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
pub fn second_route(x: u64) -> u64 {
    hash(hash(x))
}

/// A key and a trail.
pub type Walker = (u64, u64);

#[inline(always)]
pub fn next_lap((key, trail): Walker) -> Walker {
    (hash(key.wrapping_add(1)), trail.wrapping_add(key))
}

#[inline(always)]
pub fn event_key(time: u64, worker: u64, workers: u64, keys: u64) -> u64 {
    ((random(time * workers + worker) >> 32) * keys) >> 32
}

#[inline(always)]
pub fn window_checksum(start: u64, key: u64, count: u64) -> u64 {
    hash(hash(hash(start).wrapping_add(key)).wrapping_add(count))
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
