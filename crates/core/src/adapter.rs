//! LoRA adapters, in the one form that all back ends read.
//!
//! An adapter adds `B · A · x` to the product of some of a model's matrices with their input `x`. A and B are thin: A has only
//! as many rows as the adapter's *rank*, and B as many columns.

use crate::error::Result;
use crate::heap::zeroed;
use crate::plan::Weight;
use bytemuck::{cast_slice, cast_slice_mut};
use std::sync::atomic::AtomicBool;

#[derive(Debug, Default)]
pub struct Adapter {
    /// Of its file's bytes and of its scales. Saved states hold hashes of this, so it must never change.
    pub hash: u64,
    /// By ascending weight. A fused matrix may have several, one for each of its parts.
    pub updates: Vec<LowRank>,
    /// Once nobody can ask for it any more, cached prompts that were made with it are dropped.
    pub is_disposed: AtomicBool,
}

/// What an adapter adds to one matrix. Its own scale is part of `a`.
#[derive(Debug)]
pub struct LowRank {
    pub weight: Weight,
    pub a: BlockMatrix,
    pub b: BlockMatrix,
}

/// A matrix of integers in square *blocks*, `[row / 16][column / 16]`, padded with zeros.
///
/// A block is an f32 scale for each of its rows, and then its integers as `[column / 2][row][2]`. So each pair is one lane of a
/// dot product of 16-bit integers.
#[derive(Debug)]
pub struct BlockMatrix {
    /// How many blocks it has from top to bottom, and from left to right.
    pub blocks: [usize; 2],
    /// Whether each integer is a byte. Otherwise it has 14 bits, and takes two.
    pub is_narrow: bool,
    pub words: Box<[u64]>,
}

impl Adapter {
    pub fn updates_of(&self, Weight(weight): Weight) -> &[LowRank] {
        let start_of = |weight| self.updates.partition_point(|update| update.weight.0 < weight);
        &self.updates[start_of(weight)..start_of(weight + 1)]
    }
}

impl BlockMatrix {
    pub const SIDE: usize = 16;
    /// The largest integer. Times an activation of 15 bits, 16 of these still fit a sum of 32.
    pub const MAX_WIDE: f32 = 8191.0;

    /// The 64-bit words in a block.
    pub const fn block_len(is_narrow: bool) -> usize {
        Self::SIDE / 2 + Self::SIDE * Self::SIDE / if is_narrow { 8 } else { 4 }
    }

    /// Rounds the matrix whose numbers `number` gives by row and column.
    pub fn new([rows, columns]: [usize; 2], is_narrow: bool, number: &dyn Fn(usize, usize) -> f32) -> Result<Self> {
        let (blocks, len) = ([rows, columns].map(|size| size.div_ceil(Self::SIDE)), Self::block_len(is_narrow));
        let mut words = zeroed::<u64>(blocks[0] as u64 * blocks[1] as u64 * len as u64, "the adapter")?;
        for (index, block) in words.chunks_exact_mut(len).enumerate() {
            let (top, left) = (index / blocks[1] * Self::SIDE, index % blocks[1] * Self::SIDE);
            let (scales, integers) = block.split_at_mut(Self::SIDE / 2);
            for (row, scale) in cast_slice_mut::<_, f32>(scales).iter_mut().enumerate().take(rows - top) {
                let mut numbers = [0.0; Self::SIDE];
                (left..columns).zip(&mut numbers).for_each(|(column, out)| *out = number(top + row, column));
                let largest = numbers.iter().fold(1e-30, |largest: f32, x| largest.max(x.abs()));
                *scale = largest / if is_narrow { 127.0 } else { Self::MAX_WIDE };
                for (column, x) in numbers.into_iter().enumerate() {
                    let (at, integer) = (Self::place(row, column), (x / *scale).round_ties_even());
                    match is_narrow {
                        true => cast_slice_mut(integers)[at] = integer as i8,
                        false => cast_slice_mut(integers)[at] = integer as i16,
                    }
                }
            }
        }
        Ok(Self { blocks, is_narrow, words })
    }

    /// The product with `x`, by the plainest means, for the references with which kernels are compared.
    pub fn multiply(&self, x: &[f32]) -> Vec<f32> {
        let mut sums = vec![0.0; self.blocks[0] * Self::SIDE];
        for (index, block) in self.words.chunks_exact(Self::block_len(self.is_narrow)).enumerate() {
            let (top, left) = (index / self.blocks[1] * Self::SIDE, index % self.blocks[1] * Self::SIDE);
            let (scales, integers) = block.split_at(Self::SIDE / 2);
            for (row, scale) in cast_slice::<_, f32>(scales).iter().enumerate() {
                for (column, x) in x[left..].iter().enumerate().take(Self::SIDE) {
                    let integer = match self.is_narrow {
                        true => f32::from(cast_slice::<_, i8>(integers)[Self::place(row, column)]),
                        false => f32::from(cast_slice::<_, i16>(integers)[Self::place(row, column)]),
                    };
                    sums[top + row] += scale * integer * x;
                }
            }
        }
        sums
    }

    fn place(row: usize, column: usize) -> usize {
        (column / 2 * Self::SIDE + row) * 2 + column % 2
    }
}
