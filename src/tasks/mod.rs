//! What Weft builds on `decode`. Each task writes its own batches, and asks only for the outputs that it reads.
//!
//! Each task has two halves. The first needs only a `Preprocessor`, and turns texts into tokens. The second runs the model.

pub mod embedding;
pub mod evaluation;
pub mod generation;
mod prefix_cache;
mod progress;
mod text;
mod token_lists;

pub use text::Text;
pub use token_lists::TokenLists;
