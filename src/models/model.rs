//! A model that has been loaded.

use super::head::TaskHead;
use super::sentence_transformers::SentenceTransformersConfig;
use serde::Serialize;
use std::cell::OnceCell;
use std::rc::Rc;
use weft_chat::ChatTemplates;
use weft_core::error::{Result, bail, ensure};
use weft_core::plan::Plan;
use weft_formats::Metadata;
use weft_grammar::GrammarCompiler;
use weft_tokenizer::Tokenizer;

pub struct Model<B> {
    pub backend: Rc<B>,
    pub plan: Rc<Plan>,
    /// The plan of its block that guesses ahead, if its file has one.
    pub multi_token_head: Option<Rc<Plan>>,
    pub tokenizer: Rc<Tokenizer>,
    pub grammar_compiler: GrammarCompiler,
    pub name: String,
    pub architecture: String,
    pub trained_context_size: usize,
    /// The name of its mixture of tensor types, such as "Q4_K_M".
    pub quantization: String,
    pub parameter_count: u64,
    /// The file's keys, without the vocabulary's lists and Weft's own keys.
    pub metadata: Metadata,
    pub head: TaskHead,
    pub sentence_transformers: SentenceTransformersConfig,
    /// The file's defaults for requests: each `general.sampling.NAME` under its NAME, and "suppress_tokens".
    pub sampling: Metadata,
    pub chat_templates: ChatTemplates,
    /// The GGUF name of each [`Weight`](weft_core::plan::Weight).
    pub tensor_names: Vec<String>,
    /// A hash of its weights and settings. A saved state is restored only into a model with the same fingerprint.
    pub fingerprint: u64,
    /// The fingerprint in saved states of format version 1. It differs if the family's arithmetic has been corrected
    /// since.
    pub first_fingerprint: u64,
    /// Finds the token that a vector is the embedding of. `vectors.rs` builds it, for the few models that need it.
    pub(super) embedding_index: OnceCell<Box<[[u32; 2]]>>,
}

/// What a model is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ModelKind {
    Decoder,
    Encoder,
    Reranker,
    Vocabulary,
}

impl<B> Model<B> {
    pub fn kind(&self) -> ModelKind {
        match self.plan.projection {
            _ if self.plan.ops.is_empty() => ModelKind::Vocabulary,
            None => ModelKind::Encoder,
            Some(projection) if projection.classifies => ModelKind::Reranker,
            Some(_) => ModelKind::Decoder,
        }
    }

    pub fn default_context_size(&self) -> usize {
        self.trained_context_size.clamp(1, 4096)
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

    pub fn require_weights(&self) -> Result<()> {
        let has_weights = self.kind() != ModelKind::Vocabulary;
        ensure!(has_weights, Unsupported, "{} is a vocabulary without weights: it can only tokenize", self.name);
        Ok(())
    }

    /// Refuses a model that has no logits for tokens.
    pub fn require_generation(&self) -> Result<()> {
        let (kind, call) = match self.kind() {
            ModelKind::Decoder | ModelKind::Vocabulary => return self.require_weights(),
            ModelKind::Encoder => ("an encoder", "embeddings.create, or `embedding` in a batch"),
            ModelKind::Reranker => ("a reranker", "rerank"),
        };
        bail!(Unsupported, "{} is {kind} and predicts no tokens; use {call}", self.name)
    }
}
