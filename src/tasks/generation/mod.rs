//! Chat and text completion: many replies at once on one context, by continuous batching.
//!
//! A request becomes one *choice* for each reply that it wants. Choices wait in the [`RequestQueue`] until the
//! [`Scheduler`] gives them a *slot*, which is a sequence of the context. Each *step* is one decode for all slots
//! together.

mod choice;
mod cost_model;
mod draft_account;
mod drafter;
mod event;
mod prompt_logprobs;
mod prompt_lookup;
mod queue;
mod reasoning;
mod reply_processor;
mod request;
mod scheduler;
mod slots;
mod step;
mod stop_strings;

pub use event::{Accepted, Event, RequestId};
pub use queue::RequestQueue;
pub use request::{GenerationRequest, PromptSource};
pub use scheduler::Scheduler;
