//! Rounds activations to eight bits, and lays them out in the order in which a quantised kernel reads them.
//!
//! The activations under one *span* of weights share a scale: mostly 32 of them, but 256 in a K-quant, as in llama.cpp. An
//! *operand* is all that a kernel needs of one token for one tile of weights. Its parts are whole vectors, which V8 loads
//! with one instruction where a splat takes two.
//!
//! ```text
//! prepared   [run][strip] | tile 0: [token][operand] | tile 1: ... | [token][trailer], if nested
//! operand    | activations | each group's start, if there is a zero point | scale and sum, unless the trailer has them |
//! trailer    | scale | the sums of two groups to each vector, if there are mins |
//! ```

use super::dot::{Dot, Fit, start_of_quarters};
use super::packing::Packed;
use super::panel::{Run, TOKEN_RUN};
use crate::simd::*;
use crate::threads::{Partition, Pool, Tiles};
use bytemuck::cast_slice_mut;
use std::marker::PhantomData;
use weft_quant::BLOCK;

/// The most columns in a strip.
const LONGEST_STRIP: usize = 256;

/// The vectors that are enough to prepare so many tokens, whichever kernel takes them.
pub fn scratch_len(tokens: u64, columns: u64) -> u64 {
    // A last run takes as much room as the others.
    let padded = if tokens > TOKEN_RUN as u64 { tokens.next_multiple_of(TOKEN_RUN as u64) } else { tokens };
    padded * columns.div_ceil(16) * 7
}

/// How a kernel cuts a strip into tiles, and where it finds things in their operands. Offsets count vectors.
pub struct Layout<P, D>(PhantomData<(P, D)>);

const fn min(a: usize, b: usize) -> usize {
    if a < b { a } else { b }
}

impl<P: Packed, D: Dot> Layout<P, D> {
    /// The columns of one quad whose codes fill the registers.
    const REGISTER_COLUMNS: usize = 4 * D::REGISTERS * size_of::<v128>() / size_of::<D::Codes>();
    /// A tile is so many columns of so many quads.
    pub const COLUMNS: usize = min(Self::REGISTER_COLUMNS, BLOCK);
    pub const QUADS: usize = Self::REGISTER_COLUMNS / Self::COLUMNS;
    pub const TILES: usize = P::COLUMNS / Self::COLUMNS;
    /// A tile has one or two groups, or else a group has several tiles.
    pub const GROUPS_IN_TILE: usize = Self::COLUMNS.div_ceil(P::SCHEME.group);
    pub const TILES_IN_GROUP: usize = P::SCHEME.group.div_ceil(Self::COLUMNS);
    /// The zero points of even and of odd columns, as the dot product reads their codes.
    const ZEROS: [i16; 2] = [P::SCHEME.zero - 128 * D::SIGNED[0] as i16, P::SCHEME.zero - 128 * D::SIGNED[1] as i16];
    pub const HAS_START: bool = !matches!(Self::ZEROS, [0, 0]);
    pub const HAS_SCALE: bool = !P::SCHEME.nested || P::SPAN < P::COLUMNS;

    pub const START: usize = Self::COLUMNS / 8 * size_of::<D::Activations>() / size_of::<v128>();
    pub const SCALE: usize = Self::START + Self::HAS_START as usize * Self::GROUPS_IN_TILE;
    pub const SUM: usize = Self::SCALE + 1;
    pub const OPERAND: usize = if Self::HAS_SCALE { Self::SUM + P::SCHEME.has_min as usize } else { Self::SCALE };
    pub const TRAILER: usize = P::SCHEME.nested as usize * (1 + P::SCHEME.has_min as usize * P::GROUPS / 2);
    /// All of one token for one strip.
    pub const STRIP: usize = Self::TILES * Self::OPERAND + Self::TRAILER;
}

pub fn prepare<'a, P: Packed, D: Dot>(
    pool: &Pool,
    input: &[v128],
    tokens: usize,
    scratch: &'a mut [v128],
) -> &'a [v128] {
    let (runs, strips) = (Run::all(tokens), 4 * input.len() / tokens / P::COLUMNS);
    let stride = runs.clone().next().map_or(0, |run| run.stride);
    let prepared = &mut scratch[..runs.len() * strips * stride * Layout::<P, D>::STRIP];
    let partition = Partition::rows_of(stride * P::COLUMNS);
    Tiles::new(pool, prepared, stride * Layout::<P, D>::STRIP, partition).run(pool, |mut tile, _| {
        for row in tile.rows() {
            let (first, strip, out) = (row / strips * stride, row % strips, tile.row(row));
            for token in 0..stride.min(tokens - first) {
                let floats = &input[((first + token) * strips + strip) * P::COLUMNS / 4..][..P::COLUMNS / 4];
                quantize::<P, D>(floats, out, token, stride);
            }
        }
    });
    prepared
}

/// Rounds one strip of one token to eight bits. `out` is that strip's part for a run of `stride` tokens.
#[inline(always)]
fn quantize<P: Packed, D: Dot>(floats: &[v128], out: &mut [v128], token: usize, stride: usize) {
    let mut rotated = [ZERO; LONGEST_STRIP / 4];
    let floats = P::rotate(floats, &mut rotated);
    let (mut scale, mut inverse, rounder) = (0.0, ZERO, f32x4_splat(ROUNDER));
    let (operands, trailers) = out.split_at_mut(stride * Layout::<P, D>::TILES * Layout::<P, D>::OPERAND);
    let trailer = &mut trailers[token * Layout::<P, D>::TRAILER..][..Layout::<P, D>::TRAILER];
    let operand_of = |column: usize| {
        let start = (column / Layout::<P, D>::COLUMNS * stride + token) * Layout::<P, D>::OPERAND;
        start..start + Layout::<P, D>::OPERAND
    };
    let mut previous_sum = 0;
    for (group, own) in floats.chunks_exact(P::SCHEME.group / 4).enumerate() {
        let (first, mut sums, mut word_sums, mut magnitudes) = (group * P::SCHEME.group, ZERO, ZERO, ZERO);
        if first.is_multiple_of(P::SPAN) {
            let largest = largest_magnitude(floats[first / 4..][..P::SPAN / 4].iter().copied());
            (scale, inverse) = (largest / 127.0, f32x4_splat(if largest > 1e-30 { 127.0 / largest } else { 0.0 }));
        }
        let round = |x| i32x4_sub(f32x4_add(f32x4_mul(x, inverse), rounder), rounder);
        for (column, &[low, high]) in (first..).step_by(8).zip(own.as_chunks().0) {
            let (low, high) = (round(low), round(high));
            let words = i16x8_narrow_i32x4(low, high);
            let activations = cast_slice_mut(&mut operands[operand_of(column)][..Layout::<P, D>::START]);
            activations[column % Layout::<P, D>::COLUMNS / 8] = D::activations(i8x16_narrow_i16x8(words, words));
            sums = i32x4_add(sums, i32x4_add(low, high));
            word_sums = i16x8_add(word_sums, words);
            magnitudes = i32x4_add(magnitudes, i32x4_add(i32x4_abs(low), i32x4_abs(high)));
        }
        let sum = bytemuck::cast::<_, [i32; 4]>(sums).into_iter().fold(0, i32::wrapping_add);
        if Layout::<P, D>::HAS_START {
            let start = Layout::<P, D>::START + group % Layout::<P, D>::GROUPS_IN_TILE;
            operands[operand_of(first)][start] = match const { D::STARTS_IN_HALVES && matches!(P::FIT, Fit::CentredQuarter) }
            {
                true => start_of_quarters(word_sums, P::SCHEME.zero),
                false => D::start(P::zero_point_shares(sums, Layout::<P, D>::ZEROS)),
            };
        }
        if Layout::<P, D>::HAS_SCALE {
            let last = &mut operands[operand_of(first + P::SCHEME.group - 1)];
            last[Layout::<P, D>::SCALE] = f32x4_splat(scale * (P::GAIN * P::REBIAS));
            if P::SCHEME.has_min {
                last[Layout::<P, D>::SUM] = f32x4_splat(scale * P::factor_of_min(sum, magnitudes));
            }
        } else if P::SCHEME.has_min && group % 2 == 1 {
            trailer[1 + group / 2] = u32x4_splat(bytemuck::cast([previous_sum as i16, sum as i16]));
        }
        previous_sum = sum;
    }
    if P::SCHEME.nested {
        trailer[0] = f32x4_splat(if Layout::<P, D>::HAS_SCALE { 1.0 } else { scale });
    }
}
