//! The blocks of a scheme with a codebook. After any signs, a block has 16 indices, `[eighth][row]`, bit after bit.
//!
//! ```text
//! IQ2   | signs: bit n of each byte belongs to vector n of the codes | 16 indices of 11 bits |   16 + 22 bytes
//! IQ1   | 16 indices of 12 bits |                                                                     24 bytes
//! ```

use super::packing::{BlockCodes, Packed, Unpacker};
use crate::simd::*;
use weft_quant::BlockFormat;

pub fn pack_indices<F: BlockFormat>(rows: [&[u8]; 4], strip: &mut [u8]) {
    let codebook = F::SCHEME.codebook.expect("it has one");
    let (family, blocks) = (codebook.family(), &mut strip[F::STRIP.scales_bytes()..]);
    let bits = family.index_bits();
    for (block, out) in blocks.chunks_exact_mut(F::STRIP.codes_bytes()).enumerate() {
        for (half, out) in out[16 * F::SCHEME.bits..].chunks_exact_mut(bits).enumerate() {
            let index = |nth: usize| {
                F::file_index(rows[nth % 4], 4 * block + 2 * half + nth / 4) + codebook.first - family.first
            };
            let eight = (0..8).fold(0, |all, nth| all | (index(nth) as u128) << (nth * bits));
            out.copy_from_slice(&eight.to_le_bytes()[..bits]);
        }
    }
}

/// The codes of one row's eighth.
#[inline(always)]
fn entry<P: Packed>(unpacker: &Unpacker, stored: &[u8], nth: usize) -> u64 {
    let len = unpacker.entries.len();
    let bit = 128 * P::SCHEME.bits + nth * len.ilog2() as usize;
    let at = (bit / 8).min(stored.len() - 4);
    let bits: u32 = bytemuck::pod_read_unaligned(&stored[at..at + 4]);
    u64::from_le_bytes(unpacker.entries[(bits as usize >> (bit - 8 * at)) % len])
}

#[inline(always)]
pub fn unpack_block<P: Packed>(unpacker: &Unpacker, stored: &[u8]) -> BlockCodes {
    let mut codes = [ZERO; 8];
    unroll!(EIGHTH in [0, 1, 2, 3] {
        let even = u64x2(entry::<P>(unpacker, stored, 4 * EIGHTH), entry::<P>(unpacker, stored, 4 * EIGHTH + 2));
        let odd = u64x2(entry::<P>(unpacker, stored, 4 * EIGHTH + 1), entry::<P>(unpacker, stored, 4 * EIGHTH + 3));
        let mut pair = [i32x4_shuffle::<0, 5, 2, 7>(even, odd), i32x4_shuffle::<0, 5, 2, 7>(odd, even)];
        if P::SCHEME.bits > 0 {
            // One shift serves both vectors, since the table takes either bit 2 or bit 3 for a minus.
            let signs = load(stored, 0);
            let signs = if EIGHTH == 0 { i16x8_shl(signs, 2) } else { u16x8_shr(signs, (2 * EIGHTH as u32).saturating_sub(2)) };
            unroll!(NTH in [0, 1] {
                pair[NTH] = look_up(unpacker.table, v128_or(pair[NTH], v128_and(signs, unpacker.masks[4 << NTH])));
            });
        }
        [codes[2 * EIGHTH], codes[2 * EIGHTH + 1]] = pair;
    });
    codes
}
