//! Hugging Face checkpoints.

mod vocabulary;

pub use vocabulary::read_vocabulary;
