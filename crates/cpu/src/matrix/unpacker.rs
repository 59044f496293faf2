//! What a kernel unpacks its weights with, and into.

use crate::simd::*;

/// The 128 codes of one block of a quad, one to a byte: `[columns / 8][straight, crossed]`.
pub type BlockCodes = [v128; 8];

/// The constants that unpacking needs, loaded once outside the loops.
pub struct Unpacker {
    pub masks: &'static [v128; 256],
    pub table: v128,
    /// Empty unless the scheme has a codebook.
    pub entries: &'static [u8],
    pub halves: F16Reader,
}

impl Unpacker {
    #[inline(always)]
    pub fn new(table: [u8; 16], entries: &'static [u8]) -> Self {
        Self { masks: hoisted(&BYTE_MASKS), table: bytemuck::cast(table), entries, halves: F16Reader::new() }
    }
}

/// For each byte, a vector that is full of it. As vectors they are aligned, so no load straddles two cache lines.
static BYTE_MASKS: [v128; 256] = {
    let mut masks = [ZERO; 256];
    let mut byte = 0;
    while byte < 256 {
        let word = byte as u32 * 0x0101_0101;
        masks[byte] = u32x4(word, word, word, word);
        byte += 1;
    }
    masks
};
