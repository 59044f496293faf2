//! How GGUF files store weights, and the loops over them that a load runs. This crate is compiled for speed.
//!
//! `formats` reads each quantised type as a `scheme`, from which both back ends repack it. The loader uses `convert`.

pub mod codebook;
mod convert;
mod fields;
mod formats;
pub mod gpu_layout;
pub mod grids;
mod scheme;
pub mod simd;

pub use convert::{are_finite, join_mxfp4, quantize, widen_floats, write_scales};
pub use formats::{FormatVisitor, IQ4_LEVELS, Q3_K, Q5_0, Q8_0, visit_format};
pub use scheme::{BLOCK, BlockFormat, RowScales, Scheme};
