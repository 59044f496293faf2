//! What is loaded after a model, and changes its answers: LoRA adapters and control vectors.
//!
//! `peft` and `gguf` each read a header into `pairs` of matrices, `placement` finds where those belong in the model, and the
//! `loader` packs them as their numbers come out of a `stream`.

mod control_vector;
mod gguf;
mod loader;
mod pairs;
mod peft;
mod placement;
mod stream;

pub use control_vector::ControlVectorLoader;
pub use loader::AdapterLoader;
