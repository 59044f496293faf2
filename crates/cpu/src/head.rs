//! The output head, which turns hidden states into logits.
//!
//! Where only a shortlist of a row is wanted, the head *screens* it. A pass over two thirds of the matrix's bytes gives an upper
//! bound for each logit. The tokens with the highest bounds get their exact logits, which set a bar that the shortlist
//! must reach. Then so do the other tokens whose bounds reach that bar. The rest cannot be on the shortlist.

use crate::matrix::{self, Finish, PackedMatrix, quads_of};
use crate::ops::{activation, elementwise};
use crate::sampling::shortlist::{kth_highest, lowered, reaching};
use crate::simd::{ZERO, v128};
use crate::threads::{Partition, Tiles};
use crate::weights::Cpu;
use bytemuck::cast_slice;
use weft_core::backend::{Allocations, Limits};
use weft_core::error::Result;
use weft_core::plan::{Activation, Plan, Projection};
use weft_core::sampling::Shortlist;

/// Above this share of the matrix's quads, computing them one by one costs more than screening saves.
const MOST_REFINED: f32 = 0.2;
/// Where screening does not pay, so many rows are computed whole before it is tried again.
const PAUSE: u32 = 31;

pub struct Head {
    /// The hidden states that are to be projected: `[output][width / 4]`.
    pub inputs: Box<[v128]>,
    /// `[output][vocab_size / 4]`, rounded up.
    logits: Box<[v128]>,
    /// The set of tokens whose exact logits are to be computed next.
    chosen: Box<[u32]>,
    /// A moving average of the share that screening had to refine.
    refined_share: f32,
    rows_to_pause: u32,
}

/// Applies a projection's bias, scale and cap to a row's logits from vector `first` on.
fn finish(cpu: &Cpu, &Projection { bias, scale, cap, .. }: &Projection, first: usize, logits: &mut [v128]) {
    bias.into_iter().for_each(|bias| elementwise::add(logits, &cpu.vector(bias)[first..]));
    if scale != 1.0 || cap.is_some() {
        elementwise::scale(logits, scale / cap.unwrap_or(1.0));
    }
    if let Some(cap) = cap {
        activation::apply(Activation::Tanh, logits, None);
        elementwise::scale(logits, cap);
    }
}

fn finish_rows(cpu: &Cpu, to: &Projection, logits: &mut [v128]) {
    if to.bias.is_some() || to.scale != 1.0 || to.cap.is_some() {
        Tiles::new(&cpu.pool, logits, to.size.div_ceil(4), Partition::Columns { unit: 256 }).run(
            &cpu.pool,
            |mut tile, _| {
                tile.rows().for_each(|row| finish(cpu, to, tile.columns().start, tile.row(row)));
            },
        );
    }
}

/// The share of a vocabulary's quads that have any token of a set.
fn share_of_quads(set: &[u32]) -> f32 {
    let quads = set.iter().map(|&word| quads_of(word).count_ones());
    quads.sum::<u32>() as f32 / (8 * set.len()) as f32
}

impl Head {
    pub fn new(plan: &Plan, limits: Limits, outputs: &mut Allocations) -> Result<Self> {
        let (width, size) = plan.projection.map_or((0, 0), |to| (plan.widths[to.input.0], to.size));
        Ok(Self {
            inputs: outputs.reserve(limits.projected_rows * width / 4)?,
            logits: outputs.reserve(limits.projected_rows * size.div_ceil(4))?,
            chosen: outputs.reserve(size.div_ceil(32))?,
            refined_share: 0.0,
            rows_to_pause: 0,
        })
    }

    /// The logits of the first `rows` inputs.
    pub fn project(&mut self, cpu: &Cpu, to: &Projection, rows: usize, scratch: &mut [v128]) -> &[v128] {
        let (linear, logits) = (cpu.linear(to.weight, None), &mut self.logits[..rows * to.size.div_ceil(4)]);
        let inputs = &self.inputs[..rows * linear.columns() / 4];
        matrix::multiply(&cpu.pool, inputs, scratch, &mut [(linear, &mut *logits)].into_iter(), Finish::Store);
        finish_rows(cpu, to, logits);
        logits
    }

    /// A row for the first input, as [`Session::project_shortlist`](weft_core::backend::Session::project_shortlist) defines
    /// it.
    pub fn project_shortlist(
        &mut self,
        cpu: &Cpu,
        to: &Projection,
        list: &Shortlist<'_>,
        scratch: &mut [v128],
    ) -> &[v128] {
        let (matrix, len) = (cpu.matrix(to.weight), to.size.div_ceil(4));
        self.choose(to, list, |_, ranked, listed| ranked | listed);
        if share_of_quads(&self.chosen) <= MOST_REFINED {
            // A grammar leaves so few tokens that no bounds are needed.
            self.logits[..len].fill(ZERO);
            self.refine(cpu, to, scratch);
        } else if matrix.has_bounds() && to.scale > 0.0 && self.rows_to_pause == 0 {
            let share = self.screen(cpu, to, matrix, list, scratch);
            self.refined_share += (share - self.refined_share) / 4.0;
            self.rows_to_pause = if self.refined_share > MOST_REFINED { PAUSE } else { 0 };
        } else {
            self.rows_to_pause = self.rows_to_pause.saturating_sub(1);
            self.project(cpu, to, 1, scratch);
        }
        &self.logits[..len]
    }

    /// Returns the share of the quads that it had to refine.
    fn screen(
        &mut self,
        cpu: &Cpu,
        to: &Projection,
        matrix: &PackedMatrix,
        list: &Shortlist<'_>,
        scratch: &mut [v128],
    ) -> f32 {
        let logits = &mut self.logits[..to.size.div_ceil(4)];
        matrix.upper_bounds(&cpu.pool, &self.inputs[..matrix.shape.columns / 4], scratch, logits);
        finish_rows(cpu, to, logits);

        // A bound says only roughly how high its logit is, so twice as many are tried as are needed.
        let bar = kth_highest(self.row(to), list.ranked, 2 * list.count + 8);
        self.choose(to, list, |logits, ranked, _| reaching(logits, ranked, bar));
        self.refine(cpu, to, scratch);

        // Rounding under a cap may put a bound a little below its logit.
        let bar = lowered(kth_highest(self.row(to), &self.chosen, list.count)) - to.cap.unwrap_or(0.0).abs() / 1e5;
        self.choose(to, list, |logits, ranked, listed| reaching(logits, ranked, bar) | listed);
        self.refine(cpu, to, scratch);
        share_of_quads(&self.chosen)
    }

    fn row(&self, to: &Projection) -> &[f32] {
        &cast_slice(&self.logits)[..to.size]
    }

    /// Sets each word of `chosen` from its tokens' logits, and its words of the shortlist.
    #[inline(always)]
    fn choose(&mut self, to: &Projection, list: &Shortlist<'_>, word: impl Fn(&[f32], u32, u32) -> u32) {
        let words = cast_slice(&self.logits)[..to.size].chunks(32).zip(list.ranked.iter().zip(list.listed));
        for (chosen, (logits, (&ranked, &listed))) in self.chosen.iter_mut().zip(words) {
            *chosen = word(logits, ranked, listed);
        }
    }

    /// Computes the exact logits of the chosen tokens.
    fn refine(&mut self, cpu: &Cpu, to: &Projection, scratch: &mut [v128]) {
        let (matrix, logits) = (cpu.matrix(to.weight), &mut self.logits[..to.size.div_ceil(4)]);
        let input = &self.inputs[..matrix.shape.columns / 4];
        matrix
            .multiply_rows(&cpu.pool, input, scratch, &self.chosen, logits, &|quad, sums| finish(cpu, to, quad, sums));
    }
}
