//! What adapters add to a mat-mul: `B · A · x`, for each entry that has any.
//!
//! *Shrinking* multiplies by A before the mat-mul starts. *Expanding* multiplies by B within it, as a bias is added. So the
//! threads start only once more, and an activation or a sum can still follow in the same kernel. Both round their input
//! to 16-bit integers, block by block and for each entry alone.

use super::panel::{PanelSums, QUADS};
use crate::kv_pages::Eight;
use crate::simd::*;
use crate::threads::{Partition, Pool, Tiles};
use bytemuck::{Zeroable, cast, cast_ref, cast_slice};
use std::ops::Range;
use weft_core::backend::{PASS, PassEntry};
use weft_core::error::Result;
use weft_core::plan::Product;
use weft_core::{BlockMatrix, Interventions, LowRank, heap};

/// The largest rounded activation. See [`BlockMatrix::MAX_WIDE`].
const MAX_ACTIVATION: f32 = 16383.0;
/// A thread shrinks so many entries at a time.
const ENTRY_RUN: usize = 32;

/// Sixteen activations, which meet the columns of one block.
#[derive(Clone, Copy, Zeroable)]
pub struct Operand {
    integers: [v128; 2],
    scale: v128,
}

impl Operand {
    /// The activations times `factor`.
    #[inline(always)]
    fn new(x: PanelSums, factor: f32) -> Self {
        let largest = largest_magnitude(x.into_iter());
        let inverse = f32x4_splat(if largest > 1e-30 { MAX_ACTIVATION / largest } else { 0.0 });
        let round = |low, high| round_to_words([f32x4_mul(low, inverse), f32x4_mul(high, inverse)]);
        Self { integers: [round(x[0], x[1]), round(x[2], x[3])], scale: f32x4_splat(largest / MAX_ACTIVATION * factor) }
    }
}

/// One update of one product, for consecutive entries that have the same adapters.
pub struct Term<'a> {
    /// An index into the mat-mul's products.
    product: usize,
    entries: Range<usize>,
    update: &'a LowRank,
    scale: f32,
    /// Where its part of each entry's row of [`LowRankScratch::shrunk`] starts.
    first: usize,
}

impl<'a> Term<'a> {
    /// All that the entries' adapters add to these products.
    pub fn all(entries: &'a [PassEntry], products: &[Product]) -> Result<Vec<Self>> {
        let (mut terms, mut end) = (Vec::new(), 0);
        let hash_of = |entry: &PassEntry| Interventions::hash_of(&entry.interventions);
        for run in entries.chunk_by(|a, b| hash_of(a) == hash_of(b)) {
            let (entries, mut first) = (end..end + run.len(), 0);
            end = entries.end;
            let Some(interventions) = &run[0].interventions else { continue };
            for (product, &Product { weight, .. }) in products.iter().enumerate() {
                for (update, scale) in interventions.updates_of(weight) {
                    heap::require_growth(heap::growth(&terms, 1), PASS)?;
                    terms.push(Self { product, entries: entries.clone(), update, scale, first });
                    first += update.a.blocks[0];
                }
            }
        }
        Ok(terms)
    }
}

/// It takes no memory until an adapter is used.
#[derive(Default)]
pub struct LowRankScratch {
    /// The mat-mul's input: `[entry][column / 16]`.
    inputs: Vec<Operand>,
    /// The products with A: `[entry][term][rank / 16]`.
    shrunk: Vec<Operand>,
}

/// All that expanding one product needs.
pub struct Expansion<'a> {
    terms: &'a [Term<'a>],
    shrunk: &'a [Operand],
    stride: usize,
    product: usize,
}

fn fit(buffer: &mut Vec<Operand>, len: usize) -> Result<&mut [Operand]> {
    if buffer.len() < len {
        *buffer = heap::zeroed(len as u64, PASS)?.into();
    }
    Ok(&mut buffer[..len])
}

impl LowRankScratch {
    /// `input` is `[entry][width]`, in vectors. Returns what each product has to expand.
    pub fn shrink<'a, const N: usize>(
        &'a mut self,
        pool: &Pool,
        terms: &'a [Term<'a>],
        input: &[v128],
        width: usize,
    ) -> Result<[Expansion<'a>; N]> {
        let (count, blocks) = (input.len() / width, width.div_ceil(QUADS));
        let stride = terms.iter().map(|term| term.first + term.update.a.blocks[0]).fold(1, usize::max);
        let (inputs, shrunk) = (fit(&mut self.inputs, count * blocks)?, fit(&mut self.shrunk, count * stride)?);
        Tiles::new(pool, inputs, blocks, Partition::rows_of(4 * width)).run(pool, |mut tile, _| {
            for entry in tile.rows() {
                for (out, x) in tile.row(entry).iter_mut().zip(input[entry * width..][..width].chunks(QUADS)) {
                    // A width is a multiple of 8, so only the second half of a last block can be missing.
                    *out = Operand::new(x.try_into().unwrap_or_else(|_| [x[0], x[1], ZERO, ZERO]), 1.0);
                }
            }
        });

        let is_small = count == 1 && stride == 1;
        let partition =
            if is_small { Partition::Rows { unit: 1 } } else { Partition::Grid { rows: ENTRY_RUN, columns: 1 } };
        Tiles::new(pool, shrunk, stride, partition).run(pool, |mut tile, _| {
            let (rows, column) = (tile.rows(), tile.columns().start);
            for Term { entries, update: LowRank { a, .. }, scale, first, .. } in terms {
                let entries = entries.start.max(rows.start)..entries.end.min(rows.end);
                if !entries.is_empty() && (*first..first + a.blocks[0]).contains(&column) {
                    let sums = &mut [[ZERO; QUADS]; ENTRY_RUN][..entries.len()];
                    add_for_entries(a, column - first, &inputs[entries.start * blocks..], blocks, sums);
                    entries.zip(sums).for_each(|(entry, sums)| tile.row(entry)[0] = Operand::new(*sums, *scale));
                }
            }
        });
        let shrunk = &*shrunk;
        Ok(std::array::from_fn(|product| Expansion { terms, shrunk, stride, product }))
    }
}

impl Expansion<'_> {
    /// Adds to the only entry's sums of consecutive panels.
    #[inline(always)]
    pub fn add_to_panels(&self, first_panel: usize, sums: &mut [PanelSums]) {
        for term in self.terms.iter().filter(|term| term.product == self.product) {
            add_for_one(&term.update.b, first_panel, &self.shrunk[term.first..], sums);
        }
    }

    /// Adds to one panel's sums of consecutive entries.
    #[inline(always)]
    pub fn add_to_entries(&self, panel: usize, first_entry: usize, sums: &mut [PanelSums]) {
        for Term { entries, update, first, .. } in self.terms.iter().filter(|term| term.product == self.product) {
            let (start, end) = (entries.start.max(first_entry), entries.end.min(first_entry + sums.len()));
            if start < end {
                let sums = &mut sums[start - first_entry..end - first_entry];
                add_for_entries(&update.b, panel, &self.shrunk[start * self.stride + first..], self.stride, sums);
            }
        }
    }
}

/// A block's integers: `[column / 2][row / 4]`, eight to an element.
type Integers<E> = [[E; QUADS]; BlockMatrix::SIDE / 2];

/// The blocks of a matrix from a row of them on, each as its scales and its words of integers.
#[inline(always)]
fn blocks_from(matrix: &BlockMatrix, panel: usize) -> impl Iterator<Item = (PanelSums, &[u8])> {
    let len = BlockMatrix::block_len(matrix.is_narrow);
    matrix.words[panel * matrix.blocks[1] * len..].chunks_exact(len).map(|block| {
        let (scales, integers) = cast_slice::<_, u8>(block).split_at(size_of::<PanelSums>());
        (bytemuck::pod_read_unaligned(scales), integers)
    })
}

#[inline(always)]
fn read<E: Eight>(integers: &[u8], step: usize, quad: usize) -> v128 {
    let integers = &integers[..size_of::<Integers<E>>()];
    bytemuck::pod_read_unaligned::<E>(&integers[(step * QUADS + quad) * size_of::<E>()..][..size_of::<E>()]).widen()
}

/// Adds the product of one block and one operand to `sums`. Sums of integers are exact, so all callers get the same bits.
#[inline(always)]
fn add_block(scales: PanelSums, integers: impl Fn(usize, usize) -> v128, x: &Operand, sums: &mut PanelSums) {
    let (pairs, mut dots) = (cast_ref::<_, [u32; 8]>(&x.integers), [ZERO; QUADS]);
    unroll!(STEP in [0, 1, 2, 3, 4, 5, 6, 7] {
        let pair = u32x4_splat(pairs[STEP]);
        unroll!(QUAD in [0, 1, 2, 3] {
            let dot = i32x4_dot_i16x8(integers(STEP, QUAD), pair);
            dots[QUAD] = if STEP == 0 { dot } else { i32x4_add(dots[QUAD], dot) };
        });
    });
    unroll!(QUAD in [0, 1, 2, 3] {
        sums[QUAD] = multiply_add(f32x4_convert_i32x4(dots[QUAD]), f32x4_mul(scales[QUAD], x.scale), sums[QUAD]);
    });
}

/// Brings words into the cache, as wasm has no instruction for. An adapter's matrices are too short for the processor to
/// fetch ahead in. Loads that lie far apart go first, so that the pages are looked up side by side.
#[inline(always)]
fn prefetch(words: &[u64]) {
    for step in [256, 8] {
        std::hint::black_box(words.iter().step_by(step).fold(0, |any, word| any | word));
    }
}

/// Multiplies consecutive panels by one entry's operands.
#[inline(never)]
fn add_for_one(matrix: &BlockMatrix, first_panel: usize, operands: &[Operand], sums: &mut [PanelSums]) {
    let len = matrix.blocks[1] * BlockMatrix::block_len(matrix.is_narrow);
    prefetch(&matrix.words[first_panel * len..][..sums.len() * len]);
    let mut blocks = blocks_from(matrix, first_panel);
    for sums in sums {
        for (x, (scales, integers)) in operands[..matrix.blocks[1]].iter().zip(&mut blocks) {
            match matrix.is_narrow {
                true => add_block(scales, |step, quad| read::<u64>(integers, step, quad), x, sums),
                false => add_block(scales, |step, quad| read::<v128>(integers, step, quad), x, sums),
            }
        }
    }
}

/// Multiplies one panel by the operands of several entries, which lie `stride` apart. Each block is widened once for all.
#[inline(never)]
fn add_for_entries(matrix: &BlockMatrix, panel: usize, operands: &[Operand], stride: usize, sums: &mut [PanelSums]) {
    if sums.len() == 1 {
        return add_for_one(matrix, panel, operands, sums);
    }
    let mut widened: Integers<v128> = Zeroable::zeroed();
    for (column, (scales, integers)) in blocks_from(matrix, panel).take(matrix.blocks[1]).enumerate() {
        match matrix.is_narrow {
            true => {
                let eights = integers.as_chunks::<8>().0.iter().map(|&bytes| cast::<_, u64>(bytes).widen());
                widened.as_flattened_mut().iter_mut().zip(eights).for_each(|(out, eight)| *out = eight);
            }
            false => bytemuck::bytes_of_mut(&mut widened).copy_from_slice(integers),
        }
        for (entry, sums) in sums.iter_mut().enumerate() {
            add_block(scales, |step, quad| widened[step][quad], &operands[entry * stride + column], sums);
        }
    }
}
