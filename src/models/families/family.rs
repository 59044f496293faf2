//! What Weft knows of one architecture.

use crate::models::graph::Forward;
use weft_formats::checkpoint::Converter;

pub struct Family {
    /// Its `general.architecture` in a GGUF file.
    pub architecture: &'static str,
    /// Writes its forward pass.
    pub forward: Forward,
    /// Writes that of its multi-token head, which some of its files have.
    pub multi_token_head: Option<Forward>,
    /// Reads its Hugging Face checkpoints. Without one, it loads from GGUF files only.
    pub converter: Option<Converter>,
}

impl Family {
    pub const fn new(architecture: &'static str, forward: Forward, converter: Option<Converter>) -> Self {
        Self { architecture, forward, multi_token_head: None, converter }
    }
}
