//! What an entry feeds to the model: a token, or a vector in place of a token's embedding.

use crate::error::{Result, ensure};
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64;

/// Two inputs are equal if they are the same token, or vectors of the same numbers. Clones share their vector.
#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    Token(u32),
    Vector(Arc<Vector>),
}

#[derive(Debug, PartialEq)]
pub struct Vector {
    /// Of the numbers and the patch. It comes first, so that comparing unequal vectors ends here.
    hash: u64,
    numbers: Box<[f32]>,
    /// The row that it takes from any further table that is indexed by token, such as Gemma 4's per-layer embeddings.
    pub table_row: u32,
    /// Its place in a picture, if it is part of one.
    patch: Option<Patch>,
}

/// A place in the grid that a picture, or one tile of it, is cut into. A grid's patches follow each other row by row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Patch {
    pub row: u16,
    pub column: u16,
}

impl Patch {
    /// These bits tell a patch's word from a token's id. Its row and its column have 15 bits each.
    const MARK: u32 = 3 << 30;

    /// The form that it has in a batch, in a prompt and in a saved state.
    pub fn to_word(self) -> u32 {
        Self::MARK | u32::from(self.row) << 15 | u32::from(self.column)
    }

    pub fn from_word(word: u32) -> Option<Self> {
        (word & Self::MARK == Self::MARK)
            .then_some(Self { row: (word >> 15) as u16 & 0x7fff, column: word as u16 & 0x7fff })
    }
}

impl Vector {
    /// Far above any embedding. A norm sums squares, which for much larger numbers would overflow and give zeros.
    pub const MAX_MAGNITUDE: f32 = 1e9;

    /// The error says which number is at fault. The caller says which vector.
    pub fn new(numbers: Box<[f32]>) -> Result<Self> {
        for (index, number) in numbers.iter().enumerate() {
            ensure!(
                number.abs() <= Self::MAX_MAGNITUDE,
                InvalidBatch,
                "number {index} is {number:e}, but each must be finite and within ±{:e}",
                Self::MAX_MAGNITUDE
            );
        }
        Ok(Self { hash: xxh3_64(bytemuck::cast_slice(&numbers)), numbers, table_row: 0, patch: None })
    }

    pub fn with_patch(self, patch: Option<Patch>) -> Self {
        Self { hash: self.hash ^ u64::from(patch.map_or(0, Patch::to_word)), patch, ..self }
    }

    pub fn patch(&self) -> Option<Patch> {
        self.patch
    }

    pub fn numbers(&self) -> &[f32] {
        &self.numbers
    }
}

impl Input {
    pub fn token(&self) -> Option<u32> {
        if let Self::Token(token) = *self { Some(token) } else { None }
    }

    #[inline]
    pub fn vector(&self) -> Option<&[f32]> {
        if let Self::Vector(vector) = self { Some(vector.numbers()) } else { None }
    }

    #[inline]
    pub fn patch(&self) -> Option<Patch> {
        if let Self::Vector(vector) = self { vector.patch } else { None }
    }

    /// Whether it is a patch, and not the first of its grid.
    pub fn continues_grid(&self) -> bool {
        self.patch().is_some_and(|patch| patch != Patch::default())
    }

    /// The row that it takes from a table that is indexed by token.
    #[inline]
    pub fn table_row(&self) -> u32 {
        match self {
            Self::Token(token) => *token,
            Self::Vector(vector) => vector.table_row,
        }
    }

    /// A token's id, or a hash of a vector's numbers. Bit 31 of the hash is set, so not even its low half is a token's id.
    /// Saved states hold hashes of this, so it must never change.
    pub fn identity(&self) -> u64 {
        match self {
            Self::Token(token) => u64::from(*token),
            Self::Vector(vector) => vector.hash | 1 << 31,
        }
    }
}

impl Default for Input {
    fn default() -> Self {
        Self::Token(0)
    }
}

impl From<u32> for Input {
    fn from(token: u32) -> Self {
        Self::Token(token)
    }
}

impl From<Vector> for Input {
    fn from(vector: Vector) -> Self {
        Self::Vector(vector.into())
    }
}
