//! The dispatches that store, shift and attend to keys and values.
//!
//! A step of generation stores its keys in the kernel that attends. Any other pass stores them first, since its entries
//! may see each other.

use super::builder::{ProgramBuilder, THREADS, with_team};
use crate::buffers::pass::PassShape;
use crate::buffers::readings::MAX_PROBES;
use crate::dispatch::Program;
use crate::fusion::{FusedOp, MAX_HEAD_SIZE};
use crate::profile::{Family, Variant};
use crate::shaders::Shader;
use weft_core::backend::{Cache, KvType};
use weft_core::error::Result;
use weft_core::plan::{KvLayer, Mask, Op, Pairing, Scores, Value};

/// A *bundle* is the queries that one workgroup takes. Workgroup memory holds so many of their numbers, beside the
/// weights.
const BUNDLE_NUMBERS: usize = 4 * MAX_HEAD_SIZE;

/// Gives `mask.wgsl` its settings.
fn with_mask(shader: &mut Shader<'_>, mask: Mask) {
    shader.set("is_cross", matches!(mask, Mask::Cross(_)));
    match mask {
        Mask::Cross(keys) => shader.pass("cross_keys", keys),
        _ => shader.pass("is_windowed", (mask == Mask::Window).into()),
    };
}

impl<'a> ProgramBuilder<'a> {
    pub(super) fn attention(&mut self, fused_op: &FusedOp, kv_layer: usize) {
        let (last, head_size) =
            (fused_op.cores[fused_op.cores.len() - 1], self.graph.plan.kv_layers[kv_layer].head_size);
        let attends = matches!(self.graph.op(last), Op::Attention { .. });
        let mut stored = Vec::new();
        if let Op::Store { keys, values, .. } = *self.graph.op(fused_op.cores[0]) {
            stored.extend([("new_keys", keys), ("new_values", values)]);
            let shader = self.reading("pass activation rope values kv_cache store", fused_op, &stored);
            for (mut shader, heads) in self.for_each_shard(shader, kv_layer) {
                let workgroups = (heads * head_size / 8).div_ceil(THREADS);
                let grid = move |shape: PassShape| (!(attends && shape.is_step)).then_some([workgroups, shape.rows, 1]);
                self.add(shader.set("writes_cache", true), grid);
            }
        }
        if let Op::Attention { scores, .. } = *self.graph.op(last) {
            self.attend(fused_op, last, stored, true);
            self.attend(fused_op, last, Vec::new(), false);
            let (mut shader, heads) = (Shader::new("pass scores merge"), self.graph.width(last) / head_size);
            self.with_scores(&mut shader, Scores { sinks: scores.sinks, ..Scores::scaled(1.0) });
            shader.set("head_size", head_size).pass("query_heads", heads).pass("out", self.space.place(last));
            self.add(&shader, move |shape| (shape.splits > 1).then_some([heads, shape.rows, 1]));
            if self.graph.adapted.is_some() {
                self.attention_weights(fused_op, last);
            }
        }
    }

    fn attention_weights(&mut self, fused_op: &FusedOp, out: Value) {
        let Op::Attention { queries, kv_layer, scores, mask, .. } = *self.graph.op(out) else { return };
        let KvLayer { heads: key_heads, head_size, .. } = self.graph.plan.kv_layers[kv_layer];
        let (files, heads) =
            ("pass activation rope values kv_cache mask scores attention_weights", self.graph.width(out) / head_size);
        let (mut shader, group) = (self.reading(files, fused_op, &[("queries", queries)]), heads / key_heads);
        self.with_scores(&mut shader, scores);
        with_mask(&mut shader, mask);
        shader.set("group", group).set("most_probes", MAX_PROBES).pass("query_heads", heads);
        for (shader, heads) in self.for_each_shard(shader, kv_layer) {
            self.add(&shader, move |shape| (shape.probes > 0).then_some([heads * group, shape.probes, 1]));
        }
    }

    /// Adds the kernel for steps of generation, or the one for all other passes.
    fn attend(&mut self, fused_op: &FusedOp, out: Value, mut inputs: Vec<(&'static str, Value)>, for_steps: bool) {
        let Op::Attention { queries, kv_layer, scores, mask, .. } = *self.graph.op(out) else { return };
        let KvLayer { heads: key_heads, head_size, .. } = self.graph.plan.kv_layers[kv_layer];
        let (width, Variant { threads, tile, subgroups, .. }) =
            (self.graph.width(out), self.variant(Family::Attention));
        let (group, tile) = (width / head_size / key_heads, tile.max((head_size / 8).next_power_of_two()));
        // A prompt fills large bundles. In a step only the heads of one group can share one. A *pack* is four queries.
        let most_packs = (BUNDLE_NUMBERS / head_size / 4).min(threads / tile);
        let packs = if for_steps { most_packs.min(group.div_ceil(4)) } else { most_packs };

        let writes_cache = !inputs.is_empty();
        inputs.push(("queries", queries));
        let mut shader =
            self.reading("pass activation rope values team kv_cache mask scores attention", fused_op, &inputs);
        let team = with_team(&mut shader, subgroups);
        // A step has threads to spare. Each team then takes fewer keys, and so is done sooner.
        let own_keys = if for_steps { team / team.min(threads / (packs * tile)) } else { team };
        self.with_scores(&mut shader, scores);
        with_mask(&mut shader, mask);
        shader
            .set("writes_cache", writes_cache)
            .set("tile", tile)
            .set("packs", packs)
            .set("own_keys", own_keys)
            .set("octets_at_once", (8 / own_keys).min((head_size / 8).div_ceil(team)))
            .set("group", group)
            .pass("query_heads", width / head_size)
            .pass("out", self.space.place(out));
        for (shader, heads) in self.for_each_shard(shader, kv_layer) {
            let grid = move |shape: PassShape| {
                let bundles = (shape.longest_run * group).div_ceil(4 * packs);
                (shape.is_step == for_steps).then_some([heads * bundles, shape.runs, shape.splits])
            };
            self.add_with_cost(&shader, [0, 2 * heads * group * head_size], Box::new(grid));
        }
    }

    /// Gives `scores.wgsl` its settings.
    fn with_scores(&self, shader: &mut Shader<'_>, Scores { scale, cap, relative_bias, sinks }: Scores) {
        shader
            .set("scale", scale)
            .set("cap", cap)
            .set("has_relative_bias", relative_bias.is_some())
            .set("has_sinks", sinks.is_some());
        for (name, weight) in [("relative_bias", relative_bias), ("sinks", sinks)] {
            weight.into_iter().for_each(|weight| _ = shader.pass(name, self.gpu.vector(weight).start));
        }
    }

    /// Builds the program that shifts cells. Each move counts as a row.
    pub fn shift(mut self, cache: Cache) -> Result<Program> {
        let plan = &self.graph.plan;
        for (kv_layer, &KvLayer { rope, .. }) in plan.kv_layers.iter().enumerate() {
            if self.space.cells.cache_of(kv_layer) != cache {
                continue;
            }
            let mut shader = Shader::new("pass rope kv_cache shift");
            shader
                .set("writes_cache", true)
                .set("pairs", rope.map_or(0, |rope| plan.ropes[rope].frequencies.len()))
                .set("pairs_halves", rope.is_some_and(|rope| plan.ropes[rope].pairing == Pairing::Halves))
                .pass("table", rope.map_or(0, |rope| self.space.pass.rope_tables[rope]));
            for (shader, heads) in self.for_each_shard(shader, kv_layer) {
                self.add(&shader, move |shape| Some([heads, shape.rows, 1]));
            }
        }
        self.draft.finish(&self.gpu.device)
    }

    /// A shader in which each of these names is the number of an input.
    fn reading(&self, files: &'static str, fused_op: &FusedOp, inputs: &[(&'static str, Value)]) -> Shader<'a> {
        let mut values = self.values(files, &[&fused_op.prologue]);
        for &(name, input) in inputs {
            let number = values.read(input);
            values.shader.set(name, number);
        }
        values.finish()
    }

    /// Binds the shader to each shard of a KV layer, and returns it with that shard's number of heads.
    fn for_each_shard(&self, shader: Shader<'a>, kv_layer: usize) -> Vec<(Shader<'a>, usize)> {
        let (cells, [keys, values]) = (&self.space.cells, self.space.cells.shards(kv_layer));
        let shaders = keys.iter().zip(values).map(|(keys, values)| {
            let mut shader = shader.clone();
            shader
                .set("head_size", self.graph.plan.kv_layers[kv_layer].head_size)
                .set("is_quantized", cells.format.kv_type == KvType::Q8)
                // An encoder stores for cross-attention under the numbers that its own cells have.
                .pass("cache", (cells.cache_of(kv_layer) == Cache::Swa).into())
                .pass("first_head", keys.heads.start)
                .pass("heads", keys.heads.len())
                .bind("keys", &keys.buffer)
                .bind("values", &values.buffer);
            (shader, keys.heads.len())
        });
        shaders.collect()
    }
}
