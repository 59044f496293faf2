//! Codebooks, in which one index stands for the codes of four or eight columns.
//!
//! These types keep their indices in memory too, since a code for each weight would take much more room than the file.

use crate::grids::{self, points};
use std::sync::OnceLock;

/// One type's part of all entries, which have a byte for each weight.
#[derive(Clone, Copy)]
pub struct Codebook {
    /// The byte at which it starts.
    start: usize,
    pub len: usize,
    /// The columns in an entry.
    pub columns: usize,
}

/// The grid, and then the same again for weights that are shifted down and not up. A weight is its digit less 1, give or take
/// an eighth, and its code counts eighths.
pub const IQ1: Codebook = Codebook { start: 0, len: 4096, columns: 8 };
pub const IQ2_XXS: Codebook = IQ1.next(256, 8);
pub const IQ2_XS: Codebook = IQ2_XXS.next(512, 8);
pub const IQ2_S: Codebook = IQ2_XS.next(1024, 8);
pub const IQ3_XXS: Codebook = IQ2_S.next(256, 4);
/// It is only needed while a file is read.
pub const IQ3_S: Codebook = IQ3_XXS.next(512, 4);
const BYTES: usize = IQ2_XS.start + 8 * 2048;

impl Codebook {
    const fn next(self, len: usize, columns: usize) -> Self {
        Self { start: self.start + self.len * self.columns, len, columns }
    }

    /// The codebook that this one is part of. IQ2_XS and IQ2_S have the same, and so can share a kernel.
    #[inline(always)]
    pub const fn family(self) -> Self {
        if self.start == IQ2_XS.start || self.start == IQ2_S.start { Self { len: 2048, ..IQ2_XS } } else { self }
    }

    pub const fn first_in_family(self) -> usize {
        (self.start - self.family().start) / self.columns
    }

    #[inline(always)]
    pub const fn index_bits(self) -> usize {
        self.len.ilog2() as usize
    }

    /// The indices that one row has for 32 columns.
    #[inline(always)]
    pub const fn indices_per_block(self) -> usize {
        32 / self.columns
    }

    /// `[len][columns]`. They lie at a fixed address, which saves the kernels an addition for each lookup.
    #[inline(always)]
    pub fn entries(self) -> &'static [u8] {
        static ENTRIES: OnceLock<[u64; BYTES / 8]> = OnceLock::new();
        &bytemuck::cast_slice(ENTRIES.get_or_init(spell_out))[self.start..][..self.len * self.columns]
    }
}

fn spell_out() -> [u64; BYTES / 8] {
    let eights = [&grids::IQ1_S, &grids::IQ1_S, &grids::IQ2_XXS, &grids::IQ2_XS, &grids::IQ2_S];
    let mut all = [0; _];
    let (for_eights, for_fours) = all.split_at_mut(IQ3_XXS.start / 8);
    for (index, point) in eights.into_iter().flat_map(|grid| points(grid, 3)).enumerate() {
        let shift = 2 * u8::from(index < IQ1.len / 2);
        for_eights[index] =
            u64::from_le_bytes(if index < IQ1.len { point.map(|digit| 8 * digit + shift) } else { point });
    }
    for (index, point) in [&grids::IQ3_XXS, &grids::IQ3_S].into_iter().flat_map(|grid| points(grid, 8)).enumerate() {
        bytemuck::cast_slice_mut::<_, [u8; 4]>(for_fours)[index] = point;
    }
    all
}
