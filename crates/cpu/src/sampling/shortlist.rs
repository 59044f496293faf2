//! Finds the highest logits of a row without sorting it. Sets of tokens have a bit for each, 32 to a word.

use super::{Candidate, Candidates};
use crate::simd::*;
use weft_core::sampling::Shortlist;

/// The most tokens that [`kth_highest`] counts.
pub const MAX_RANK: usize = 2 * Shortlist::MAX_COUNT + 8;

/// A little less than a logit. Those in between might become equal to it by rounding, as under a temperature.
pub fn lowered(logit: f32) -> f32 {
    logit - logit.abs() / (1 << 16) as f32 - 1e-30
}

/// Which of 32 tokens, or fewer at the end of a row, are `among` and have a logit that is not below `bar`.
#[inline(always)]
pub fn reaching(logits: &[f32], among: u32, bar: f32) -> u32 {
    if among == 0 {
        return 0;
    }
    let Some(logits) = logits.first_chunk::<32>() else {
        return among & logits.iter().rfold(0, |set, &logit| set << 1 | u32::from(logit >= bar));
    };
    let (vectors, bar): ([v128; 8], _) = (bytemuck::cast(*logits), f32x4_splat(bar));
    let reached = |x| u32::from(i32x4_bitmask(f32x4_le(bar, x)));
    let [a, b, c, d, e, f, g, h] = vectors;
    let highest = |a, b, c, d| f32x4_pmax(f32x4_pmax(a, b), f32x4_pmax(c, d));
    if reached(f32x4_pmax(highest(a, b, c, d), highest(e, f, g, h))) == 0 {
        return 0;
    }
    among & vectors.into_iter().rfold(0, |set, x| set << 4 | reached(x))
}

/// The numbers of a word's bits that are set.
#[inline(always)]
pub fn bits(word: u32) -> impl Iterator<Item = usize> {
    let rests = std::iter::successors(Some(word), |rest| Some(rest & rest.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as usize)
}

/// The `k`th highest logit among some tokens, or -∞ if there are fewer. Contenders gather in a buffer. Each time that it
/// is cut back to `k`, the lowest of them becomes the bar, which ever fewer tokens pass.
pub fn kth_highest(row: &[f32], among: &[u32], k: usize) -> f32 {
    let (mut contenders, mut len, mut bar) = ([0.0; 2 * MAX_RANK + 32], 0, f32::NEG_INFINITY);
    let kth = |contenders: &mut [f32]| *contenders.select_nth_unstable_by(k - 1, |a, b| b.total_cmp(a)).1;
    for (logits, &among) in row.chunks(32).zip(among) {
        for token in bits(reaching(logits, among, bar)) {
            contenders[len] = logits[token];
            len += 1;
        }
        if len >= 2 * k {
            (bar, len) = (kth(&mut contenders[..len]).next_up(), k);
        }
    }
    if len < k { f32::NEG_INFINITY } else { kth(&mut contenders[..len]) }
}

/// Splits the tokens of `ranked` in two: those that are also in `listed` stay only there. All others leave `listed`.
pub fn move_to_listed(ranked: &mut [u32], listed: &mut [u32]) {
    for (ranked, listed) in ranked.iter_mut().zip(listed) {
        (*ranked, *listed) = (*ranked & !*listed, *ranked & *listed);
    }
}

impl<'a> Candidates<'a> {
    /// The tokens of a shortlist, and any that are all but level with the last of those that are ranked.
    pub fn shortlisted(buffer: &'a mut [Candidate], row: &[f32], shortlist: &Shortlist<'_>) -> Self {
        let (bar, mut len) = (lowered(kth_highest(row, shortlist.ranked, shortlist.count)), 0);
        for (word, (logits, (&ranked, &listed))) in
            row.chunks(32).zip(shortlist.ranked.iter().zip(shortlist.listed)).enumerate()
        {
            for bit in bits(reaching(logits, ranked, bar) | listed) {
                buffer[len] = Candidate::new((32 * word + bit) as u32, logits[bit]);
                len += 1;
            }
        }
        Self(&mut buffer[..len])
    }
}
