//! Shares a mat-mul out among threads, together with what follows it: its bias, and an activation or a sum.

use super::packed::PackedMatrix;
use super::panel::{Accumulators, PanelSums, QUADS, Run};
use crate::ops::{activation, elementwise};
use crate::simd::*;
use crate::threads::{Partition, Pool, Tile, Tiles};
use bytemuck::Zeroable;
use weft_core::plan::Activation;

/// The most products that [`multiply`] takes at once.
pub const MAX_FUSED: usize = 3;

/// A matrix and its bias.
#[derive(Clone, Copy)]
pub struct Linear<'a> {
    pub matrix: &'a PackedMatrix,
    pub bias: Option<&'a [v128]>,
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
        let width = linear.matrix.shape.rows.div_ceil(4);
        (linear, Tiles::new(pool, &mut out[..tokens * width], width, Partition::Columns { unit: QUADS }))
    });
    let products: [_; MAX_FUSED] = std::array::from_fn(|_| products.next());
    pool.run(&|_| {
        let mut accumulators = <[Accumulators; 2]>::zeroed();
        for (linear, tiles) in products.iter().flatten() {
            while let Some(tile) = tiles.claim() {
                match tokens {
                    1 => linear.multiply_one(prepared, finish, tile, bytemuck::cast_slice_mut(&mut accumulators)),
                    _ => linear.multiply_many(prepared, finish, tile, &mut accumulators),
                }
            }
        }
    });
}

fn panels_of(tile: &Tile<'_, v128>) -> std::ops::Range<usize> {
    tile.columns().start / QUADS..tile.columns().end.div_ceil(QUADS)
}

impl Linear<'_> {
    /// `buffers` takes the sums of many panels, since it is slow to turn from one stream to another.
    fn multiply_one(self, prepared: &[v128], finish: Finish<'_>, mut out: Tile<'_, v128>, buffers: &mut [PanelSums]) {
        let (sums, factors) = buffers.split_at_mut(buffers.len() / 2);
        for (first, out) in panels_of(&out).step_by(sums.len()).zip(out.row(0).chunks_mut(sums.len() * QUADS)) {
            let count = out.len().div_ceil(QUADS);
            let multiply = |linear: Linear<'_>, sums: &mut [PanelSums]| {
                (linear.matrix.kernels.multiply_one)(&linear.matrix.panels(first, count), prepared, &mut sums[..count]);
                if let Some(bias) = linear.bias {
                    elementwise::add(sums[..count].as_flattened_mut(), &bias[first * QUADS..]);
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
        [own, factors]: &mut [Accumulators; 2],
    ) {
        for run in Run::all(out.rows().len()) {
            for (index, panel) in panels_of(&out).enumerate() {
                let multiply = |linear: Linear<'_>, accumulators: &mut Accumulators| {
                    (linear.matrix.kernels.multiply_many)(&linear.matrix.panels(panel, 1), prepared, run, accumulators);
                    linear.add_bias(panel, &mut accumulators.totals[..run.len]);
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
                    finish.store(std::mem::replace(totals, [ZERO; QUADS]), &mut out.row(token)[index * QUADS..]);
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
