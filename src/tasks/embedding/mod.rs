//! Embeddings, reranking and classification: a vector, a score or labels for each of many texts.

mod batcher;
mod input_encoder;
mod inputs;
mod pooled_head;
mod reduction;

pub use batcher::{TextBatch, TextBatcher};
pub use inputs::{InputOptions, encode_classified, encode_inputs, encode_pairs, input_length};
pub use reduction::{EmbedOptions, Labelled, Reduction};
