//! The word counts' table: the twin of `bench/harness/word_counts.hpp`, which explains it.

use crate::data::{self, hash_text, load_padded};

const LONG_MARK: u64 = 16 << 56;
const GROUP: usize = 128;

type Key = [u64; 2];

#[derive(Clone, Copy, Default)]
struct Slot {
    key: Key,
    count: u64,
}

pub struct WordCounts {
    slots: Vec<Slot>,
    shift: u32,
    size: usize,
    waiting: [(Key, u64); GROUP],
    waiting_size: usize,
    long_words: Vec<Vec<u8>>,
}

impl Default for WordCounts {
    fn default() -> Self {
        Self {
            slots: vec![Slot::default(); 1024],
            shift: 54,
            size: 0,
            waiting: [Default::default(); GROUP],
            waiting_size: 0,
            long_words: Vec::new(),
        }
    }
}

#[inline(always)]
fn place_of([low, high]: Key) -> u64 {
    let high = high.min(LONG_MARK).wrapping_mul(0xC2B2_AE3D_27D4_EB4F);
    (low ^ high.rotate_left(32)).wrapping_mul(0xD6E8_FEB8_6659_FD93)
}

#[inline(always)]
fn prefetch(slot: *const Slot) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch(slot.cast(), std::arch::x86_64::_MM_HINT_T0)
    };
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) slot, options(nostack, readonly))
    };
}

impl WordCounts {
    /// The word is counted by the next `settle` at the latest.
    #[inline(always)]
    pub fn add(&mut self, word: &[u8]) {
        if word.len() > 15 {
            return self.add_long(word);
        }
        let [low, high] = load_padded(word);
        let key = [low, high | (word.len() as u64) << 56];
        let place = place_of(key);
        prefetch(self.slots.as_ptr().wrapping_add((place >> self.shift) as usize));
        self.waiting[self.waiting_size % GROUP] = (key, place);
        self.waiting_size += 1;
        if self.waiting_size == GROUP {
            self.settle();
        }
    }

    #[inline(never)]
    pub fn settle(&mut self) {
        self.make_room();
        let (slots, shift) = (&mut self.slots[..], self.shift);
        let mask = slots.len() - 1;
        for &(key, place) in &self.waiting[..std::mem::take(&mut self.waiting_size)] {
            let mut at = (place >> shift) as usize;
            while (slots[at].key[0] ^ key[0]) | (slots[at].key[1] ^ key[1]) != 0 {
                if slots[at].count == 0 {
                    slots[at].key = key;
                    self.size += 1;
                    break;
                }
                at = (at + 1) & mask;
            }
            slots[at].count += 1;
        }
    }

    pub fn checksum(&self) -> u64 {
        let taken = self.slots.iter().filter(|slot| slot.count != 0);
        let parts = taken.map(|slot| data::hash(hash_text(&self.text_of(slot.key)) ^ slot.count));
        parts.fold(0, u64::wrapping_add)
    }

    fn text_of(&self, [low, high]: Key) -> Vec<u8> {
        if high >= LONG_MARK {
            return self.long_words[(high - LONG_MARK) as usize].clone();
        }
        [low.to_le_bytes(), high.to_le_bytes()].as_flattened()[..(high >> 56) as usize].to_vec()
    }

    #[cold]
    fn add_long(&mut self, word: &[u8]) {
        self.make_room();
        let key = [hash_text(word), LONG_MARK | self.long_words.len() as u64];
        let is_it = |[low, high]: Key| {
            low == key[0]
                && high >= LONG_MARK
                && self.long_words[(high - LONG_MARK) as usize] == word
        };
        let mut at = (place_of(key) >> self.shift) as usize;
        while self.slots[at].count != 0 && !is_it(self.slots[at].key) {
            at = (at + 1) & (self.slots.len() - 1);
        }
        if self.slots[at].count == 0 {
            self.slots[at].key = key;
            self.long_words.push(word.to_vec());
            self.size += 1;
        }
        self.slots[at].count += 1;
    }

    fn make_room(&mut self) {
        if 2 * (self.size + GROUP) <= self.slots.len() {
            return;
        }
        self.shift -= 1;
        let larger = vec![Slot::default(); 2 * self.slots.len()];
        for slot in std::mem::replace(&mut self.slots, larger) {
            if slot.count != 0 {
                let mut at = (place_of(slot.key) >> self.shift) as usize;
                while self.slots[at].count != 0 {
                    at = (at + 1) & (self.slots.len() - 1);
                }
                self.slots[at] = slot;
            }
        }
    }
}
