//! Runs a pass that has probes. It stops after each fused op that they read, before its values are overwritten.

use crate::buffers::pass::PassShape;
use crate::buffers::readings::MAX_PROBES;
use crate::dispatch::Launch;
use crate::executor::Executor;
use crate::fusion::{Graph, RowSet};
use weft_core::backend::{Pass, PassEntry, Probes};
use weft_core::error::Result;
use weft_core::plan::{Op, Value};

/// The length of one head's weights, if the op attends.
pub fn keys_of(op: &Op, entry: &PassEntry) -> usize {
    if let Op::Attention { mask, .. } = *op { entry.keys_under(mask) } else { 0 }
}

/// The numbers that a probe of an op reads for one entry.
pub fn reading_len(graph: &Graph, op: Value, entry: &PassEntry) -> usize {
    match *graph.op(op) {
        Op::Attention { kv_layer, mask, .. } => {
            graph.width(op) / graph.plan.kv_layers[kv_layer].head_size * entry.keys_under(mask)
        }
        _ => graph.width(op),
    }
}

impl Executor {
    /// The longest reading that any probe of a pass could have.
    pub fn longest_reading(&self, pass: &Pass<'_>) -> usize {
        let Some(entry) = pass.entries.iter().max_by_key(|entry| entry.keys()) else { return 0 };
        let points = self.fused_ops.iter().filter_map(|fused_op| fused_op.point(&self.graph));
        points.map(|(_, op)| reading_len(&self.graph, op, entry)).fold(0, usize::max)
    }

    /// The pass must have been written.
    pub async fn run_probed(&mut self, pass: &Pass<'_>, probes: &mut Probes<'_>) -> Result<()> {
        let (graph, mut done) = (self.graph.clone(), 0);
        for number in 0..self.fused_ops.len() {
            let (found, row_set) = (self.fused_ops[number].point(&graph), self.fused_ops[number].row_set);
            let Some((point, op)) = found.filter(|&(point, _)| !probes.at(point).is_empty()) else { continue };
            self.record(&|launch| (done..=number).contains(&launch.fused_op));
            done = number + 1;

            // For each probe whose reading is yet to be recorded: its row, its place, and its number of keys.
            let mut listed = Vec::new();
            for &probe in probes.at(point) {
                let entry = &pass.entries[probe.entry as usize];
                let place = loop {
                    if let Some(place) = self.space.readings.claim(probe, reading_len(&graph, op, entry)) {
                        break place;
                    }
                    self.record_readings(number, op, &std::mem::take(&mut listed));
                    self.space.readings.flush(probes).await?;
                };
                let row = probe.row((row_set == RowSet::Outputs).then_some(pass.outputs));
                listed.push([row, place, keys_of(graph.op(op), entry), 0].map(|number| number as u32));
            }
            self.record_readings(number, op, &listed);
            if probes.last == Some(point) {
                done = usize::MAX;
            }
        }
        self.record(&|launch| launch.fused_op >= done && launch.row_set != RowSet::Projected);
        self.space.readings.flush(probes).await
    }

    fn record_readings(&self, fused_op: usize, op: Value, listed: &[[u32; 4]]) {
        let (space, bytes) = (&self.space, 4 * self.graph.width(op) as u64);
        if let Op::EndLayer { .. } = self.graph.op(op) {
            for &[row, place, ..] in listed {
                let from = 16 * space.place(op) as u64 + u64::from(row) * bytes;
                space.arena.buffer.copy_to(from, &space.readings.buffer, 4 * u64::from(place), bytes);
            }
            return;
        }
        for listed in listed.chunks(MAX_PROBES) {
            space.readings.probed.write(0, listed);
            let shape = PassShape { probes: listed.len(), ..PassShape::of(1) };
            let shape_of =
                |launch: &Launch| (launch.fused_op == fused_op && launch.reads_probes(shape)).then_some(shape);
            self.program.iter().for_each(|program| program.record(&self.gpu.device, &shape_of));
        }
    }
}
