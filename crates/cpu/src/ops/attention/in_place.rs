//! The two products of attention, on keys and values where they lie in the KV cache.
//!
//! For a few queries, as in generation, that is quicker than rearranging them first. Sums of integers do not depend on
//! their order, so the bits are those of [`Integers`].

use super::multiplier::{BUNDLE, Factors, Integers, Multiplier, TERMS};
use crate::kv_pages::{Eight, HeadPlace, KvPages};
use crate::simd::*;
use bytemuck::{bytes_of, cast, pod_read_unaligned};
use weft_core::backend::KvType;

/// One head's keys and values in one segment.
#[derive(Clone, Copy)]
pub struct Cells<'a> {
    pub pages: &'a KvPages,
    pub keys: HeadPlace,
    pub values: HeadPlace,
    pub numbers: &'a [u32],
}

/// The cells of a segment, as a few runs of neighbours. Each has the index of its first key, the number of its first cell,
/// and its length.
pub struct Runs<'a> {
    cells: Cells<'a>,
    runs: [(usize, u32, usize); Runs::MOST],
}

impl<'a> Runs<'a> {
    const MOST: usize = 6;

    /// `None` if the cells are too scattered, as those of sequences that grow side by side are.
    pub fn of(cells: Cells<'a>) -> Option<Self> {
        let (mut runs, mut first) = ([(0, cells.numbers[0], 0); Runs::MOST], 0);
        for run in &mut runs {
            if let Some(&cell) = cells.numbers.get(first) {
                *run = (first, cell, KvPages::neighbours(&cells.numbers[first..]));
                first += run.2;
            }
        }
        (first == cells.numbers.len()).then_some(Self { cells, runs })
    }

    /// For each run, the index of its first key, its integers and its scales.
    #[inline(always)]
    fn each<E: Eight>(&self, head: HeadPlace) -> impl Iterator<Item = (usize, (&'a [E], &'a [f32]))> {
        let runs = self.runs.iter().take_while(|run| run.2 > 0);
        runs.map(move |&(first, cell, len)| (first, self.cells.pages.get(head, cell, len)))
    }

    /// The scales of the keys and of the values, and zeros after them.
    pub fn read_scales(&self, outs: [&mut [f32; TERMS]; 2]) {
        for (head, out) in [self.cells.keys, self.cells.values].into_iter().zip(outs) {
            self.each::<u64>(head)
                .for_each(|(first, (_, scales))| out[first..].iter_mut().zip(scales).for_each(|(out, &x)| *out = x));
            out[self.cells.numbers.len()..].fill(0.0);
        }
    }

    /// Multiplies `N` queries by one block of the keys' dimensions. The lanes of `out[key][query]` add up to the product.
    #[inline(always)]
    pub fn score<const N: usize>(&self, factors: &[Factors; BUNDLE], block: usize, out: &mut [[v128; BUNDLE]; TERMS]) {
        match self.cells.pages.kv_type {
            KvType::F16 => self.score_as::<v128, N>(factors, block, out),
            KvType::Q8 => self.score_as::<u64, N>(factors, block, out),
        }
    }

    #[inline(never)]
    fn score_as<E: Eight, const N: usize>(
        &self,
        factors: &[Factors; BUNDLE],
        block: usize,
        out: &mut [[v128; BUNDLE]; TERMS],
    ) {
        let (len, start) = (self.cells.keys.size() / 8, block * TERMS / 8);
        for (first, (integers, _)) in self.each::<E>(self.cells.keys) {
            for (key, out) in integers.chunks_exact(len).zip(&mut out[first..]) {
                let sum = |key: &[E], factors: &Factors| {
                    key.iter().zip(factors).fold(ZERO, |sum, (&key, &factors)| Integers::add(sum, key.widen(), factors))
                };
                // The loop over a whole block is unrolled.
                match key[start..].first_chunk::<{ TERMS / 8 }>() {
                    Some(&key) => (0..N).for_each(|query| out[query] = sum(&key, &factors[query])),
                    None => (0..N).for_each(|query| out[query] = sum(&key[start..], &factors[query])),
                }
            }
        }
    }

    /// `sums[dimension / 8][query] = Σ weights[query][key] · values[key]`, for the first so many keys.
    #[inline(always)]
    pub fn weigh<const N: usize>(&self, weights: &[Factors; BUNDLE], keys: usize, sums: &mut [[v128; 2]]) {
        match self.cells.pages.kv_type {
            KvType::F16 => self.weigh_as::<v128, N>(weights, keys, sums),
            KvType::Q8 => self.weigh_as::<u64, N>(weights, keys, sums),
        }
    }

    #[inline(never)]
    fn weigh_as<E: Eight, const N: usize>(&self, weights: &[Factors; BUNDLE], keys: usize, sums: &mut [[v128; 2]]) {
        let len = self.cells.values.size() / 8;
        sums.fill(hoisted([ZERO; 2]));
        for (first, (integers, _)) in self.each::<E>(self.cells.values) {
            for (key, rows) in (first..keys).step_by(4).zip(integers.chunks(4 * len)) {
                // Where a run ends, its last row stands in for the missing ones, with a weight of 0.
                let row = |index: usize| &rows[(index * len).min(rows.len() - len)..][..len];
                let present = u64::MAX >> (64 - 16 * (rows.len() / len).min(keys - key));
                let mut factors = [[ZERO; 2]; N];
                for (factors, weights) in factors.iter_mut().zip(weights) {
                    let [first, second] = cast(present & pod_read_unaligned::<u64>(&bytes_of(weights)[2 * key..][..8]));
                    *factors = [u32x4_splat(first), u32x4_splat(second)];
                }
                for (sums, [a, b, c, d]) in
                    sums.as_chunks_mut::<N>().0.iter_mut().zip(side_by_side([row(0), row(1), row(2), row(3)]))
                {
                    let (ab, cd) = (join_halves(a, b), join_halves(c, d));
                    for (sums, [first, second]) in sums.iter_mut().zip(factors) {
                        unroll!(HALF in [0, 1] {
                            sums[HALF] = Integers::add(Integers::add(sums[HALF], ab[HALF], first), cd[HALF], second);
                        });
                    }
                }
            }
        }
        sums.iter_mut().for_each(|[low, high]| (*low, *high) = (Integers::floats(*low), Integers::floats(*high)));
    }
}

/// Walks four rows together.
#[inline(always)]
pub fn side_by_side<E: Eight>([a, b, c, d]: [&[E]; 4]) -> impl Iterator<Item = [v128; 4]> {
    a.iter().zip(b).zip(c).zip(d).map(|(((&a, &b), &c), &d)| [a.widen(), b.widen(), c.widen(), d.widen()])
}
