//! Mat-mul of F32, F16 and BF16 weights. A panel holds, column by column, the weights of its 16 rows.

use super::{Input, Kernels, PANEL, QUADS, Totals};
use crate::backend::cpu::simd::*;
use bytemuck::Pod;
use std::ops::Range;

/// Columns that are widened at a time, for all tokens to use from the first-level cache.
const WIDENED_COLUMNS: usize = 128;

pub trait Float {
    type Bits: Pod;
    /// One column of a panel.
    fn widen(halves: F16Reader, column: &[u8]) -> [v128; QUADS];
}

pub struct F32;
pub struct F16;
pub struct BF16;

impl Float for F32 {
    type Bits = u32;

    #[inline(always)]
    fn widen(_: F16Reader, column: &[u8]) -> [v128; QUADS] {
        [load(column, 0), load(column, 16), load(column, 32), load(column, 48)]
    }
}

impl Float for F16 {
    type Bits = u16;

    #[inline(always)]
    fn widen(halves: F16Reader, column: &[u8]) -> [v128; QUADS] {
        bytemuck::cast([halves.widen(load(column, 0)), halves.widen(load(column, 16))])
    }
}

impl Float for BF16 {
    type Bits = u16;

    #[inline(always)]
    fn widen(_: F16Reader, column: &[u8]) -> [v128; QUADS] {
        bytemuck::cast([widen_bf16(load(column, 0)), widen_bf16(load(column, 16))])
    }
}

pub fn kernels<F: Float>() -> Kernels {
    Kernels {
        panel_bytes: |columns| columns * column_bytes::<F>(),
        pack: pack::<F>,
        read_row: read_row::<F>,
        prepare: |_, _, _, _| {},
        multiply_one: multiply_one::<F>,
        multiply_many: multiply_many::<F>,
    }
}

const fn column_bytes<F: Float>() -> usize {
    PANEL * size_of::<F::Bits>()
}

/// Transposes squares of as many rows as a vector has weights.
fn pack<F: Float>(rows: &[&[u8]; PANEL], panel: &mut [u8]) {
    let side = 16 / size_of::<F::Bits>();
    let zip = |a, b| match side {
        4 => [i32x4_shuffle::<0, 4, 1, 5>(a, b), i32x4_shuffle::<2, 6, 3, 7>(a, b)],
        _ => [i16x8_shuffle::<0, 8, 1, 9, 2, 10, 3, 11>(a, b), i16x8_shuffle::<4, 12, 5, 13, 6, 14, 7, 15>(a, b)],
    };
    for (across, columns) in panel.chunks_exact_mut(side * column_bytes::<F>()).enumerate() {
        for (down, rows) in rows.chunks_exact(side).enumerate() {
            let mut square: [v128; 8] = std::array::from_fn(|row| load(rows[row % side], 16 * across));
            for _ in 0..side.ilog2() {
                square = std::array::from_fn(|row| zip(square[row / 2], square[row / 2 + side / 2])[row % 2]);
            }
            for (column, vector) in columns.chunks_exact_mut(column_bytes::<F>()).zip(square) {
                store(column, 16 * down, vector);
            }
        }
    }
}

fn read_row<F: Float>(panel: &[u8], row: usize, out: &mut [f32]) {
    let halves = F16Reader::new();
    for (column, out) in panel.chunks_exact(column_bytes::<F>()).zip(out) {
        *out = bytemuck::cast::<_, [f32; PANEL]>(F::widen(halves, column))[row];
    }
}

fn multiply_one<F: Float>(panel: &[u8], input: &Input<'_>) -> [v128; QUADS] {
    let (halves, mut totals) = (F16Reader::new(), [ZERO; QUADS]);
    let activations: &[[f32; 2]] = bytemuck::cast_slice(input.floats);
    for (columns, activations) in panel.chunks_exact(2 * column_bytes::<F>()).zip(activations) {
        for (column, &activation) in columns.chunks_exact(column_bytes::<F>()).zip(activations) {
            for (total, weights) in totals.iter_mut().zip(F::widen(halves, column)) {
                *total = multiply_add(weights, f32x4_splat(activation), *total);
            }
        }
    }
    totals
}

fn multiply_many<F: Float>(panel: &[u8], input: &Input<'_>, tokens: Range<usize>, totals: &mut Totals) {
    let halves = F16Reader::new();
    let activations: &[f32] = bytemuck::cast_slice(input.floats);
    let width = activations.len() / input.tokens;
    let mut widened = [[ZERO; QUADS]; WIDENED_COLUMNS];
    for (part, columns) in panel.chunks(WIDENED_COLUMNS * column_bytes::<F>()).enumerate() {
        let widened = &mut widened[..columns.len() / column_bytes::<F>()];
        for (out, column) in widened.iter_mut().zip(columns.chunks_exact(column_bytes::<F>())) {
            *out = F::widen(halves, column);
        }
        let row = |token: usize| &activations[(tokens.start + token) * width + part * WIDENED_COLUMNS..];
        for first in (0..tokens.len()).step_by(2) {
            // A last token without a partner is simply computed twice.
            let pair = [first, (first + 1).min(tokens.len() - 1)];
            let sums = pair.map(|token| std::array::from_fn(|quad| totals[quad][token]));
            for (token, sums) in pair.into_iter().zip(accumulate(widened, pair.map(row), sums)) {
                (0..QUADS).for_each(|quad| totals[quad][token] = sums[quad]);
            }
        }
    }
}

#[inline(always)]
fn accumulate(weights: &[[v128; QUADS]], rows: [&[f32]; 2], mut sums: [[v128; QUADS]; 2]) -> [[v128; QUADS]; 2] {
    for ((weights, &first), &second) in weights.iter().zip(rows[0]).zip(rows[1]) {
        for (sums, activation) in sums.iter_mut().zip([first, second]) {
            for (sum, &weights) in sums.iter_mut().zip(weights) {
                *sum = multiply_add(weights, f32x4_splat(activation), *sum);
            }
        }
    }
    sums
}
