//! All the buffers of one session.

use super::arena::Arena;
use super::cells::Cells;
use super::pass::{MAX_PARTS, PassBuffers};
use super::readings::Readings;
use super::records::{FieldShape, ShardedRecords};
use super::squares::SquareSums;
use crate::device::{Buffer, Device};
use crate::fusion::{FusedOp, Graph, RowSet};
use weft_core::backend::{Limits, PASS};
use weft_core::error::Result;
use weft_core::plan::{ExpertProduct, Op, Value};

/// So many states are allocated at first.
const FIRST_STATES: usize = 2;
/// The size of a `Block` in `quantized.wgsl`.
const QUANTIZED_BLOCK_BYTES: u64 = 48;

pub struct Workspace {
    pub arena: Arena,
    /// The result of the latest projection: `[output][vocab_size]`, with each row padded to a multiple of 4.
    pub logits: Buffer,
    pub pass: PassBuffers,
    /// A mat-mul's input as eight-bit codes: `[row][width / 32]` blocks.
    quantized: Buffer,
    /// Attention's partial results: `[row][head][part][head_size + 4]`.
    parts: Buffer,
    /// For each expert, the slots that chose it: `[expert][1 + rows]`.
    members: Buffer,
    pub cells: Cells,
    /// The recurrent states. Each has a field for each recurrent op.
    pub states: ShardedRecords,
    pub readings: Readings,
    pub squares: Option<SquareSums>,
}

impl Workspace {
    pub fn new(device: &Device, graph: &Graph, fused_ops: &[FusedOp], limits: Limits) -> Result<Self> {
        let (plan, rows) = (&graph.plan, limits.pass_entries);
        let arena = Arena::new(device, graph, fused_ops, rows)?;
        let row_of_logits = plan.projection.map_or(0, |_| plan.widths[plan.widths.len() - 1]);

        let (mut widest_input, mut widest_parts, mut experts, mut state_fields) = (0, 0, 0, Vec::new());
        for (op, &width) in plan.ops.iter().zip(&plan.widths) {
            match *op {
                Op::Route(route) => experts = route.experts.count.max(experts),
                Op::SelectiveScan(scan) => {
                    state_fields.push(FieldShape { heads: scan.heads, head_words: scan.head_size * scan.state_size });
                }
                Op::MatMul { input, .. } | Op::ExpertMatMul(ExpertProduct { input, .. }) => {
                    widest_input = graph.width(input).max(widest_input)
                }
                Op::Attention { kv_layer, .. } => {
                    widest_parts = (width + 4 * width / plan.kv_layers[kv_layer].head_size).max(widest_parts);
                }
                Op::Convolve { taps, .. } => state_fields.push(FieldShape { heads: 1, head_words: (taps - 1) * width }),
                Op::DeltaRule(rule) => {
                    state_fields.push(FieldShape { heads: rule.value_heads, head_words: rule.head_size.pow(2) });
                }
                _ => {}
            }
        }
        Ok(Self {
            arena,
            logits: device.buffer(4 * limits.projected_rows as u64 * row_of_logits as u64, "the outputs")?,
            pass: PassBuffers::new(device, plan, rows, limits.cells)?,
            quantized: device.buffer(rows as u64 * (widest_input / 32) as u64 * QUANTIZED_BLOCK_BYTES, PASS)?,
            parts: device.buffer(4 * MAX_PARTS as u64 * widest_parts as u64, "attention")?,
            members: device.buffer(4 * experts as u64 * (1 + rows as u64), PASS)?,
            cells: Cells::new(device, plan, limits)?,
            states: ShardedRecords::new(device, &state_fields, FIRST_STATES, limits.states, "the recurrent states")?,
            readings: Readings::new(device)?,
            squares: None,
        })
    }

    pub fn place(&self, value: Value) -> usize {
        self.arena.place(value)
    }

    /// The buffer that shaders declare under this name.
    pub fn named(&self, name: &str, row_set: RowSet) -> &Buffer {
        match name {
            "header" => &self.pass.row_sets[row_set as usize].header,
            "entries" => &self.pass.row_sets[row_set as usize].entries,
            "rotations" => &self.pass.rotations,
            "cells" => &self.pass.lists,
            "input_vectors" => &self.pass.vectors,
            "arena" => &self.arena.buffer,
            "interventions" => &self.pass.interventions.buffer,
            "readings" => &self.readings.buffer,
            "probed" => &self.readings.probed,
            "logits" => &self.logits,
            "quantized" => &self.quantized,
            "members" => &self.members,
            "parts" => &self.parts,
            _ => unreachable!("no buffer is named {name}"),
        }
    }
}
