//! Bindings for a loaded model, and its description. Other files add the methods that run it.

use super::backend::ActiveBackend;
use super::preprocessor::Preprocessor;
use super::values::to_js;
use crate::models;
use crate::models::{ModelKind, TaskHead};
use serde::Serialize;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use wasm_bindgen::prelude::*;
use weft_core::Adapter;
use weft_core::plan::{Op, Reading};
use weft_formats::Metadata;

#[wasm_bindgen]
pub struct Model {
    pub(super) inner: Rc<models::Model<ActiveBackend>>,
    pub(super) draft: Option<Rc<models::Model<ActiveBackend>>>,
    pub(super) encoder: Option<Rc<models::ImageEncoder<ActiveBackend>>>,
    /// Each has the id that the package gave it.
    pub(super) adapters: RefCell<Vec<(u32, Arc<Adapter>)>>,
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
    labels: &'a [String],
    prompt_names: Vec<&'a str>,
    quantization: &'a str,
    inputs: &'static [&'static str],
    layer_count: u32,
    attention_layers: Vec<u32>,
    head_count: u32,
    parameter_count: u64,
    chat_template: Option<&'a str>,
    special_tokens: BTreeMap<String, u32>,
    metadata: &'a Metadata,
}

fn camel_case(name: &str) -> String {
    let mut words = name.split('_').map(String::from).collect::<Vec<_>>();
    words.iter_mut().skip(1).filter_map(|word| word.get_mut(..1)).for_each(str::make_ascii_uppercase);
    words.concat()
}

impl Model {
    fn tokens(&self) -> std::ops::Range<u32> {
        0..self.inner.tokenizer.vocab_size() as u32
    }
}

#[wasm_bindgen]
impl Model {
    pub fn info(&self) -> JsValue {
        let model = &self.inner;
        let mut special_tokens = BTreeMap::new();
        special_tokens.extend(model.tokenizer.named_tokens().map(|(name, token)| (camel_case(name), token)));
        let attending = model.plan.ops.iter().filter_map(Op::point).filter(|point| point.reading == Reading::Attention);
        to_js(&ModelInfo {
            name: &model.traits().name,
            architecture: &model.architecture,
            vocab_size: model.plan.vocab_size,
            embedding_size: model.plan.embedding_size(),
            trained_context_size: model.traits().trained_context_size,
            bos_token: model.tokenizer.bos(),
            end_tokens: model.tokenizer.end_tokens(),
            can_rewind: model.plan.can_rewind(),
            kind: model.traits().kind,
            labels: if let TaskHead::Classifier(classifier) = &model.head { &classifier.labels } else { &[] },
            prompt_names: model.preprocessor.sentence_transformers.prompt_names(),
            quantization: &model.quantization,
            inputs: match self.encoder {
                Some(_) => &["text", "image"],
                None if model.traits().kind == ModelKind::Transcriber => &["text", "audio"],
                None => &["text"],
            },
            layer_count: model.layer_count(),
            attention_layers: attending.map(|point| point.layer).collect(),
            head_count: model.head_count(),
            parameter_count: model.parameter_count,
            chat_template: model.preprocessor.chat_templates.default.as_deref(),
            special_tokens,
            metadata: &model.metadata,
        })
    }

    #[wasm_bindgen(js_name = defaultContextSize)]
    pub fn default_context_size(&self) -> usize {
        self.inner.traits().default_context_size()
    }

    /// How many positions it has learned, if it has a table of them.
    pub fn positions(&self) -> Option<u32> {
        self.inner.traits().positions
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

    pub fn preprocessor(&self) -> Preprocessor {
        Preprocessor::beside_model(self.inner.preprocessor.clone())
    }
}
