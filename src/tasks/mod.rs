//! What Weft builds on `decode`. Each task writes its own batches, and asks only for the outputs that it reads.

pub mod embedding;
pub mod evaluation;
pub mod generation;
mod prefix_cache;
mod progress;
mod self_check;
mod text;

pub use self_check::self_check;
pub use text::Text;
