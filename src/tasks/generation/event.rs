//! The events by which a request follows its choices. `pkg/src/shared/events.ts` has the same shapes.

use serde::Serialize;
use weft_core::error::Result;

pub type RequestId = u32;

/// Receives the events of all requests. After an error, a request gets no more.
pub type Listener<'a> = &'a dyn Fn(RequestId, Result<Event>);

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Event {
    /// The first `done` tokens of the prompt are in the KV cache, of which `reused` were there before.
    Progress { choice: usize, done: usize, reused: usize },
    /// The prompt's first token, and the log-probabilities of the others. It comes before the choice's first delta.
    Prompt { choice: usize, first: u32, logprobs: Vec<Logprobs> },
    Delta {
        choice: usize,
        delta: ReplyDelta,
        logprobs: Option<Logprobs>,
        /// The token, and the work up to it, if the request wants to hear of each.
        step: Option<(u32, ChoiceStats)>,
    },
    Finished {
        choice: usize,
        reason: FinishReason,
        /// The stop string that ended it, if one did.
        stop: Option<String>,
        stats: ChoiceStats,
    },
}

/// What a token adds to a reply.
#[derive(Debug, Default, Serialize)]
pub struct ReplyDelta {
    pub reasoning: String,
    pub content: String,
    pub calls: Vec<CallDelta>,
}

impl ReplyDelta {
    pub fn is_empty(&self) -> bool {
        self.reasoning.is_empty() && self.content.is_empty() && self.calls.is_empty()
    }
}

/// What a token adds to the reply's tool call number `index`.
#[derive(Debug, Serialize)]
pub struct CallDelta {
    pub index: usize,
    /// The tool's name, which only the first delta of a call has.
    pub name: Option<String>,
    pub arguments: String,
}

/// A token and the likeliest ones for its place, each with its log-probability.
#[derive(Clone, Debug, Serialize)]
pub struct Logprobs {
    pub drawn: (u32, f32),
    pub top: Vec<(u32, f32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FinishReason {
    Stop,
    Length,
    ToolCalls,
}

/// The work that went into a choice.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChoiceStats {
    /// How many tokens of the prompt came from the prefix cache.
    pub reused: usize,
    /// How many tokens of the prompt were decoded for this choice.
    pub evaluated: usize,
    /// How many tokens were generated, of which `reasoned` belong to the reasoning or its markers.
    pub generated: usize,
    pub reasoned: usize,
    /// How many tokens were drafted, of which `accepted` were right.
    pub drafted: usize,
    pub accepted: usize,
    /// The most choices that shared a step with this one, itself included.
    pub parallel: usize,
    /// In milliseconds of the scheduler's clock: when the choice first had a slot, its first token, and its last.
    pub started_at: Option<f64>,
    pub first_at: Option<f64>,
    pub last_at: f64,
}
