//! Recurrent states, and the layers that scan them entry by entry.
#![allow(clippy::redundant_closure, reason = "on wasm, intrinsics cannot be passed as functions")]

use super::elementwise::dot;
use crate::simd::*;
use crate::threads::{Partition, Pool, Tiles};
use crate::values::Values;
use bytemuck::{cast, cast_slice, cast_slice_mut};
use std::sync::{Mutex, PoisonError};
use weft_core::backend::{PassEntry, Transition};
use weft_core::error::Result;
use weft_core::heap::zeroed;
use weft_core::plan::{DeltaRule, SelectiveScan};

/// The recurrent states, `[state][state_size / 4]`. Each is allocated when it is first needed.
pub struct StateBuffers {
    states: Vec<Box<[v128]>>,
    len: usize,
}

/// Where to find what one layer's part of a state held before an entry.
#[derive(Clone, Copy)]
pub enum Before<'a> {
    Zeros,
    Elsewhere(&'a [v128]),
    InPlace,
}

impl Before<'_> {
    /// Fills `target` with the earlier contents from vector `first` on, so that the entry can change them there.
    pub fn carry_over(self, first: usize, target: &mut [v128]) {
        match self {
            Self::Zeros => target.fill(ZERO),
            Self::Elsewhere(source) => target.copy_from_slice(&source[first..][..target.len()]),
            Self::InPlace => {}
        }
    }
}

impl StateBuffers {
    pub fn new(size: usize, count: usize) -> Self {
        Self { states: Vec::with_capacity(count), len: size / 4 }
    }

    /// Allocates the first `count` states. If one fails it keeps none, so that the heap is not left full.
    pub fn commit(&mut self, count: usize) -> Result<()> {
        let more = (self.states.len()..count).map(|_| zeroed(self.len as u64, "a sequence's recurrent state"));
        self.states.extend(more.collect::<Result<Vec<_>>>()?);
        Ok(())
    }

    pub fn numbers(&mut self, state: u32) -> &mut [f32] {
        cast_slice_mut(&mut self.states[state as usize])
    }

    /// Returns one layer's part of the state that an entry continues, and of the one that it writes. The part is `len`
    /// vectors long, and starts at number `first`.
    pub fn transition(
        &mut self,
        Transition { from, to }: Transition,
        first: usize,
        len: usize,
    ) -> (Before<'_>, &mut [v128]) {
        let part = first / 4..first / 4 + len;
        match from {
            None => (Before::Zeros, &mut self.states[to as usize][part]),
            Some(from) if from == to => (Before::InPlace, &mut self.states[to as usize][part]),
            Some(from) => {
                let [from, to] = self.states.get_disjoint_mut([from as usize, to as usize]).expect("two states");
                (Before::Elsewhere(&from[part.clone()]), &mut to[part])
            }
        }
    }
}

/// Splits a pass into runs of entries that each continue the state of the one before, in place.
fn runs(entries: &[PassEntry]) -> impl Iterator<Item = &[PassEntry]> {
    entries.chunk_by(|a, b| b.state == Transition { from: Some(a.state.to), to: a.state.to })
}

/// One layer's causal convolution over one pass.
pub struct Convolution<'a> {
    /// `[taps][width / 4]`
    pub kernel: &'a [v128],
    pub bias: Option<&'a [v128]>,
    /// `[entry][width / 4]`
    pub inputs: &'a [v128],
    /// Where a state holds the inputs before an entry: `[taps - 1][width / 4]`, with the oldest first.
    pub state: usize,
}

impl Convolution<'_> {
    pub fn run(mut self, pool: &Pool, entries: &[PassEntry], states: &mut StateBuffers, mut out: &mut [v128]) {
        let width = self.inputs.len() / entries.len();
        for run in runs(entries) {
            let (before, older) = states.transition(run[0].state, self.state, self.kernel.len() - width);
            before.carry_over(0, older);
            let inputs = self.inputs.split_off(..run.len() * width).expect("a row for each entry");
            let out = out.split_off_mut(..inputs.len()).expect("a row for each entry");
            Tiles::new(pool, out, width, Partition::rows_of(4 * self.kernel.len())).run(pool, |mut tile, _| {
                for row in tile.rows() {
                    let (out, window) =
                        (tile.row(row), older.chunks_exact(width).chain(inputs.chunks_exact(width)).skip(row));
                    match self.bias {
                        Some(bias) => out.copy_from_slice(bias),
                        None => out.fill(ZERO),
                    }
                    for (inputs, taps) in window.zip(self.kernel.chunks_exact(width)) {
                        out.iter_mut()
                            .zip(inputs)
                            .zip(taps)
                            .for_each(|((sum, &x), &tap)| *sum = multiply_add(x, tap, *sum));
                    }
                }
            });
            let newest = &inputs[inputs.len().saturating_sub(older.len())..];
            let kept = older.len() - newest.len();
            older.copy_within(newest.len().., 0);
            older[kept..].copy_from_slice(newest);
        }
    }
}

/// Where a state holds a layer's matrices, one for each head, and how many vectors each has.
struct Matrices {
    state: usize,
    heads: usize,
    len: usize,
}

/// Changes one head's matrix by one entry. It takes the entry's row, the head, its matrix, and its part of the output.
type Update<'a> = &'a (dyn Fn(usize, usize, &mut [v128], &mut [v128]) + Sync);

impl Matrices {
    /// Threads share out the heads. Each head's matrix stays in the processor's cache while a run of entries changes
    /// it. `out` is `[entry][head][head_size / 4]`.
    fn scan(
        self,
        pool: &Pool,
        entries: &[PassEntry],
        states: &mut StateBuffers,
        mut out: &mut [v128],
        update: Update<'_>,
    ) {
        let (Self { state, heads, len }, mut first) = (self, 0);
        let columns = out.len() / entries.len() / heads;
        for run in runs(entries) {
            let (before, matrices) = states.transition(run[0].state, state, heads * len);
            let out = out.split_off_mut(..run.len() * heads * columns).expect("a row for each entry");
            let tiles = Tiles::new(pool, out, heads * columns, Partition::Grid { rows: run.len(), columns });
            // Tiles of a grid are claimed from the last to the first, so the matrices are too.
            let work = Mutex::new(matrices.chunks_exact_mut(len).rev().zip(std::iter::from_fn(|| tiles.claim())));
            let claim = || work.lock().unwrap_or_else(PoisonError::into_inner).next();
            pool.run(&|_| {
                while let Some((matrix, mut tile)) = claim() {
                    let head = tile.columns().start / columns;
                    before.carry_over(head * len, matrix);
                    tile.rows().for_each(|row| update(first + row, head, matrix, tile.row(row)));
                }
            });
            first += run.len();
        }
    }
}

fn softplus(x: f32) -> f32 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

/// One layer of Mamba 2 over one pass.
pub struct ScanLayer<'a> {
    pub scan: &'a SelectiveScan,
    pub values: &'a Values,
    pub step_bias: &'a [f32],
    pub rates: &'a [f32],
    pub skip: &'a [f32],
}

impl ScanLayer<'_> {
    pub fn run(&self, pool: &Pool, entries: &[PassEntry], states: &mut StateBuffers, out: &mut [v128]) {
        let SelectiveScan { state, heads, head_size, state_size, .. } = *self.scan;
        let matrices = Matrices { state, heads, len: head_size * state_size / 4 };
        matrices.scan(pool, entries, states, out, &|row, head, matrix, out| self.update(row, head, matrix, out));
    }

    fn update(&self, row: usize, head: usize, matrix: &mut [v128], out: &mut [v128]) {
        let SelectiveScan { input, steps, heads, state_size, .. } = *self.scan;
        let (inputs, shared) = self.values.row(input, row).split_at(heads * out.len());
        let (writes, reads) = cast_slice::<_, f32>(shared).split_at(state_size);
        let step = softplus(cast_slice::<_, f32>(self.values.row(steps, row))[head] + self.step_bias[head]);
        let [kept, step, skip] = [(self.rates[head] * step).exp(), step, self.skip[head]].map(|x| f32x4_splat(x));

        let octets = inputs[head * out.len()..].as_chunks::<2>().0.iter().zip(out.as_chunks_mut().0);
        for ((x, out), numbers) in octets.zip(matrix.as_chunks_mut::<2>().0.chunks_exact_mut(state_size)) {
            let (stepped, mut sums) = (x.map(|x| f32x4_mul(x, step)), x.map(|x| f32x4_mul(x, skip)));
            for ((numbers, &write), &read) in numbers.iter_mut().zip(writes).zip(reads) {
                unroll!(HALF in [0, 1] {
                    numbers[HALF] = multiply_add(stepped[HALF], f32x4_splat(write), f32x4_mul(numbers[HALF], kept));
                    sums[HALF] = multiply_add(numbers[HALF], f32x4_splat(read), sums[HALF]);
                });
            }
            *out = sums;
        }
    }
}

/// One layer of the gated delta rule over one pass.
pub struct DeltaLayer<'a> {
    pub rule: &'a DeltaRule,
    pub values: &'a Values,
    pub decay_bias: &'a [f32],
    pub rates: &'a [f32],
}

impl DeltaLayer<'_> {
    pub fn run(&self, pool: &Pool, entries: &[PassEntry], states: &mut StateBuffers, out: &mut [v128]) {
        let DeltaRule { state, value_heads: heads, head_size, .. } = *self.rule;
        let matrices = Matrices { state, heads, len: head_size * head_size / 4 };
        matrices.scan(pool, entries, states, out, &|row, head, matrix, out| self.update(row, head, matrix, out));
    }

    /// Applies one entry to one head's matrix, `[head_size][head_size / 4]`, and writes that head's output.
    fn update(&self, row: usize, head: usize, matrix: &mut [v128], out: &mut [v128]) {
        let DeltaRule { input, beta, decay, key_heads, head_size, epsilon, .. } = *self.rule;
        let part = |index: usize| &self.values.row(input, row)[index * out.len()..][..out.len()];
        let key_head = self.rule.key_head(head);
        let [query, key, value] = [key_head, key_heads + key_head, 2 * key_heads + head].map(part);
        let [beta, decay] = [beta, decay].map(|x| cast_slice::<_, f32>(self.values.row(x, row))[head]);

        // The query and the key are not normalised in place. Their lengths go into these factors.
        let [query_unit, key_unit] = [query, key].map(|x| (dot(x, x) + epsilon).sqrt().recip());
        let kept = (self.rates[head] * softplus(decay + self.decay_bias[head])).exp();
        let [kept, recall, write, overlap, gain] = [
            kept,
            -kept * key_unit,
            key_unit / (1.0 + (-beta).exp()),
            dot(query, key),
            query_unit / (head_size as f32).sqrt(),
        ]
        .map(|x| f32x4_splat(x));

        for ((rows, &value), out) in matrix.chunks_exact_mut(head_size).zip(value).zip(out) {
            let [by_key, by_query] = products(rows, key, query);
            let deltas = f32x4_mul(multiply_add(by_key, recall, value), write);
            // The query's product with the new rows follows from its product with the old ones.
            *out = f32x4_mul(multiply_add(deltas, overlap, f32x4_mul(by_query, kept)), gain);
            for (row, delta) in rows.chunks_exact_mut(key.len()).zip(cast::<_, [f32; 4]>(deltas)) {
                let delta = f32x4_splat(delta);
                row.iter_mut().zip(key).for_each(|(x, &key)| *x = multiply_add(key, delta, f32x4_mul(*x, kept)));
            }
        }
    }
}

/// The dot products of four rows with each of two vectors.
#[inline(always)]
fn products(rows: &[v128], key: &[v128], query: &[v128]) -> [v128; 2] {
    let len = key.len();
    let (rows, query): ([_; 4], _) = (std::array::from_fn(|row| &rows[row * len..][..len]), &query[..len]);
    let mut sums = [[ZERO; 4]; 2];
    for i in 0..len {
        unroll!(ROW in [0, 1, 2, 3] {
            sums[0][ROW] = multiply_add(rows[ROW][i], key[i], sums[0][ROW]);
            sums[1][ROW] = multiply_add(rows[ROW][i], query[i], sums[1][ROW]);
        });
    }
    let pairwise = |a, b| f32x4_add(i32x4_shuffle::<0, 2, 4, 6>(a, b), i32x4_shuffle::<1, 3, 5, 7>(a, b));
    sums.map(|[a, b, c, d]| pairwise(pairwise(a, b), pairwise(c, d)))
}
