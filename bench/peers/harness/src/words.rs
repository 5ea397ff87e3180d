//! Splitting text into words 64 bytes at a time, as the C++ programs do.

/// A bit for each of 64 bytes that is ASCII white space.
#[inline(always)]
fn white(block: &[u8; 64]) -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE2, and the loads stay inside the block.
    unsafe {
        use std::arch::x86_64::*;
        (0..4).fold(0, |mask, part| {
            let bytes = _mm_loadu_si128(block.as_ptr().add(16 * part).cast());
            let past_tab = _mm_sub_epi8(bytes, _mm_set1_epi8(9));
            let control = _mm_cmpeq_epi8(_mm_min_epu8(past_tab, _mm_set1_epi8(4)), past_tab);
            let found = _mm_or_si128(control, _mm_cmpeq_epi8(bytes, _mm_set1_epi8(32)));
            mask | (_mm_movemask_epi8(found) as u64) << (16 * part)
        })
    }
    #[cfg(not(target_arch = "x86_64"))]
    block.iter().rev().fold(0, |mask, byte| mask << 1 | u64::from(matches!(byte, 9..=13 | 32)))
}

/// Calls `each` with every run of bytes between white space.
#[inline(always)]
pub fn split<'a>(text: &'a str, mut each: impl FnMut(&'a str)) {
    let (blocks, rest) = text.as_bytes().as_chunks::<64>();
    let mut last = [b' '; 64];
    last[..rest.len()].copy_from_slice(rest);
    let mut start = 0;
    for (number, block) in blocks.iter().chain([&last]).enumerate() {
        let mut mask = white(block);
        while mask != 0 {
            let end = 64 * number + mask.trailing_zeros() as usize;
            if end > start {
                // SAFETY: both lie beside ASCII bytes, or at an end of the text.
                each(unsafe { text.get_unchecked(start..end) });
            }
            start = end + 1;
            mask &= mask - 1;
        }
    }
}
