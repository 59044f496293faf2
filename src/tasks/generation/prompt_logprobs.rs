//! The log-probabilities of a prompt's own tokens, which evaluation harnesses ask for through `echo`.
//!
//! Their prompts mostly start alike, with the same few examples. The KV cache holds no logits, so reusing that start takes
//! its log-probabilities too. Those are kept here.

use super::event::Logprobs;
use crate::tasks::text::common_prefix_length;
use std::collections::VecDeque;
use std::rc::Rc;
use weft_core::Input;

/// As many as the prefix cache keeps at least.
const MAX_KEPT: usize = 8;

/// What else the numbers depend on: how many top tokens each lists, whether LongRoPE takes its long factors, and the hash of
/// the steering and the adapters.
type Kind = (u32, bool, u64);

pub struct PromptLogprobs {
    prompt: Rc<Vec<Input>>,
    kind: Kind,
    /// Those of the tokens from the second on, as far as they are known. Nothing predicts the first.
    pub known: Vec<Rc<Logprobs>>,
}

impl PromptLogprobs {
    pub fn new(prompt: Rc<Vec<Input>>, kind: Kind) -> Self {
        Self { prompt, kind, known: Vec::new() }
    }

    /// The token whose log-probability the prompt's entry at this index has to give, if that is not known yet.
    pub fn target(&self, index: usize) -> Option<u32> {
        self.prompt.get(index + 1).filter(|_| index >= self.known.len()).map(Input::table_row)
    }

    /// How many log-probabilities two prompts have in common, once both have all of theirs.
    pub fn in_common(&self, other: &Self) -> usize {
        if self.kind == other.kind { common_prefix_length(&self.prompt, &other.prompt).saturating_sub(1) } else { 0 }
    }

    /// Takes over all that others know of this prompt.
    pub fn inherit<'a>(&mut self, others: impl Iterator<Item = &'a Self>) {
        for other in others {
            let end = self.in_common(other).min(other.known.len());
            self.known.extend_from_slice(other.known.get(self.known.len()..end).unwrap_or_default());
        }
    }
}

/// Those of the latest prompts that are done, the oldest first.
#[derive(Default)]
pub struct LogprobCache(VecDeque<PromptLogprobs>);

impl LogprobCache {
    pub fn iter(&self) -> impl Iterator<Item = &PromptLogprobs> {
        self.0.iter()
    }

    pub fn insert(&mut self, new: PromptLogprobs) {
        self.0.retain(|old| old.known.len() > old.in_common(&new).min(new.known.len()));
        self.0.drain(..(self.0.len() + 1).saturating_sub(MAX_KEPT));
        self.0.push_back(new);
    }
}
