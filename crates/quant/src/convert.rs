//! Converts between the ways in which files store weights.

use crate::fields::scattered_half;
use crate::formats::scale_offsets;
use half::f16;
use weft_core::TensorType;
use weft_core::TensorType::*;

/// MXFP4's scale is 2 to the power of its first byte less this.
const MXFP4_BIAS: i32 = 128;

/// Whether no weight of these blocks is infinite or NaN. Kernels would turn some of those into plausible numbers.
pub fn are_finite(kind: TensorType, bytes: &[u8]) -> bool {
    // An infinity or a NaN has all exponent bits set. They lie in a number's last two bytes, at these offsets.
    let scan = |last_two: &[usize], exponent: u16| {
        let is_finite = |block: &[u8], at: usize| u16::from_le_bytes([block[at], block[at + 1]]) & exponent != exponent;
        last_two
            .iter()
            .all(|&at| bytes.chunks_exact(kind.block().1).fold(true, |all, block| all & is_finite(block, at)))
    };
    let halves = |exponent: u16| {
        bytes.as_chunks().0.iter().fold(0, |most, &x| (u16::from_le_bytes(x) & exponent).max(most)) != exponent
    };
    match kind {
        F16 => halves(0x7c00),
        BF16 => halves(0x7f80),
        F32 => scan(&[2], 0x7f80),
        IQ1_M => bytes.chunks_exact(kind.block().1).all(|block| scattered_half(block).is_finite()),
        // Its scales are kept as F16, like those of the other types.
        MXFP4 => bytes.iter().step_by(kind.block().1).all(|&exponent| i32::from(exponent) - MXFP4_BIAS < f16::MAX_EXP),
        _ => scan(scale_offsets(kind), 0x7c00),
    }
}

/// Sets a file block's scale, as nearly as its type can, and its min if it has one. This makes weights of random bytes.
pub fn write_scales(kind: TensorType, block: &mut [u8], scales: [f16; 2]) {
    let bits = scales[0].to_bits();
    match kind {
        IQ1_M => {
            (0..4).for_each(|nth| block[49 + 2 * nth] = block[49 + 2 * nth] & 15 | ((bits >> (4 * nth)) as u8) << 4)
        }
        MXFP4 => block[0] = (i32::from(bits >> 10 & 31) - 15 + MXFP4_BIAS) as u8,
        _ => scale_offsets(kind)
            .iter()
            .zip(scales)
            .for_each(|(&at, scale)| block[at..at + 2].copy_from_slice(&scale.to_le_bytes())),
    }
}

/// Appends the blocks of MXFP4 that a checkpoint keeps in two tensors. There, a byte holds the codes of two neighbours.
pub fn join_mxfp4(scales: &[u8], codes: &[u8], out: &mut Vec<u8>) {
    for (&scale, codes) in scales.iter().zip(codes.as_chunks::<16>().0) {
        let code = |column: usize| codes[column / 2] >> (column % 2 * 4) & 15;
        out.push(scale);
        out.extend_from_slice(&std::array::from_fn::<_, 16, _>(|column| code(column) | code(16 + column) << 4));
    }
}

/// Reads F32, F16 or BF16 numbers.
#[inline]
pub fn widen_floats(kind: TensorType, bytes: &[u8], out: &mut [f32]) {
    let halves = out.iter_mut().zip(bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes));
    match kind {
        F16 => halves.for_each(|(out, bits)| *out = f16::from_bits(bits).to_f32()),
        BF16 => halves.for_each(|(out, bits)| *out = f32::from_bits(u32::from(bits) << 16)),
        F32 => bytemuck::cast_slice_mut(out).copy_from_slice(bytes),
        _ => unreachable!("{kind:?} is not a float type"),
    }
}

/// The nearest F16 number's bits, or infinity's. Unlike `f16::from_f32` it has no branches, and so vectorises.
#[inline(always)]
fn narrow(x: f32) -> u16 {
    let magnitude = x.abs().to_bits();
    // Adding a half leaves a subnormal's multiple of 2⁻²⁴ in the low bits, already rounded.
    let subnormal = (x.abs() + 0.5).to_bits() - 0.5f32.to_bits();
    let normal = (magnitude + 0xfff + (magnitude >> 13 & 1)).wrapping_sub(112 << 23) >> 13;
    let bits = if magnitude < 113 << 23 { subnormal } else { normal.min(0x7c00) };
    (bits | x.to_bits() >> 16 & 0x8000) as u16
}

/// Appends floats of type `from` to `out` as F16, or as Q8_0 or Q4_0 blocks, rounding to the nearest level.
pub fn quantize(from: TensorType, to: TensorType, bytes: &[u8], out: &mut Vec<u8>) {
    let mut block = [0.0; 32];
    for bytes in bytes.chunks_exact(from.row_bytes(block.len())) {
        widen_floats(from, bytes, &mut block);
        if to == F16 {
            out.extend_from_slice(bytemuck::cast_slice(&block.map(narrow)));
            continue;
        }
        // Magnitudes compare as integers do, and integer maxima vectorise.
        let largest = f32::from_bits(block.iter().fold(0, |largest, x| x.abs().to_bits().max(largest)));
        let scale = match to {
            Q8_0 => largest / 127.0,
            // The levels run from -8 to 7, and the largest weight takes -8, whatever its sign.
            Q4_0 => block.iter().find(|x| x.abs() == largest).unwrap_or(&largest) / -8.0,
            _ => unreachable!("Weft does not quantise to {to:?}"),
        };
        let inverse = if scale == 0.0 { 0.0 } else { scale.recip() };
        // Adding 1.5 · 2²³ rounds a float to an integer, which then stands in the low bits.
        let levels = block.map(|x| (x * inverse + 1.5 * (1 << 23) as f32).to_bits() as i8);
        out.extend(f16::from_f32(scale).to_le_bytes());
        if to == Q8_0 {
            out.extend_from_slice(bytemuck::cast_slice(&levels));
        } else {
            let code = |i: usize| (levels[i].clamp(-8, 7) + 8) as u8;
            out.extend_from_slice(&std::array::from_fn::<_, 16, _>(|i| code(i) | code(16 + i) << 4));
        }
    }
}
