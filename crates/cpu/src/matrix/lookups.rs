//! The blocks of a scheme with a codebook. After any signs, a block has its indices, bit after bit.
//!
//! ```text
//! IQ1            | 16 indices of 12 bits: [columns / 8][row] |                            24 bytes
//! IQ2_XXS        | signs | 16 indices of 8 bits |                                    16 + 16 bytes
//! IQ2_XS, IQ2_S  | signs | 16 indices of 11 bits |                                   16 + 22 bytes
//! IQ3_XXS        | signs | 32 indices of 8 bits: [columns / 4][row] |                16 + 32 bytes
//!
//! signs          bit n of each byte belongs to vector n of the codes
//! ```

use super::unpacker::{BlockCodes, Unpacker};
use crate::simd::*;
use bytemuck::{Pod, pod_read_unaligned};
use weft_quant::{BlockFormat, Scheme};

/// The bytes of one block of a quad, with or without a codebook.
#[inline(always)]
pub const fn block_bytes(scheme: Scheme) -> usize {
    let Some(codebook) = scheme.codebook else { return 16 * scheme.bits };
    16 * scheme.bits + 4 * codebook.indices_per_block() * codebook.family().index_bits() / 8
}

pub fn pack_indices<F: BlockFormat>(rows: [&[u8]; 4], blocks: &mut [u8]) {
    let codebook = F::SCHEME.codebook.expect("it has one");
    let bits = codebook.family().index_bits();
    let indices =
        blocks.chunks_exact_mut(const { block_bytes(F::SCHEME) }).map(|block| &mut block[16 * F::SCHEME.bits..]);
    for (pair, out) in indices.flat_map(|bytes| bytes.chunks_exact_mut(bits)).enumerate() {
        let index = |nth: usize| F::file_index(rows[nth % 4], 2 * pair + nth / 4) + codebook.first_in_family();
        let eight = (0..8).fold(0, |all, nth| all | (index(nth) as u128) << (nth * bits));
        out.copy_from_slice(&eight.to_le_bytes()[..bits]);
    }
}

/// The entry for one row of a block, `nth` from its first column.
#[inline(always)]
fn entry<F: BlockFormat, Entry: Pod>(unpacker: &Unpacker, stored: &[u8], nth: usize, row: usize) -> Entry {
    let bits = const { if let Some(codebook) = F::SCHEME.codebook { codebook.family().index_bits() } else { 0 } };
    let bit = 128 * F::SCHEME.bits + (4 * nth + row) * bits;
    let index = if bits == 8 {
        usize::from(stored[bit / 8])
    } else {
        let at = (bit / 8).min(const { block_bytes(F::SCHEME) } - 4);
        (pod_read_unaligned::<u32>(&stored[at..at + 4]) as usize >> (bit - 8 * at)) % (1 << bits)
    };
    let entries = &unpacker.entries[..size_of::<Entry>() << bits];
    pod_read_unaligned(&entries[index * size_of::<Entry>()..][..size_of::<Entry>()])
}

#[inline(always)]
pub fn unpack_block<F: BlockFormat>(unpacker: &Unpacker, stored: &[u8]) -> BlockCodes {
    let (has_fours, mut codes) =
        (const { matches!(F::SCHEME.codebook, Some(codebook) if codebook.columns == 4) }, [ZERO; 8]);
    unroll!(CODE in [0, 1, 2, 3, 4, 5, 6, 7] {
        let (eighth, own, other) = (CODE / 2, CODE % 2, 1 - CODE % 2);
        macro_rules! entry {
            ($nth:expr, $row:expr) => { entry::<F, _>(unpacker, stored, $nth, $row) };
        }
        codes[CODE] = if has_fours {
            let (low, high) = (2 * eighth, 2 * eighth + 1);
            u32x4(entry!(low, own), entry!(high, other), entry!(low, own + 2), entry!(high, other + 2))
        } else {
            let rows = [u64x2(entry!(eighth, 0), entry!(eighth, 2)), u64x2(entry!(eighth, 1), entry!(eighth, 3))];
            i32x4_shuffle::<0, 5, 2, 7>(rows[own], rows[other])
        };
        if F::SCHEME.bits > 0 {
            // IQ2's table also takes bit 2 for a minus, so one shift serves two vectors.
            let (signs, bit) = (load(stored, 0), if has_fours { 3 } else { 2 + own as u32 });
            let signs = i16x8_shl(u16x8_shr(signs, (CODE as u32).saturating_sub(bit)), bit.saturating_sub(CODE as u32));
            codes[CODE] = look_up(unpacker.table, v128_or(codes[CODE], v128_and(signs, unpacker.masks[1 << bit])));
        }
    });
    codes
}

/// Where several tokens share its cost, one copy of the lookups serves all kernels.
#[inline(never)]
pub fn unpack_shared_block<F: BlockFormat>(unpacker: &Unpacker, stored: &[u8]) -> BlockCodes {
    unpack_block::<F>(unpacker, &stored[..const { block_bytes(F::SCHEME) }])
}
