//! Finds all newlines of a text in one pass, with the vector instructions that the CPU has.
//!
//! A log's lines are short, and a search for each one's end would spend most of its time in starting and stopping.

const BLOCK: usize = u64::BITS as usize;

/// The places of a text's newlines.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Newlines {
    /// A bit for each byte.
    masks: Vec<u64>,
    /// The same pass shows whether the text has a NUL.
    pub has_nul: bool,
}

impl Newlines {
    pub fn of(text: &[u8]) -> Self {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") {
            // SAFETY: the CPU has just been found to have AVX2.
            return unsafe { Self::with_avx2(text) };
        }
        Self::with_memchr(text)
    }

    fn with_memchr(text: &[u8]) -> Self {
        let mut masks = vec![0; text.len().div_ceil(BLOCK)];
        for at in memchr::memchr_iter(b'\n', text) {
            masks[at / BLOCK] |= 1 << (at % BLOCK);
        }
        Self { masks, has_nul: memchr::memchr(0, text).is_some() }
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2")]
    fn with_avx2(text: &[u8]) -> Self {
        use std::arch::x86_64::{
            _mm256_cmpeq_epi8, _mm256_loadu_si256, _mm256_min_epu8, _mm256_movemask_epi8, _mm256_set1_epi8,
        };
        /// The CPU's own prefetching stops at each page.
        const BLOCKS_AHEAD: usize = 64;

        let bits_of = |bytes, wanted| {
            u64::from(
                _mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(wanted))).cast_unsigned(),
            )
        };
        let (blocks, rest) = text.as_chunks::<BLOCK>();
        let mut masks = vec![0; blocks.len()];
        let mut least = _mm256_set1_epi8(1);
        for (index, (mask, block)) in masks.iter_mut().zip(blocks).enumerate() {
            if let Some(ahead) = blocks.get(index + BLOCKS_AHEAD) {
                crate::prefetch_value(ahead);
            }
            // SAFETY: each half of a block has the 32 bytes that are loaded, and the load needs no alignment.
            let [low, high] = unsafe {
                [_mm256_loadu_si256(block.as_ptr().cast()), _mm256_loadu_si256(block[32..].as_ptr().cast())]
            };
            *mask = bits_of(low, b'\n' as i8) | bits_of(high, b'\n' as i8) << 32;
            least = _mm256_min_epu8(least, _mm256_min_epu8(low, high));
        }
        let last = Self::with_memchr(rest);
        masks.extend(last.masks);
        Self { masks, has_nul: last.has_nul || bits_of(least, 0) != 0 }
    }

    /// The start of the line in which the byte at `at` lies.
    #[inline]
    pub fn line_start(&self, at: usize) -> usize {
        let mut index = at / BLOCK;
        let mut mask = self.masks.get(index).map_or(0, |mask| mask & ((1 << (at % BLOCK)) - 1));
        while mask == 0 && index > 0 {
            index -= 1;
            mask = self.masks.get(index).copied().unwrap_or(0);
        }
        (index + 1) * BLOCK - mask.leading_zeros() as usize
    }

    /// The first newline from `from` on that another follows at once.
    #[inline]
    pub fn before_blank_line(&self, from: usize) -> Option<usize> {
        let mut index = from / BLOCK;
        let mut mask = self.masks.get(index)? & u64::MAX << (from % BLOCK);
        loop {
            let next = self.masks.get(index + 1).copied();
            let pairs = mask & (mask >> 1 | next.unwrap_or(0) << (BLOCK - 1));
            if pairs != 0 {
                return Some(index * BLOCK + pairs.trailing_zeros() as usize);
            }
            mask = next?;
            index += 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_masks_agree_with_a_plain_search(
            text in prop::collection::vec(prop_oneof![20 => Just(b'\n'), 1 => Just(0), 300 => 1u8..], 0..400),
        ) {
            let newlines = Newlines::of(&text);
            prop_assert_eq!(&newlines, &Newlines::with_memchr(&text));
            prop_assert_eq!(newlines.has_nul, text.contains(&0));
            for at in 0..text.len() {
                let start = text[..at].iter().rposition(|&byte| byte == b'\n').map_or(0, |newline| newline + 1);
                prop_assert_eq!(newlines.line_start(at), start);
                let blank = text[at..].windows(2).position(|pair| pair == b"\n\n").map(|found| at + found);
                prop_assert_eq!(newlines.before_blank_line(at), blank);
            }
        }
    }
}
