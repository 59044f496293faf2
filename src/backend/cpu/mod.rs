//! The CPU back end: packed weights, vector kernels and threads.

mod activation;
mod attention;
mod cells;
mod elementwise;
mod machine;
mod matrix;
mod recurrent;
mod rotation;
mod schedule;
mod session;
pub(crate) mod simd;
mod threads;
mod values;

pub use matrix::DotKind;
#[cfg(any(target_arch = "wasm32", feature = "native-gpu"))]
pub(super) use matrix::{form, formats};
pub use threads::Pool;

use super::{Allocations, Backend, Limits, Plan, Weight, WeightShape};
use crate::error::{Result, zeroed};
use matrix::Matrix;
use session::CpuSession;
use simd::v128;
use std::rc::Rc;
use std::sync::Arc;

pub struct Cpu {
    pool: Arc<Pool>,
    dot: DotKind,
    tensors: Vec<Tensor>,
}

enum Tensor {
    Vector(Box<[v128]>),
    Matrix(Matrix),
}

impl Cpu {
    pub fn new(pool: Arc<Pool>, dot: DotKind) -> Self {
        Self { pool, dot, tensors: Vec::new() }
    }

    fn matrix(&self, weight: Weight) -> &Matrix {
        let Tensor::Matrix(matrix) = &self.tensors[weight.0] else { unreachable!("the plan declared a vector") };
        matrix
    }

    fn vector(&self, weight: Weight) -> &[v128] {
        let Tensor::Vector(vector) = &self.tensors[weight.0] else { unreachable!("the plan declared a matrix") };
        vector
    }
}

impl Backend for Cpu {
    type Session = CpuSession;

    fn allocate(&mut self, weights: &[WeightShape]) -> Result<()> {
        for &shape in weights {
            self.tensors.push(match shape.is_vector {
                true => Tensor::Vector(zeroed(shape.columns as u64 / 4, "the model's weights")?),
                false => Tensor::Matrix(Matrix::allocate(shape, self.dot)?),
            });
        }
        Ok(())
    }

    fn write_rows(&mut self, weight: Weight, first_row: usize, bytes: &[u8]) {
        match &mut self.tensors[weight.0] {
            Tensor::Vector(vector) => bytemuck::cast_slice_mut(vector).copy_from_slice(bytes),
            Tensor::Matrix(matrix) => matrix.write_rows(first_row, bytes),
        }
    }

    fn open(self: Rc<Self>, plan: Rc<Plan>, limits: Limits, outputs: &mut Allocations) -> Result<CpuSession> {
        CpuSession::new(self, plan, limits, outputs)
    }
}
