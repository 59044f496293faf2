//! Bindings for a context: decoding, sampling, edits of the KV cache and saved states.

#![expect(clippy::await_holding_refcell_ref, reason = "the worker makes one call at a time on a context")]

use super::adapters::{read_adapters, read_steering};
use super::backend::ActiveBackend;
use super::collector::{Collector, JoiningSink};
use super::model::Model;
use super::saved_state::SavedState;
use super::task::Task;
use super::values::{from_js, to_js};
use crate::batch::Batch;
use crate::context;
use crate::sampling::read_chain;
use js_sys::{Float32Array, Uint8Array};
use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use wasm_bindgen::prelude::*;
use weft_core::Interventions;
use weft_core::backend::Session;
use weft_core::error::Result;

#[wasm_bindgen]
pub struct Context {
    context: Rc<RefCell<context::Context<ActiveBackend>>>,
    /// The latest batch that succeeded, which [`Self::retract`] needs.
    latest_batch: Rc<RefCell<Batch>>,
}

impl Context {
    /// Borrows the context, and checks that it has this sequence.
    fn with_sequence(&self, sequence: u32) -> Result<(RefMut<'_, context::Context<ActiveBackend>>, usize)> {
        let context = self.context.borrow_mut();
        let sequence = context.kv_cache.check_sequence(sequence)?;
        Ok((context, sequence))
    }
}

fn read_batch(batch: &mut Batch, words: &[u32], vectors: &Float32Array) -> Result<()> {
    let mut end = 0;
    batch.read(words, |vector| {
        let start = end;
        end = start + vector.len() as u32;
        vectors.subarray(start, end).copy_to(vector);
    })
}

#[wasm_bindgen]
impl Context {
    #[wasm_bindgen(constructor)]
    pub fn new(model: &Model, options: JsValue) -> Result<Context> {
        let context = context::Context::new(model.inner.clone(), from_js("the context's options", options)?)?;
        Ok(Self { context: Rc::new(context.into()), latest_batch: Rc::default() })
    }

    /// A GPU takes a context's memory and compiles its shaders only when asked to, since it must be waited for.
    pub fn open(&self) -> Task {
        let context = self.context.clone();
        Task::new(async move { context.borrow_mut().session.reserve(0, 0).await.map(|()| JsValue::NULL) })
    }

    pub fn size(&self) -> usize {
        self.context.borrow().kv_cache.capacity()
    }

    pub fn stats(&self) -> JsValue {
        to_js(&self.context.borrow().stats())
    }

    /// Decodes the `count` entries in `words`, as [`Batch::read`] reads them. `vectors` holds their input vectors, one
    /// after another.
    pub fn decode(&self, count: usize, words: Box<[u32]>, vectors: Float32Array, collector: Collector) -> Task {
        let (context, latest) = (self.context.clone(), self.latest_batch.clone());
        Task::new(async move {
            // Only a batch that succeeds is put back, so the vectors of any other are freed.
            let (mut context, mut batch) = (context.borrow_mut(), latest.take());
            batch.clear();
            // The heap never shrinks, so vectors that cannot fit are refused before they are copied into it.
            if vectors.length() > 0 {
                context.kv_cache.check_capacity(count, 0, "the batch")?;
            }
            read_batch(&mut batch, &words, &vectors)?;
            context.model.find_table_rows(batch.new_vectors()).await?;
            context.decode(&batch, &mut JoiningSink::new(collector)).await?;
            latest.replace(batch);
            Ok(JsValue::NULL)
        })
    }

    /// Takes a batch of hidden states, as [`Self::decode`] does.
    #[wasm_bindgen(js_name = logitLens)]
    pub fn logit_lens(&self, words: Box<[u32]>, vectors: Float32Array, collector: Collector) -> Task {
        let context = self.context.clone();
        Task::new(async move {
            let mut batch = Batch::default();
            read_batch(&mut batch, &words, &vectors)?;
            context.borrow_mut().logit_lens(&batch, &mut JoiningSink::new(collector)).await.map(|()| JsValue::NULL)
        })
    }

    #[wasm_bindgen(js_name = setAudio)]
    pub fn set_audio(&self, spectrogram: Vec<f32>) -> Task {
        let context = self.context.clone();
        Task::new(async move { context.borrow_mut().set_audio(&spectrogram).await.map(|()| JsValue::NULL) })
    }

    #[wasm_bindgen(js_name = setSteering)]
    pub fn set_steering(&self, sequence: u32, layers: &[u32], vectors: &Float32Array) -> Result<()> {
        let (mut context, sequence) = self.with_sequence(sequence)?;
        let own = &mut context.kv_cache.interventions[sequence];
        let adapters = own.as_ref().map(|own| own.adapters.clone()).unwrap_or_default();
        *own = Interventions::new(read_steering(layers, vectors)?, adapters);
        Ok(())
    }

    #[wasm_bindgen(js_name = setAdapters)]
    pub fn set_adapters(&self, model: &Model, sequence: u32, uses: &[f64]) -> Result<()> {
        let (mut context, sequence) = self.with_sequence(sequence)?;
        let own = &mut context.kv_cache.interventions[sequence];
        let steering = own.as_ref().map(|own| own.steering.clone()).unwrap_or_default();
        *own = Interventions::new(steering, read_adapters(model, uses)?);
        Ok(())
    }

    /// Undoes a decode that succeeded, if nothing has happened since.
    pub fn retract(&self) {
        self.context.borrow_mut().retract(&self.latest_batch.borrow());
    }

    #[wasm_bindgen(js_name = setSampler)]
    pub fn set_sampler(&self, sequence: u32, json: Option<String>) -> Result<Task> {
        let (context, (_, sequence)) = (self.context.clone(), self.with_sequence(sequence)?);
        Ok(Task::new(async move {
            let (mut context, mut chain) = (context.borrow_mut(), None);
            if let Some(json) = json {
                chain = Some(read_chain(&json, &context.model.grammar_compiler).await?);
            }
            context.set_chain(sequence, chain);
            Ok(JsValue::NULL)
        }))
    }

    pub fn sample(&self, row: Vec<f32>, chain: String, sequence: u32) -> Result<Task> {
        let (context, (_, sequence)) = (self.context.clone(), self.with_sequence(sequence)?);
        Ok(Task::new(async move {
            let mut context = context.borrow_mut();
            let chain = read_chain(&chain, &context.model.grammar_compiler).await?;
            Ok(context.sample(&row, &chain, sequence).await?.into())
        }))
    }

    pub fn remove(&self, sequence: u32, from: u32, to: u32) -> Result<()> {
        self.with_sequence(sequence).and_then(|(mut context, sequence)| context.kv_cache.remove(sequence, from..to))
    }

    pub fn copy(&self, source: u32, target: u32, from: u32, to: u32) -> Result<()> {
        let (mut context, source) = self.with_sequence(source)?;
        let target = context.kv_cache.check_sequence(target)?;
        context.kv_cache.require_heap_to_copy(source)?;
        context.kv_cache.copy(source, target, from..to)
    }

    pub fn keep(&self, sequence: u32) -> Result<()> {
        self.with_sequence(sequence).map(|(mut context, sequence)| context.kv_cache.keep(Some(sequence)))
    }

    pub fn clear(&self) {
        self.context.borrow_mut().kv_cache.keep(None);
    }

    pub fn shift(&self, sequence: u32, from: u32, to: u32, delta: i32) -> Result<Task> {
        let (context, (_, sequence)) = (self.context.clone(), self.with_sequence(sequence)?);
        Ok(Task::new(async move {
            let context::Context { kv_cache, session, .. } = &mut *context.borrow_mut();
            kv_cache.shift(session, sequence, from..to, delta).await.map(|()| JsValue::NULL)
        }))
    }

    /// A sequence's first and last position, or an empty list if it has none.
    pub fn range(&self, sequence: u32) -> Result<Vec<u32>> {
        let (context, sequence) = self.with_sequence(sequence)?;
        Ok(context.kv_cache.range(sequence).map_or(Vec::new(), |(min, max)| vec![min, max]))
    }

    pub fn save(&self, sequence: u32) -> Result<Task> {
        let (context, (_, sequence)) = (self.context.clone(), self.with_sequence(sequence)?);
        Ok(Task::new(async move {
            let mut state = SavedState::default();
            context.borrow_mut().save(sequence, &mut state).await?;
            Ok(state.bytes.into())
        }))
    }

    pub fn restore(&self, sequence: u32, state: Uint8Array) -> Result<Task> {
        let (context, (_, sequence)) = (self.context.clone(), self.with_sequence(sequence)?);
        Ok(Task::new(async move {
            let context::Context { model, kv_cache, session, .. } = &mut *context.borrow_mut();
            kv_cache.restore(model, session, sequence, &state).await.map(|()| JsValue::NULL)
        }))
    }
}
