//! Bindings for the scheduler that serves chat and completion requests.

use super::adapters::{read_adapters, read_steering};
use super::backend::ActiveBackend;
use super::model::Model;
use super::task::{Task, now};
use super::values::{from_js, from_json, to_js};
use crate::context::ContextOptions;
use crate::sampling::read_chain;
use crate::tasks::TokenLists;
use crate::tasks::generation::{Event, GenerationRequest, Prompt, RequestId, RequestQueue, Scheduler, slot_count};
use js_sys::{Float32Array, Function};
use serde_json::json;
use std::cell::RefCell;
use std::rc::Rc;
use wasm_bindgen::prelude::*;
use weft_core::error::Result;
use weft_core::heap::zeroed;
use weft_core::{Input, Interventions, Patch, Vector};

#[wasm_bindgen]
pub struct Prompts(Vec<Prompt>);

#[wasm_bindgen]
impl Prompts {
    /// Takes the lists that `Preprocessor.encodePrompts` has made. `vectors` has the numbers of the patches among them.
    /// All have the same steering and adapters.
    #[wasm_bindgen(constructor)]
    pub fn new(
        model: &Model,
        lists: Vec<u32>,
        vectors: &Float32Array,
        vector_size: u32,
        layers: &[u32],
        steering: &Float32Array,
        adapters: &[f64],
    ) -> Result<Prompts> {
        let interventions = Interventions::new(read_steering(layers, steering)?, read_adapters(model, adapters)?);
        let mut end = 0;
        let mut input = |&word: &u32| {
            let patch @ Some(_) = Patch::from_word(word) else { return Ok(Input::Token(word)) };
            let mut numbers = zeroed(vector_size.into(), "the pictures")?;
            end += vector_size;
            vectors.subarray(end - vector_size, end).copy_to(&mut numbers);
            Ok(Vector::new(numbers)?.with_patch(patch).into())
        };
        let prompt = |(words, snapshot_at): (&[u32], usize)| {
            let inputs = Rc::new(words.iter().map(&mut input).collect::<Result<_>>()?);
            Ok(Prompt {
                inputs,
                snapshot_at: (snapshot_at > 0).then_some(snapshot_at),
                interventions: interventions.clone(),
            })
        };
        TokenLists(lists).iter().map(prompt).collect::<Result<_>>().map(Self)
    }
}

#[wasm_bindgen]
pub struct Generation {
    queue: Rc<RequestQueue>,
    scheduler: Rc<RefCell<Scheduler<ActiveBackend>>>,
}

#[wasm_bindgen]
impl Generation {
    #[wasm_bindgen(constructor)]
    pub fn new(model: &Model, options: JsValue) -> Result<Generation> {
        let scheduler =
            Scheduler::new(model.inner.clone(), model.draft.clone(), from_js("the context's options", options)?)?;
        Ok(Self { queue: scheduler.queue(), scheduler: Rc::new(scheduler.into()) })
    }

    /// The `contextSize` and `sequences` that these options come to.
    pub fn sizes(model: &Model, options: JsValue) -> Result<JsValue> {
        let options: ContextOptions = from_js("the context's options", options)?;
        let size = options.context_size.unwrap_or(model.inner.traits().default_context_size());
        Ok(to_js(&json!({ "contextSize": size, "sequences": slot_count(&options) })))
    }

    /// Queues a request, and resolves to what its calls of tools are not held to. `reply` is what
    /// `Preprocessor.encodePrompts` has made. The chain and the settings are JSON too.
    pub fn submit(
        &self,
        model: &Model,
        id: RequestId,
        prompts: Prompts,
        reply: &str,
        chain: String,
        settings: &str,
    ) -> Result<Task> {
        let (reply, settings, queue, model) =
            (from_json(reply)?, from_json(settings)?, self.queue.clone(), model.inner.clone());
        Ok(Task::new(async move {
            let chain = read_chain(&chain, &model.grammar_compiler).await?;
            Ok(to_js(
                &queue.submit(&model, id, GenerationRequest { prompts: prompts.0, reply, chain, settings }).await?,
            ))
        }))
    }

    #[wasm_bindgen(js_name = dropDisposed)]
    pub fn drop_disposed(&self) {
        self.scheduler.try_borrow_mut().into_iter().for_each(|mut idle| idle.drop_disposed());
    }

    pub fn cancel(&self, id: RequestId) {
        self.queue.cancel(id);
    }

    /// Generates until no request is left. Both callbacks get a request's id as their first argument.
    #[expect(clippy::await_holding_refcell_ref, reason = "the worker has one run at a time")]
    pub fn run(&self, on_event: Function, on_error: Function) -> Task {
        let scheduler = self.scheduler.clone();
        let listener = move |id: RequestId, event: Result<Event>| {
            drop(match event {
                Ok(event) => on_event.call2(&JsValue::NULL, &id.into(), &to_js(&event)),
                Err(error) => on_error.call2(&JsValue::NULL, &id.into(), &error.into()),
            })
        };
        Task::new(async move {
            scheduler.borrow_mut().run(&now, &listener).await;
            Ok(JsValue::NULL)
        })
    }
}
