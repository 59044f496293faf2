//! The buffer of activations, and where each value lies in it.

use crate::device::{Buffer, Device};
use crate::fusion::{FusedOp, Graph};
use weft_core::backend::PASS;
use weft_core::error::Result;
use weft_core::plan::Value;

pub struct Arena {
    /// The stored values, each `[row][width]`. One binding holds them all, so a kernel can read as many as it needs.
    pub buffer: Buffer,
    /// Where each value starts, in `vec4f`. Those that are never alive together share a place.
    places: Vec<usize>,
    /// The same for what adapters add to each product. That lives only within its fused op.
    updates: Vec<usize>,
}

impl Arena {
    pub fn new(device: &Device, graph: &Graph, fused_ops: &[FusedOp], rows: usize) -> Result<Self> {
        let (slot_of, widths) = graph.plan.share_buffers(fused_ops.iter().map(|fused_op| in_arena(graph, fused_op)));
        let (shared, mut updates) = (widths.iter().sum::<usize>(), vec![0; slot_of.len()]);
        let mut row_width = shared;
        for fused_op in fused_ops {
            let mut end = shared;
            for &core in fused_op.cores.iter().filter(|&&core| graph.is_adapted(core)) {
                (updates[core.0], end) = (end, end + graph.width(core));
            }
            row_width = row_width.max(end);
        }
        let buffer = device.buffer(4 * rows as u64 * row_width as u64, PASS)?;
        updates.iter_mut().for_each(|column| *column = *column / 4 * rows);
        let mut places =
            Vec::from_iter(slot_of.into_iter().map(|slot| widths[..slot].iter().sum::<usize>() / 4 * rows));
        // The logits have a buffer of their own.
        places.last_mut().filter(|_| graph.plan.projection.is_some()).into_iter().for_each(|logits| *logits = 0);
        Ok(Self { buffer, places, updates })
    }

    pub fn place(&self, Value(value): Value) -> usize {
        self.places[value]
    }

    pub fn updates(&self, Value(value): Value) -> usize {
        self.updates[value]
    }
}

/// The values that a fused op needs a place for. The tiled mat-mul stores its input, even if no other kernel reads that.
fn in_arena(graph: &Graph, fused_op: &FusedOp) -> Vec<Value> {
    let all = fused_op.loaded.iter().copied().chain(fused_op.stored()).chain(fused_op.multiplied(graph));
    all.filter(|&value| !graph.is_logits(value)).collect()
}
