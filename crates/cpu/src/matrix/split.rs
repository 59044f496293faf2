//! A Q8_0 output matrix, with the five high bits of its codes apart from the three low ones. The high bits alone, which are
//! two thirds of its bytes, give an upper bound for each logit.
//!
//! Four high bits would be quicker to read, but their bounds are twice as loose. Of SmolLM2's vocabulary they leave nine
//! tenths in the running for its top 40, where five bits leave a tenth.

use super::packing::{Packed, Strip, StripBytes, pack_block, pack_strip, unpack_block};
use super::unpacker::{BlockCodes, Unpacker};
use crate::simd::*;
use weft_quant::{BlockFormat, Q3_K, Q5_0, Q8_0, Scheme};

/// Up to so many columns, [`ROUNDING_SLACK`] is enough.
pub const MAX_SPLIT_COLUMNS: usize = 1 << 14;

/// A logit and its bound each come from fewer than 2¹² roundings of 2⁻²⁴, of sums whose terms are at most 144 codes large.
/// So together they are off by less than this many codes for each weight.
const ROUNDING_SLACK: f32 = 0.075;

/// The whole matrix. Its strips lie as Q5_0's do and hold the high bits. The low ones lie as Q3_K's codes do.
pub struct Split;

impl Packed for Split {
    const SCHEME: Scheme = <Q8_0 as Packed>::SCHEME;
    type Like = Self;
    const FILE_BYTES: usize = Q8_0::FILE_BYTES;
    const STRIP: Strip = Q5_0::STRIP;
    const LOW_BYTES: usize = Q3_K::STRIP.codes_bytes();

    #[inline(always)]
    fn pack(rows: [&[u8]; 4], strip: &mut [u8], low_bits: &mut [u8]) {
        // Packing keeps as many bits of each byte as it has room for.
        let codes = |row: usize, run| Q8_0::file_codes(rows[row], run);
        pack_strip::<Q5_0>(|row| Q8_0::file_scales(rows[row]), |row, run| u16x8_shr(codes(row, run), 3), strip);
        pack_block::<Q3_K>(&codes, 0, low_bits);
    }

    #[inline(always)]
    fn codes(unpacker: &Unpacker, strip: StripBytes<'_>, block: usize) -> BlockCodes {
        let (mut codes, low) = (Q5_0::codes(unpacker, strip, block), unpack_block::<Q3_K>(unpacker, strip.low_bits));
        unroll!(CODE in [0, 1, 2, 3, 4, 5, 6, 7] { codes[CODE] = v128_or(i16x8_shl(codes[CODE], 3), low[CODE]); });
        codes
    }
}

/// The high bits of a [`Split`] matrix, read so that a mat-vec gives upper bounds.
///
/// The low bits are 3.5, give or take 3.5. So with activations `x`, a block adds at most this to a logit:
///
/// ```text
/// scale * Σ (8 * high + 3.5 - 128) * x  +  |scale| * 3.5 * Σ |x|
/// ```
///
/// That has the form of a scheme with a min, in which `|scale|` stands for the min.
pub struct Bounds;

impl Packed for Bounds {
    const SCHEME: Scheme = Scheme { has_min: true, ..<Q5_0 as Packed>::SCHEME };
    type Like = Self;
    const FILE_BYTES: usize = Split::FILE_BYTES;
    const STRIP: Strip = Split::STRIP;
    const GAIN: f32 = 8.0;

    fn pack(_: [&[u8]; 4], _: &mut [u8], _: &mut [u8]) {
        unreachable!("it is packed as `Split`")
    }

    /// `(3.5 - 128) / 8` is -249 / 16. Rounding each of a block's four shares is off by at most a half.
    #[inline(always)]
    fn zero_point_shares(sums: v128, _: [i16; 2]) -> v128 {
        i32x4_shr(i32x4_add(i32x4_mul(sums, u32x4_splat(-249i32 as u32)), u32x4_splat(8)), 4)
    }

    #[inline(always)]
    fn factor_of_min(_: i32, magnitudes: v128) -> f32 {
        let magnitudes = f32x4_extract_lane::<0>(sum_of_lanes(f32x4_convert_i32x4(magnitudes)));
        (3.5 + ROUNDING_SLACK) * magnitudes + 2.0 * Self::GAIN
    }

    #[inline(always)]
    fn scales(unpacker: &Unpacker, strip: &[u8], _: usize) -> (v128, v128) {
        let [scale, _] = unpacker.halves.widen(load(strip, 0));
        (scale, f32x4_abs(scale))
    }
}
