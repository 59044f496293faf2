//! Loads a model's weights into a [`Cpu`], and opens sessions on them.

use crate::matrix::PackedMatrix;
use crate::session::CpuSession;
use crate::weights::{Cpu, CpuTensor};
use std::rc::Rc;
use weft_core::backend::{Allocations, Backend, Limits, WeightShape, WeightUse};
use weft_core::error::{Result, error};
use weft_core::heap::{can_allocate, zeroed};
use weft_core::plan::{Plan, Weight};

/// The weights must leave this much of the heap free: enough to finish the load, and for a small context.
const WORKING_BYTES: u64 = 16 << 20;

impl Cpu {
    /// The memory that [`Backend::allocate`] takes for these weights.
    pub fn bytes_for(&self, weights: &[WeightShape]) -> u64 {
        let bytes = |&shape: &WeightShape| match shape.usage {
            WeightUse::Vector => (shape.columns * size_of::<f32>()) as u64,
            _ => PackedMatrix::bytes(shape, self.processor, self.pool.expected_threads()),
        };
        weights.iter().map(bytes).sum()
    }
}

impl Backend for Cpu {
    type Session = CpuSession;

    fn allocate(&mut self, weights: &[WeightShape]) -> Result<()> {
        let reserve = |&shape: &WeightShape| match shape.usage {
            WeightUse::Vector => zeroed(shape.columns as u64 / 4, "a vector").ok().map(CpuTensor::Vector),
            _ => {
                PackedMatrix::reserve(shape, self.processor, self.pool.expected_threads()).map(CpuTensor::PackedMatrix)
            }
        };
        let mut tensors = Vec::with_capacity(weights.len());
        tensors.extend(weights.iter().map_while(reserve));
        let fits = tensors.len() == weights.len() && can_allocate(WORKING_BYTES);
        self.tensors = fits.then_some(tensors).ok_or_else(|| {
            let megabytes = self.bytes_for(weights).div_ceil(1_000_000);
            error!(OutOfMemory, "the model's weights take {megabytes} MB, more than fits in its memory")
        })?;
        Ok(())
    }

    fn write_rows(&mut self, weight: Weight, first_row: usize, bytes: &[u8]) {
        match &mut self.tensors[weight.0] {
            CpuTensor::Vector(vector) => bytemuck::cast_slice_mut(vector).copy_from_slice(bytes),
            CpuTensor::PackedMatrix(matrix) => matrix.write_rows(&self.pool, first_row, bytes),
        }
    }

    fn open(self: Rc<Self>, plan: Rc<Plan>, limits: Limits, outputs: &mut Allocations) -> Result<CpuSession> {
        CpuSession::new(self, plan, limits, outputs)
    }
}
