//! The one formula to which every quantised type comes: `weight = scale * (code - zero) + min`, with unsigned codes.
//!
//! A *block* is 32 columns of a row. A *file block* is what GGUF calls a block: 32 to 256 columns.

use crate::codebook::Codebook;
use crate::simd::v128;
use half::f16;
use weft_core::TensorType;

/// The columns in a block.
pub const BLOCK: usize = 32;

/// A quantised type's terms of the formula. Kernels are generic over these, and know nothing else of a type.
#[derive(Clone, Copy)]
pub struct Scheme {
    /// The bits that are stored for each column: its code, or with a codebook its sign.
    pub bits: usize,
    /// The zero point, which is subtracted from each code.
    pub zero: i16,
    /// If there is a table, the stored codes are indices into it, and it holds the real, eight-bit codes.
    pub table: Option<[u8; 16]>,
    /// If there is a codebook, each of its entries gives several columns their codes. A sign adds 8 to its column's.
    pub codebook: Option<Codebook>,
    /// How many columns share a scale.
    pub group: usize,
    pub has_min: bool,
    /// Whether groups have integer scales under one float for 256 columns, as in the K-quants. Otherwise each group has
    /// an F16 scale.
    pub nested: bool,
    /// If set, a group's integer scale is a nibble n that stands for n + ½, and this is a factor on the float scale.
    pub nibble_gain: Option<f32>,
}

/// The scales of one file block. In a nested scheme, group `g` has `scale * group_scales[g]` and `min * group_mins[g]`.
#[derive(Default)]
pub struct RowScales {
    pub scale: f16,
    pub min: f16,
    pub group_scales: [i8; 16],
    pub group_mins: [i8; 16],
}

impl Scheme {
    /// Whether codes go above 127, where signed and unsigned dot products differ.
    pub const fn has_wide_codes(self) -> bool {
        self.zero == 128
    }

    /// The blocks in one file block. The CPU packs those of four rows into one strip.
    pub const fn blocks_per_strip(self) -> usize {
        if self.nested { 8 } else { self.group / BLOCK }
    }

    /// The largest magnitude of `code - zero`. The two-bit types without a min go one further, and have room for it.
    pub const fn largest_level(self) -> usize {
        if self.zero == 0 { (1 << self.bits) - 1 } else { self.zero as usize }
    }

    pub const fn groups_per_block(self) -> usize {
        BLOCK.div_ceil(self.group)
    }
}

/// How to read one quantised type from a file's bytes.
pub trait BlockFormat: Sized {
    const TYPE: TensorType;
    const SCHEME: Scheme;
    /// A type that is packed in the same way, and whose kernels it shares. Only their tables and codebooks may differ.
    type Like: BlockFormat;

    fn file_scales(file_block: &[u8]) -> RowScales;
    /// The stored codes of columns `16 * run` to `16 * run + 15`, one to a byte.
    fn file_codes(file_block: &[u8], run: usize) -> v128;

    /// The entry of its codebook that comes `nth` in the file block.
    fn file_index(_file_block: &[u8], _nth: usize) -> usize {
        unreachable!("it has no codebook")
    }
}
