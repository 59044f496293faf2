//! One reply while it is being generated. A choice holds all that it needs to go on in any sequence, so it can be
//! preempted and resume in another slot.

use super::draft_account::DraftAccount;
use super::event::{ChoiceStats, Event, FinishReason, Listener, Logprobs, ReplyDelta, RequestId};
use super::prompt_logprobs::PromptLogprobs;
use super::prompt_lookup::{MAX_DRAFT, PromptLookup};
use super::reply_processor::ReplyProcessor;
use crate::sampling::{Chain, Selector};
use crate::tasks::prefix_cache::Prefix;
use serde::Deserialize;
use std::rc::Rc;
use std::sync::Arc;
use weft_core::{Input, Interventions};
use weft_cpu::sampling::{Candidate, Candidates};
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
    /// Whether those are the probabilities among the tokens that the samplers have left, and not the model's own.
    #[serde(default)]
    pub reports_candidates: bool,
    /// Whether the prompt's tokens get log-probabilities too.
    #[serde(default)]
    pub scores_prompt: bool,
    /// Whether each token has an event, even an end token or one that adds no text yet.
    #[serde(default)]
    pub reports_steps: bool,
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
    /// In place of all that, with `reports_candidates`: what the chain has left, likeliest first.
    pub candidates: Vec<Candidate>,
}

pub struct Prompt {
    pub inputs: Rc<Vec<Input>>,
    /// For a model that cannot rewind: the length at which to take a snapshot, because the next request is likely to
    /// start with that many of the inputs.
    pub snapshot_at: Option<usize>,
    /// They hold for the reply too.
    pub interventions: Option<Arc<Interventions>>,
}

pub struct Choice {
    pub request: RequestId,
    /// Its number among the choices of its request.
    index: usize,
    /// The prompt, then the reply so far. The choices of one prompt share it until their first token.
    pub inputs: Rc<Vec<Input>>,
    prompt_length: usize,
    pub interventions: Option<Arc<Interventions>>,
    /// The length that `inputs` may reach.
    limit: usize,
    chain: Rc<Chain>,
    /// With `reports_candidates`, the choice draws its tokens itself, by the last sampler of its chain.
    selector: Option<Selector>,
    pub prompt_logprobs: Option<PromptLogprobs>,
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
        (Prompt { inputs, snapshot_at, interventions }, is_long): (&Prompt, bool),
        chain: Rc<Chain>,
        processor: ReplyProcessor,
        settings: ChoiceSettings,
        max_length: usize,
    ) -> Self {
        let top = settings.top_logprobs.filter(|_| settings.scores_prompt);
        // Nothing goes on from a prompt that is scored, and its snapshot could push out one of the examples before it.
        let snapshot_at = snapshot_at.filter(|_| !settings.scores_prompt);
        Self {
            request,
            index,
            inputs: inputs.clone(),
            prompt_length: inputs.len(),
            interventions: interventions.clone(),
            limit: inputs.len().saturating_add(settings.max_tokens.unwrap_or(usize::MAX)).min(max_length),
            chain,
            selector: None,
            prompt_logprobs: top
                .map(|top| PromptLogprobs::new(inputs.clone(), (top, is_long, Interventions::hash_of(interventions)))),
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

    pub fn has_grammar(&self) -> bool {
        self.chain.has_grammar()
    }

    /// The chain for its sequence.
    pub fn attach_chain(&mut self) -> Chain {
        let mut chain = self.chain();
        self.selector = self.settings.reports_candidates.then(|| chain.take_selector()).flatten();
        chain
    }

    /// Its first so many inputs.
    pub fn prefix(&self, length: usize) -> Prefix<'_> {
        Prefix { inputs: &self.inputs[..length], interventions: Interventions::hash_of(&self.interventions) }
    }

    /// The inputs that may come from the prefix cache. Logits are not cached, so the last one is always decoded, and so
    /// is each that has a log-probability to give.
    pub fn reusable(&self) -> Prefix<'_> {
        let known = self.prompt_logprobs.as_ref().filter(|_| !self.has_begun()).map(|logprobs| logprobs.known.len());
        self.prefix(if self.settings.reuses_prefixes { known.unwrap_or(self.inputs.len() - 1) } else { 0 })
    }

    /// How many inputs it could reuse once another choice has decoded all of its own.
    pub fn reusable_after(&self, other: &Self) -> usize {
        let both = self.prompt_logprobs.as_ref().zip(other.prompt_logprobs.as_ref());
        let scored = both.filter(|_| self.settings.reuses_prefixes).map_or(0, |(own, others)| own.in_common(others));
        scored.max(other.prefix(other.inputs.len()).in_common(self.reusable()))
    }

    /// The most heap that the scheduler takes for it in one step, apart from the decode and the grammar.
    pub fn heap_per_step(&self, vocab_size: usize) -> u64 {
        // Its inputs grow and go into the prefix cache, and its sequence is copied.
        const PER_INPUT: u64 = 8 * size_of::<Input>() as u64;
        const PER_LOGPROB: u64 = 24;
        let listed = if self.settings.reports_candidates { vocab_size as u64 * (MAX_DRAFT as u64 + 1) } else { 0 };
        let scored = self.prompt_logprobs.as_ref().and(self.settings.top_logprobs).map_or(0, |top| u64::from(top) + 4);
        self.inputs.len() as u64 * (PER_INPUT + PER_LOGPROB * scored) + listed * size_of::<Candidate>() as u64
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
        listener(self.request, Ok(Event::Progress { choice: self.index, done, reused: self.stats.reused }));
    }

    /// Adds a token to the reply, which may finish it.
    pub fn accept(&mut self, sampled: SampledToken, tokenizer: &Tokenizer, now: f64, listener: Listener<'_>) {
        if let Some(PromptLogprobs { known, .. }) = self.prompt_logprobs.as_ref().filter(|_| !self.has_begun()) {
            let (first, logprobs) =
                (self.inputs[0].table_row(), known.iter().map(|one| Logprobs::clone(one)).collect());
            listener(self.request, Ok(Event::Prompt { choice: self.index, first, logprobs }));
        }
        self.stats.first_at.get_or_insert(now);
        self.stats.last_at = now;
        if self.remaining_tokens() == 0 {
            return self.finish(FinishReason::Length, listener);
        }
        let (drawn, forced) = (self.drawn(sampled), self.processor.take_forced());
        let token = forced.unwrap_or(drawn.drawn.0);
        let logprobs = self.settings.top_logprobs.filter(|_| forced.is_none()).map(|_| drawn);
        Rc::make_mut(&mut self.inputs).push(token.into());
        self.stats.generated += 1;
        if tokenizer.end_tokens().contains(&token) {
            self.emit_delta(
                ReplyDelta::default(),
                logprobs.filter(|_| self.settings.reports_steps),
                Some(token),
                listener,
            );
            return self.finish(FinishReason::Stop, listener);
        }
        if self.settings.speculates {
            self.lookup.observe(&self.inputs);
        }

        let was_reasoning = self.processor.is_reasoning();
        let delta = self.processor.read(tokenizer, token);
        self.stats.reasoned += usize::from(was_reasoning || self.processor.is_reasoning());
        self.emit_delta(delta, logprobs, Some(token), listener);
        if self.processor.stop().is_some() {
            self.finish(FinishReason::Stop, listener);
        } else if self.remaining_tokens() == 0 {
            self.finish(FinishReason::Length, listener);
        }
    }

    fn drawn(&self, SampledToken { token, logprob, mut top, mut candidates }: SampledToken) -> Logprobs {
        let count = self.settings.top_logprobs.unwrap_or(0) as usize;
        let Some(selector) = self.selector else {
            top.truncate(count);
            return Logprobs { drawn: (token, logprob), top };
        };
        let token = selector.choose(&Candidates(&mut candidates), self.inputs.len() as u32);
        let mut all = candidates.iter().map(|candidate| (candidate.token, candidate.probability));
        let top = all.clone().take(count).collect();
        Logprobs { drawn: all.find(|&(other, _)| other == token).expect("it was among them"), top }
    }

    fn finish(&mut self, reason: FinishReason, listener: Listener<'_>) {
        let rest = self.processor.finish();
        self.emit_delta(rest, None, None, listener);
        let stop = self.processor.stop().map(String::from);
        let reason = match reason {
            _ if stop.is_some() => FinishReason::Stop,
            FinishReason::Stop if self.processor.has_calls() => FinishReason::ToolCalls,
            reason => reason,
        };
        self.is_finished = true;
        listener(self.request, Ok(Event::Finished { choice: self.index, reason, stop, stats: self.stats }));
    }

    fn emit_delta(&self, delta: ReplyDelta, logprobs: Option<Logprobs>, token: Option<u32>, listener: Listener<'_>) {
        let step = token.filter(|_| self.settings.reports_steps).map(|token| (token, self.stats));
        if !delta.is_empty() || logprobs.is_some() || step.is_some() {
            listener(self.request, Ok(Event::Delta { choice: self.index, delta, logprobs, step }));
        }
    }
}
