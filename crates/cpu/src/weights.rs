//! A model's weights in the heap.

use crate::matrix::{Linear, PackedMatrix};
use crate::processor::Processor;
use crate::simd::v128;
use crate::threads::Pool;
use std::sync::Arc;
use weft_core::plan::Weight;

/// One model's packed weights, and the threads that multiply by them.
pub struct Cpu {
    pub(crate) pool: Arc<Pool>,
    pub(crate) processor: Processor,
    pub(crate) tensors: Vec<CpuTensor>,
}

pub enum CpuTensor {
    Vector(Box<[v128]>),
    PackedMatrix(PackedMatrix),
}

impl Cpu {
    pub fn new(pool: Arc<Pool>, processor: Processor) -> Self {
        Self { pool, processor, tensors: Vec::new() }
    }

    pub(crate) fn matrix(&self, weight: Weight) -> &PackedMatrix {
        let CpuTensor::PackedMatrix(matrix) = &self.tensors[weight.0] else {
            unreachable!("the plan uses a vector as a matrix")
        };
        matrix
    }

    pub(crate) fn linear(&self, weight: Weight, bias: Option<Weight>) -> Linear<'_> {
        Linear::new(self.matrix(weight), bias.map(|bias| self.vector(bias)))
    }

    pub(crate) fn vector(&self, weight: Weight) -> &[v128] {
        let CpuTensor::Vector(vector) = &self.tensors[weight.0] else {
            unreachable!("the plan uses a matrix as a vector")
        };
        vector
    }
}
