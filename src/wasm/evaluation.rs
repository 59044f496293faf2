//! Bindings for scores, the importance matrix and perplexity.

use super::backend::ActiveBackend;
use super::model::Model;
use super::task::{Task, reporter};
use super::values::{from_js, to_js};
use crate::tasks::TokenLists;
use crate::tasks::evaluation::{self, BaselineLogits};
use js_sys::{Float32Array, Function, Uint8Array};
use std::cell::RefCell;
use std::rc::Rc;
use wasm_bindgen::prelude::*;
use weft_core::error::Result;

#[wasm_bindgen]
pub struct Scorer(Rc<RefCell<evaluation::Scorer<ActiveBackend>>>);

#[wasm_bindgen]
impl Scorer {
    #[wasm_bindgen(constructor)]
    pub fn new(model: &Model) -> Self {
        Self(Rc::new(evaluation::Scorer::new(model.inner.clone()).into()))
    }

    /// Resolves to the result of [`evaluation::Scorer::score`], with two numbers for each token.
    #[expect(clippy::await_holding_refcell_ref, reason = "the worker makes one call at a time on a scorer")]
    pub fn score(&self, calls: Vec<u32>, options: JsValue, report: Function) -> Result<Task> {
        let (scorer, options) = (self.0.clone(), from_js("the context's options", options)?);
        Ok(Task::new(async move {
            let scores = scorer.borrow_mut().score(&TokenLists(calls), options, &reporter(report)).await?;
            Ok(Float32Array::from(scores.as_flattened()).into())
        }))
    }
}

#[wasm_bindgen]
impl Model {
    pub fn imatrix(&self, tokens: Vec<u32>, options: JsValue, report: Function) -> Result<Task> {
        let (model, options) = (self.inner.clone(), from_js("imatrix", options)?);
        Ok(Task::new(async move {
            let file = evaluation::imatrix(model, tokens, options, &reporter(report)).await?;
            Ok(Uint8Array::from(file.as_slice()).into())
        }))
    }
}

#[wasm_bindgen]
pub struct Perplexity(Rc<RefCell<evaluation::Perplexity<ActiveBackend>>>);

#[wasm_bindgen]
impl Perplexity {
    #[wasm_bindgen(constructor)]
    pub fn new(model: &Model, tokens: Vec<u32>, options: JsValue) -> Result<Perplexity> {
        let run = evaluation::Perplexity::new(model.inner.clone(), tokens, from_js("perplexity", options)?)?;
        Ok(Self(Rc::new(run.into())))
    }

    #[wasm_bindgen(js_name = baselineBufferSize)]
    pub fn baseline_buffer_size(&self) -> usize {
        self.0.borrow().baseline_buffer_size()
    }

    /// Runs the next decode, and resolves to the estimate so far. A baseline writes its logits to `rows`, and the model
    /// that is compared with it reads them there.
    #[expect(clippy::await_holding_refcell_ref, reason = "the package awaits each call before the next")]
    pub fn advance(&self, rows: Option<Float32Array>, is_baseline: bool, report: Function) -> Task {
        let run = self.0.clone();
        Task::new(async move {
            let (mut run, report, mut end) = (run.borrow_mut(), reporter(report), 0);
            let mut next_row = |rows: &Float32Array, len: usize| {
                end += len as u32;
                rows.subarray(end - len as u32, end)
            };
            let baseline = match &rows {
                None => BaselineLogits::None,
                Some(rows) if is_baseline => {
                    BaselineLogits::Write(&mut move |row| next_row(rows, row.len()).copy_from(row))
                }
                Some(rows) => BaselineLogits::Read(&mut move |row| next_row(rows, row.len()).copy_to(row)),
            };
            run.advance(baseline, &report).await?;
            Ok(to_js(&run.estimate()))
        })
    }

    pub fn divergence(&self) -> JsValue {
        to_js(&self.0.borrow_mut().divergence())
    }
}
