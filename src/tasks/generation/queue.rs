//! The queue of requests. It is apart from the scheduler, so that requests can be submitted and cancelled during a
//! step.

use super::choice::Choice;
use super::event::{Listener, RequestId};
use super::request::GenerationRequest;
use crate::models::Model;
use std::cell::RefCell;
use std::collections::VecDeque;
use weft_chat::Unenforced;
use weft_core::error::{Error, Result};

pub struct RequestQueue {
    context_size: usize,
    /// The choices that wait for a slot, the next one first.
    pub(super) waiting: RefCell<VecDeque<Choice>>,
    /// Cancelled requests whose slots the scheduler has yet to free.
    pub(super) cancelled: RefCell<Vec<RequestId>>,
}

impl RequestQueue {
    pub(super) fn new(context_size: usize) -> Self {
        Self { context_size, waiting: RefCell::default(), cancelled: RefCell::default() }
    }

    /// Compiles a request's grammar, and queues its choices. `id` must never have been used. Returns what their calls of
    /// tools are not held to.
    pub async fn submit<B>(
        &self,
        model: &Model<B>,
        id: RequestId,
        request: GenerationRequest,
    ) -> Result<Vec<Unenforced>> {
        let (choices, unenforced) = request.into_choices(id, model, self.context_size).await?;
        self.waiting.borrow_mut().extend(choices);
        Ok(unenforced)
    }

    pub fn cancel(&self, id: RequestId) {
        self.waiting.borrow_mut().retain(|choice| choice.request != id);
        self.cancelled.borrow_mut().push(id);
    }

    pub(super) fn fail(&self, id: RequestId, error: Error, listener: Listener<'_>) {
        self.cancel(id);
        listener(id, Err(error));
    }

    pub(super) fn is_cancelled(&self, id: RequestId) -> bool {
        self.cancelled.borrow().contains(&id)
    }
}
