//! A context: one KV cache on one model, and `decode`, on which all else stands.

mod audio;
mod decode;
mod lens;
mod outputs;
mod probes;
mod run_ahead;

pub use decode::{Context, ContextOptions, MAX_CONTEXT_SIZE, MAX_SEQUENCES};
pub use outputs::Stats;
