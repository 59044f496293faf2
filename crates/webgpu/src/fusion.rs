//! Fuses a plan's ops into fewer, since on a GPU each dispatch costs as much as a small mat-vec.

use crate::weights::Gpu;
use weft_core::plan::{Epilogue, Norm, Op, Plan, Product, Value};

/// A shader has eight storage bindings: the input, a norm's gain, and the weights and the output of three products.
const MAX_PRODUCTS: usize = 3;
/// The biases of fused products are bound as uniforms, which hold 64 KiB: this many floats.
const MAX_SHARED_BIAS: usize = 1 << 14;

pub enum FusedOp {
    Products(Products),
    /// Any other op. A store can apply a `rope` to its keys as it reads them, and attention to its queries.
    Other {
        op: Op,
        rope: Option<usize>,
    },
}

/// Mat-muls of one input, with what comes just before and after them.
pub struct Products {
    /// An RMS norm and the value that it reads, if it makes `input` and only these products use that.
    pub norm: Option<(Value, Norm)>,
    pub input: Value,
    pub products: Vec<Product>,
    pub epilogue: Epilogue,
}

impl FusedOp {
    pub fn values(&self) -> Vec<Value> {
        match self {
            Self::Other { op, .. } => op.values(),
            Self::Products(Products { norm, input, products, epilogue }) => {
                let outs = products.iter().map(|product| product.out);
                outs.chain([*input]).chain(norm.map(|(raw, _)| raw)).chain(epilogue.target()).collect()
            }
        }
    }
}

pub fn fuse(plan: &Plan, gpu: &Gpu) -> Vec<FusedOp> {
    let fuser = Fuser { gpu, ops: &plan.ops, last_uses: plan.last_uses(plan.ops.iter().map(Op::values)) };
    let (mut fused_ops, mut ropes, mut index) = (Vec::new(), vec![None; plan.ops.len()], 0);
    while let Some(op) = plan.ops.get(index) {
        if let Some((products, end)) = fuser.products(index) {
            fused_ops.push(FusedOp::Products(products));
            index = end;
            continue;
        }
        match fuser.rotating_reader(index) {
            Some((reader, rope)) => ropes[reader] = Some(rope),
            None => fused_ops.push(FusedOp::Other { op: op.clone(), rope: ropes[index] }),
        }
        index += 1;
    }
    fused_ops
}

struct Fuser<'a> {
    gpu: &'a Gpu,
    ops: &'a [Op],
    last_uses: Vec<usize>,
}

impl Fuser<'_> {
    /// The products that begin at op `start`, if any do, and the index of the op after them.
    fn products(&self, start: usize) -> Option<(Products, usize)> {
        let (norm, input, first) = match self.ops[start] {
            Op::Norm { input, norm, out } => (Some((input, norm)), out, start + 1),
            Op::MatMul { input, .. } => (None, input, start),
            _ => return None,
        };
        let all = self.ops[first..].iter().take(MAX_PRODUCTS).map_while(|op| match *op {
            Op::MatMul { input: its, weight, bias, out } if its == input => Some(Product { weight, bias, out }),
            _ => None,
        });
        let mut products: Vec<_> = all.collect();
        products.truncate(products.iter().take_while(|product| self.can_share(product)).count().max(1));
        let end = first + products.len();

        let width = self.gpu.matrix(products.first()?.weight).layout.columns;
        let is_plain = |norm: Norm| norm.size == width && !norm.centred && norm.bias.is_none();
        if norm.is_some_and(|(_, norm)| !is_plain(norm) || self.last_uses[input.0] >= end) {
            return None;
        }
        let (inputs, is_spent) =
            ([input, norm.map_or(input, |(raw, _)| raw)], |Value(value)| self.last_uses[value] == end);
        let epilogue = self.ops.get(end).and_then(|op| Epilogue::of(op, &products, &inputs, is_spent));
        Some((
            Products { norm, input, products, epilogue: epilogue.unwrap_or(Epilogue::Store) },
            end + epilogue.iter().len(),
        ))
    }

    /// Whether a product can be in one dispatch with others.
    fn can_share(&self, product: &Product) -> bool {
        let matrix = self.gpu.matrix(product.weight);
        matrix.pieces.len() == 1 && (product.bias.is_none() || matrix.rows <= MAX_SHARED_BIAS)
    }

    /// If op `index` is a rotation that its only reader can apply instead, returns the indices of that reader and the
    /// RoPE.
    fn rotating_reader(&self, index: usize) -> Option<(usize, usize)> {
        let Op::Rope { target, rope } = self.ops[index] else { return None };
        let reads = |op: &Op| !matches!(op, Op::KeepOutputs { .. }) && op.values().contains(&target);
        let reader = index + 1 + self.ops[index + 1..].iter().position(reads)?;
        let rotates = match self.ops[reader] {
            Op::Store { values, .. } => values != target,
            Op::Attention { .. } => true,
            _ => false,
        };
        (rotates && self.last_uses[target.0] == reader).then_some((reader, rope))
    }
}
