//! What Weft knows of one architecture.

use crate::models::graph::{Forward, Passes, PooledForward};
use weft_core::plan::Plan;
use weft_formats::checkpoint::Converter;

pub struct Family {
    /// Its `general.architecture` in a GGUF file.
    pub architecture: &'static str,
    pub passes: Passes,
    /// They read its Hugging Face checkpoints.
    pub converters: &'static [Converter],
    pub reorder: Reorder,
}

/// How llama.cpp's converter rearranges a module's matrix, if it does. An adapter in one format needs this to fit a model in
/// the other.
pub type Reorder = fn(module: &str, plan: &Plan) -> Option<Transposition>;

/// From index `first` on, a checkpoint has its rows as `[…][outer][inner][run]`, and GGUF as `[…][inner][outer][run]`.
#[derive(Clone, Copy)]
pub struct Transposition {
    pub first: usize,
    pub outer: usize,
    pub inner: usize,
    pub run: usize,
    /// Whether that holds for its columns, in place of its rows.
    pub of_columns: bool,
}

impl Transposition {
    pub fn of_rows(outer: usize, inner: usize, run: usize) -> Self {
        Self { first: 0, outer, inner, run, of_columns: false }
    }

    pub fn inverse(self) -> Self {
        Self { outer: self.inner, inner: self.outer, ..self }
    }

    /// Where a checkpoint has what GGUF has at this index.
    pub fn source(self, index: usize) -> usize {
        let Self { first, outer, inner, run, .. } = self;
        let place = index.saturating_sub(first) / run % (outer * inner);
        index - place * run + (place % outer * inner + place / outer) * run
    }
}

impl Family {
    pub const fn new(architecture: &'static str, forward: Forward, converters: &'static [Converter]) -> Self {
        Self {
            architecture,
            passes: Passes { forward, multi_token_head: None, pooled_head: None, audio_encoder: &[] },
            converters,
            reorder: |_, _| None,
        }
    }

    pub const fn with_reorder(mut self, reorder: Reorder) -> Self {
        self.reorder = reorder;
        self
    }

    pub const fn with_multi_token_head(mut self, head: Forward) -> Self {
        self.passes.multi_token_head = Some(head);
        self
    }

    pub const fn with_audio_encoder(mut self, plans: &'static [Forward; 2]) -> Self {
        self.passes.audio_encoder = plans;
        self
    }

    pub const fn with_pooled_head(mut self, head: PooledForward) -> Self {
        self.passes.pooled_head = Some(head);
        self
    }
}
