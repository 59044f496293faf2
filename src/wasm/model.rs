//! Bindings for a loaded model: its description and its tokenizer. Other files add the methods that run it.

use super::backend::ActiveBackend;
use super::values::to_js;
use crate::models;
use crate::models::ModelKind;
use crate::tasks::embedding::Embedder;
use serde::Serialize;
use std::rc::Rc;
use wasm_bindgen::prelude::*;
use weft_core::error::{Result, error};
use weft_tokenizer::EncodeOptions;

#[wasm_bindgen]
pub struct Model {
    pub(super) inner: Rc<models::Model<ActiveBackend>>,
    pub(super) draft: Option<Rc<models::Model<ActiveBackend>>>,
    pub(super) embedder: Rc<Embedder<ActiveBackend>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ModelInfo<'a> {
    name: &'a str,
    architecture: &'a str,
    vocab_size: usize,
    embedding_size: usize,
    trained_context_size: usize,
    bos_token: Option<u32>,
    end_tokens: &'a [u32],
    can_rewind: bool,
    kind: ModelKind,
    quantization: &'a str,
}

impl Model {
    pub(super) fn new(inner: Rc<models::Model<ActiveBackend>>) -> Self {
        Self { embedder: Embedder::new(inner.clone()).into(), inner, draft: None }
    }

    fn tokens(&self) -> std::ops::Range<u32> {
        0..self.inner.tokenizer.vocab_size() as u32
    }
}

#[wasm_bindgen]
impl Model {
    pub fn info(&self) -> JsValue {
        let model = &self.inner;
        to_js(&ModelInfo {
            name: &model.name,
            architecture: &model.architecture,
            vocab_size: model.plan.vocab_size,
            embedding_size: model.plan.embedding_size(),
            trained_context_size: model.trained_context_size,
            bos_token: model.tokenizer.bos(),
            end_tokens: model.tokenizer.end_tokens(),
            can_rewind: model.plan.can_rewind(),
            kind: model.kind(),
            quantization: &model.quantization,
        })
    }

    /// The sampling defaults in the model's files.
    pub fn sampling(&self) -> JsValue {
        to_js(&self.inner.sampling)
    }

    /// The bytes of all tokens, one after another.
    #[wasm_bindgen(js_name = pieceBytes)]
    pub fn piece_bytes(&self) -> Vec<u8> {
        self.tokens().flat_map(|token| self.inner.tokenizer.piece(token, true)).copied().collect()
    }

    #[wasm_bindgen(js_name = pieceLengths)]
    pub fn piece_lengths(&self) -> Vec<u32> {
        self.tokens().map(|token| self.inner.tokenizer.piece(token, true).len() as u32).collect()
    }

    #[wasm_bindgen(js_name = controlTokens)]
    pub fn control_tokens(&self) -> Vec<u32> {
        self.tokens().filter(|&token| self.inner.tokenizer.is_control(token)).collect()
    }

    pub fn tokenize(&self, text: &str, add_special: bool, parse_special: bool) -> Vec<u32> {
        self.inner.tokenizer.encode(text, EncodeOptions { add_special, parse_special })
    }

    #[wasm_bindgen(js_name = tokenizeChat)]
    pub fn tokenize_chat(&self, request: &str) -> Result<Vec<u32>> {
        let request =
            serde_json::from_str(request).map_err(|cause| error!(InvalidArgument, "tokenizeChat: {cause}"))?;
        weft_chat::tokenize_chat(&self.inner.tokenizer, &self.inner.chat_templates, &request)
    }

    pub fn detokenize(&self, tokens: &[u32], special: bool) -> Result<String> {
        self.inner.tokenizer.decode(tokens, special)
    }
}
