//! The CPU back end: packed weights, SIMD kernels and threads.
//!
//! A `session` walks the plan's ops after `fusion`. The `executor` runs each over the session's buffers, with a kernel
//! from `matrix` or `ops`, and the `head` makes logits. Kernels count in vectors of four floats, so a row of `width` numbers is `[width / 4]`.

mod backend;
mod executor;
mod experts;
mod fusion;
mod head;
mod kv_pages;
mod kv_store;
mod matrix;
mod ops;
mod processor;
pub mod sampling;
mod session;
mod simd;
mod threads;
mod values;
mod weights;

pub use ops::elementwise::add_scaled;
pub use processor::{Processor, RelaxedDotKind};
pub use threads::Pool;
pub use weights::Cpu;
