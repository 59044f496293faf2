//! Model files. Every format is read into the same [`Manifest`], in GGUF's vocabulary.

pub mod checkpoint;
pub mod gguf;
mod metadata;
mod tensor;

pub use metadata::{FromValue, Metadata, Value};
pub use tensor::{TensorInfo, TensorType};

/// All that is known of a model before its weights are read.
#[derive(Debug, Default)]
pub struct Manifest {
    pub metadata: Metadata,
    pub tensors: Vec<TensorInfo>,
}

/// The outcome of parsing a header from the first bytes of a file.
#[derive(Debug)]
pub enum Header<T> {
    Complete(T),
    /// Try again with at least this many bytes.
    Needs(usize),
}

/// Real headers, vocabulary included, stay under 20 MB.
pub const MAX_HEADER_BYTES: usize = 128 << 20;
