//! Embeddings and reranking: one vector, or one score, for each of many texts.

mod batcher;
mod input_encoder;
mod inputs;
mod reduction;

pub use batcher::{TextBatch, TextBatcher};
pub use inputs::{InputOptions, encode_inputs, encode_pairs};
pub use reduction::{EmbedOptions, Reduction};
