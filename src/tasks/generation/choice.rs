//! One reply while it is being generated. A choice holds all that it needs to go on in any sequence, so it can be
//! preempted and resume in another slot.

use super::draft_account::DraftAccount;
use super::event::{ChoiceStats, Event, FinishReason, Listener, Logprobs, ReplyDelta, RequestId};
use super::prompt_lookup::PromptLookup;
use super::reply_processor::ReplyProcessor;
use crate::sampling::Chain;
use serde::Deserialize;
use std::rc::Rc;
use weft_core::Input;
use weft_tokenizer::Tokenizer;

/// The settings of a request that each of its choices follows.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ChoiceSettings {
    /// How many choices each prompt gets.
    pub n: usize,
    pub max_tokens: Option<usize>,
    /// How many of the likeliest tokens each position reports. With `None`, no log-probabilities are computed.
    pub top_logprobs: Option<u32>,
    /// Whether the prompt may start from the prefix cache.
    pub reuses_prefixes: bool,
    /// Whether steps may draft tokens.
    pub speculates: bool,
}

/// The token that the sampler chain drew for one entry, and the log-probabilities if they were asked for.
#[derive(Default)]
pub struct SampledToken {
    pub token: u32,
    pub logprob: f32,
    pub top: Vec<(u32, f32)>,
}

pub struct Prompt {
    pub inputs: Vec<Input>,
    /// For a model that cannot rewind: the length at which to take a snapshot, because the next request is likely to
    /// start with that many of the inputs.
    pub snapshot_at: Option<usize>,
}

pub struct Choice {
    pub request: RequestId,
    /// Its number among the choices of its request.
    index: usize,
    /// The prompt, then the reply so far.
    pub inputs: Vec<Input>,
    prompt_length: usize,
    /// The length that `inputs` may reach.
    limit: usize,
    chain: Rc<Chain>,
    pub settings: ChoiceSettings,
    /// The lengths at which its sequence is copied into the prefix cache. A model that cannot rewind has no other way
    /// back to them.
    pub snapshots: Vec<usize>,
    pub lookup: PromptLookup,
    pub account: DraftAccount,
    processor: ReplyProcessor,
    pub stats: ChoiceStats,
    pub is_finished: bool,
}

impl Choice {
    pub fn new(
        (request, index): (RequestId, usize),
        Prompt { inputs, snapshot_at }: &Prompt,
        chain: Rc<Chain>,
        processor: ReplyProcessor,
        settings: ChoiceSettings,
        max_length: usize,
    ) -> Self {
        Self {
            request,
            index,
            inputs: inputs.clone(),
            prompt_length: inputs.len(),
            limit: inputs.len().saturating_add(settings.max_tokens.unwrap_or(usize::MAX)).min(max_length),
            chain,
            settings,
            snapshots: Vec::from_iter(snapshot_at.map(|length| length.min(inputs.len() - 1))),
            lookup: PromptLookup::default(),
            account: DraftAccount::default(),
            processor,
            stats: ChoiceStats::default(),
            is_finished: false,
        }
    }

    /// The sampler chain of this choice. The choices of one prompt differ only in their seeds.
    pub fn chain(&self) -> Chain {
        self.chain.reseeded((self.index % self.settings.n) as u64)
    }

    /// The inputs that may come from the prefix cache. The last one is always decoded, since logits are not cached.
    pub fn reusable(&self) -> &[Input] {
        if self.settings.reuses_prefixes { &self.inputs[..self.inputs.len() - 1] } else { &[] }
    }

    /// Whether the reply has a token yet.
    pub fn has_begun(&self) -> bool {
        self.inputs.len() > self.prompt_length
    }

    /// How many more tokens it may generate.
    pub fn remaining_tokens(&self) -> usize {
        self.limit - self.inputs.len()
    }

    /// Tells the request that `count` more tokens of the prompt were decoded, which makes `done` in all.
    pub fn report_progress(&mut self, count: usize, done: usize, listener: Listener<'_>) {
        self.stats.evaluated += count;
        listener(self.request, Ok(Event::Progress { choice: self.index, done }));
    }

    /// Adds a token to the reply, which may finish it.
    pub fn accept(&mut self, sampled: SampledToken, tokenizer: &Tokenizer, now: f64, listener: Listener<'_>) {
        let SampledToken { token, logprob, mut top } = sampled;
        self.stats.first_at.get_or_insert(now);
        self.stats.last_at = now;
        if self.remaining_tokens() == 0 {
            return self.finish(FinishReason::Length, listener);
        }
        let forced = self.processor.take_forced();
        let token = forced.unwrap_or(token);
        self.inputs.push(token.into());
        self.stats.generated += 1;
        if tokenizer.end_tokens().contains(&token) {
            return self.finish(FinishReason::Stop, listener);
        }
        if self.settings.speculates {
            self.lookup.observe(&self.inputs);
        }

        let logprobs = self.settings.top_logprobs.filter(|_| forced.is_none()).map(|count| {
            top.truncate(count as usize);
            Logprobs { drawn: (token, logprob), top }
        });
        let delta = self.processor.read(tokenizer, token);
        self.emit_delta(delta, logprobs, listener);
        if self.processor.has_stopped() {
            self.finish(FinishReason::Stop, listener);
        } else if self.remaining_tokens() == 0 {
            self.finish(FinishReason::Length, listener);
        }
    }

    fn finish(&mut self, reason: FinishReason, listener: Listener<'_>) {
        let rest = self.processor.finish();
        self.emit_delta(rest, None, listener);
        let reason = match reason {
            _ if self.processor.has_stopped() => FinishReason::Stop,
            FinishReason::Stop if self.processor.has_calls() => FinishReason::ToolCalls,
            reason => reason,
        };
        self.is_finished = true;
        listener(self.request, Ok(Event::Finished { choice: self.index, reason, stats: self.stats }));
    }

    fn emit_delta(&self, delta: ReplyDelta, logprobs: Option<Logprobs>, listener: Listener<'_>) {
        if !delta.is_empty() || logprobs.is_some() {
            listener(self.request, Ok(Event::Delta { choice: self.index, delta, logprobs }));
        }
    }
}
