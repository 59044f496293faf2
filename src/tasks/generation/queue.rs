//! The queue of requests. It is apart from the scheduler, so that requests can be submitted and cancelled during a
//! step.

use super::choice::Choice;
use super::event::{Accepted, RequestId};
use super::request::GenerationRequest;
use crate::models::Model;
use crate::sampling::Chain;
use std::cell::RefCell;
use std::collections::VecDeque;
use weft_core::error::Result;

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

    /// Queues a request's choices. `id` must never have been used.
    pub fn submit<B>(
        &self,
        model: &Model<B>,
        id: RequestId,
        request: GenerationRequest,
        chain: &Chain,
    ) -> Result<Accepted> {
        let (choices, accepted) = request.into_choices(id, chain, model, self.context_size)?;
        self.waiting.borrow_mut().extend(choices);
        Ok(accepted)
    }

    pub fn cancel(&self, id: RequestId) {
        self.waiting.borrow_mut().retain(|choice| choice.request != id);
        self.cancelled.borrow_mut().push(id);
    }

    pub(super) fn is_cancelled(&self, id: RequestId) -> bool {
        self.cancelled.borrow().contains(&id)
    }
}
