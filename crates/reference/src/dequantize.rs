//! GGUF's block formats, one weight at a time. It shares no code with the kernels' reading of them, which it checks.

use std::sync::LazyLock;
use weft_core::TensorType;
use weft_core::TensorType::*;
use weft_quant::{IQ4_LEVELS, grids, widen_floats};

/// The grids of IQ1, IQ2_XXS, IQ2_XS and IQ2_S, and those of IQ3_XXS and IQ3_S.
static EIGHTS: LazyLock<[Vec<[u8; 8]>; 4]> = LazyLock::new(|| {
    [&grids::IQ1_S, &grids::IQ2_XXS, &grids::IQ2_XS, &grids::IQ2_S].map(|grid| grids::points(grid, 3).collect())
});
static FOURS: LazyLock<[Vec<[u8; 4]>; 2]> =
    LazyLock::new(|| [&grids::IQ3_XXS, &grids::IQ3_S].map(|grid| grids::points(grid, 8).collect()));

pub fn dequantize(kind: TensorType, bytes: &[u8]) -> Vec<f32> {
    let (weights, block_bytes) = kind.block();
    bytes.chunks(block_bytes).flat_map(|block| (0..weights).map(move |i| weight(kind, block, i))).collect()
}

/// Weight `i` of one file block.
fn weight(kind: TensorType, block: &[u8], i: usize) -> f32 {
    let float = |kind, bytes: &[u8]| {
        let mut value = [0.0];
        widen_floats(kind, bytes, &mut value);
        value[0]
    };
    let half = |at: usize| float(F16, &block[at..at + 2]);
    let bits = |at: usize, shift: usize, count: u32| f32::from(block[at] >> shift & ((1 << count) - 1));
    let signed = |at: usize| f32::from(block[at] as i8);
    let nibble = |at: usize| bits(at + i / 32 * 16 + i % 16, i % 32 / 16 * 4, 4);
    let fifth = |at: usize| 16.0 * bits(at + i / 8, i % 8, 1);
    let level = |at: usize| f32::from(IQ4_LEVELS[nibble(at) as usize]);

    // The K-quants lay out their fields of 1, 2 and 4 bits in rows of 32 bytes.
    let k_bit = |at: usize| bits(at + i % 32, i / 32, 1);
    let k_pair = |at: usize| bits(at + i / 128 * 32 + i % 32, i % 128 / 32 * 2, 2);
    let k_nibble = |at: usize| bits(at + i / 64 * 32 + i % 32, i % 64 / 32 * 4, 4);
    let (g16, g32) = (i / 16, i / 32);
    let with_six_bit_scales = |code: f32| {
        let (scale, min) = match g32 {
            0..4 => (bits(4 + g32, 0, 6), bits(8 + g32, 0, 6)),
            _ => (bits(8 + g32, 0, 4) + 16.0 * bits(g32, 6, 2), bits(8 + g32, 4, 4) + 16.0 * bits(4 + g32, 6, 2)),
        };
        half(0) * scale * code - half(2) * min
    };

    // The IQ types have strings of bits, which start at a byte and may cross others.
    let field = |at: usize, first: usize, count: usize| -> usize {
        (0..count).map(|nth| usize::from(block[at + (first + nth) / 8] >> ((first + nth) % 8) & 1) << nth).sum()
    };
    let odd = |at, first, count| 2.0 * field(at, first, count) as f32 + 1.0;
    let sign = |bit: usize| if bit == 1 { -1.0 } else { 1.0 };
    let stored_sign = |at| sign(field(at, i, 1));
    let even_sign = |at, first| {
        sign(if i % 8 < 7 { field(at, first + i % 8, 1) } else { field(at, first, 7).count_ones() as usize % 2 })
    };
    let (g4, g8, byte) = (i / 4, i / 8, |at: usize| usize::from(block[at]));
    let iq1 = |index: usize, is_lower| f32::from(EIGHTS[0][index][i % 8]) - 1.0 + sign(is_lower) / 8.0;
    let iq2 = |grid: usize, index: usize| [8.0, 25.0, 43.0][usize::from(EIGHTS[grid][index][i % 8])] / 8.0;
    let iq3 = |grid: usize, index: usize| 2.0 * f32::from(FOURS[grid][index][i % 4]) + 1.0;

    match kind {
        IQ1_S => {
            let index = byte(2 + g8) + 256 * field(34 + 2 * g32, g8 % 4 * 3, 3);
            half(0) * odd(34 + 2 * g32, 12, 3) * iq1(index, field(34 + 2 * g32, 15, 1))
        }
        IQ1_M => {
            let scale: usize = (0..4).map(|nth| field(48, 16 * nth + 12, 4) << (4 * nth)).sum();
            let weight = iq1(byte(g8) + 256 * field(32, 4 * g8, 3), field(32, 4 * g8 + 3, 1));
            float(F16, &(scale as u16).to_le_bytes()) * odd(48 + g16 / 4 * 2, g16 % 4 * 3, 3) * weight
        }
        IQ2_XXS => {
            let own = 2 + 8 * g32;
            half(0) * odd(own + 4, 28, 4) * iq2(1, byte(own + g8 % 4)) * even_sign(own + 4, g8 % 4 * 7)
        }
        IQ2_XS => half(0) * odd(66, 4 * g16, 4) * iq2(2, field(2 + 2 * g8, 0, 9)) * even_sign(2 + 2 * g8, 9),
        IQ2_S => half(0) * odd(74, 4 * g16, 4) * iq2(3, byte(2 + g8) + 256 * field(66, 2 * g8, 2)) * stored_sign(34),
        IQ3_XXS => {
            let magnitude = Some(iq3(0, byte(2 + g4))).filter(|&magnitude| magnitude < 15.0).unwrap_or(15.5);
            half(0) * odd(66 + 4 * g32, 28, 4) * magnitude * even_sign(66 + 4 * g32, g8 % 4 * 7)
        }
        IQ3_S => half(0) * odd(106, 4 * g32, 4) * iq3(1, byte(2 + g4) + 256 * field(66, g4, 1)) * stored_sign(74),
        TQ1_0 => {
            let (at, place) = match i {
                0..160 => (i % 32, i / 32),
                160..240 => (32 + i % 16, (i - 160) / 16),
                _ => (48 + i % 4, (i - 240) / 4),
            };
            half(52) * ((byte(at) * 3usize.pow(place as u32) % 256 * 3 / 256) as f32 - 1.0)
        }
        TQ2_0 => half(64) * (k_pair(0) - 1.0),
        Q2_0 => half(0) * (field(2, 2 * i, 2) as f32 - 1.0),
        MXFP4 => {
            let (code, magnitudes) = (nibble(1) as usize, [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0]);
            2f32.powi(byte(0) as i32 - 127) * magnitudes[code % 8] * sign(code / 8)
        }
        F32 | F16 | BF16 => float(kind, block),
        Q4_0 => half(0) * (nibble(2) - 8.0),
        Q4_1 => half(0) * nibble(4) + half(2),
        Q5_0 => half(0) * (nibble(6) + fifth(2) - 16.0),
        Q5_1 => half(0) * (nibble(8) + fifth(4)) + half(2),
        Q8_0 => half(0) * signed(2 + i),
        IQ4_NL => half(0) * level(2),
        Q2_K => half(80) * bits(g16, 0, 4) * k_pair(16) - half(82) * bits(g16, 4, 4),
        Q3_K => {
            let scale = bits(96 + g16 % 8, g16 / 8 * 4, 4) + 16.0 * bits(104 + g16 % 4, g16 / 4 * 2, 2) - 32.0;
            half(108) * scale * (k_pair(32) + 4.0 * k_bit(0) - 4.0)
        }
        Q4_K => with_six_bit_scales(k_nibble(16)),
        Q5_K => with_six_bit_scales(k_nibble(48) + 16.0 * k_bit(16)),
        Q6_K => {
            let low = bits(i / 128 * 64 + i % 64, i % 128 / 64 * 4, 4);
            half(208) * signed(192 + g16) * (low + 16.0 * k_pair(128) - 32.0)
        }
        IQ4_XS => {
            let scale = bits(4 + g32 / 2, g32 % 2 * 4, 4) + 16.0 * bits(2 + g32 / 4, g32 % 4 * 2, 2) - 32.0;
            half(0) * scale * level(8)
        }
    }
}
