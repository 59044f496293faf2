//! Attention of one bundle of queries to one segment of keys.
//!
//! Each query's arithmetic is the same whichever queries stand beside it: keys that it may not see get weight 0, which adds
//! nothing. Scores are in units of ln 2, so that a weight is a power of two.

use super::in_place::{Cells, Runs, side_by_side};
use super::multiplier::{BUNDLE, Factors, Multiplier, TERMS, multiply, unit};
use super::partial::{Partial, Softmax};
use crate::kv_pages::Eight;
use crate::simd::*;
use bytemuck::{Zeroable, cast, cast_mut, cast_slice, cast_slice_mut};
use std::ops::Range;
use weft_core::backend::{KvType, Pass};
use weft_core::error::Result;
use weft_core::heap::zeroed;

/// A sequence's keys are taken this many at a time, counted from its first.
pub const SEGMENT: usize = TERMS;
const _: () = assert!(SEGMENT <= Pass::SWA_MARGIN);

/// A number for each key of a segment.
type PerKey = [[v128; 2]; SEGMENT / 8];

/// Changes the scores of one of a bundle's queries before the softmax.
type Adjust<'a> = &'a dyn Fn(usize, &mut [v128]);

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

/// Adds the sums of one block of dimensions to four keys' scores. The first block starts them.
#[inline(always)]
fn add_block(scores: &mut v128, block: usize, sums: v128, key_scales: v128, query_unit: f32) {
    let scale = f32x4_mul(key_scales, f32x4_splat(query_unit));
    *scores = if block == 0 { f32x4_mul(sums, scale) } else { multiply_add(sums, scale, *scores) };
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
    /// What [`Runs::score`] writes.
    lanes: [[v128; BUNDLE]; SEGMENT],
}

impl Segment {
    pub fn new(head_size: usize) -> Result<Self> {
        let floats = || zeroed((SEGMENT * head_size / 4) as u64, "attention");
        let (key_scales, value_scales, scores, weights, lanes) = Zeroable::zeroed();
        Ok(Self { keys: floats()?, values: floats()?, key_scales, value_scales, chunks: 0, scores, weights, lanes })
    }

    /// Rearranges the cells. The last is repeated up to a multiple of 8.
    pub fn load<M: Multiplier>(&mut self, cells: &Cells<'_>) {
        match cells.pages.kv_type {
            KvType::F16 => self.load_as::<M, v128>(cells),
            KvType::Q8 => self.load_as::<M, u64>(cells),
        }
    }

    #[inline(never)]
    fn load_as<M: Multiplier, E: Eight>(&mut self, cells: &Cells<'_>) {
        let chunks = cells.keys.size() / 8;
        let key_columns: &mut [[[M::Pairs; 2]; 4]] = cast_slice_mut(&mut self.keys);
        let value_columns: &mut [[[[M::Pairs; 2]; 2]; SEGMENT / 4]] = cast_slice_mut(&mut self.values);
        for four in 0..2 * cells.numbers.len().min(SEGMENT).div_ceil(8) {
            let number = |key: usize| cells.numbers[(4 * four + key).min(cells.numbers.len() - 1)];
            let numbers = [number(0), number(1), number(2), number(3)];
            let (keys, key_scales) = cells.pages.get_four::<E>(cells.keys, numbers);
            let (values, value_scales) = cells.pages.get_four::<E>(cells.values, numbers);
            (self.key_scales[four / 2][four % 2], self.value_scales[four / 2][four % 2]) = (key_scales, value_scales);
            let outs = key_columns[four / 2 * chunks..].iter_mut().zip(&mut *value_columns);
            for ((key_steps, value_steps), (keys, [a, b, c, d])) in
                outs.zip(side_by_side(keys).zip(side_by_side(values)))
            {
                let transposed = transpose(keys);
                unroll!(STEP in [0, 1, 2, 3] { key_steps[STEP][four % 2] = M::pairs(transposed[STEP]); });
                let ([ab, ba], [cd, dc]) = (join_halves(a, b), join_halves(c, d));
                value_steps[four] = [[M::pairs(ab), M::pairs(ba)], [M::pairs(cd), M::pairs(dc)]];
            }
        }
        self.chunks = chunks;
    }

    /// Attends with one bundle, to cells `in_place` or else to those that were loaded. `visible` says which of them each of
    /// its queries sees.
    pub fn attend<M: Multiplier>(
        &mut self,
        in_place: Option<&Runs<'_>>,
        queries: &[QueryBlock],
        visible: &[Range<usize>],
        adjust: Option<Adjust<'_>>,
        out: Partial<'_>,
    ) {
        let attend = match visible.len() {
            1 => Self::attend_with::<M, 1>,
            2 => Self::attend_with::<M, 2>,
            3 => Self::attend_with::<M, 3>,
            _ => Self::attend_with::<M, 4>,
        };
        attend(self, in_place.filter(|_| M::IS_EXACT), queries, visible, adjust, out);
    }

    fn attend_with<M: Multiplier, const N: usize>(
        &mut self,
        in_place: Option<&Runs<'_>>,
        queries: &[QueryBlock],
        visible: &[Range<usize>],
        adjust: Option<Adjust<'_>>,
        out: Partial<'_>,
    ) {
        let eighths = visible.iter().fold(0, |end, keys| keys.end.max(end)).div_ceil(8).min(SEGMENT / 8);
        match in_place {
            Some(runs) => self.score_in_place::<N>(runs, queries, eighths),
            None => self.score::<M, N>(queries, eighths),
        }
        if let Some(adjust) = adjust {
            (0..N).for_each(|query| adjust(query, self.scores[query][..eighths].as_flattened_mut()));
        }
        *out.softmax = self.softmax::<M>(visible, eighths);
        match in_place {
            Some(runs) => runs.weigh::<N>(&self.weights, 8 * eighths, out.sums),
            None => self.weigh::<M, N>(eighths, out.sums),
        }
    }

    /// `scores[query][key] = queries[query] · keys[key]`, for so many times eight keys.
    #[inline(never)]
    fn score<M: Multiplier, const N: usize>(&mut self, queries: &[QueryBlock], eighths: usize) {
        let keys = cast_slice::<_, [M::Pairs; 2]>(&self.keys).chunks_exact(4 * self.chunks);
        for (eighth, keys) in keys.take(eighths.min(SEGMENT / 8)).enumerate() {
            for (block, (keys, queries)) in keys.chunks(TERMS / 2).zip(queries).enumerate() {
                for (query, sums) in multiply::<M, N>(&queries.factors, keys).into_iter().enumerate() {
                    unroll!(HALF in [0, 1] {
                        let score = &mut self.scores[query][eighth][HALF];
                        add_block(score, block, sums[HALF], self.key_scales[eighth][HALF], queries.units[query]);
                    });
                }
            }
        }
    }

    fn score_in_place<const N: usize>(&mut self, runs: &Runs<'_>, queries: &[QueryBlock], eighths: usize) {
        runs.read_scales([cast_mut(&mut self.key_scales), cast_mut(&mut self.value_scales)]);
        for (block, queries) in queries.iter().enumerate() {
            runs.score::<N>(&queries.factors, block, &mut self.lanes);
            for (four, [a, b, c, d]) in self.lanes.as_chunks().0.iter().enumerate().take(2 * eighths) {
                for query in 0..N {
                    let [a, b, c, d] = transpose([a[query], b[query], c[query], d[query]]);
                    let sums = f32x4_convert_i32x4(i32x4_add(i32x4_add(a, b), i32x4_add(c, d)));
                    let scores = &mut self.scores[query][four / 2][four % 2];
                    add_block(scores, block, sums, self.key_scales[four / 2][four % 2], queries.units[query]);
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
    #[inline(never)]
    fn weigh<M: Multiplier, const N: usize>(&self, eighths: usize, sums: &mut [[v128; 2]]) {
        let values: &[[[M::Pairs; 2]; SEGMENT / 2]] = cast_slice(&self.values);
        for (values, sums) in values[..self.chunks].iter().zip(sums.as_chunks_mut().0) {
            *sums = multiply::<M, N>(&self.weights, &values[..4 * eighths]);
        }
    }
}
