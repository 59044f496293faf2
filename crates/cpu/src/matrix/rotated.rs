//! F16 weights rounded to eight bits in a rotated basis, for the layers of models that embed.
//!
//! Such models have a few activations that are far larger than the rest, which would leave the others too few bits. A
//! Hadamard transform spreads them over 128 columns. Applied to the weights too, it leaves their product as it was, and
//! one scale then does for all 128 columns.

use super::packing::{Packed, pack_strip};
use crate::simd::*;
use half::f16;
use weft_quant::{Q8_0, RowScales, Scheme};

pub const ROTATED_COLUMNS: usize = 128;
const VECTORS: usize = ROTATED_COLUMNS / 4;

pub struct Rotated;

impl Packed for Rotated {
    const SCHEME: Scheme = Scheme { group: ROTATED_COLUMNS, ..Q8_0::SCHEME };
    type Like = Self;
    const FILE_BYTES: usize = ROTATED_COLUMNS * size_of::<f16>();
    /// Each of the two transforms makes its vector longer by the root of its size.
    const GAIN: f32 = 1.0 / ROTATED_COLUMNS as f32;

    fn pack(rows: [&[u8]; 4], strip: &mut [u8], _: &mut [u8]) {
        let rows = rows.map(quantize);
        pack_strip::<Self>(
            |row| RowScales { scale: rows[row].0, ..Default::default() },
            |row, run| rows[row].1[run],
            strip,
        );
    }

    #[inline(always)]
    fn rotate<'a>(floats: &'a [v128], buffer: &'a mut [v128]) -> &'a [v128] {
        let buffer = buffer.first_chunk_mut().expect("it holds any strip");
        hadamard(floats.first_chunk().expect("it is a strip"), buffer);
        buffer
    }
}

/// The scale and the codes of one row's strip.
fn quantize(halves: &[u8]) -> (f16, [v128; VECTORS / 4]) {
    let (reader, mut rotated) = (F16Reader::new(), [ZERO; VECTORS]);
    let floats: [_; VECTORS / 2] = std::array::from_fn(|index| reader.widen(load(halves, 16 * index)));
    hadamard(&bytemuck::cast(floats), &mut rotated);
    // The next F16 number above, so that no code overflows.
    let scale = f16::from_f32(largest_magnitude(rotated.into_iter()) / 127.0).to_bits() + 1;
    let scale = f16::from_bits(scale).min(f16::MAX);
    let (inverse, rounder) = (f32x4_splat(scale.to_f32().recip()), f32x4_splat(ROUNDER));
    let round = |index: usize| i32x4_sub(f32x4_add(f32x4_mul(rotated[index], inverse), rounder), rounder);
    let words = |index| i16x8_narrow_i32x4(round(index), round(index + 1));
    let codes = |run: usize| v128_xor(i8x16_narrow_i16x8(words(4 * run), words(4 * run + 2)), u8x16_splat(128));
    (scale, std::array::from_fn(codes))
}

/// A Walsh-Hadamard transform, without its factor. The outputs come in an order of their own, which does no harm since
/// it is the same for weights and activations.
fn hadamard(input: &[v128; VECTORS], out: &mut [v128; VECTORS]) {
    let butterfly = |a, b| [f32x4_add(a, b), f32x4_sub(a, b)];
    let four = |[a, b, c, d]: [v128; 4]| {
        let ([a, b], [c, d]) = (butterfly(a, b), butterfly(c, d));
        bytemuck::cast::<_, [v128; 4]>([butterfly(a, c), butterfly(b, d)])
    };
    // Across four vectors, and then across their lanes.
    for (out, &input) in out.as_chunks_mut().0.iter_mut().zip(input.as_chunks().0) {
        *out = four(transpose(four(input)));
    }
    // Across the eight groups of four vectors.
    for first in 0..4 {
        let half = |at: usize| four([out[at], out[at + 4], out[at + 8], out[at + 12]]);
        let (low, high) = (half(first), half(first + 16));
        unroll!(GROUP in [0, 1, 2, 3] {
            [out[first + 4 * GROUP], out[first + 4 * GROUP + 16]] = butterfly(low[GROUP], high[GROUP]);
        });
    }
}
