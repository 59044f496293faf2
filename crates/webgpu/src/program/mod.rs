//! Turns fused ops into dispatches. It picks a shader for each, and binds the workspace's buffers to it.

mod attention;
mod builder;
mod experts;
mod products;
mod recurrent;
mod rows;
mod values;

use crate::dispatch::Program;
use crate::fusion::FusedOp;
use weft_core::error::Result;
use weft_core::plan::{ExpertProduct, Op};

pub use builder::ProgramBuilder;

impl ProgramBuilder<'_> {
    /// Builds the program of a pass and of its projection.
    pub fn pass(mut self, fused_ops: &[FusedOp]) -> Result<Program> {
        for (number, fused_op) in fused_ops.iter().enumerate() {
            if self.only.is_some_and(|(wanted, _)| wanted != number) {
                continue;
            }
            (self.fused_op, self.row_set) = (number, fused_op.row_set);
            let Some(&core) = fused_op.cores.first() else {
                self.rows(fused_op, &fused_op.kept, |_| true);
                continue;
            };
            match *self.graph.op(core) {
                Op::Embed { table, by, .. } => self.embed(fused_op, table, by),
                Op::MatMul { input, .. } | Op::ExpertMatMul(ExpertProduct { input, .. }) => {
                    self.products(fused_op, input)
                }
                Op::Route(route) => self.route(route, core),
                Op::SelectiveScan(scan) => self.selective_scan(scan, core),
                Op::Store { kv_layer, .. } | Op::Attention { kv_layer, .. } => self.attention(fused_op, kv_layer),
                Op::Convolve { input, kernel, taps, state, .. } => self.convolve(fused_op, input, kernel, taps, state),
                Op::DeltaRule(rule) => self.delta_rule(rule, core),
                Op::KeepOutputs { .. } => self.keep_outputs(&fused_op.loaded),
                _ => unreachable!("no other op is the core of a kernel"),
            }
        }
        self.draft.finish(&self.gpu.device)
    }
}
