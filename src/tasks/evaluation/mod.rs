//! Measures a model on a given text: the scores of continuations, perplexity, KL divergence and the importance matrix.

mod branches;
mod divergence;
mod imatrix;
mod perplexity;
mod score;
mod windows;
mod workspace;

pub use branches::encode_continuations;
pub use imatrix::imatrix;
pub use perplexity::{BaselineLogits, Perplexity};
pub use score::Scorer;
pub use windows::encode_document;
