//! Prepares a plan for the CPU: fuses mat-muls that can share work, and assigns buffers to the values.

use crate::experts::ExpertLayer;
use crate::matrix::MAX_FUSED;
use crate::values::Sharing;
use std::mem::take;
use std::ops::Range;
use weft_core::backend::WeightShape;
use weft_core::plan::{Epilogue, Op, Plan, Product, Value, Weight};

pub enum FusedOp {
    /// Mat-muls of one input by matrices of one type. They quantise the input once, and start the threads once.
    MatMuls {
        input: Value,
        products: Vec<Product>,
        epilogue: Epilogue,
    },
    Experts(ExpertLayer),
    Other(Op),
}

impl FusedOp {
    fn values(&self) -> Vec<Value> {
        match self {
            Self::MatMuls { input, products, epilogue } => {
                products.iter().map(|product| product.out).chain([*input]).chain(epilogue.target()).collect()
            }
            Self::Experts(ExpertLayer { product, .. }) => vec![product.input, product.route, product.out],
            Self::Other(op) => op.values(),
        }
    }
}

/// The fused ops of a plan, and where their values lie.
pub struct Schedule {
    pub fused_ops: Vec<FusedOp>,
    /// Runs of fused ops that can take the entries one *block* after the other.
    pub stages: Vec<Range<usize>>,
    pub sharing: Sharing,
}

impl Schedule {
    pub fn new(plan: &Plan, shape_of: impl Fn(Weight) -> WeightShape) -> Self {
        let fused_ops = fuse(plan, shape_of);
        let values = fused_ops.iter().map(FusedOp::values);
        let ((buffers, buffer_widths), last_uses) = (plan.share_buffers(values.clone()), plan.last_uses(values));
        let (stages, mut is_whole) = (stages(plan, &fused_ops), vec![false; buffer_widths.len()]);
        for stage in &stages {
            for Value(value) in fused_ops[stage.clone()].iter().flat_map(FusedOp::values) {
                is_whole[buffers[value]] |= last_uses[value] >= stage.end;
            }
        }
        Self { fused_ops, stages, sharing: Sharing { buffers, widths: buffer_widths, is_whole } }
    }
}

/// `KeepOutputs` is a stage of its own. In an encoder a stage also ends with each `Store`, since attention needs the keys of
/// all blocks. The next layer overwrites those, so another ends before that: at the last sum, where the fewest values are alive.
fn stages(plan: &Plan, fused_ops: &[FusedOp]) -> Vec<Range<usize>> {
    let (mut bounds, mut precedes_store) = (vec![fused_ops.len()], false);
    for (index, fused_op) in fused_ops.iter().enumerate().rev() {
        match fused_op {
            FusedOp::Other(Op::KeepOutputs { .. }) => bounds.extend([index + 1, index]),
            FusedOp::Other(Op::Store { .. }) if plan.bidirectional => {
                bounds.push(index + 1);
                precedes_store = true;
            }
            FusedOp::MatMuls { epilogue: Epilogue::Add(_), .. }
            | FusedOp::Other(Op::Add { .. } | Op::Attention { .. }) => {
                bounds.extend(take(&mut precedes_store).then_some(index + 1));
            }
            _ => {}
        }
    }
    bounds.push(0);
    bounds.windows(2).rev().map(|pair| pair[1]..pair[0]).filter(|stage| !stage.is_empty()).collect()
}

fn fuse(plan: &Plan, shape_of: impl Fn(Weight) -> WeightShape) -> Vec<FusedOp> {
    let (mut fused_ops, last_uses) = (Vec::new(), plan.last_uses(plan.ops.iter().map(Op::values)));
    let kernels_of = |weight| (shape_of(weight).kind, shape_of(weight).usage);
    let mut ops = plan.ops.iter().enumerate();
    while let Some((index, op)) = ops.next() {
        if let Op::ExpertMatMul(product) = *op {
            let (activation, taken) = match plan.ops[index + 1..] {
                [Op::Activate { target, function, factor: None }, ..] if target == product.out => {
                    (Some((function, None)), 1)
                }
                [Op::ExpertMatMul(up), Op::Activate { target, function, factor }, ..]
                    if (target, factor, up.input, up.route)
                        == (product.out, Some(up.out), product.input, product.route)
                        && last_uses[up.out.0] == index + 2
                        && kernels_of(up.weight) == kernels_of(product.weight) =>
                {
                    (Some((function, Some(up))), 2)
                }
                _ => (None, 0),
            };
            ops.by_ref().take(taken).for_each(drop);
            fused_ops.push(FusedOp::Experts(ExpertLayer { product, activation }));
            continue;
        }
        if let Some(FusedOp::MatMuls { input, products, epilogue: epilogue @ Epilogue::Store }) = fused_ops.last_mut() {
            if let Op::MatMul { input: its_input, weight, bias, out } = *op
                && its_input == *input
                && products.len() < MAX_FUSED
                && kernels_of(products[0].weight) == kernels_of(weight)
            {
                products.push(Product { weight, bias, out });
                continue;
            }
            if let Some(found) = Epilogue::of(op, products, &[*input], |Value(value)| last_uses[value] == index) {
                *epilogue = found;
                continue;
            }
        }
        fused_ops.push(match *op {
            Op::MatMul { input, weight, bias, out } => {
                FusedOp::MatMuls { input, products: vec![Product { weight, bias, out }], epilogue: Epilogue::Store }
            }
            _ => FusedOp::Other(op.clone()),
        });
    }
    fused_ops
}
