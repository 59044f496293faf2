//! The WebGPU back end. `docs/gpu-kernels.md` describes its design.
//!
//! A `session` joins the plan's ops by `fusion`, allocates their `buffers`, and builds a `program` of `shaders` for
//! them. Each pass then writes a few small buffers and records that program on the `device`.
#![cfg(any(target_arch = "wasm32", feature = "native"))]

mod backend;
mod buffers;
mod device;
mod fusion;
mod program;
mod projector;
mod sampling;
mod session;
mod shaders;
mod shifts;
mod source;
mod weights;

pub use device::{Commands, Device, DeviceOptions, Features};
pub use weights::Gpu;
