//! The WebGPU back end. `docs/gpu-kernels.md` describes its design.
//!
//! A `session` joins the plan's ops by `fusion`, allocates their `buffers`, and builds a `program` of `shaders` for
//! them, in the variants that the device's `profile` names. Each pass then writes a few small buffers and records that
//! program on the `device`. Before a model is used, `check` compares each of its kernels with the CPU.
#![cfg(target_arch = "wasm32")]

mod backend;
mod buffers;
pub mod check;
mod device;
mod dispatch;
mod executor;
mod fusion;
mod probing;
mod profile;
mod program;
mod reducer;
pub mod seeded;
mod session;
mod shaders;
mod weights;

pub use device::{Device, Host};
pub use profile::{Family, PLAIN, Profile, Variant};
pub use shaders::fingerprint;
pub use weights::Gpu;
