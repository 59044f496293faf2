//! The dispatches of ops that carry a recurrent state from entry to entry.

use super::builder::{ProgramBuilder, THREADS, with_team};
use crate::buffers::records::HeadShard;
use crate::fusion::FusedOp;
use crate::profile::Family;
use crate::shaders::Shader;
use weft_core::plan::{DeltaRule, SelectiveScan, Value, Weight};

impl ProgramBuilder<'_> {
    pub(super) fn convolve(&mut self, fused_op: &FusedOp, input: Value, kernel: Weight, taps: usize, state: usize) {
        let FusedOp { prologue, cores, epilogue, branches, .. } = fused_op;
        let mut values = self.values("pass activation rope values convolve", &[prologue, cores, epilogue]);
        let (number, own, result) = (values.read(input), values.read(cores[0]), values.write(branches[0].result));
        let mut shader = values.finish();
        shader
            .set("input", number)
            .set("own", own)
            .set("result", result)
            .set("width", self.graph.width(input))
            .set("taps", taps)
            .pass("taps", self.gpu.vector(kernel).start)
            .bind("states", &self.space.states.shards_at(state)[0].buffer);
        let workgroups = self.length(input).div_ceil(THREADS);
        self.add(&shader, move |_| Some([workgroups, 1, 1]));
    }

    pub(super) fn selective_scan(&mut self, scan: SelectiveScan, out: Value) {
        for HeadShard { buffer, heads, .. } in self.space.states.shards_at(scan.state) {
            let mut shader = Shader::new("pass activation reduce selective_scan");
            shader
                .set("heads", scan.heads)
                .set("head_size", scan.head_size)
                .set("state_size", scan.state_size)
                .pass("first_head", heads.start)
                .pass("heads", heads.len())
                .bind("states", buffer);
            for (name, weight) in [("step_bias", scan.step_bias), ("rates", scan.rates), ("skip", scan.skip)] {
                shader.pass(name, self.gpu.vector(weight).start);
            }
            for (name, value) in [("input", scan.input), ("steps", scan.steps), ("out", out)] {
                shader.pass(name, self.space.place(value));
            }
            let grid = [scan.head_size / 8, heads.len(), 1];
            self.add(&shader, move |_| Some(grid));
        }
    }

    pub(super) fn delta_rule(&mut self, rule: DeltaRule, out: Value) {
        // A team's threads must have equal shares of a row.
        let subgroups = self.variant(Family::Attention).subgroups && rule.head_size.is_multiple_of(16);
        for HeadShard { buffer, heads, .. } in self.space.states.shards_at(rule.state) {
            let mut shader = Shader::new("pass activation team delta_rule");
            let team = with_team(&mut shader, subgroups);
            shader
                .set("head_size", rule.head_size)
                .set("key_heads", rule.key_heads)
                .set("value_heads", rule.value_heads)
                .set("is_grouped", rule.is_grouped)
                .set("epsilon", rule.epsilon)
                .pass("first_head", heads.start)
                .pass("heads", heads.len())
                .pass("decay_bias", self.gpu.vector(rule.decay_bias).start)
                .pass("rates", self.gpu.vector(rule.rates).start)
                .bind("states", buffer);
            for (name, value) in [("input", rule.input), ("beta", rule.beta), ("decay", rule.decay), ("out", out)] {
                shader.pass(name, self.space.place(value));
            }
            let grid = [(rule.head_size * team).div_ceil(THREADS), heads.len(), 1];
            self.add(&shader, move |_| Some(grid));
        }
    }
}
