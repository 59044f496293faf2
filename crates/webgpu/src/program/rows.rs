//! The dispatches that treat each row by itself.

use super::builder::{ProgramBuilder, THREADS};
use crate::buffers::pass::PassShape;
use crate::fusion::FusedOp;
use crate::shaders::Shader;
use weft_core::plan::{Lookup, Value, Weight};

impl ProgramBuilder<'_> {
    pub(super) fn embed(&mut self, fused_op: &FusedOp, table: Weight, by: Lookup) {
        let (table, length) = (self.gpu.matrix(table), self.length(fused_op.cores[0]));
        for piece in &table.pieces {
            let mut values = self.values("pass activation values matrix embed", &[&fused_op.cores, &fused_op.epilogue]);
            let (own, result) = (values.read(fused_op.cores[0]), values.write(fused_op.branches[0].result));
            let mut shader = values.finish();
            shader
                .set("own", own)
                .set("result", result)
                .set("width", table.layout.columns)
                .set("matrices", vec![table.describe()])
                .pass("lookup", by as usize)
                .pass("first_row", piece.rows.start)
                .pass("rows", piece.rows.len())
                .pass("length", length)
                .bind("weights0", &piece.buffer);
            self.add(&shader, move |shape| Some([length.div_ceil(THREADS), shape.rows, 1]));
        }
    }

    /// Stores values of a fused op's prologue, in the passes that `runs` picks. All of it must lead to the first of them.
    pub(super) fn rows(&mut self, fused_op: &FusedOp, kept: &[Value], runs: fn(PassShape) -> bool) {
        let width = self.graph.width(kept[0]);
        let run = fused_op.span(self.graph).unwrap_or(width);
        let mut values = self.values("pass activation rope reduce values rows", &[&fused_op.prologue]);
        let kept = values.write_all(kept);
        let mut shader = values.finish();
        shader
            .set("shares_norms", true)
            .set("threads", (run / 16).next_power_of_two().clamp(16, 256))
            .set("run", run)
            .set("input", kept[0])
            .set("kept", kept);
        self.add(&shader, move |shape| runs(shape).then_some([width / run, shape.rows, 1]));
    }

    pub(super) fn keep_outputs(&mut self, targets: &[Value]) {
        for &target in targets {
            let (mut shader, length) = (Shader::new("pass keep_outputs"), self.length(target));
            shader.pass("place", self.space.place(target)).pass("length", length);
            self.add(&shader, move |shape| shape.has_moved.then_some([length.div_ceil(THREADS), 1, 1]));
        }
    }
}
