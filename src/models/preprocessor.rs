//! What turns a caller's texts into a model's tokens.
//!
//! That needs no weights, cannot be paused, and may take seconds. So it stands apart from the model, and can be copied
//! into a worker of its own.

use super::sentence_transformers::SentenceTransformersConfig;
use serde::{Deserialize, Serialize};
use std::rc::Rc;
use weft_chat::ChatTemplates;
use weft_core::error::{Result, bail, ensure, error};
use weft_formats::{Header, Metadata, gguf};
use weft_tokenizer::Tokenizer;

const TRAITS_KEY: &str = "weft.preprocessor.traits";

pub struct Preprocessor {
    pub tokenizer: Rc<Tokenizer>,
    pub chat_templates: ChatTemplates,
    pub sentence_transformers: SentenceTransformersConfig,
    pub model: ModelTraits,
}

/// What a preprocessor must know of its model, beyond the metadata.
#[derive(Serialize, Deserialize)]
pub struct ModelTraits {
    pub name: String,
    pub kind: ModelKind,
    pub can_rewind: bool,
    pub trained_context_size: usize,
    /// How many positions it has learned, if it has a table of them.
    pub positions: Option<u32>,
    /// The question that a decoder is asked in order to rerank.
    pub rerank_template: Option<String>,
}

/// What a model is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ModelKind {
    Decoder,
    Encoder,
    Reranker,
    Classifier,
    Vocabulary,
    Transcriber,
}

impl Preprocessor {
    pub fn new(tokenizer: Rc<Tokenizer>, metadata: &Metadata, model: ModelTraits) -> Result<Self> {
        let sentence_transformers = SentenceTransformersConfig::read(metadata)?;
        Ok(Self { tokenizer, chat_templates: ChatTemplates::new(metadata)?, sentence_transformers, model })
    }

    /// Writes the GGUF header from which [`Self::read`] makes a copy. `metadata` is what this one was made from.
    pub fn write(&self, mut metadata: Metadata, out: &mut dyn FnMut(&[u8])) {
        metadata.set(TRAITS_KEY, serde_json::to_string(&self.model).expect("it is plain data"));
        gguf::write_metadata(&metadata, 0, out);
    }

    pub fn read(header: &[u8]) -> Result<Self> {
        let Header::Complete(manifest) = gguf::read_header(header)? else { bail!(Internal, "the header is cut short") };
        let metadata = &manifest.metadata;
        let model = serde_json::from_str(metadata.require(TRAITS_KEY)?).map_err(|cause| error!(Internal, "{cause}"))?;
        Self::new(Tokenizer::new(metadata)?.into(), metadata, model)
    }
}

impl ModelTraits {
    pub fn default_context_size(&self) -> usize {
        self.trained_context_size.clamp(1, 4096)
    }

    pub fn require_weights(&self) -> Result<()> {
        let has_weights = self.kind != ModelKind::Vocabulary;
        ensure!(has_weights, Unsupported, "{} is a vocabulary without weights: it can only tokenize", self.name);
        Ok(())
    }

    /// Refuses a model that cannot run on a text alone.
    pub fn require_text(&self) -> Result<()> {
        let Self { name, kind, .. } = self;
        ensure!(
            *kind != ModelKind::Transcriber,
            Unsupported,
            "{name} is a transcriber; use audio.transcriptions.create"
        );
        self.require_weights()
    }

    /// Refuses a model that cannot continue a text.
    pub fn require_generation(&self) -> Result<()> {
        self.require_text()?;
        self.require_logits()
    }

    /// Refuses a model that has no logits for tokens.
    pub fn require_logits(&self) -> Result<()> {
        let (kind, call) = match self.kind {
            ModelKind::Decoder | ModelKind::Transcriber | ModelKind::Vocabulary => return self.require_weights(),
            ModelKind::Encoder => ("an encoder", "embeddings.create, or `embedding` in a batch"),
            ModelKind::Reranker => ("a reranker", "rerank"),
            ModelKind::Classifier => ("a classifier", "classify or classifyTokens"),
        };
        bail!(Unsupported, "{} is {kind} and predicts no tokens; use {call}", self.name)
    }
}
