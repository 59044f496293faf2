//! Lowers a plan for the CPU: fuses what can share work, and lets values that are never alive together share a buffer.

use super::matrix::MAX_FUSED;
use crate::backend::{Op, Plan, Value, Weight};
use crate::format::TensorType;

pub struct Product {
    pub weight: Weight,
    pub bias: Option<Weight>,
    pub out: Value,
}

pub enum Step {
    /// Mat-muls of one input by matrices of one type.
    MatMuls {
        input: Value,
        products: Vec<Product>,
    },
    Other(Op),
}

impl Step {
    fn values(&self) -> Vec<Value> {
        match self {
            Self::MatMuls { input, products } => products.iter().map(|product| product.out).chain([*input]).collect(),
            Self::Other(op) => op.values(),
        }
    }
}

pub struct Schedule {
    pub steps: Vec<Step>,
    /// For each value, an index into `buffer_widths`.
    pub buffers: Vec<usize>,
    pub buffer_widths: Vec<usize>,
}

impl Schedule {
    pub fn new(plan: &Plan, kind_of: impl Fn(Weight) -> TensorType) -> Self {
        let steps = fuse(&plan.ops, kind_of);
        let mut last_use = vec![0; plan.widths.len()];
        for (index, step) in steps.iter().enumerate() {
            step.values().into_iter().for_each(|value| last_use[value.0] = index);
        }
        for result in [plan.hidden].into_iter().chain(plan.projection.map(|projection| projection.input)) {
            last_use[result.0] = steps.len();
        }

        let mut buffers = vec![None; plan.widths.len()];
        // Each buffer's width, and the last step that needs what it holds.
        let mut in_use: Vec<(usize, usize)> = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            for Value(value) in step.values() {
                buffers[value].get_or_insert_with(|| {
                    let width = plan.widths[value];
                    let free = in_use.iter().position(|&(its_width, until)| its_width == width && until < index);
                    let buffer = free.unwrap_or(in_use.len());
                    in_use.resize(in_use.len().max(buffer + 1), (0, 0));
                    in_use[buffer] = (width, last_use[value]);
                    buffer
                });
            }
        }
        let buffers = buffers.into_iter().map(|buffer| buffer.expect("an operation made each value")).collect();
        Self { steps, buffers, buffer_widths: in_use.into_iter().map(|(width, _)| width).collect() }
    }
}

fn fuse(ops: &[Op], kind_of: impl Fn(Weight) -> TensorType) -> Vec<Step> {
    let mut steps = Vec::new();
    for op in ops {
        match (op, steps.last_mut()) {
            (&Op::MatMul { input, weight, bias, out }, Some(Step::MatMuls { input: shared, products }))
                if input == *shared && products.len() < MAX_FUSED && kind_of(products[0].weight) == kind_of(weight) =>
            {
                products.push(Product { weight, bias, out });
            }
            (&Op::MatMul { input, weight, bias, out }, _) => {
                steps.push(Step::MatMuls { input, products: vec![Product { weight, bias, out }] })
            }
            _ => steps.push(Step::Other(op.clone())),
        }
    }
    steps
}
