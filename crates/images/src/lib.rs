//! From a picture as people have it to the tiles that an image encoder takes.
//!
//! This is a wasm module of its own, which runs in a worker of its own. So only a model that sees downloads it, a photo's
//! memory is given back, and an abort or a damaged file ends nothing but that worker.

mod file;
mod jpeg;
mod layouts;
mod picture;
mod processor;
mod settings;
#[cfg(target_arch = "wasm32")]
mod wasm;

pub use file::open;
pub use picture::{Original, Picture};
pub use processor::{Allowance, Detail, Part, Processor};
