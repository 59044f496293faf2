//! What Weft knows of one architecture.

use crate::models::graph::{Forward, Passes, PooledForward};
use weft_formats::checkpoint::Converter;

pub struct Family {
    /// Its `general.architecture` in a GGUF file.
    pub architecture: &'static str,
    pub passes: Passes,
    /// They read its Hugging Face checkpoints.
    pub converters: &'static [Converter],
}

impl Family {
    pub const fn new(architecture: &'static str, forward: Forward, converters: &'static [Converter]) -> Self {
        Self { architecture, passes: Passes { forward, multi_token_head: None, pooled_head: None }, converters }
    }

    pub const fn with_multi_token_head(mut self, head: Forward) -> Self {
        self.passes.multi_token_head = Some(head);
        self
    }

    pub const fn with_pooled_head(mut self, head: PooledForward) -> Self {
        self.passes.pooled_head = Some(head);
        self
    }
}
