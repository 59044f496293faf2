//! Mat-mul of F32, F16 and BF16 weights. A quad is `[column][row]`, so each column widens to one vector.

use super::panel::{Accumulators, MatrixKernels, Panel, PanelSums, QUADS, Run, side_by_side};
use crate::simd::*;

/// So many columns are widened to f32 at a time. All tokens then read them from the first-level cache.
const WIDENED_COLUMNS: usize = 128;

/// One of the float types.
pub trait Float {
    /// The size of one weight.
    const BYTES: usize;
    const COLUMN_PAIR_BYTES: usize = 8 * Self::BYTES;
    /// Reads two columns of a quad as f32.
    fn widen(halves: F16Reader, columns: &[u8]) -> [v128; 2];
}

macro_rules! floats {
    ($($name:ident: $bytes:literal, |$halves:pat_param, $columns:ident| $widen:expr;)+) => {$(
        pub struct $name;

        impl Float for $name {
            const BYTES: usize = $bytes;

            #[inline(always)]
            fn widen($halves: F16Reader, $columns: &[u8]) -> [v128; 2] {
                $widen
            }
        }
    )+};
}

floats! {
    F32: 4, |_, columns| [load(columns, 0), load(columns, 16)];
    F16: 2, |halves, columns| halves.widen(load(columns, 0));
    BF16: 2, |_, columns| widen_bf16(load(columns, 0));
}

pub fn kernels<F: Float>() -> MatrixKernels {
    MatrixKernels {
        table: [0; 16],
        quad_bytes: |columns| [4 * columns * F::BYTES, 0],
        pack: pack::<F>,
        read_row: read_row::<F>,
        prepare: |_, input, _, _| input,
        multiply_one: multiply_one::<F>,
        multiply_many: multiply_many::<F>,
    }
}

/// Transposes four rows into `[column][row]`.
fn pack<F: Float>(rows: [&[u8]; 4], [quad, _]: [&mut [u8]; 2]) {
    let zip = |a, b| match F::BYTES {
        4 => [i32x4_shuffle::<0, 4, 1, 5>(a, b), i32x4_shuffle::<2, 6, 3, 7>(a, b)],
        _ => [i16x8_shuffle::<0, 8, 1, 9, 2, 10, 3, 11>(a, b), i16x8_shuffle::<4, 12, 5, 13, 6, 14, 7, 15>(a, b)],
    };
    for (out, [a, b, c, d]) in quad.as_chunks_mut::<64>().0.iter_mut().zip(side_by_side(rows, 16)) {
        let (ac, bd) = (zip(load(a, 0), load(c, 0)), zip(load(b, 0), load(d, 0)));
        *out = bytemuck::cast([zip(ac[0], bd[0]), zip(ac[1], bd[1])]);
    }
}

fn read_row<F: Float>(panel: &Panel<'_>, row: usize, out: &mut [v128]) {
    let (halves, quad, out) = (F16Reader::new(), panel.quads[row / 4], bytemuck::cast_slice_mut::<_, f32>(out));
    for (columns, out) in quad.chunks_exact(F::COLUMN_PAIR_BYTES).zip(out.as_chunks_mut().0) {
        *out = F::widen(halves, columns).map(|column| bytemuck::cast::<_, [f32; 4]>(column)[row % 4]);
    }
}

fn multiply_one<F: Float>(panels: &Panel<'_>, input: &[v128], out: &mut [PanelSums]) {
    let (halves, activations): (_, &[[f32; 2]]) = (F16Reader::new(), bytemuck::cast_slice(input));
    for (out, panel) in out.iter_mut().zip(side_by_side(panels.quads, activations.len() * F::COLUMN_PAIR_BYTES)) {
        let mut totals = [ZERO; QUADS];
        for (quads, &[first, second]) in side_by_side(panel, F::COLUMN_PAIR_BYTES).zip(activations) {
            for (total, columns) in totals.iter_mut().zip(quads) {
                let weights = F::widen(halves, columns);
                *total =
                    multiply_add(weights[1], f32x4_splat(second), multiply_add(weights[0], f32x4_splat(first), *total));
            }
        }
        *out = totals;
    }
}

fn multiply_many<F: Float>(panel: &Panel<'_>, input: &[v128], run: Run, sums: &mut Accumulators) {
    let (halves, width) = (F16Reader::new(), panel.quads[0].len() / (4 * F::BYTES));
    let (activations, totals): (&[f32], _) = (bytemuck::cast_slice(input), &mut sums.totals[..run.len]);
    let (mut widened, mut pairs) = ([[ZERO; QUADS]; WIDENED_COLUMNS], side_by_side(panel.quads, F::COLUMN_PAIR_BYTES));
    for column in (0..width).step_by(WIDENED_COLUMNS) {
        let widened = &mut widened[..WIDENED_COLUMNS.min(width - column)];
        for ([first, second], quads) in widened.as_chunks_mut().0.iter_mut().zip(&mut pairs) {
            (0..QUADS).for_each(|quad| [first[quad], second[quad]] = F::widen(halves, quads[quad]));
        }
        let row = |token: usize| &activations[(run.first + token) * width + column..];
        for first in (0..run.len).step_by(2) {
            // A last token without a partner is simply computed twice.
            let second = (first + 1).min(run.len - 1);
            [totals[first], totals[second]] =
                accumulate(widened, [row(first), row(second)], [totals[first], totals[second]]);
        }
    }
}

/// Adds the products of `weights`, `[column][quad]`, and two tokens' activations to `sums`.
#[inline(always)]
fn accumulate(weights: &[PanelSums], rows: [&[f32]; 2], mut sums: [PanelSums; 2]) -> [PanelSums; 2] {
    for ((weights, &first), &second) in weights.iter().zip(rows[0]).zip(rows[1]) {
        for (sums, activation) in sums.iter_mut().zip([first, second]) {
            for (sum, &weights) in sums.iter_mut().zip(weights) {
                *sum = multiply_add(weights, f32x4_splat(activation), *sum);
            }
        }
    }
    sums
}
