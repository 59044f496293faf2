//! Loads a model's weights into a [`Gpu`], and opens sessions on them.

use crate::session::GpuSession;
use crate::weights::{Gpu, GpuMatrix, GpuTensor, Piece};
use std::rc::Rc;
use weft_core::backend::{Allocations, Backend, Limits, WeightShape, WeightUse};
use weft_core::error::Result;
use weft_core::plan::{ExpertProduct, Op, Plan, Value, Weight};
use weft_quant::gpu_layout::PANEL;

/// Multiply-adds. They take two thirds of a second at 100 GFLOPS, and drivers reset a GPU after about two seconds.
const MAX_DISPATCH_COST: u64 = 1 << 35;

impl Backend for Gpu {
    type Session = GpuSession;

    fn allocate(&mut self, weights: &[WeightShape]) -> Result<()> {
        let mut end = 0;
        let tensors = weights.iter().map(|shape| match shape.usage {
            WeightUse::Vector => {
                end += shape.columns / 4;
                Ok(GpuTensor::Vector(end - shape.columns / 4..end))
            }
            _ => self.allocate_matrix(shape),
        });
        self.tensors = tensors.collect::<Result<_>>()?;
        self.vectors = Some(self.device.buffer(16 * end as u64, "the norms and biases")?);
        Ok(())
    }

    fn write_rows(&mut self, Weight(weight): Weight, first_row: usize, bytes: &[u8]) {
        match &self.tensors[weight] {
            GpuTensor::Vector(place) => self.vectors().write(16 * place.start as u64, bytes),
            GpuTensor::GpuMatrix(GpuMatrix { layout, pieces, .. }) => {
                let Piece { buffer, rows } = &pieces[first_row / pieces[0].rows.len()];
                layout.pack_panel(bytes, &mut self.panel);
                buffer.write(layout.panel_at((first_row - rows.start) / PANEL), &self.panel);
            }
        }
    }

    fn open(self: Rc<Self>, plan: Rc<Plan>, limits: Limits, outputs: &mut Allocations) -> Result<GpuSession> {
        GpuSession::new(self, plan, limits, outputs)
    }

    /// Fewer than 512 entries leave much of a large GPU idle. But all their activations must fit one binding, and a
    /// dispatch is never cut.
    fn micro_batch_size(&self, plan: &Plan, cells: usize) -> usize {
        // Two products share a dispatch, as do a gate and its factor, or attention's keys and values.
        let width = |Value(value)| plan.widths[value] as u64;
        let cost = |op: &Op| match *op {
            Op::MatMul { input, out, .. } | Op::ExpertMatMul(ExpertProduct { input, out, .. }) => {
                2 * width(input) * width(out)
            }
            Op::Attention { out, .. } => 2 * width(out) * cells as u64,
            _ => 1,
        };
        let largest = plan.ops.iter().map(cost).fold(1, u64::max);
        let most = if self.device.binding_bytes.get() >= 512 << 20 { 512 } else { 128 };
        1 << (MAX_DISPATCH_COST / largest).clamp(128, most).ilog2()
    }
}
