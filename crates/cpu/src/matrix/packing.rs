//! How quantised weights lie in memory.
//!
//! A quad's four rows are interleaved, so that each 32-bit lane of a dot product belongs to one row. A quad is a row of
//! *strips*. Each holds one file block of its four rows: their scales, then their codes, 32 columns (a *block*) at a
//! time. For Q4_0, where `r1 c4-7` means row 1 of the quad and columns 4 to 7 of the block:
//!
//! ```text
//! quad      | strip: columns 0-31 | strip: columns 32-63 | ...
//! strip     | 4 F16 scales | vector: c0-7 | vector: c8-15 | vector: c16-23 | vector: c24-31 |   8 + 4 * 16 bytes
//!
//! vector                    bytes 0-3   4-7       8-11      12-15
//!   low nibbles, straight   | r0 c0-3 | r1 c4-7 | r2 c0-3 | r3 c4-7 |
//!   high nibbles, crossed   | r1 c0-3 | r0 c4-7 | r3 c0-3 | r2 c4-7 |
//! activations               |    c0-3 |    c4-7 |    c0-3 |    c4-7 |   one vector serves both
//! ```

use super::dot::Fit;
use super::lookups;
use super::unpacker::{BlockCodes, Unpacker};
use crate::simd::*;
use weft_quant::{BLOCK, BlockFormat, RowScales, Scheme};

/// A piece of a code: `width` bits, from bit `stored_at` of each byte of a stored vector, and from bit `code_at` of the
/// code.
#[derive(Clone, Copy)]
struct BitField {
    vector: usize,
    stored_at: u32,
    code_at: u32,
    width: u32,
}

/// Where the scales and codes of a scheme lie in a strip.
#[derive(Clone, Copy)]
pub struct Strip(Scheme);

impl Strip {
    /// Two-bit weights would outgrow their file unless a group's scale and min shared a byte.
    const fn has_nibble_scales(self) -> bool {
        self.0.bits == 2
    }

    /// Whether its floats are f32, and not F16. A scheme with nibbles for scales has no bits to spare for that.
    const fn has_wide_floats(self) -> bool {
        self.0.nested && self.0.nibble_gain.is_none()
    }

    /// The four rows' float scales, and their mins if they have any.
    const fn floats_bytes(self) -> usize {
        (if self.has_wide_floats() { 16 } else { 8 }) * (1 + self.0.has_min as usize)
    }

    /// The four rows' integer scales and mins for two groups of a nested scheme: `[scales, mins][row][group]`.
    const fn pair_bytes(self) -> usize {
        match self.0.nibble_gain {
            Some(_) => 4,
            None if self.0.has_min && !self.has_nibble_scales() => 16,
            None => 8,
        }
    }

    /// With nibbles for scales, the first row's byte for a group. They lie as `[group / 8][row][group % 8]`.
    const fn nibble_at(self, group: usize) -> usize {
        self.floats_bytes() + group / 8 * 16 + group % 8 / 2
    }

    pub const fn scales_bytes(self) -> usize {
        self.floats_bytes() + if self.0.nested { 4 * self.0.groups_per_block() * self.pair_bytes() } else { 0 }
    }

    /// The codes of one block.
    pub const fn codes_bytes(self) -> usize {
        lookups::block_bytes(self.0)
    }

    pub const fn strip_bytes(self) -> usize {
        self.scales_bytes() + self.0.blocks_per_strip() * self.codes_bytes()
    }

    /// The stored codes of one of a strip's blocks.
    #[inline(always)]
    pub fn block(self, strip: &[u8], block: usize) -> &[u8] {
        &strip[self.scales_bytes() + block * self.codes_bytes()..][..self.codes_bytes()]
    }

    /// Where vector `code` of the [`BlockCodes`] is stored. Each stored byte holds as many whole codes as fit, which a
    /// shift and a mask bring out. The other codes are pieced together from the bits left over.
    const fn fields(self, code: usize) -> [Option<BitField>; 3] {
        let bits @ 1.. = self.0.bits as u32 else { return [None; 3] };
        let whole = 8 / self.0.bits;
        if code < whole * self.0.bits {
            let stored_at = (code % whole) as u32 * bits;
            return [Some(BitField { vector: code / whole, stored_at, code_at: 0, width: bits }), None, None];
        }
        let spare = 8 % bits;
        let first_spare_bit = (code - whole * self.0.bits) as u32 * bits;
        let (mut fields, mut count, mut code_at) = ([None; 3], 0, 0);
        while code_at < bits {
            let (vector, used) = ((first_spare_bit + code_at) / spare, (first_spare_bit + code_at) % spare);
            let width = if spare - used < bits - code_at { spare - used } else { bits - code_at };
            fields[count] = Some(BitField { vector: vector as usize, stored_at: 8 - spare + used, code_at, width });
            count += 1;
            code_at += width;
        }
        fields
    }
}

/// The bytes of one strip.
#[derive(Clone, Copy)]
pub struct StripBytes<'a> {
    pub bytes: &'a [u8],
    /// Empty unless the matrix is [`Split`](super::split::Split).
    pub low_bits: &'a [u8],
}

/// One way to pack a matrix. Every [`BlockFormat`] is one, and takes these defaults.
pub trait Packed: Sized {
    const SCHEME: Scheme;
    /// The packing whose kernels multiply it.
    type Like: Packed;
    /// What a file has for one row of a strip.
    const FILE_BYTES: usize;
    const STRIP: Strip = Strip(Self::SCHEME);
    /// The bytes of [`StripBytes::low_bits`].
    const LOW_BYTES: usize = 0;
    /// The columns and the groups in a strip.
    const COLUMNS: usize = Self::SCHEME.blocks_per_strip() * BLOCK;
    const GROUPS: usize = Self::COLUMNS / Self::SCHEME.group;
    /// The columns whose activations share a scale. The IQ types' large codes would magnify the error of 256.
    const SPAN: usize = if Self::SCHEME.nibble_gain.is_some() { BLOCK } else { Self::COLUMNS };
    const FIT: Fit = match (Self::SCHEME.group * 127 * Self::SCHEME.largest_level(), Self::SCHEME.table) {
        (..0x1_0000, _) => Fit::Half,
        // A table's codes reach twice its largest level.
        (_, Some(_)) if !Self::SCHEME.has_wide_codes() => Fit::CentredQuarter,
        _ => Fit::Quarter,
    };
    /// A factor on all scales.
    const GAIN: f32 = 1.0;
    /// What [`Self::scales`] leaves its scales divided by, which saves an instruction. The activations' scale makes up for
    /// it, and so overflows where llama.cpp's F16 scale does: at activations of eight million.
    const REBIAS: f32 = if Self::SCHEME.nested || Self::SCHEME.has_min { 1.0 } else { F16_REBIAS };

    /// Packs the same file block of four rows into a strip.
    fn pack(rows: [&[u8]; 4], strip: &mut [u8], low_bits: &mut [u8]);

    /// Changes a strip's activations to the basis that its weights are in.
    #[inline(always)]
    fn rotate<'a>(floats: &'a [v128], _buffer: &'a mut [v128]) -> &'a [v128] {
        floats
    }

    /// What the zero points of even and odd columns add to the products of some activations, given four sums of them.
    #[inline(always)]
    fn zero_point_shares(sums: v128, [even, odd]: [i16; 2]) -> v128 {
        i32x4_mul(sums, bytemuck::cast([-i32::from(even), -i32::from(odd), -i32::from(even), -i32::from(odd)]))
    }

    /// What a group's min is multiplied by, given the sum of its activations, and lanes that add up to their magnitudes.
    #[inline(always)]
    fn factor_of_min(sum: i32, _magnitudes: v128) -> f32 {
        sum as f32
    }

    #[inline(always)]
    fn unpacker(table: [u8; 16]) -> Unpacker {
        let family = const { if let Some(codebook) = Self::SCHEME.codebook { Some(codebook.family()) } else { None } };
        Unpacker::new(table, if let Some(family) = family { family.entries() } else { &[] })
    }

    /// Unpacks the codes of one of the strip's blocks.
    #[inline(always)]
    fn codes(unpacker: &Unpacker, strip: StripBytes<'_>, block: usize) -> BlockCodes {
        unpack_block::<Self>(unpacker, Self::STRIP.block(strip.bytes, block))
    }

    /// The same in less code, for kernels that seldom call it.
    #[inline(always)]
    fn shared_codes(unpacker: &Unpacker, strip: StripBytes<'_>, block: usize) -> BlockCodes {
        Self::codes(unpacker, strip, block)
    }

    /// The four rows' scales and mins for a group of the strip. A nested scheme gives only its integer scales.
    #[inline(always)]
    fn scales(unpacker: &Unpacker, strip: &[u8], group: usize) -> (v128, v128) {
        if Self::SCHEME.nibble_gain.is_some() {
            let bytes = u32x4_shr(load(strip, Self::STRIP.nibble_at(group)), group as u32 % 2 * 4);
            (f32x4_add(f32x4_convert_i32x4(v128_and(bytes, u32x4_splat(15))), f32x4_splat(0.5)), ZERO)
        } else if Self::SCHEME.nested {
            let at = Self::STRIP.floats_bytes() + group / 2 * Self::STRIP.pair_bytes() + group % 2;
            let bytes = i32x4_extend_low_i16x8(load(strip, at));
            let integers = match Self::STRIP.has_nibble_scales() {
                true => u32x4_shr(i32x4_shl(bytes, 28), 28),
                false => i32x4_shr(i32x4_shl(bytes, 24), 24),
            };
            (f32x4_convert_i32x4(integers), ZERO)
        } else if Self::SCHEME.has_min {
            unpacker.halves.widen(load(strip, 0)).into()
        } else {
            (unpacker.halves.widen_four_unscaled(load(strip, 0)), ZERO)
        }
    }

    /// The float scales and mins of a nested scheme.
    #[inline(always)]
    fn strip_scales(strip: &[u8]) -> (v128, v128) {
        match Self::SCHEME.nibble_gain {
            Some(gain) => (f32x4_mul(widen_four_subnormals(load(strip, 0)), f32x4_splat(gain)), ZERO),
            None => (load(strip, 0), load(strip, 16)),
        }
    }

    /// The integer mins of two groups of a nested scheme, in 16-bit lanes: `[row][group]`.
    #[inline(always)]
    fn min_pair(strip: &[u8], pair: usize) -> v128 {
        let at = Self::STRIP.floats_bytes() + (pair + 1) * Self::STRIP.pair_bytes() - 8;
        u16x8_shr(u16x8_extend_low_u8x16(load(strip, at)), if Self::STRIP.has_nibble_scales() { 4 } else { 0 })
    }

    /// The `scale` and `min` of the scheme's formula, nested or not.
    fn real_scales(unpacker: &Unpacker, strip: &[u8], group: usize) -> (v128, v128) {
        let of_group = Self::scales(unpacker, strip, group);
        if !Self::SCHEME.nested {
            return (f32x4_mul(of_group.0, f32x4_splat(Self::REBIAS)), of_group.1);
        }
        let pair = if Self::SCHEME.has_min { Self::min_pair(strip, group / 2) } else { ZERO };
        let mins = u32x4_shr(i32x4_shl(pair, 16 - 16 * (group as u32 % 2)), 16);
        let (scale, min) = Self::strip_scales(strip);
        (f32x4_mul(scale, of_group.0), f32x4_mul(min, f32x4_convert_i32x4(mins)))
    }
}

impl<F: BlockFormat> Packed for F {
    const SCHEME: Scheme = F::SCHEME;
    type Like = F::Like;
    const FILE_BYTES: usize = F::TYPE.block().1;

    #[inline(always)]
    fn pack(rows: [&[u8]; 4], strip: &mut [u8], _: &mut [u8]) {
        pack_strip::<F>(|row| F::file_scales(rows[row]), |row, run| F::file_codes(rows[row], run), strip);
        if const { F::SCHEME.codebook.is_some() } {
            lookups::pack_indices::<F>(rows, &mut strip[F::STRIP.scales_bytes()..]);
        }
    }

    #[inline(always)]
    fn codes(unpacker: &Unpacker, strip: StripBytes<'_>, block: usize) -> BlockCodes {
        let stored = F::STRIP.block(strip.bytes, block);
        match const { F::SCHEME.codebook.is_some() } {
            true => lookups::unpack_block::<F>(unpacker, stored),
            false => unpack_block::<F>(unpacker, stored),
        }
    }

    #[inline(always)]
    fn shared_codes(unpacker: &Unpacker, strip: StripBytes<'_>, block: usize) -> BlockCodes {
        match const { F::SCHEME.codebook.is_some() } {
            true => lookups::unpack_shared_block::<F>(unpacker, F::STRIP.block(strip.bytes, block)),
            false => F::codes(unpacker, strip, block),
        }
    }
}

/// Packs the scales of each of four rows, and their codes, which come in runs of 16 columns.
#[inline(always)]
pub fn pack_strip<P: Packed>(
    scales_of: impl Fn(usize) -> RowScales,
    codes_of: impl Fn(usize, usize) -> v128,
    strip: &mut [u8],
) {
    let (scales, blocks) = strip.split_at_mut(P::STRIP.scales_bytes());
    unroll!(ROW in [0, 1, 2, 3] { pack_scales(P::STRIP, &scales_of(ROW), ROW, scales); });
    for (block, out) in blocks.chunks_exact_mut(P::STRIP.codes_bytes()).enumerate() {
        pack_block::<P>(&codes_of, block, out);
    }
}

#[inline(always)]
pub fn pack_block<P: Packed>(codes_of: &impl Fn(usize, usize) -> v128, block: usize, out: &mut [u8]) {
    let (codes, mut stored) = (interleave(codes_of, block), [ZERO; 8]);
    unroll!(CODE in [0, 1, 2, 3, 4, 5, 6, 7] {
        unroll!(FIELD in [0, 1, 2] {
            let field = const { P::STRIP.fields(CODE)[FIELD] };
            if let Some(BitField { vector, stored_at, code_at, width }) = field {
                let bits = v128_and(u16x8_shr(codes[CODE], code_at), u8x16_splat(ones(width)));
                stored[vector] = v128_or(stored[vector], i16x8_shl(bits, stored_at));
            }
        });
    });
    out[..16 * P::STRIP.0.bits].copy_from_slice(&bytemuck::bytes_of(&stored)[..16 * P::STRIP.0.bits]);
}

#[inline(always)]
pub fn unpack_block<P: Packed>(unpacker: &Unpacker, stored: &[u8]) -> BlockCodes {
    let mut codes = [ZERO; 8];
    unroll!(CODE in [0, 1, 2, 3, 4, 5, 6, 7] {
        let [first, second, third] = const { P::STRIP.fields(CODE) };
        let low = v128_or(extract(unpacker, stored, first), extract(unpacker, stored, second));
        let code = v128_or(low, extract(unpacker, stored, third));
        codes[CODE] = if P::SCHEME.table.is_some() { look_up(unpacker.table, code) } else { code };
    });
    codes
}

#[inline(always)]
fn extract(unpacker: &Unpacker, stored: &[u8], field: Option<BitField>) -> v128 {
    let Some(BitField { vector, stored_at, code_at, width }) = field else { return ZERO };
    // Bytes shift slowly on x86. Wider lanes do as well, since the mask removes what crosses over.
    let moved = u16x8_shr(load(stored, 16 * vector), stored_at - code_at);
    if width == 8 { moved } else { v128_and(moved, unpacker.masks[usize::from(ones(width) << code_at)]) }
}

const fn ones(width: u32) -> u8 {
    u8::MAX >> (8 - width)
}

/// Interleaves one block of four rows.
#[inline(always)]
fn interleave(codes_of: &impl Fn(usize, usize) -> v128, block: usize) -> BlockCodes {
    let alternate = i32x4_shuffle::<0, 5, 2, 7>;
    let (low, high) = (i32x4_shuffle::<0, 1, 4, 5>, i32x4_shuffle::<2, 3, 6, 7>);
    let mut halves = [[ZERO; 4]; 2];
    unroll!(HALF in [0, 1] {
        let run = 2 * block + HALF;
        let [a, b, c, d] = [codes_of(0, run), codes_of(1, run), codes_of(2, run), codes_of(3, run)];
        let (ab, cd, ba, dc) = (alternate(a, b), alternate(c, d), alternate(b, a), alternate(d, c));
        halves[HALF] = [low(ab, cd), low(ba, dc), high(ab, cd), high(ba, dc)];
    });
    bytemuck::cast(halves)
}

/// Finds the code of one weight, by its row in the quad and its column in the block.
pub fn code_at(codes: &BlockCodes, row: usize, column: usize) -> u8 {
    let half = column / 4 % 2;
    let swapped = (row ^ half) % 2;
    bytemuck::bytes_of(&codes[column / 8 * 2 + swapped])[4 * (row ^ swapped) + column % 4]
}

/// Writes one row's share of a strip's scales.
#[inline(always)]
fn pack_scales(strip @ Strip(scheme): Strip, scales: &RowScales, row: usize, out: &mut [u8]) {
    if scheme.nibble_gain.is_some() {
        out.as_chunks_mut().0[row] = scales.scale.to_le_bytes();
        for (pair, [even, odd]) in scales.group_scales.as_chunks().0[..4 * scheme.groups_per_block()].iter().enumerate()
        {
            out[strip.nibble_at(2 * pair) + 4 * row] = (even | odd << 4) as u8;
        }
        return;
    }
    let (floats, groups) = out.split_at_mut(strip.floats_bytes());
    unroll!(INDEX in [0, 1] {
        if let Some(floats) = floats.chunks_exact_mut(if scheme.nested { 16 } else { 8 }).nth(INDEX) {
            let half = [scales.scale, scales.min][INDEX];
            match scheme.nested {
                // These are often subnormal as F16, which would be slow to convert again and again.
                true => floats.as_chunks_mut().0[row] = half.to_f32().to_le_bytes(),
                false => floats.as_chunks_mut().0[row] = half.to_le_bytes(),
            }
        }
    });
    for (pair, out) in groups.chunks_exact_mut(strip.pair_bytes()).enumerate() {
        for (at, group) in (2 * row..).zip([2 * pair, 2 * pair + 1]) {
            let (scale, min) = (scales.group_scales[group] as u8, scales.group_mins[group] as u8);
            out[at] = if strip.has_nibble_scales() { scale | min << 4 } else { scale };
            if strip.pair_bytes() == 16 {
                out[8 + at] = min;
            }
        }
    }
}
