//! Bindings for embeddings of texts and of tokens, and for reranking and classification.

use super::backend::ActiveBackend;
use super::model::Model;
use super::task::{Task, reporter};
use super::values::from_js;
use crate::tasks::embedding::{self, TextBatch};
use js_sys::{Float32Array, Function};
use std::cell::RefCell;
use std::rc::Rc;
use wasm_bindgen::prelude::*;
use weft_core::error::Result;

#[wasm_bindgen]
impl Model {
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
}

#[wasm_bindgen]
pub struct Reduction(embedding::Reduction);

#[wasm_bindgen]
impl Reduction {
    #[wasm_bindgen(constructor)]
    pub fn new(model: &Model, options: JsValue) -> Result<Reduction> {
        embedding::Reduction::new(&model.inner, from_js("embeddings", options)?).map(Self)
    }

    pub fn size(&self, tokens: usize) -> usize {
        self.0.size(tokens)
    }
}

#[wasm_bindgen]
pub struct TextBatcher {
    batcher: Rc<RefCell<embedding::TextBatcher<ActiveBackend>>>,
    next: TextBatch,
}

#[wasm_bindgen]
impl TextBatcher {
    #[wasm_bindgen(constructor)]
    pub fn new(model: &Model) -> Self {
        Self { batcher: Rc::new(embedding::TextBatcher::new(model.inner.clone()).into()), next: TextBatch::default() }
    }

    /// Adds a text to the next batch, and returns whether it had room.
    pub fn add(&mut self, tokens: &[u32], marked: usize, reduction: &Reduction) -> Result<bool> {
        self.batcher.borrow().add(&mut self.next, (tokens, marked), reduction.0)
    }

    /// Decodes that batch, and resolves to its texts' results, one after the other.
    #[expect(clippy::await_holding_refcell_ref, reason = "the worker runs one batch at a time")]
    pub fn run(&mut self, report: Function) -> Task {
        let (batcher, batch) = (self.batcher.clone(), std::mem::take(&mut self.next));
        Task::new(async move {
            let results = batcher.borrow_mut().run(&batch, &reporter(report)).await?;
            Ok(Float32Array::from(&*results).into())
        })
    }

    pub fn rest(&self) {
        self.batcher.borrow_mut().rest();
    }
}
