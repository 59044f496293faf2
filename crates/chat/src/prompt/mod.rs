//! From a request to a prompt, with two promises that a template alone does not keep.
//!
//! - All of the conversation reaches the prompt: `loss` finds what a template drops, and `repairs` are added until it
//!   drops nothing.
//! - Text stays text: `stand_ins` keeps a message from spelling a control token, or one of the template's `signals`.

mod arguments;
mod content;
mod definitions;
mod loss;
mod rearranging;
mod rendered;
mod renderer;
mod repairs;
mod signals;
mod stand_ins;
mod variables;

pub use rendered::RenderedPrompt;
pub use renderer::Renderer;
