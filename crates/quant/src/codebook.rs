//! Codebooks, in which one index stands for the codes of eight columns.
//!
//! IQ1 and IQ2 keep their indices in memory too, since a code for each weight would take half as much again as the file.

use crate::grids::{self, points};
use std::sync::OnceLock;

/// One type's part of [`Entries::eights`].
#[derive(Clone, Copy)]
pub struct Codebook {
    pub first: usize,
    pub len: usize,
}

/// The grid, and then the same again for weights that are shifted down and not up. A weight is its digit less 1, give or take
/// an eighth, and its code counts eighths.
pub const IQ1: Codebook = Codebook { first: 0, len: 4096 };
pub const IQ2_XXS: Codebook = IQ1.next(256);
pub const IQ2_XS: Codebook = IQ2_XXS.next(512);
pub const IQ2_S: Codebook = IQ2_XS.next(1024);
/// All of IQ2, rounded up to a power of two.
pub const IQ2: Codebook = IQ1.next(2048);

impl Codebook {
    const fn next(self, len: usize) -> Self {
        Self { first: self.first + self.len, len }
    }

    /// The codebook that this one is part of. Types that have the same can share a kernel.
    pub const fn family(self) -> Self {
        if self.first < IQ2.first { IQ1 } else { IQ2 }
    }

    pub const fn index_bits(self) -> usize {
        self.len.ilog2() as usize
    }

    pub fn own_entries(self) -> &'static [[u8; 8]] {
        &entries().eights[self.first..][..self.len]
    }
}

/// The grids, spelled out with a byte for each weight.
pub struct Entries {
    pub eights: [[u8; 8]; IQ2.first + IQ2.len],
    /// IQ3_XXS's 256 points, and then IQ3_S's. They are only needed while a file is read.
    pub fours: [[u8; 4]; 768],
}

/// They lie at a fixed address, which saves the kernels an addition for each lookup.
#[inline(always)]
pub fn entries() -> &'static Entries {
    static ENTRIES: OnceLock<Entries> = OnceLock::new();
    ENTRIES.get_or_init(spell_out)
}

fn spell_out() -> Entries {
    let mut all = Entries { eights: [[0; 8]; _], fours: [[0; 4]; _] };
    let eights = [&grids::IQ1_S, &grids::IQ1_S, &grids::IQ2_XXS, &grids::IQ2_XS, &grids::IQ2_S];
    for (index, point) in eights.into_iter().flat_map(|grid| points(grid, 3)).enumerate() {
        let shift = 2 * u8::from(index < IQ1.len / 2);
        all.eights[index] = if index < IQ1.len { point.map(|digit| 8 * digit + shift) } else { point };
    }
    for (index, point) in [&grids::IQ3_XXS, &grids::IQ3_S].into_iter().flat_map(|grid| points(grid, 8)).enumerate() {
        all.fours[index] = point;
    }
    all
}
