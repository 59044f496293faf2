//! Attention of one bundle of queries to one segment of keys.
//!
//! Each query's arithmetic is the same whichever queries stand beside it: keys that it may not see get weight 0, which adds
//! nothing. Scores are in units of ln 2, so that a weight is a power of two.

use super::multiplier::{BUNDLE, Factors, Multiplier, TERMS, multiply, unit};
use super::partial::{Partial, Softmax};
use crate::kv_pages::{HeadPlace, KvPages};
use crate::simd::*;
use bytemuck::{Zeroable, cast, cast_mut, cast_slice, cast_slice_mut};
use std::ops::Range;
use weft_core::error::Result;
use weft_core::heap::zeroed;

/// A sequence's keys are taken this many at a time, counted from its first.
pub const SEGMENT: usize = TERMS;

/// A number for each key of a segment.
type PerKey = [[v128; 2]; SEGMENT / 8];

/// Up to 64 dimensions of a bundle's queries.
#[derive(Clone, Copy, Zeroable)]
pub struct QueryBlock {
    factors: [Factors; BUNDLE],
    /// Each query's unit, times the scale of the scores.
    units: [f32; BUNDLE],
}

/// Makes the blocks of one bundle. Each query is `[head_size / 8]`.
pub fn prepare_queries<M: Multiplier>(queries: [&[[v128; 2]]; BUNDLE], scale: f32, out: &mut [QueryBlock]) {
    for (first, out) in (0..queries[0].len()).step_by(TERMS / 8).zip(out) {
        let block = |query: usize| queries[query][first..].iter().take(TERMS / 8);
        let (mut sums, mut largest) = ([ZERO; BUNDLE], [ZERO; BUNDLE]);
        for query in 0..BUNDLE {
            for &[low, high] in block(query) {
                let (low, high) = (f32x4_abs(low), f32x4_abs(high));
                sums[query] = f32x4_add(sums[query], f32x4_add(low, high));
                largest[query] = f32x4_pmax(largest[query], f32x4_pmax(low, high));
            }
        }
        let units = unit(sums_of_lanes(sums), maxima_of_lanes(largest));
        out.units = cast(f32x4_mul(units, f32x4_splat(scale * std::f32::consts::LOG2_E)));
        for (query, inverse) in cast::<_, [f32; 4]>(f32x4_div(f32x4_splat(1.0), units)).into_iter().enumerate() {
            set_factors::<M>(&mut out.factors[query], block(query), inverse);
        }
    }
}

#[inline(always)]
fn set_factors<'a, M: Multiplier>(out: &mut Factors, floats: impl Iterator<Item = &'a [v128; 2]>, inverse: f32) {
    let inverse = f32x4_splat(inverse);
    for (eighth, &[low, high]) in floats.take(TERMS / 8).enumerate() {
        M::set_factors(out, eighth, [f32x4_mul(low, inverse), f32x4_mul(high, inverse)]);
    }
}

/// Notes where the rows of a run of cells lie, from key `first` on, and starts to fetch them.
#[inline(always)]
fn find_rows<'a>(run: (&'a [v128], &[f32]), first: usize, rows: &mut [&'a [v128]], scales: &mut PerKey) {
    let (integers, own_scales) = run;
    prefetch(cast_slice(integers));
    let outs = rows[first..].iter_mut().zip(&mut cast_mut::<_, [f32; SEGMENT]>(scales)[first..]);
    for ((row, scale), own) in outs.zip(integers.chunks_exact(integers.len() / own_scales.len()).zip(own_scales)) {
        (*row, *scale) = (own.0, *own.1);
    }
}

/// One head's keys and values in one segment, rearranged for [`multiply`], and room for a bundle's scores.
pub struct Segment {
    /// `[key / 8][dimension / 2][2]` of [`Multiplier::Pairs`].
    keys: Box<[v128]>,
    /// `[dimension / 8][key / 2][2]` of them.
    values: Box<[v128]>,
    key_scales: PerKey,
    value_scales: PerKey,
    /// `head_size / 8`
    chunks: usize,
    /// `[query]`: first the scores, and then the weights that are made of them.
    scores: [PerKey; BUNDLE],
    weights: [Factors; BUNDLE],
}

impl Segment {
    pub fn new(head_size: usize) -> Result<Self> {
        let floats = || zeroed((SEGMENT * head_size / 4) as u64, "attention");
        let (key_scales, value_scales, scores, weights) = Zeroable::zeroed();
        Ok(Self { keys: floats()?, values: floats()?, key_scales, value_scales, chunks: 0, scores, weights })
    }

    /// Takes the first 64 of `cells`. If there are fewer, the last is repeated up to a multiple of 8.
    pub fn load<M: Multiplier>(&mut self, pages: &KvPages, [keys, values]: [HeadPlace; 2], cells: &[u32]) {
        let (chunks, cells) = (keys.size() / 8, &cells[..cells.len().min(SEGMENT)]);
        let [mut key_rows, mut value_rows] = [[&[][..]; SEGMENT]; 2];
        let (mut first, fours) = (0, 2 * cells.len().div_ceil(8));
        for run in KvPages::runs(cells) {
            find_rows(pages.get(keys, run), first, &mut key_rows, &mut self.key_scales);
            find_rows(pages.get(values, run), first, &mut value_rows, &mut self.value_scales);
            first += run.len();
        }
        for (rows, scales) in [(&mut key_rows, &mut self.key_scales), (&mut value_rows, &mut self.value_scales)] {
            let scales = cast_mut::<_, [f32; SEGMENT]>(scales);
            (first..4 * fours).for_each(|key| (rows[key], scales[key]) = (rows[first - 1], scales[first - 1]));
        }

        let columns: &mut [[[M::Pairs; 2]; 4]] = cast_slice_mut(&mut self.keys);
        for (four, &[a, b, c, d]) in key_rows.as_chunks().0[..fours].iter().enumerate() {
            let rows = a.iter().zip(b).zip(c).zip(d);
            for (steps, (((&a, &b), &c), &d)) in columns[four / 2 * chunks..].iter_mut().zip(rows) {
                let transposed = transpose([a, b, c, d]);
                unroll!(STEP in [0, 1, 2, 3] { steps[STEP][four % 2] = M::pairs(transposed[STEP]); });
            }
        }
        let columns: &mut [[[[M::Pairs; 2]; 2]; SEGMENT / 4]] = cast_slice_mut(&mut self.values);
        for (four, &[a, b, c, d]) in value_rows.as_chunks().0[..fours].iter().enumerate() {
            for (steps, (((&a, &b), &c), &d)) in columns.iter_mut().zip(a.iter().zip(b).zip(c).zip(d)) {
                let ([ab, ba], [cd, dc]) = (join_halves(a, b), join_halves(c, d));
                steps[four] = [[M::pairs(ab), M::pairs(ba)], [M::pairs(cd), M::pairs(dc)]];
            }
        }
        self.chunks = chunks;
    }

    /// Attends with one bundle. `visible` says which of the segment's keys each of its queries sees.
    pub fn attend<M: Multiplier>(&mut self, queries: &[QueryBlock], visible: &[Range<usize>], out: Partial<'_>) {
        let eighths = visible.iter().fold(0, |end, keys| keys.end.max(end)).div_ceil(8);
        let (score, weigh): (fn(&mut Self, &[QueryBlock], usize), fn(&Self, usize, &mut [[v128; 2]])) =
            match visible.len() {
                1 => (Self::score::<M, 1>, Self::weigh::<M, 1>),
                2 => (Self::score::<M, 2>, Self::weigh::<M, 2>),
                3 => (Self::score::<M, 3>, Self::weigh::<M, 3>),
                _ => (Self::score::<M, 4>, Self::weigh::<M, 4>),
            };
        score(self, queries, eighths);
        *out.softmax = self.softmax::<M>(visible, eighths);
        weigh(self, eighths, out.sums);
    }

    /// `scores[query][key] = queries[query] · keys[key]`, for so many times eight keys.
    fn score<M: Multiplier, const N: usize>(&mut self, queries: &[QueryBlock], eighths: usize) {
        let keys = cast_slice::<_, [M::Pairs; 2]>(&self.keys).chunks_exact(4 * self.chunks);
        for (eighth, keys) in keys.take(eighths.min(SEGMENT / 8)).enumerate() {
            for (block, (keys, queries)) in keys.chunks(TERMS / 2).zip(queries).enumerate() {
                for (query, sums) in multiply::<M, N>(&queries.factors, keys).into_iter().enumerate() {
                    unroll!(HALF in [0, 1] {
                        let scale = f32x4_mul(self.key_scales[eighth][HALF], f32x4_splat(queries.units[query]));
                        let score = &mut self.scores[query][eighth][HALF];
                        *score = if block == 0 { f32x4_mul(sums[HALF], scale) } else { multiply_add(sums[HALF], scale, *score) };
                    });
                }
            }
        }
    }

    /// Turns scores into weights, with the values' scales in them.
    #[inline(never)]
    fn softmax<M: Multiplier>(&mut self, visible: &[Range<usize>], eighths: usize) -> Softmax {
        let mut highest = [f32x4_splat(Softmax::LOWEST); BUNDLE];
        for ((scores, visible), highest) in self.scores.iter_mut().zip(visible).zip(&mut highest) {
            if visible.len() < SEGMENT {
                let scores = &mut cast_mut::<_, [f32; SEGMENT]>(scores)[..8 * eighths];
                scores[..visible.start].fill(f32::NEG_INFINITY);
                scores[visible.end..].fill(f32::NEG_INFINITY);
            }
            *highest = scores[..eighths].iter().fold(*highest, |most, &[a, b]| f32x4_pmax(most, f32x4_pmax(a, b)));
        }
        let (highest, exp2) = (maxima_of_lanes(highest), Exp2::new());

        let [mut totals, mut sums, mut largest] = [[ZERO; BUNDLE]; 3];
        for (query, highest) in cast::<_, [f32; BUNDLE]>(highest).into_iter().enumerate().take(visible.len()) {
            let ([mut total, mut sum, mut most], highest) = ([ZERO; 3], f32x4_splat(highest));
            for (scores, scales) in self.scores[query][..eighths].iter_mut().zip(&self.value_scales) {
                let weights = [exp2.of(f32x4_sub(scores[0], highest)), exp2.of(f32x4_sub(scores[1], highest))];
                *scores = [f32x4_mul(weights[0], scales[0]), f32x4_mul(weights[1], scales[1])];
                total = f32x4_add(total, f32x4_add(weights[0], weights[1]));
                sum = f32x4_add(sum, f32x4_add(scores[0], scores[1]));
                most = f32x4_pmax(most, f32x4_pmax(scores[0], scores[1]));
            }
            (totals[query], sums[query], largest[query]) = (total, sum, most);
        }

        let unit = unit(sums_of_lanes(sums), maxima_of_lanes(largest));
        let inverses = cast::<_, [f32; BUNDLE]>(f32x4_div(f32x4_splat(1.0), unit));
        for ((out, weights), inverse) in self.weights.iter_mut().zip(&self.scores).zip(inverses).take(visible.len()) {
            set_factors::<M>(out, weights[..eighths].iter(), inverse);
        }
        Softmax { highest, total: sums_of_lanes(totals), unit }
    }

    /// `sums[dimension / 8][query] = Σ weights[query][key] · values[key]`
    fn weigh<M: Multiplier, const N: usize>(&self, eighths: usize, sums: &mut [[v128; 2]]) {
        let values: &[[[M::Pairs; 2]; SEGMENT / 2]] = cast_slice(&self.values);
        for (values, sums) in values[..self.chunks].iter().zip(sums.as_chunks_mut().0) {
            *sums = multiply::<M, N>(&self.weights, &values[..4 * eighths]);
        }
    }
}
