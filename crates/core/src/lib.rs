//! What all parts of Weft agree on. The engine writes a [`plan`], and a [`backend`] runs it; neither knows the other.

mod adapter;
pub mod backend;
pub mod error;
pub mod heap;
mod input;
mod interventions;
pub mod pause;
pub mod plan;
pub mod sampling;
mod tensor_type;

pub use adapter::{Adapter, BlockMatrix, LowRank};
pub use input::{Input, Patch, Vector};
pub use interventions::{Adapters, Interventions, Steering};
pub use tensor_type::TensorType;
