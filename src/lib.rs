//! Weft's engine. `docs/architecture.md` explains how its modules and the crates fit together.

pub mod batch;
pub mod context;
pub mod kv_cache;
pub mod models;
#[cfg(target_arch = "wasm32")]
mod proving;
pub mod sampling;
pub mod tasks;
#[cfg(target_arch = "wasm32")]
mod wasm;
