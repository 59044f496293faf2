//! Mixtures of experts: choosing them, multiplying by only those, and summing their results.
//!
//! A *member* is one slot of one entry, numbered `entry * used + slot`. A pass's members are gathered by expert, so that
//! each expert's weights are read once.

use crate::matrix::{self, Finish};
use crate::simd::*;
use crate::threads::{Partition, Tiles};
use crate::values::Values;
use crate::weights::Cpu;
use bytemuck::{cast_slice, cast_slice_mut};
use weft_core::backend::{InputSquares, PASS};
use weft_core::error::Result;
use weft_core::heap::zeroed;
use weft_core::plan::{Activation, ExpertProduct, Experts, Gating, Op, Plan, Route};

/// Chooses one entry's experts.
pub fn route(route: &Route, logits: &[v128], bias: Option<&[f32]>, out: &mut [v128]) {
    let (logits, mut weights) = (&cast_slice::<_, f32>(logits)[..route.experts.count], [0.0; Experts::MAX_COUNT]);
    let (weights, highest) = (&mut weights[..logits.len()], logits.iter().copied().fold(f32::MIN, f32::max));
    for (weight, logit) in weights.iter_mut().zip(logits) {
        *weight = match route.gating {
            Gating::Softmax => (logit - highest).exp(),
            Gating::Sigmoid => (1.0 + (-logit).exp()).recip(),
        };
    }
    let total = if route.gating == Gating::Softmax { weights.iter().sum() } else { 1.0 };

    out.fill(ZERO);
    let (slots, mut is_chosen) =
        (&mut cast_slice_mut::<_, [f32; 2]>(out)[..route.experts.used], [false; Experts::MAX_COUNT]);
    let merit = |expert: usize| bias.map_or(logits[expert], |bias| weights[expert] / total + bias[expert]);
    for slot in &mut *slots {
        let open = (0..logits.len()).filter(|&expert| !is_chosen[expert]);
        let best = open.reduce(|best, other| if merit(other) > merit(best) { other } else { best }).unwrap_or(0);
        (*slot, is_chosen[best]) = ([best as f32, weights[best] / total], true);
    }
    let divisor = route.epsilon.map_or(1.0, |epsilon| slots.iter().map(|[_, weight]| weight).sum::<f32>() + epsilon);
    slots.iter_mut().for_each(|[_, weight]| *weight *= route.scale / divisor);
}

/// Sums one entry's slots.
pub fn mix(slots: &[v128], route: &[v128], out: &mut [v128]) {
    out.fill(ZERO);
    for (slot, &[_, weight]) in slots.chunks_exact(out.len()).zip(cast_slice::<_, [f32; 2]>(route)) {
        out.iter_mut().zip(slot).for_each(|(sum, &x)| *sum = multiply_add(x, f32x4_splat(weight), *sum));
    }
}

/// A product and what follows it: an activation, and then the product by which that is multiplied.
#[derive(Clone, Copy)]
pub struct ExpertLayer {
    pub product: ExpertProduct,
    pub activation: Option<(Activation, Option<ExpertProduct>)>,
}

/// One expert's members, and their inputs.
pub struct Gathered {
    members: Vec<u32>,
    inputs: Box<[v128]>,
}

impl Gathered {
    pub fn new(cpu: &Cpu, plan: &Plan, entries: usize) -> Result<Self> {
        let columns = |op: &Op| if let Op::ExpertMatMul(of) = op { cpu.matrix(of.weight).shape.columns } else { 0 };
        let widest = plan.ops.iter().map(columns).max().unwrap_or(0);
        Ok(Self { members: Vec::with_capacity(entries), inputs: zeroed(entries as u64 * widest as u64 / 4, PASS)? })
    }
}

impl ExpertLayer {
    pub fn run(&self, cpu: &Cpu, values: &Values, gathered: &mut Gathered, scratch: &mut [v128], out: &mut [v128]) {
        let (pool, ExpertProduct { input, weight, experts, .. }) = (&*cpu.pool, self.product);
        let expert = |number: usize| {
            let part =
                |of: ExpertProduct| cpu.linear(of.weight, of.bias).part(of.first_row + number * of.stride, of.rows);
            let activate = |(function, factor): (_, Option<_>)| Finish::Activate(function, factor.map(part));
            (part(self.product), self.activation.map_or(Finish::Store, activate))
        };
        if values.rows == 1 {
            return matrix::multiply_slots(
                pool,
                values.all(input),
                scratch,
                &|slot| expert(self.expert_of(values, slot)),
                out,
            );
        }
        let (Gathered { members, inputs }, width) = (gathered, cpu.matrix(weight).shape.columns / 4);
        for number in 0..experts.count {
            members.clear();
            for row in 0..values.rows {
                let slots = &cast_slice::<_, [f32; 2]>(values.row(self.product.route, row))[..experts.used];
                let slot = slots.iter().position(|&[chosen, _]| chosen == number as f32);
                members.extend(slot.map(|slot| (row * experts.used + slot) as u32));
            }
            if members.is_empty() {
                continue;
            }
            let inputs = &mut inputs[..members.len() * width];
            Tiles::new(pool, inputs, width, Partition::rows_of(width)).run(pool, |mut tile, _| {
                tile.rows().for_each(|row| tile.row(row).copy_from_slice(self.input_of(values, members[row] as usize)));
            });
            matrix::multiply_scattered(pool, inputs, scratch, expert(number), members, out);
        }
    }

    /// Adds each member's input to its expert's squares.
    pub fn add_squares(&self, values: &Values, squares: &mut [InputSquares]) {
        for member in 0..values.rows * self.product.experts.used {
            squares[self.expert_of(values, member)].add(cast_slice(self.input_of(values, member)));
        }
    }

    fn expert_of(&self, values: &Values, member: usize) -> usize {
        let used = self.product.experts.used;
        cast_slice::<_, f32>(values.row(self.product.route, member / used))[2 * (member % used)] as usize
    }

    fn input_of<'a>(&self, values: &'a Values, member: usize) -> &'a [v128] {
        let ExpertProduct { input, has_slots, experts: Experts { used, .. }, .. } = self.product;
        let row = values.row(input, member / used);
        if has_slots { &row[member % used * (row.len() / used)..][..row.len() / used] } else { row }
    }
}
