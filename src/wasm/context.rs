#![expect(clippy::await_holding_refcell_ref, reason = "the worker makes one call at a time on a context")]

use super::backend::Chosen;
use super::model::Model;
use super::task::Task;
use super::{from_js, to_js};
use crate::backend::PassEntry;
use crate::batch::Batch;
use crate::context::{self, Output, Sink};
use crate::error::{Result, error};
use crate::memory::{StateReader, StateWriter};
use crate::sample::{Chain, Sampled};
use crate::text::Tokenizer;
use bytemuck::cast_slice;
use js_sys::{Array, Uint8Array, Uint32Array};
use std::cell::{RefCell, RefMut};
use std::rc::Rc;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// `pkg/src/worker/collector.ts`. Slices are views of the heap; methods throw when JavaScript is out of memory.
    #[wasm_bindgen(typescript_type = "object")]
    pub type Collector;
    #[wasm_bindgen(method, catch)]
    fn reserve(this: &Collector, entries: usize, raw_rows: usize) -> Result<(), JsValue>;
    #[wasm_bindgen(method)]
    fn place(this: &Collector, entry: usize, position: u32);
    #[wasm_bindgen(method, catch)]
    fn logits(this: &Collector, entry: usize, row: &[f32]) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    fn embedding(this: &Collector, entry: usize, state: &[f32]) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    fn logprob(this: &Collector, entry: usize, logprob: f32) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    fn top(this: &Collector, entry: usize, candidates: &[f32]) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    fn token(this: &Collector, entry: usize, sequence: u32, token: u32) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch)]
    fn candidates(this: &Collector, entry: usize, sequence: u32, candidates: &[f32]) -> Result<(), JsValue>;
    #[wasm_bindgen(method, js_name = progress)]
    fn report(this: &Collector, entries: usize);

    #[wasm_bindgen(js_name = Uint8Array)]
    type FallibleBytes;
    #[wasm_bindgen(constructor, catch, js_class = Uint8Array)]
    fn new(len: f64) -> Result<FallibleBytes, JsValue>;
}

fn no_room(what: &str) -> crate::error::Error {
    error!(OutOfMemory, "JavaScript has no room for {what}")
}

impl Sink for Collector {
    fn begin(&mut self, placed: &[PassEntry], raw_rows: usize) -> Result<()> {
        self.reserve(placed.len(), raw_rows).map_err(|_| no_room("the outputs"))?;
        placed.iter().enumerate().for_each(|(index, entry)| self.place(index, entry.position));
        Ok(())
    }

    fn put(&mut self, entry: usize, output: Output<'_>) -> Result<()> {
        match output {
            Output::Embedding(state) => self.embedding(entry, state),
            Output::Logits(row) => self.logits(entry, row),
            Output::Logprob(logprob) => self.logprob(entry, logprob),
            Output::SampledLogprob(_) => Ok(()),
            Output::Top(top) => self.top(entry, cast_slice(top)),
            Output::Sampled { sequence, result: Sampled::Token(token) } => self.token(entry, sequence, token),
            Output::Sampled { sequence, result: Sampled::Candidates(left) } => {
                self.candidates(entry, sequence, cast_slice(left))
            }
        }
        .map_err(|_| no_room("the outputs"))
    }

    fn progress(&mut self, entries: usize) {
        self.report(entries);
    }
}

struct SavedState {
    bytes: Uint8Array,
    written: u32,
}

impl StateWriter for SavedState {
    fn allocate(&mut self, bytes: u64) -> Result<()> {
        self.bytes = FallibleBytes::new(bytes as f64).map_err(|_| no_room("the saved state"))?.unchecked_into();
        Ok(())
    }

    fn append(&mut self, bytes: &[u8]) {
        let start = self.written;
        self.written += bytes.len() as u32;
        self.bytes.subarray(start, self.written).copy_from(bytes);
    }
}

impl StateReader for Uint8Array {
    fn size(&self) -> u64 {
        self.length().into()
    }

    fn read(&self, offset: u64, out: &mut [u8]) {
        self.subarray(offset as u32, offset as u32 + out.len() as u32).copy_to(out);
    }
}

#[wasm_bindgen]
pub struct Context {
    context: Rc<RefCell<context::Context<Chosen>>>,
    batch: Rc<RefCell<Batch>>,
}

impl Context {
    fn with_sequence(&self, sequence: u32) -> Result<(RefMut<'_, context::Context<Chosen>>, usize)> {
        let context = self.context.borrow_mut();
        let sequence = context.memory.check_sequence(sequence)?;
        Ok((context, sequence))
    }

    fn chain(&self, specs: JsValue) -> Result<Chain> {
        chain(specs, &self.context.borrow().model.tokenizer)
    }
}

pub fn chain(specs: JsValue, tokenizer: &Tokenizer) -> Result<Chain> {
    let spec = |(index, spec)| from_js(&format!("sampler {index} of the chain"), spec);
    Chain::new((0..).zip(Array::from(&specs)).map(spec).collect::<Result<_>>()?, tokenizer)
}

#[wasm_bindgen]
impl Context {
    #[wasm_bindgen(constructor)]
    pub fn new(model: &Model, options: JsValue) -> Result<Context> {
        let context = context::Context::new(model.0.clone(), from_js("the context's options", options)?)?;
        Ok(Self { context: Rc::new(context.into()), batch: Rc::default() })
    }

    pub fn size(&self) -> usize {
        self.context.borrow().memory.capacity()
    }

    pub fn stats(&self) -> JsValue {
        to_js(&self.context.borrow().stats())
    }

    pub fn decode(&self, words: &Uint32Array, mut collector: Collector) -> Task {
        let (context, batch) = (self.context.clone(), self.batch.clone());
        batch.borrow_mut().read(words.length() as usize, |out| words.copy_to(out));
        Task::new(
            async move { context.borrow_mut().decode(&batch.borrow(), &mut collector).await.map(|()| JsValue::NULL) },
        )
    }

    /// Undoes a decode that succeeded, if nothing has happened since.
    pub fn retract(&self) {
        self.context.borrow_mut().memory.retract(&self.batch.borrow());
        self.context.borrow_mut().decodes -= 1;
    }

    #[wasm_bindgen(js_name = setSampler)]
    pub fn set_sampler(&self, sequence: u32, chain: JsValue) -> Result<()> {
        let chain = (!chain.is_null()).then(|| self.chain(chain)).transpose()?;
        self.with_sequence(sequence).map(|(mut context, sequence)| context.set_chain(sequence, chain))
    }

    pub fn sample(&self, row: &[f32], chain: JsValue, sequence: u32) -> Result<u32> {
        let chain = self.chain(chain)?;
        self.with_sequence(sequence).and_then(|(mut context, sequence)| context.sample(row, &chain, sequence))
    }

    pub fn remove(&self, sequence: u32, from: u32, to: u32) -> Result<()> {
        self.with_sequence(sequence).and_then(|(mut context, sequence)| context.memory.remove(sequence, from..to))
    }

    pub fn copy(&self, source: u32, target: u32, from: u32, to: u32) -> Result<()> {
        let (mut context, source) = self.with_sequence(source)?;
        let target = context.memory.check_sequence(target)?;
        context.memory.copy(source, target, from..to)
    }

    pub fn keep(&self, sequence: u32) -> Result<()> {
        self.with_sequence(sequence).map(|(mut context, sequence)| context.memory.keep(Some(sequence)))
    }

    pub fn clear(&self) {
        self.context.borrow_mut().memory.keep(None);
    }

    pub fn shift(&self, sequence: u32, from: u32, to: u32, delta: i32) -> Result<()> {
        let (mut context, sequence) = self.with_sequence(sequence)?;
        let context::Context { memory, session, .. } = &mut *context;
        memory.shift(session, sequence, from..to, delta)
    }

    /// The first and the last position, or nothing.
    pub fn range(&self, sequence: u32) -> Result<Vec<u32>> {
        let (context, sequence) = self.with_sequence(sequence)?;
        Ok(context.memory.range(sequence).map_or(Vec::new(), |(min, max)| vec![min, max]))
    }

    pub fn save(&self, sequence: u32) -> Result<Task> {
        let (context, (_, sequence)) = (self.context.clone(), self.with_sequence(sequence)?);
        Ok(Task::new(async move {
            let mut state = SavedState { bytes: Uint8Array::new_with_length(0), written: 0 };
            let context::Context { model, memory, session, .. } = &mut *context.borrow_mut();
            memory.save(model, session, sequence, &mut state).await?;
            Ok(state.bytes.into())
        }))
    }

    pub fn restore(&self, sequence: u32, state: &Uint8Array) -> Result<()> {
        let (mut context, sequence) = self.with_sequence(sequence)?;
        let context::Context { model, memory, session, .. } = &mut *context;
        memory.restore(model, session, sequence, state)
    }
}
