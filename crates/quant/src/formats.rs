//! The list of GGUF's quantised types: where each keeps its codes and scales, and which [`Scheme`] they follow.
//!
//! Both back ends make their kernels from this list. A new type also needs its id and size in `weft_core::TensorType`,
//! and a scalar reading in `weft_reference::dequantize` for the tests.
#![allow(non_camel_case_types)]

use crate::codebook::{self, Codebook};
use crate::fields::*;
use crate::scheme::{BlockFormat, RowScales, Scheme};
use crate::simd::*;
use half::f16;
use std::array::from_fn;
use weft_core::TensorType;

const fn simple(bits: usize, zero: i16) -> Scheme {
    Scheme { bits, zero, table: None, codebook: None, group: 32, has_min: false, nested: false, nibble_gain: None }
}

const fn nested(bits: usize, zero: i16, group: usize) -> Scheme {
    Scheme { group, nested: true, ..simple(bits, zero) }
}

/// The scheme whose stored codes stand for these levels.
const fn with_levels(levels: [i8; 16], scheme: Scheme) -> Scheme {
    let (mut codes, mut index) = ([0; 16], 0);
    while index < 16 {
        codes[index] = (levels[index] as i16 + scheme.zero) as u8;
        index += 1;
    }
    Scheme { table: Some(codes), ..scheme }
}

const fn iq1() -> Scheme {
    Scheme { codebook: Some(codebook::IQ1), nibble_gain: Some(0.25), ..nested(0, 9, 16) }
}

/// IQ2_XXS has a scale for 32 columns, but the kernels' 16-bit sums only hold the products of 16.
const fn iq2(codebook: Codebook) -> Scheme {
    // The CPU's kernel saves shifts by adding 4 for some of the signs.
    let levels = [8, 25, 43, 0, -8, -25, -43, 0, -8, -25, -43, 0, 0, 0, 0, 0];
    Scheme { codebook: Some(codebook), nibble_gain: Some(0.25), ..with_levels(levels, nested(1, 43, 16)) }
}

/// IQ3_XXS's levels are halved and IQ3_S's doubled. They then differ only in the largest.
const fn iq3(largest: i8) -> Scheme {
    let levels = [2, 6, 10, 14, 18, 22, 26, largest, -2, -6, -10, -14, -18, -22, -26, -largest];
    Scheme { nibble_gain: Some(1.0), ..with_levels(levels, nested(4, 31, 32)) }
}

/// The values that IQ4_NL and IQ4_XS codes stand for.
pub const IQ4_LEVELS: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// The numbers of FP4, doubled.
const FP4_LEVELS: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

/// Work that is compiled once for each format. It stands in for a closure, which cannot be generic.
pub trait FormatVisitor {
    type Output;

    fn visit<F: BlockFormat>(self) -> Self::Output;
}

macro_rules! formats {
    (@first $first:ident $($other:ident)?) => { $first };
    ($($name:ident $(like $like:ident)?: $scheme:expr, |$block:ident, $run:ident| {
        scale_offsets: $scale_offsets:expr,
        scales: $scales:expr,
        codes: $codes:expr,
        $(index: |$entry:ident| $index:expr,)?
    })+) => {
        $(
            pub struct $name;

            impl BlockFormat for $name {
                const TYPE: TensorType = TensorType::$name;
                const SCHEME: Scheme = $scheme;
                type Like = formats!(@first $($like)? $name);

                #[inline(always)]
                fn file_scales($block: &[u8]) -> RowScales {
                    $scales
                }

                #[inline(always)]
                #[allow(unused_variables, reason = "IQ1 has none")]
                fn file_codes($block: &[u8], $run: usize) -> v128 {
                    $codes
                }

                $(
                    #[inline(always)]
                    fn file_index($block: &[u8], $entry: usize) -> usize {
                        $index
                    }
                )?
            }
        )+

        /// Calls the visitor with the format of a quantised type. A float type has none.
        pub fn visit_format<V: FormatVisitor>(kind: TensorType, visitor: V) -> Option<V::Output> {
            match kind {
                $(TensorType::$name => Some(visitor.visit::<$name>()),)+
                TensorType::F32 | TensorType::F16 | TensorType::BF16 => None,
            }
        }

        /// The bytes at which a file block's F16 numbers start: its scale, and its min if it has one. IQ1_M and
        /// MXFP4 have none.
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
        codes: v128_or(nibbles(block, 6, run), spread_bits(pair(block, 2 + 2 * run), 16)),
    }
    Q5_1: Scheme { has_min: true, ..simple(5, 0) }, |block, run| {
        scale_offsets: [0, 2],
        scales: Q4_1::file_scales(block),
        codes: v128_or(nibbles(block, 8, run), spread_bits(pair(block, 4 + 2 * run), 16)),
    }
    Q8_0: simple(8, 128), |block, run| {
        scale_offsets: [0],
        scales: scale(block, 0),
        codes: v128_xor(load(block, 2 + 16 * run), u8x16_splat(128)),
    }
    IQ4_NL: with_levels(IQ4_LEVELS, simple(4, 128)), |block, run| {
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
    IQ4_XS: with_levels(IQ4_LEVELS, nested(4, 128, 32)), |block, run| {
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
    IQ1_S: iq1(), |block, run| {
        scale_offsets: [0],
        scales: grouped(half(block, 0), |group| word(block, 34 + group / 2 * 2) >> 12 & 7),
        codes: ZERO,
        index: |eighth| {
            let high = word(block, 34 + eighth / 4 * 2);
            usize::from(block[2 + eighth]) | (high >> (eighth % 4 * 3) & 7) << 8 | high >> 15 << 11
        },
    }
    IQ1_M like IQ1_S: iq1(), |block, run| {
        scale_offsets: [],
        scales: grouped(scattered_half(block), |group| word(block, 48 + group / 4 * 2) >> (group % 4 * 3) & 7),
        codes: ZERO,
        index: |eighth| usize::from(block[eighth]) | nibble(block, 32, eighth) << 8,
    }
    IQ2_XXS: iq2(codebook::IQ2_XXS), |block, run| {
        scale_offsets: [0],
        scales: grouped(half(block, 0), |group| nibble(block, 9 + group / 2 * 8, 1)),
        codes: spread_bits(seven_bit_signs(block, 6 + run / 2 * 8, run), 1),
        index: |eighth| block[2 + eighth / 4 * 8 + eighth % 4].into(),
    }
    IQ2_XS: iq2(codebook::IQ2_XS), |block, run| {
        scale_offsets: [0],
        scales: grouped(half(block, 0), |group| nibble(block, 66, group)),
        codes: spread_bits([3, 5].map(|at| with_parity(block[at + 4 * run] >> 1)), 1),
        index: |eighth| word(block, 2 + 2 * eighth) & 511,
    }
    IQ2_S like IQ2_XS: iq2(codebook::IQ2_S), |block, run| {
        scale_offsets: [0],
        scales: grouped(half(block, 0), |group| nibble(block, 74, group)),
        codes: spread_bits(pair(block, 34 + 2 * run), 1),
        index: |eighth| usize::from(block[2 + eighth]) | usize::from(block[66 + eighth / 4] >> (eighth % 4 * 2) & 3) << 8,
    }
    IQ3_XXS: Scheme { bits: 1, codebook: Some(codebook::IQ3_XXS), ..iq3(31) }, |block, run| {
        scale_offsets: [0],
        scales: grouped(half(block, 0), |group| nibble(block, 69 + group % 8 * 4, 1)),
        codes: spread_bits(seven_bit_signs(block, 66 + run / 2 * 4, run), 1),
        index: |fourth| block[2 + fourth].into(),
    }
    IQ3_S: iq3(30), |block, run| {
        scale_offsets: [0],
        scales: grouped(half(block, 0), |group| nibble(block, 106, group % 8)),
        codes: signed_fours(
            |nth| usize::from(block[2 + 4 * run + nth]) + 256 * (nibble(block, 66, run) >> nth & 1),
            pair(block, 74 + 2 * run),
        ),
    }
    TQ2_0: Scheme { group: 256, ..simple(2, 1) }, |block, run| {
        scale_offsets: [64],
        scales: scale(block, 64),
        codes: layered(block, 0, 2, 32, run),
    }
    TQ1_0 like TQ2_0: TQ2_0::SCHEME, |block, run| {
        scale_offsets: [52],
        scales: scale(block, 52),
        codes: match run {
            0..10 => trits(load(block, run % 2 * 16), [run / 2; 4]),
            10..15 => trits(load(block, 32), [run - 10; 4]),
            _ => trits(load_four_times(block, 48), [0, 1, 2, 3]),
        },
    }
    Q2_0: Scheme { group: 64, ..simple(2, 1) }, |block, run| {
        scale_offsets: [0],
        scales: scale(block, 0),
        codes: consecutive_pairs(block, 2 + 4 * run),
    }
    MXFP4: with_levels(FP4_LEVELS, simple(4, 12)), |block, run| {
        scale_offsets: [],
        // It is a power of two, and halved since the levels are doubled.
        scales: RowScales { scale: f16::from_f32(f32::from_bits(u32::from(block[0]) << 23) / 2.0), ..RowScales::default() },
        codes: nibbles(block, 1, run),
    }
}
