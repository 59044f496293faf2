//! Bindings for embeddings of texts and of tokens, and for reranking.

use super::model::Model;
use super::task::{Task, reporter};
use super::values::{from_js, text};
use js_sys::{Array, Float32Array, Function};
use wasm_bindgen::prelude::*;
use weft_core::error::Result;

#[wasm_bindgen]
impl Model {
    /// Resolves to a pair: the embeddings, `[text][dimensions]`, and the number of tokens in the texts.
    pub fn embed(&self, inputs: Vec<JsValue>, options: JsValue, context: JsValue, report: Function) -> Result<Task> {
        let (embedder, inputs) = (self.embedder.clone(), inputs.into_iter().map(text).collect());
        let (options, context) = (from_js("embeddings", options)?, from_js("the context's options", context)?);
        Ok(Task::new(async move {
            let embeddings = embedder.embed(inputs, options, context, &reporter(report)).await?;
            Ok(Array::of2(&Float32Array::from(&*embeddings.vectors), &embeddings.tokens.into()).into())
        }))
    }

    /// Fills `out`, which is `[token][embeddingSize]`.
    #[wasm_bindgen(js_name = tokenEmbeddings)]
    pub fn token_embeddings(&self, tokens: Box<[u32]>, out: Float32Array) -> Task {
        let model = self.inner.clone();
        Task::new(async move {
            let copy = |index: usize, row: &[f32]| {
                out.subarray((index * row.len()) as u32, ((index + 1) * row.len()) as u32).copy_from(row);
            };
            model.token_embeddings(&tokens, copy).await?;
            Ok(JsValue::NULL)
        })
    }

    /// Resolves to a pair: the scores, and the number of tokens that were read.
    pub fn rerank(&self, query: String, documents: Vec<String>, context: JsValue, report: Function) -> Result<Task> {
        let (embedder, context) = (self.embedder.clone(), from_js("the context's options", context)?);
        Ok(Task::new(async move {
            let (scores, tokens) = embedder.rerank(query, documents, context, &reporter(report)).await?;
            Ok(Array::of2(&Float32Array::from(&*scores), &tokens.into()).into())
        }))
    }
}
