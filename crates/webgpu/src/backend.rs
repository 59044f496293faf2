//! Loads a model's weights into a [`Gpu`], and opens sessions on them.

use crate::session::GpuSession;
use crate::weights::{Gpu, GpuMatrix, GpuTensor, Piece};
use std::rc::Rc;
use weft_core::backend::{Allocations, Backend, Limits, WeightShape, WeightUse};
use weft_core::error::Result;
use weft_core::plan::{Plan, Weight};
use weft_quant::gpu_layout::PANEL;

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
        GpuSession::new(self, &plan, limits, outputs)
    }

    /// Fewer entries leave much of a large GPU idle. But all their activations must fit one binding.
    fn micro_batch_size(&self) -> usize {
        if self.device.binding_bytes.get() >= 512 << 20 { 512 } else { 128 }
    }
}
