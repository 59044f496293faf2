//! A model that has been loaded.

use super::graph::PooledHead;
use super::head::TaskHead;
use super::preprocessor::{ModelTraits, Preprocessor};
use std::cell::OnceCell;
use std::rc::Rc;
use weft_core::plan::Plan;
use weft_formats::Metadata;
use weft_grammar::GrammarCompiler;
use weft_tokenizer::Tokenizer;

pub struct Model<B> {
    pub backend: Rc<B>,
    pub plan: Rc<Plan>,
    /// The plan of its block that guesses ahead, if its file has one.
    pub multi_token_head: Option<Rc<Plan>>,
    /// What it does to a text's vector after pooling, if anything.
    pub pooled_head: Option<PooledHead>,
    /// The two plans of a transcriber's encoder. Any other model has none.
    pub audio_encoder: Vec<Plan>,
    pub tokenizer: Rc<Tokenizer>,
    pub grammar_compiler: GrammarCompiler,
    pub preprocessor: Rc<Preprocessor>,
    pub architecture: String,
    /// The name of its mixture of tensor types, such as "Q4_K_M".
    pub quantization: String,
    pub parameter_count: u64,
    /// The file's keys, without the vocabulary's lists and Weft's own keys.
    pub metadata: Metadata,
    /// Whether its matrices are ordered as in a checkpoint, and not as in GGUF.
    pub is_from_checkpoint: bool,
    pub head: TaskHead,
    /// The file's defaults for requests: each `general.sampling.NAME` under its NAME, and "suppress_tokens".
    pub sampling: Metadata,
    /// The GGUF name of each [`Weight`](weft_core::plan::Weight).
    pub tensor_names: Vec<String>,
    /// A hash of its weights and settings. A saved state is restored only into a model with the same fingerprint.
    pub fingerprint: u64,
    /// The fingerprint in saved states of format version 1. It differs if the family's arithmetic has been corrected
    /// since.
    pub first_fingerprint: u64,
    /// The most patches that its image encoder makes of one tile, or 0 if it has none.
    pub largest_grid: usize,
    /// Finds the token that a vector is the embedding of. `vectors.rs` builds it, for the few models that need it.
    pub(super) embedding_index: OnceCell<Box<[[u32; 2]]>>,
}

impl<B> Model<B> {
    pub fn traits(&self) -> &ModelTraits {
        &self.preprocessor.model
    }

    /// The number of layers, without the blocks of a multi-token head.
    pub fn layer_count(&self) -> u32 {
        self.count("block_count").saturating_sub(self.count("nextn_predict_layers"))
    }

    pub fn head_count(&self) -> u32 {
        self.count("attention.head_count")
    }

    /// A setting of the architecture: its largest value if each layer has one, and 0 if there is none.
    fn count(&self, setting: &str) -> u32 {
        let key = format!("{}.{setting}", self.architecture);
        let largest = |list: &[i32]| list.iter().max().map(|&most| most.max(0) as u32);
        self.metadata.get(&key).unwrap_or_else(|_| self.metadata.require(&key).ok().and_then(largest)).unwrap_or(0)
    }
}
