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
mod prompts;
mod queue;
mod reasoning;
mod reply_processor;
mod request;
mod run_ahead;
mod scheduler;
mod slots;
mod step;
mod stop_strings;

pub use choice::Prompt;
pub use event::{Event, RequestId};
pub use prompts::PromptRequest;
pub use queue::RequestQueue;
pub use request::{GenerationRequest, GenerationSettings};
pub use scheduler::{Scheduler, context_bytes, slot_count};
