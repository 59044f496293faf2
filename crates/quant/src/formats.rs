//! The list of GGUF's quantised types: where each keeps its codes and scales, and which [`Scheme`] they follow.
//!
//! Both back ends make their kernels from this list. A new type also needs its id and size in `weft_core::TensorType`,
//! and a scalar reading in `weft_reference::dequantize` for the tests.
#![allow(non_camel_case_types)]

use crate::scheme::{BlockFormat, RowScales, Scheme};
use crate::simd::*;
use half::f16;
use std::array::from_fn;
use weft_core::TensorType;

const fn simple(bits: usize, zero: i16) -> Scheme {
    Scheme { bits, zero, table: None, group: 32, has_min: false, nested: false }
}

const fn nested(bits: usize, zero: i16, group: usize) -> Scheme {
    Scheme { group, nested: true, ..simple(bits, zero) }
}

/// The values that IQ4_NL and IQ4_XS codes stand for.
pub const IQ4_LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// The levels plus 128, since codes are unsigned.
const IQ4_CODES: Option<[u8; 16]> = {
    let (mut codes, mut index) = ([0; 16], 0);
    while index < 16 {
        codes[index] = IQ4_LEVELS[index] as u8 ^ 128;
        index += 1;
    }
    Some(codes)
};

/// Work that is compiled once for each format. It stands in for a closure, which cannot be generic.
pub trait FormatVisitor {
    type Output;

    fn visit<F: BlockFormat>(self) -> Self::Output;
}

macro_rules! formats {
    ($($name:ident: $scheme:expr, |$block:ident, $run:ident| {
        scale_offsets: $scale_offsets:expr,
        scales: $scales:expr,
        codes: $codes:expr,
    })+) => {
        $(
            pub struct $name;

            impl BlockFormat for $name {
                const TYPE: TensorType = TensorType::$name;
                const SCHEME: Scheme = $scheme;

                #[inline(always)]
                fn file_scales($block: &[u8]) -> RowScales {
                    $scales
                }

                #[inline(always)]
                fn file_codes($block: &[u8], $run: usize) -> v128 {
                    $codes
                }
            }
        )+

        /// Calls the visitor with the format of a quantised type. A float type has none.
        pub fn visit_format<V: FormatVisitor>(kind: TensorType, visitor: V) -> Option<V::Output> {
            match kind {
                $(TensorType::$name => Some(visitor.visit::<$name>()),)+
                TensorType::F32 | TensorType::F16 | TensorType::BF16 => None,
            }
        }

        /// The bytes at which a file block's F16 numbers start: its scale, and its min if it has one.
        pub fn scale_offsets(kind: TensorType) -> &'static [usize] {
            match kind {
                $(TensorType::$name => &$scale_offsets,)+
                _ => &[],
            }
        }
    };
}

// `|block, run|` are the bytes of a file block, and which 16 of its columns to read.
formats! {
    Q4_0: simple(4, 8), |block, run| {
        scale_offsets: [0],
        scales: scale(block, 0),
        codes: nibbles(block, 2, run),
    }
    Q4_1: Scheme { has_min: true, ..simple(4, 0) }, |block, run| {
        scale_offsets: [0, 2],
        scales: RowScales { min: half(block, 2), ..scale(block, 0) },
        codes: nibbles(block, 4, run),
    }
    Q5_0: simple(5, 16), |block, run| {
        scale_offsets: [0],
        scales: scale(block, 0),
        codes: v128_or(nibbles(block, 6, run), fifth_bits(block, 2, run)),
    }
    Q5_1: Scheme { has_min: true, ..simple(5, 0) }, |block, run| {
        scale_offsets: [0, 2],
        scales: Q4_1::file_scales(block),
        codes: v128_or(nibbles(block, 8, run), fifth_bits(block, 4, run)),
    }
    Q8_0: simple(8, 128), |block, run| {
        scale_offsets: [0],
        scales: scale(block, 0),
        codes: v128_xor(load(block, 2 + 16 * run), u8x16_splat(128)),
    }
    IQ4_NL: Scheme { table: IQ4_CODES, ..simple(4, 128) }, |block, run| {
        scale_offsets: [0],
        scales: scale(block, 0),
        codes: nibbles(block, 2, run),
    }
    Q2_K: Scheme { has_min: true, ..nested(2, 0, 16) }, |block, run| {
        scale_offsets: [80, 82],
        scales: RowScales {
            scale: half(block, 80),
            min: -half(block, 82),
            group_scales: from_fn(|group| (block[group] & 15) as i8),
            group_mins: from_fn(|group| (block[group] >> 4) as i8),
        },
        codes: layered(block, 16, 2, 32, run),
    }
    Q3_K: nested(3, 4, 16), |block, run| {
        scale_offsets: [108],
        scales: RowScales {
            group_scales: from_fn(|group| {
                let low = block[96 + group % 8] >> (group / 8 * 4) & 15;
                let high = block[104 + group % 4] >> (group / 4 * 2) & 3;
                (low | high << 4) as i8 - 32
            }),
            ..scale(block, 108)
        },
        codes: v128_or(layered(block, 32, 2, 32, run), i16x8_shl(layered(block, 0, 1, 32, run), 2)),
    }
    Q4_K: Scheme { has_min: true, ..nested(4, 0, 32) }, |block, run| {
        scale_offsets: [0, 2],
        scales: RowScales {
            scale: half(block, 0),
            min: -half(block, 2),
            group_scales: six_bit_scales(&block[4..16], 0),
            group_mins: six_bit_scales(&block[4..16], 1),
        },
        codes: layered(block, 16, 4, 32, run),
    }
    Q5_K: Scheme { has_min: true, ..nested(5, 0, 32) }, |block, run| {
        scale_offsets: [0, 2],
        scales: Q4_K::file_scales(block),
        codes: v128_or(layered(block, 48, 4, 32, run), i16x8_shl(layered(block, 16, 1, 32, run), 4)),
    }
    Q6_K: nested(6, 32, 16), |block, run| {
        scale_offsets: [208],
        scales: RowScales { group_scales: from_fn(|group| block[192 + group] as i8), ..scale(block, 208) },
        codes: v128_or(layered(block, 0, 4, 64, run), i16x8_shl(layered(block, 128, 2, 32, run), 4)),
    }
    IQ4_XS: Scheme { table: IQ4_CODES, ..nested(4, 128, 32) }, |block, run| {
        scale_offsets: [0],
        scales: RowScales {
            group_scales: from_fn(|group| {
                let low = block[4 + group % 8 / 2] >> (group % 2 * 4) & 15;
                let high = block[2 + group % 8 / 4] >> (group % 4 * 2) & 3;
                (low | high << 4) as i8 - 32
            }),
            ..scale(block, 0)
        },
        codes: nibbles(block, 8, run),
    }
}

/// The F16 number at byte `at`.
#[inline(always)]
fn half(block: &[u8], at: usize) -> f16 {
    f16::from_le_bytes([block[at], block[at + 1]])
}

#[inline(always)]
fn scale(block: &[u8], at: usize) -> RowScales {
    RowScales { scale: half(block, at), ..RowScales::default() }
}

/// Reads 16 columns' fields of `bits` bits, which start at byte `at` in rows of `row_bytes` bytes. Consecutive columns
/// take the lowest field of each byte of a row, then the next field of each, and so on to the next row.
#[inline(always)]
fn layered(block: &[u8], at: usize, bits: usize, row_bytes: usize, run: usize) -> v128 {
    let (layer, column) = (16 * run / row_bytes, 16 * run % row_bytes);
    let bytes = load(block, at + layer * bits / 8 * row_bytes + column);
    v128_and(u16x8_shr(bytes, (layer * bits % 8) as u32), u8x16_splat((1 << bits) - 1))
}

#[inline(always)]
fn nibbles(block: &[u8], at: usize, run: usize) -> v128 {
    layered(block, at, 4, 16, run)
}

/// Reads the fifth bits of 16 columns, one to a byte, as 0 or 16.
#[inline(always)]
fn fifth_bits(block: &[u8], at: usize, run: usize) -> v128 {
    let sources: [u8; 16] = from_fn(|column| (2 * run + column / 8) as u8);
    let bits = u64x2_splat(0x8040_2010_0804_0201);
    let spread = i8x16_swizzle(load_four_times(block, at), bytemuck::cast(sources));
    v128_and(i8x16_eq(v128_and(spread, bits), bits), u8x16_splat(16))
}

/// The eight scales (`which` 0) or mins (1) that Q4_K and Q5_K keep in twelve bytes.
#[inline(always)]
fn six_bit_scales(bytes: &[u8], which: usize) -> [i8; 16] {
    let mut values = [0; 16];
    for group in 0..4 {
        let own = bytes[4 * which + group];
        values[group] = (own & 63) as i8;
        values[4 + group] = (bytes[8 + group] >> (4 * which) & 15 | own >> 6 << 4) as i8;
    }
    values
}
