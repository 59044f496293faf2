//! Shares a mat-mul out among threads, together with what follows it: its bias, its adapters, and an activation or a sum.

use super::low_rank::Expansion;
use super::operands::scratch_len;
use super::packed::PackedMatrix;
use super::panel::{Accumulators, PANEL, PanelSums, QUADS, Run};
use crate::ops::{activation, elementwise};
use crate::simd::*;
use crate::threads::{Partition, Pool, Tile, Tiles};
use bytemuck::Zeroable;
use weft_core::plan::{Activation, Experts};

/// The most products that [`multiply`] takes at once.
pub const MAX_FUSED: usize = 3;

/// Consecutive rows of a matrix, which are all of them unless it holds experts, and their bias.
#[derive(Clone, Copy)]
pub struct Linear<'a> {
    matrix: &'a PackedMatrix,
    bias: Option<&'a [v128]>,
    first_panel: usize,
    rows: usize,
    expansion: Option<&'a Expansion<'a>>,
}

impl<'a> Linear<'a> {
    pub fn new(matrix: &'a PackedMatrix, bias: Option<&'a [v128]>) -> Self {
        Self { matrix, bias, first_panel: 0, rows: matrix.shape.rows, expansion: None }
    }

    pub fn adapted(self, expansion: Option<&'a Expansion<'a>>) -> Self {
        Self { expansion, ..self }
    }

    pub fn columns(&self) -> usize {
        self.matrix.shape.columns
    }

    /// So many of its rows, from the start of a panel on.
    pub fn part(self, first_row: usize, rows: usize) -> Self {
        Self { bias: self.bias.map(|bias| &bias[first_row / 4..]), first_panel: first_row / PANEL, rows, ..self }
    }
}

/// What becomes of a product's sums.
#[derive(Clone, Copy)]
pub enum Finish<'a> {
    Store,
    /// They are added to what the output holds.
    Add,
    /// They are activated, and then multiplied by those of another matrix, if there is one.
    Activate(Activation, Option<Linear<'a>>),
}

/// Multiplies `input`, `[token][columns / 4]`, by up to [`MAX_FUSED`] matrices that have the same kernels. Each comes with
/// its output, `[token][rows / 4]`, rounded up. The input is prepared once, in `scratch`, and the threads start once.
pub fn multiply<'a>(
    pool: &Pool,
    input: &[v128],
    scratch: &mut [v128],
    products: &mut dyn Iterator<Item = (Linear<'a>, &'a mut [v128])>,
    finish: Finish<'_>,
) {
    let Some((first, out)) = products.next() else { return };
    let tokens = input.len() / (first.matrix.shape.columns / 4);
    let prepared = (first.matrix.kernels.prepare)(pool, input, tokens, scratch);

    let mut products = std::iter::once((first, out)).chain(products).map(|(linear, out)| {
        let width = linear.rows.div_ceil(4);
        (linear, Tiles::new(pool, &mut out[..tokens * width], width, Partition::Columns { unit: QUADS }))
    });
    let products: [_; MAX_FUSED] = std::array::from_fn(|_| products.next());
    pool.run(&|_| {
        let mut accumulators = <[Accumulators; 2]>::zeroed();
        for (linear, tiles) in products.iter().flatten() {
            while let Some(mut tile) = tiles.claim() {
                match tokens {
                    1 => linear.multiply_one(prepared, finish, panels_of(&tile).start, tile.row(0), &mut accumulators),
                    _ => linear.multiply_many(prepared, finish, tile, None, &mut accumulators),
                }
            }
        }
    });
}

/// Like [`multiply`] with one matrix, where token `n` goes to row `rows[n]` of `out`.
pub fn multiply_scattered(
    pool: &Pool,
    input: &[v128],
    scratch: &mut [v128],
    (linear, finish): (Linear<'_>, Finish<'_>),
    rows: &[u32],
    out: &mut [v128],
) {
    let prepared = (linear.matrix.kernels.prepare)(pool, input, rows.len(), scratch);
    let tiles = Tiles::new(pool, out, linear.rows / 4, Partition::Columns { unit: QUADS });
    pool.run(&|_| {
        let mut accumulators = <[Accumulators; 2]>::zeroed();
        while let Some(mut tile) = tiles.claim() {
            match *rows {
                [row] => linear.multiply_one(
                    prepared,
                    finish,
                    panels_of(&tile).start,
                    tile.row(row as usize),
                    &mut accumulators,
                ),
                _ => linear.multiply_many(prepared, finish, tile, Some(rows), &mut accumulators),
            }
        }
    });
}

/// Multiplies one token by the experts of all its slots, which `expert_of` gives, so that the threads start only once.
/// `input` has one row for all, or one for each. `out` is `[slot][rows / 4]`.
pub fn multiply_slots<'a>(
    pool: &Pool,
    input: &[v128],
    scratch: &mut [v128],
    expert_of: &(dyn Fn(usize) -> (Linear<'a>, Finish<'a>) + Sync),
    out: &mut [v128],
) {
    let (Linear { matrix, rows, .. }, _) = expert_of(0);
    let (columns, width, len) = (matrix.shape.columns, rows / 4, out.len());
    let mut prepared = [&[][..]; Experts::MAX_USED];
    let inputs = input.chunks_exact(columns / 4).zip(scratch.chunks_exact_mut(scratch_len(1, columns as u64) as usize));
    for (prepared, (input, scratch)) in prepared.iter_mut().zip(inputs) {
        *prepared = (matrix.kernels.prepare)(pool, input, 1, scratch);
    }
    let (prepared, tiles) =
        (&prepared[..4 * input.len() / columns], Tiles::new(pool, out, len, Partition::Columns { unit: QUADS }));
    pool.run(&|_| {
        let mut accumulators = <[Accumulators; 2]>::zeroed();
        while let Some(mut tile) = tiles.claim() {
            let (mut at, mut rest) = (tile.columns().start, tile.row(0));
            while !rest.is_empty() {
                let (slot, within) = (at / width, at % width);
                let (out, (linear, finish)) =
                    (rest.split_off_mut(..rest.len().min(width - within)).expect("it is so long"), expert_of(slot));
                linear.multiply_one(prepared[slot % prepared.len()], finish, within / QUADS, out, &mut accumulators);
                at += out.len();
            }
        }
    });
}

fn panels_of(tile: &Tile<'_, v128>) -> std::ops::Range<usize> {
    tile.columns().start / QUADS..tile.columns().end.div_ceil(QUADS)
}

impl Linear<'_> {
    /// `buffers` takes the sums of many panels, since it is slow to turn from one stream to another.
    fn multiply_one(
        self,
        prepared: &[v128],
        finish: Finish<'_>,
        first_panel: usize,
        out: &mut [v128],
        buffers: &mut [Accumulators; 2],
    ) {
        let buffers: &mut [PanelSums] = bytemuck::cast_slice_mut(buffers);
        let (sums, factors) = buffers.split_at_mut(buffers.len() / 2);
        for (first, out) in (first_panel..).step_by(sums.len()).zip(out.chunks_mut(sums.len() * QUADS)) {
            let count = out.len().div_ceil(QUADS);
            let multiply = |linear: Linear<'_>, sums: &mut [PanelSums]| {
                (linear.matrix.kernels.multiply_one)(
                    &linear.matrix.panels(linear.first_panel + first, count),
                    prepared,
                    &mut sums[..count],
                );
                if let Some(bias) = linear.bias {
                    elementwise::add(sums[..count].as_flattened_mut(), &bias[first * QUADS..]);
                }
                if let Some(expansion) = linear.expansion {
                    expansion.add_to_panels(first, &mut sums[..count]);
                }
            };
            multiply(self, sums);
            if let Finish::Activate(function, factor) = finish {
                factor.into_iter().for_each(|factor| multiply(factor, factors));
                activation::apply(function, sums[..count].as_flattened_mut(), factor.map(|_| factors.as_flattened()));
            }
            out.chunks_mut(QUADS).zip(&*sums).for_each(|(out, &sums)| finish.store(sums, out));
        }
    }

    fn multiply_many(
        self,
        prepared: &[v128],
        finish: Finish<'_>,
        mut out: Tile<'_, v128>,
        rows: Option<&[u32]>,
        [own, factors]: &mut [Accumulators; 2],
    ) {
        for run in Run::all(rows.map_or(out.rows().len(), <[u32]>::len)) {
            for (index, panel) in panels_of(&out).enumerate() {
                let multiply = |linear: Linear<'_>, accumulators: &mut Accumulators| {
                    (linear.matrix.kernels.multiply_many)(
                        &linear.matrix.panels(linear.first_panel + panel, 1),
                        prepared,
                        run,
                        accumulators,
                    );
                    linear.add_bias(panel, &mut accumulators.totals[..run.len]);
                    if let Some(expansion) = linear.expansion {
                        expansion.add_to_entries(panel, run.first, &mut accumulators.totals[..run.len]);
                    }
                };
                multiply(self, own);
                let totals = &mut own.totals[..run.len];
                if let Finish::Activate(function, factor) = finish {
                    factor.into_iter().for_each(|factor| multiply(factor, factors));
                    let factors = factors.totals[..run.len].as_flattened_mut();
                    activation::apply(function, totals.as_flattened_mut(), factor.map(|_| &*factors));
                    factors.fill(hoisted(ZERO));
                }
                for (token, totals) in (run.first..).zip(totals) {
                    let row = rows.map_or(token, |rows| rows[token] as usize);
                    finish.store(std::mem::replace(totals, [ZERO; QUADS]), &mut out.row(row)[index * QUADS..]);
                }
            }
        }
    }

    #[inline(always)]
    fn add_bias(self, panel: usize, tokens: &mut [PanelSums]) {
        for (quad, &bias) in self.bias.map_or(&[][..], |bias| &bias[panel * QUADS..]).iter().enumerate().take(QUADS) {
            tokens.iter_mut().for_each(|sums| sums[quad] = f32x4_add(sums[quad], bias));
        }
    }
}

impl Finish<'_> {
    /// Writes a panel's sums to the start of `out`. Only a matrix's last panel may find it too short.
    #[inline(always)]
    fn store(self, sums: PanelSums, out: &mut [v128]) {
        unroll!(QUAD in [0, 1, 2, 3] {
            if let Some(out) = out.get_mut(QUAD) {
                *out = if matches!(self, Self::Add) { f32x4_add(*out, sums[QUAD]) } else { sums[QUAD] };
            }
        });
    }
}
