//! One step of generation: which entries each slot puts into the batch, and what it does with their outputs.

use super::choice::SampledToken;
use super::cost_model::{CostModel, DraftCost};
use super::event::{Listener, Logprobs};
use super::prompt_lookup::MAX_DRAFT;
use super::run_ahead::steps_ahead;
use super::slots::{Draft, MaskState, Slot, Slots};
use crate::batch::{Batch, Entry, Output, Request, Sink};
use crate::context::Context;
use crate::kv_cache::KvCache;
use crate::tasks::prefix_cache::{copy_sequence, truncate};
use std::mem::take;
use weft_core::Input;
use weft_core::backend::Backend;
use weft_core::error::Result;

/// A slot's part of the batch. From `first_entry` on, it has `pending` of the slot's pending inputs, and then `drafted`
/// guesses at what follows them.
pub struct ScheduledSlot {
    /// An index into the running slots.
    pub slot: usize,
    first_entry: usize,
    pending: usize,
    pub drafted: usize,
    /// Whether the entries are a chunk of a prompt, or of a preempted reply, and so may be many.
    pub is_prompt: bool,
}

/// Collects the sampled token of each entry of the batch, and its hidden state if it asked for that.
#[derive(Default)]
pub struct SampledTokens(Vec<(SampledToken, Option<Box<[f32]>>)>);

impl Sink for SampledTokens {
    fn put(&mut self, entry: usize, output: Output<'_>) -> Result<()> {
        let (sampled, state) = &mut self.0[entry];
        match output {
            Output::Token { token, logprob, .. } => {
                (sampled.token, sampled.logprob) = (token, logprob.unwrap_or_default())
            }
            Output::Top(top) => sampled.top = top.iter().map(|candidate| (candidate.token, candidate.logit)).collect(),
            Output::Logprob(logprob) => sampled.logprob = logprob,
            Output::Candidates { candidates, .. } => sampled.candidates = candidates.into(),
            Output::Embedding(hidden) => *state = Some(hidden.into()),
            Output::Logits(_) | Output::Probe(..) => {}
        }
        Ok(())
    }
}

#[derive(Default)]
pub struct Step {
    pub batch: Batch,
    pub scheduled: Vec<ScheduledSlot>,
    pub sampled: SampledTokens,
    pub draft_cost: DraftCost,
    /// Whether there is a drafter whose guesses could pay at that cost.
    pub has_drafter: bool,
    /// If the device runs ahead, how many tokens each slot gets. All but the first then stand in the batch as a draft,
    /// which is filled in as they are sampled.
    pub steps_ahead: Option<usize>,
    /// Those of the entry that is being added.
    requests: Vec<Request>,
}

impl Step {
    /// Finds out how many tokens each slot may guess, within `spare` cells in all, and looks guesses up in its text. Returns
    /// whether this step takes drafts.
    pub fn look_up_drafts<B: Backend>(
        &mut self,
        context: &Context<B>,
        slots: &mut [Slot],
        cost_model: &CostModel,
        spare: usize,
    ) -> bool {
        let (generating, count) = (slots.iter().filter(|slot| slot.is_generating()).count(), slots.len());
        let per_token = cost_model.output_cost(generating.max(1));
        self.draft_cost = DraftCost { per_token, repeats_on_miss: !context.plan.can_rewind() };
        // A step with a prompt is full already, so a draft would save nothing.
        let may_draft = generating == count && !slots.iter().any(|slot| slot.retries_alone);
        for slot in slots {
            let (is_ready, Slot { choice, draft, .. }) =
                (may_draft && slot.pending() == 1 && slot.mask == MaskState::Ready, slot);
            // A draft that passed LongRoPE's limit would change the factors of the token before it.
            let to_limit = context.plan.long_above.and_then(|limit| limit.checked_sub(choice.inputs.len()));
            let room =
                (spare / count).min(choice.remaining_tokens().saturating_sub(1)).min(to_limit.unwrap_or(usize::MAX));
            draft.room = if is_ready { room.min(MAX_DRAFT) } else { 0 };
            draft.tokens.clear();
            draft.lookup_speedup =
                Some(choice.lookup.draft(&choice.inputs, draft.room, self.draft_cost, &mut draft.tokens));
        }
        may_draft
    }

    /// Fills the batch. Each generating slot gets its next token and its draft. Prompts share the budget that the cost model
    /// allows. With `keeps_states`, slots get the hidden states that a multi-token head reads.
    pub fn plan<B: Backend>(
        &mut self,
        context: &mut Context<B>,
        slots: &mut [Slot],
        cost_model: &CostModel,
        keeps_states: bool,
    ) {
        self.batch.clear();
        self.scheduled.clear();
        let end_tokens = context.model.tokenizer.end_tokens();
        for Slot { sequence, choice, draft: Draft { tokens, .. }, .. } in &mut *slots {
            context.kv_cache.expect_length(*sequence, choice.inputs.len());
            tokens.truncate(tokens.iter().take_while(|token| !end_tokens.contains(token)).count());
        }
        self.steps_ahead = steps_ahead(context, slots, cost_model, self.has_drafter, self.draft_cost);
        if let Some(steps) = self.steps_ahead {
            slots.iter_mut().for_each(|slot| slot.draft.tokens = vec![0; steps - 1]);
        }
        let retrying = slots.iter().position(|slot| slot.retries_alone);
        let takes_part = |&(index, slot): &(usize, &Slot)| {
            slot.mask != MaskState::Unfinished && retrying.is_none_or(|only| index == only)
        };
        let eligible = || slots.iter().enumerate().filter(takes_part);
        for (index, slot) in eligible().filter(|(_, slot)| slot.is_generating()) {
            if !context.plan.can_rewind() && !slot.draft.tokens.is_empty() {
                copy_sequence(&mut context.kv_cache, slot.sequence, slot.backup());
            }
            self.add(index, slot, slot.chunk(usize::MAX, &context.plan), keeps_states);
        }

        // The shortest prompt goes first, so that a long one does not hold up the others.
        let mut prompts: Vec<_> = eligible().filter(|(_, slot)| !slot.is_generating()).collect();
        let full = self.batch.len() + cost_model.prefill_budget(!self.batch.is_empty());
        while self.batch.len() < full
            && let Some(shortest) = (0..prompts.len()).min_by_key(|&at| prompts[at].1.pending())
        {
            let (index, slot) = prompts.remove(shortest);
            self.add(index, slot, slot.chunk(full - self.batch.len(), &context.plan), keeps_states);
        }
        self.sampled.0.clear();
        self.sampled.0.resize_with(self.batch.len(), Default::default);
    }

    /// Adds so many of a slot's pending inputs, and then the draft.
    fn add(&mut self, index: usize, slot: &Slot, pending: usize, keeps_states: bool) {
        let Slot { choice, cached, draft, .. } = slot;
        let (first_entry, drafted) = (self.batch.len(), draft.tokens.len());
        self.scheduled.push(ScheduledSlot {
            slot: index,
            first_entry,
            pending,
            drafted,
            is_prompt: !slot.is_generating(),
        });

        let inputs =
            choice.inputs[*cached..][..pending].iter().cloned().chain(draft.tokens.iter().copied().map(Input::Token));
        let keeps_states = keeps_states && slot.feeds_drafter();
        let top = choice.settings.top_logprobs.filter(|_| !choice.settings.reports_candidates);
        for (length, input) in (cached + 1..).zip(inputs) {
            let (samples, has_state) =
                (length >= choice.inputs.len(), keeps_states && length + Draft::MAX_STATES > choice.inputs.len());
            let target = choice.prompt_logprobs.as_ref().and_then(|logprobs| logprobs.target(length - 1));
            // The drawn token's log-probability is computed only along with the top tokens, so at least one is asked for.
            let top =
                top.map(|count| count.max(samples.into())).filter(|&count| count > 0 && (samples || target.is_some()));
            let wanted = [
                has_state.then_some(Request::Embedding),
                samples.then_some(Request::Logits),
                target.map(Request::Logprob),
                top.map(Request::Top),
            ];
            self.requests.clear();
            self.requests.extend(wanted.into_iter().flatten());
            self.batch.push(Entry {
                sequences: &[slot.sequence as u32],
                requests: &self.requests,
                ..Entry::new(input)
            });
        }
    }

    /// After a successful decode, gives each choice its new tokens, and removes the wrong guesses from its sequence.
    pub fn apply_outputs<B: Backend>(
        &mut self,
        context: &mut Context<B>,
        slots: &mut Slots,
        now: f64,
        listener: Listener<'_>,
    ) {
        let Context { model, kv_cache, .. } = context;
        for &ScheduledSlot { slot, first_entry, pending, drafted, .. } in &self.scheduled {
            let slot = &mut slots.running[slot];
            let (before, length, choice) = (slot.cached, slot.choice.inputs.len(), &mut slot.choice);
            (slot.cached, slot.retries_alone) = (before + pending, false);
            choice.stats.parallel = choice.stats.parallel.max(self.scheduled.len());
            let is_draft = usize::from(self.steps_ahead.is_none());
            choice.stats.drafted += is_draft * drafted;
            if !choice.has_begun() {
                choice.report_progress(pending, slot.cached, listener);
            }
            if let Some(logprobs) = &mut choice.prompt_logprobs {
                for (index, (sampled, _)) in (before..slot.cached).zip(&mut self.sampled.0[first_entry..]) {
                    let Some(token) = logprobs.target(index) else { continue };
                    logprobs
                        .known
                        .push(Logprobs { drawn: (token, sampled.logprob), top: take(&mut sampled.top) }.into());
                }
            }

            // A token is accepted for as long as all guesses before it were right, so the draft never changes the
            // reply.
            let (mut entry, end) = (first_entry + pending - 1, first_entry + pending + drafted);
            while slot.cached == choice.inputs.len() && !choice.is_finished {
                choice.accept(take(&mut self.sampled.0[entry].0), &model.tokenizer, now, listener);
                entry += 1;
                if entry < end && choice.inputs.last() == Some(&self.batch.entry(entry).input) {
                    slot.cached += 1;
                    choice.stats.accepted += is_draft;
                }
            }

            let checked = if slot.draft.lookup_speedup.is_none() { is_draft * drafted } else { 0 };
            choice.account.allow(self.steps_ahead.map_or(0.0, |steps| (steps - 1) as f64));
            choice.account.settle(&choice.inputs[length..], checked, self.draft_cost);
            for (position, (_, state)) in (before..slot.cached).zip(&mut self.sampled.0[first_entry..]) {
                state.take().into_iter().for_each(|state| slot.draft.keep_state(position, state));
            }

            if slot.cached < before + pending + drafted {
                if model.plan.can_rewind() {
                    truncate(kv_cache, slot.sequence, slot.cached);
                } else {
                    copy_sequence(kv_cache, slot.backup(), slot.sequence);
                    slot.cached = before;
                }
            }
            if slot.choice.snapshots.contains(&slot.cached) {
                slots.prefix_cache.insert(kv_cache, slot.cached_prefix());
            }
        }
    }

    /// Clears the backups that drafts have needed. Call it after each decode, even one that failed.
    pub fn drop_backups(&self, kv_cache: &mut KvCache, slots: &[Slot]) {
        self.scheduled
            .iter()
            .filter(|part| part.drafted > 0)
            .for_each(|part| kv_cache.clear(slots[part.slot].backup()));
    }
}
