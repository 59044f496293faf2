//! The ways in which file blocks pack their scales and codes. A *run* is 16 columns.

use crate::codebook::IQ3_S;
use crate::scheme::RowScales;
use crate::simd::*;
use half::f16;
use std::array::from_fn;

/// The F16 number at byte `at`.
#[inline(always)]
pub fn half(block: &[u8], at: usize) -> f16 {
    f16::from_le_bytes([block[at], block[at + 1]])
}

#[inline(always)]
pub fn scale(block: &[u8], at: usize) -> RowScales {
    RowScales { scale: half(block, at), ..RowScales::default() }
}

/// Reads 16 columns' fields of `bits` bits, which start at byte `at` in rows of `row_bytes` bytes. Consecutive columns
/// take the lowest field of each byte of a row, then the next field of each, and so on to the next row.
#[inline(always)]
pub fn layered(block: &[u8], at: usize, bits: usize, row_bytes: usize, run: usize) -> v128 {
    let (layer, column) = (16 * run / row_bytes, 16 * run % row_bytes);
    let bytes = load(block, at + layer * bits / 8 * row_bytes + column);
    v128_and(u16x8_shr(bytes, (layer * bits % 8) as u32), u8x16_splat((1 << bits) - 1))
}

#[inline(always)]
pub fn nibbles(block: &[u8], at: usize, run: usize) -> v128 {
    layered(block, at, 4, 16, run)
}

#[inline(always)]
pub fn pair(block: &[u8], at: usize) -> [u8; 2] {
    [block[at], block[at + 1]]
}

/// The 16-bit number at byte `at`.
#[inline(always)]
pub fn word(block: &[u8], at: usize) -> usize {
    u16::from_le_bytes(pair(block, at)).into()
}

/// One of the nibbles from byte `at` on.
#[inline(always)]
pub fn nibble(block: &[u8], at: usize, nth: usize) -> usize {
    (block[at + nth / 2] >> (nth % 2 * 4) & 15).into()
}

/// IQ1_M's F16 scale, which lies in the top nibbles of its last four words.
#[inline(always)]
pub fn scattered_half(block: &[u8]) -> f16 {
    f16::from_bits((0..4).map(|nth| u16::from(block[49 + 2 * nth] >> 4) << (4 * nth)).sum())
}

#[inline(always)]
pub fn grouped(scale: f16, scale_of: impl Fn(usize) -> usize) -> RowScales {
    RowScales { scale, group_scales: from_fn(|group| scale_of(group) as i8), ..RowScales::default() }
}

/// Gives each byte `value` where it has the bits of `mask`, and otherwise 0.
#[inline(always)]
fn where_set(bytes: v128, mask: v128, value: u8) -> v128 {
    v128_and(i8x16_eq(v128_and(bytes, mask), mask), u8x16_splat(value))
}

/// Spreads 16 bits, one to a byte, as 0 or `value`.
#[inline(always)]
pub fn spread_bits(bits: [u8; 2], value: u8) -> v128 {
    let sources: [u8; 16] = from_fn(|column| column as u8 / 8);
    let spread = i8x16_swizzle(u16x8_splat(u16::from_le_bytes(bits)), bytemuck::cast(sources));
    where_set(spread, u64x2_splat(0x8040_2010_0804_0201), value)
}

/// Reads 16 fields of two bits that follow each other, four to a byte.
#[inline(always)]
pub fn consecutive_pairs(block: &[u8], at: usize) -> v128 {
    let sources: [u8; 16] = from_fn(|column| column as u8 / 4);
    let spread = i8x16_swizzle(load_four_times(block, at), bytemuck::cast(sources));
    v128_or(where_set(spread, u32x4_splat(0x4010_0401), 1), where_set(spread, u32x4_splat(0x8020_0802), 2))
}

/// Completes seven signs with the eighth, which makes the number of minuses even.
#[inline(always)]
pub fn with_parity(signs: u8) -> u8 {
    signs | (signs.count_ones() as u8) << 7
}

/// A run's signs, from the 32 bits at byte `at`. They hold seven for each eight columns of two runs.
#[inline(always)]
pub fn seven_bit_signs(block: &[u8], at: usize, run: usize) -> [u8; 2] {
    let both = (word(block, at) | word(block, at + 2) << 16) >> (run % 2 * 14);
    [both, both >> 7].map(|signs| with_parity(signs as u8 & 127))
}

/// The codes of a run of IQ3: the digits of four points of its grid, plus 8 for a minus.
#[inline(always)]
pub fn signed_fours(point_of: impl Fn(usize) -> usize, signs: [u8; 2]) -> v128 {
    let points = IQ3_S.entries().as_chunks::<4>().0;
    v128_or(bytemuck::cast::<[_; 4], _>(from_fn(|nth| points[point_of(nth)])), spread_bits(signs, 8))
}

/// Reads each byte as a fraction in base 3, and takes the digit that `places` names for each four bytes.
#[inline(always)]
pub fn trits(bytes: v128, places: [usize; 4]) -> v128 {
    let factors: v128 = bytemuck::cast(places.map(|place| [[1u16, 3, 9, 27, 81][place]; 2]));
    let digits = |bytes| u16x8_shr(i16x8_mul(v128_and(i16x8_mul(bytes, factors), u16x8_splat(255)), u16x8_splat(3)), 8);
    v128_or(digits(bytes), i16x8_shl(digits(u16x8_shr(bytes, 8)), 8))
}

/// The eight scales (`which` 0) or mins (1) that Q4_K and Q5_K keep in twelve bytes.
#[inline(always)]
pub fn six_bit_scales(bytes: &[u8], which: usize) -> [i8; 16] {
    let mut values = [0; 16];
    for group in 0..4 {
        let own = bytes[4 * which + group];
        values[group] = (own & 63) as i8;
        values[4 + group] = (bytes[8 + group] >> (4 * which) & 15 | own >> 6 << 4) as i8;
    }
    values
}
