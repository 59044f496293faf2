//! Builds the program of a whole pass, one fused op after another.

use super::attention::FusedAttention;
use super::builder::ProgramBuilder;
use super::dispatch::{Cost, Program};
use crate::fusion::FusedOp;
use weft_core::error::Result;
use weft_core::plan::{Activation, Op};

impl ProgramBuilder<'_> {
    pub fn pass(mut self, fused_ops: &[FusedOp]) -> Result<Program> {
        let mut fields = 0..;
        for fused_op in fused_ops {
            let (cost, first) = (self.cost(fused_op), self.program.dispatches.len());
            match fused_op {
                FusedOp::Products(products) => self.products(products, fields.next().unwrap_or_default()),
                FusedOp::Other { op, rope } => self.operation(op, *rope)?,
            }
            if let Some(last) = self.program.dispatches[first..].last_mut() {
                last.cost = cost;
            }
        }
        Ok(self.program)
    }

    /// Only mat-muls and attention are worth counting.
    fn cost(&self, fused_op: &FusedOp) -> Cost {
        match fused_op {
            FusedOp::Products(fused) => {
                let outputs: usize = fused.products.iter().map(|product| self.width(product.out)).sum();
                Cost { fixed: self.width(fused.input) as u64 * outputs as u64, per_key: 0 }
            }
            FusedOp::Other { op: Op::Attention { queries, .. }, .. } => {
                Cost { fixed: 0, per_key: 2 * self.width(*queries) as u64 }
            }
            FusedOp::Other { .. } => Cost::default(),
        }
    }

    fn operation(&mut self, op: &Op, rope: Option<usize>) -> Result<()> {
        match *op {
            Op::Embed { table, by, out } => self.embed(table, by, out),
            Op::InsertVectors { target } => self.insert_vectors(target),
            Op::Norm { input, norm, out } => self.norm(input, norm, out, 0),
            Op::MatMul { .. } => unreachable!("each mat-mul is fused into `Products`"),
            Op::Slice { input, first, run, stride, out } => self.slice(input, [first, run, stride], out)?,
            Op::Concat { parts, out } => self.concat(parts, out),
            Op::Rope { target, rope } => self.rope(target, rope),
            Op::Store { keys, values, kv_layer } => self.store(keys, values, kv_layer, rope),
            Op::Attention { queries, kv_layer, scale, windowed, out } => {
                self.attention(FusedAttention { queries, kv_layer, rope, scale, windowed, out });
            }
            Op::Convolve { input, kernel, taps, state, out } => self.convolve(input, kernel, taps, state, out),
            Op::DeltaRule(rule) => self.delta_rule(rule),
            Op::Activate { target, function, factor } => self.activate(target, function, factor, 0),
            Op::Add { target, addend } => {
                let shader = self.elementwise(target, Activation::Identity).bind("addends", self.value(addend));
                self.for_each_row(shader, self.vectors(target));
            }
            Op::Scale { target, factor } => {
                let factor = self.constant(factor.to_bits())?;
                let shader = self.elementwise(target, Activation::Identity).bind("scale", &factor);
                self.for_each_row(shader, self.vectors(target));
                self.program.constants.push(factor);
            }
            Op::KeepOutputs { ref targets } => self.keep_outputs(targets),
        }
        Ok(())
    }
}
