//! Bindings for the scheduler that serves chat and completion requests.

use super::backend::ActiveBackend;
use super::model::Model;
use super::task::{Task, now};
use super::values::{from_js, to_js};
use crate::context::ContextOptions;
use crate::sampling::read_chain;
use crate::tasks::generation::{Event, RequestId, RequestQueue, Scheduler};
use js_sys::Function;
use serde_json::json;
use std::cell::RefCell;
use std::rc::Rc;
use wasm_bindgen::prelude::*;
use weft_core::error::{Result, error};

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
        let size = options.context_size.unwrap_or(model.inner.default_context_size());
        Ok(to_js(&json!({ "contextSize": size, "sequences": Scheduler::<ActiveBackend>::slot_count(&options) })))
    }

    /// Queues a request with its sampler chain, both as JSON. Returns its `Accepted`.
    pub fn submit(&self, model: &Model, id: RequestId, request: &str, chain: &str) -> Result<JsValue> {
        let request = serde_json::from_str(request).map_err(|cause| error!(InvalidArgument, "the request: {cause}"))?;
        let chain = read_chain(chain, &model.inner.grammar_compiler)?;
        self.queue.submit(&model.inner, id, request, &chain).map(|accepted| to_js(&accepted))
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
