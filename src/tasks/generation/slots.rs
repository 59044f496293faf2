//! Decides which choices run, and in which sequences. What the running choices hold, and what they have yet to decode,
//! always fits the KV cache.
//!
//! Of the context's sequences, each slot has two: its own, and a backup. The prefix cache has the rest.

use super::choice::Choice;
use super::prompt_logprobs::LogprobCache;
use super::prompt_lookup::MAX_DRAFT;
use crate::context::{Context, MAX_SEQUENCES};
use crate::kv_cache::KvCache;
use crate::sampling::Chain;
use crate::tasks::prefix_cache::{CachedPrefix, MIN_SHARED_TOKENS, PrefixCache};
use std::collections::VecDeque;
use weft_core::backend::Backend;
use weft_core::error::Result;
use weft_core::heap;
use weft_core::plan::Plan;

/// How many choices run at once, unless `sequences` says otherwise.
pub const DEFAULT_SLOTS: usize = 4;
pub const MAX_SLOTS: usize = MAX_SEQUENCES / 4;
const MIN_CACHED_PREFIXES: usize = 8;
/// Each snapshot holds a copy of the recurrent state. Together they take no more than this.
const MAX_SNAPSHOT_BYTES: usize = 256 << 20;
/// However large they are, one conversation needs three snapshots: after its system message, its last message and its
/// reply.
const MIN_SNAPSHOTS: usize = 3;
/// A choice starts only if every slot can then grow by this many tokens, so that it is not preempted straight away.
const HEADROOM: usize = 32;

/// A running choice, and the sequence that serves it.
pub struct Slot {
    pub choice: Choice,
    pub sequence: usize,
    /// How many of the choice's inputs the sequence holds, which llama.cpp calls `n_past`.
    pub cached: usize,
    /// Set after a step with this slot has failed. The slot then gets a step of its own, to show whether it was the
    /// cause.
    pub retries_alone: bool,
    pub mask: MaskState,
    pub draft: Draft,
}

/// How far a slot's grammar has come with the mask for its next token.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MaskState {
    /// It took no longer than usual, or there is no grammar.
    Ready,
    /// The slot sits out the step, so that a slow grammar holds up no other reply.
    Unfinished,
    /// It is ready, after some steps without the slot. Guesses would each take as long again.
    Late,
}

/// A slot's guesses at its next tokens, and what a drafter needs to make them.
#[derive(Default)]
pub struct Draft {
    /// Those for the coming step.
    pub tokens: Vec<u32>,
    /// The most that it has room for.
    pub room: usize,
    /// The speed-up that prompt lookup expects of its guesses, or `None` if they are a drafter's.
    pub lookup_speedup: Option<f64>,
    /// The drafter's own copy of the choice's sampler chain.
    pub chain: Option<Chain>,
    /// For a multi-token head: the latest of the model's hidden states, with their positions, which are consecutive.
    pub states: VecDeque<(usize, Box<[f32]>)>,
}

impl Draft {
    /// A multi-token head reads no more of a prompt. Each state sums up the text before it.
    pub const MAX_STATES: usize = 64;

    pub fn keep_state(&mut self, position: usize, state: Box<[f32]>) {
        self.states.retain(|&(earlier, _)| earlier < position && earlier + Self::MAX_STATES > position);
        if self.states.back().is_some_and(|&(last, _)| last + 1 < position) {
            self.states.clear();
        }
        self.states.push_back((position, state));
    }
}

impl Slot {
    /// The sequence that holds a copy of the slot's while a draft is tried, where wrong guesses cannot simply be removed.
    pub fn backup(&self) -> usize {
        self.sequence + 1
    }

    pub fn cached_prefix(&self) -> CachedPrefix<'_> {
        (self.sequence, self.choice.prefix(self.cached))
    }

    /// Whether it is past its prompt. It has several pending inputs only after a wrong draft on a model that cannot rewind.
    pub fn is_generating(&self) -> bool {
        self.choice.has_begun() && self.pending() <= MAX_DRAFT + 1
    }

    /// Whether a drafter, if there is one, works for it.
    pub fn feeds_drafter(&self) -> bool {
        self.choice.settings.speculates && self.choice.account.is_solvent()
    }

    /// How many of the choice's inputs have yet to be decoded.
    pub fn pending(&self) -> usize {
        self.choice.inputs.len() - self.cached
    }

    /// How many of those go into the next step: up to `most`, but none past its next snapshot. A grid whose patches see
    /// each other is taken whole.
    pub fn chunk(&self, most: usize, plan: &Plan) -> usize {
        let Self { choice, cached, .. } = self;
        let to_snapshots = choice.snapshots.iter().filter(|&length| length > cached).map(|length| length - cached);
        let count = to_snapshots.fold(self.pending().min(most), usize::min);
        count + choice.inputs[cached + count..].iter().take_while(|input| plan.joins(input)).count()
    }
}

pub struct Slots {
    /// The slots in use, the oldest first.
    pub running: Vec<Slot>,
    pub prefix_cache: PrefixCache,
    logprob_cache: LogprobCache,
    /// The sequences of the free slots.
    unused: Vec<usize>,
    /// A flag for each cell, with which `cells_needed` counts shared cells once.
    seen: Vec<bool>,
}

impl Slots {
    /// How many sequences a context needs for `count` slots and their prefix cache.
    pub fn sequence_count(count: usize, plan: &Plan) -> usize {
        let affordable = MAX_SNAPSHOT_BYTES.checked_div(size_of::<f32>() * plan.state_size).unwrap_or(usize::MAX);
        2 * count + (2 * count).max(MIN_CACHED_PREFIXES).min(affordable.max(MIN_SNAPSHOTS))
    }

    pub fn new<B: Backend>(count: usize, context: &Context<B>) -> Self {
        Self {
            running: Vec::new(),
            prefix_cache: PrefixCache::new(
                2 * count..context.kv_cache.sequences().len(),
                context.model.plan.can_rewind(),
            ),
            logprob_cache: LogprobCache::default(),
            unused: (0..2 * count).step_by(2).rev().collect(),
            seen: vec![false; context.kv_cache.capacity()],
        }
    }

    /// Sends the newest choices back to the queue until the others fit the KV cache. Returns how many cells are left
    /// over.
    pub fn preempt_to_fit<B: Backend>(&mut self, context: &mut Context<B>, waiting: &mut VecDeque<Choice>) -> usize {
        loop {
            match context.kv_cache.capacity().checked_sub(self.cells_needed(&context.kv_cache)) {
                Some(spare) => return spare,
                None => waiting.push_front(self.release(context, self.running.len() - 1)),
            }
        }
    }

    /// Starts waiting choices in order, for as long as there are slots and cells for them. A choice is passed over
    /// while a running slot is still decoding a prefix that it can then reuse.
    pub fn admit<B: Backend>(&mut self, context: &mut Context<B>, waiting: &mut VecDeque<Choice>, now: f64) {
        let (can_rewind, mut index) = (context.model.plan.can_rewind(), 0);
        while let (Some(&sequence), Some(choice)) = (self.unused.last(), waiting.get_mut(index)) {
            if self.require_heap(Some(choice), context.plan.vocab_size).is_err() {
                return;
            }
            if let Some(logprobs) = choice.prompt_logprobs.as_mut().filter(|_| choice.settings.reuses_prefixes) {
                let running = self.running.iter().filter_map(|slot| slot.choice.prompt_logprobs.as_ref());
                logprobs.inherit(self.logprob_cache.iter().chain(running));
            }
            let choice = &*choice;
            let found = self.prefix_cache.find(choice.reusable(), self.running.iter().map(Slot::cached_prefix));
            let found = found.before_grid(&choice.inputs, &context.plan).unless_evicted(&context.kv_cache);
            if let Some((other, common)) = self.slot_to_wait_for(choice, found.reusable) {
                if !can_rewind && !other.choice.snapshots.contains(&common) {
                    other.choice.snapshots.push(common);
                }
                index += 1;
                continue;
            }

            self.prefix_cache.restore(&mut context.kv_cache, &found, sequence);
            let choices = self.running.iter().map(|slot| &slot.choice).chain([choice]);
            let headroom: usize = choices.map(|choice| choice.remaining_tokens().min(HEADROOM)).sum();
            let choice = waiting.remove(index).expect("it was just looked at");
            self.running.push(Slot {
                choice,
                sequence,
                cached: found.reusable,
                retries_alone: false,
                mask: MaskState::Ready,
                draft: Draft::default(),
            });
            if self.running.len() > 1 && self.cells_needed(&context.kv_cache) + headroom > context.kv_cache.capacity() {
                context.kv_cache.clear(sequence);
                return waiting.insert(index, self.running.pop().expect("just pushed").choice);
            }

            self.unused.pop();
            let choice = &mut self.running.last_mut().expect("just pushed").choice;
            context.set_chain(sequence, Some(choice.attach_chain()));
            context.kv_cache.interventions[sequence].clone_from(&choice.interventions);
            if choice.stats.started_at.is_none() {
                (choice.stats.started_at, choice.stats.reused) = (Some(now), found.reusable);
            }
            // Where two prompts diverge, as after a system message, a third is likely to diverge too.
            if found.matched >= found.reusable + MIN_SHARED_TOKENS {
                choice.snapshots.push(found.matched);
            }
        }
    }

    /// Makes sure of the heap for a step of the running choices, and perhaps of one more.
    pub fn require_heap(&self, added: Option<&Choice>, vocab_size: usize) -> Result<()> {
        let choices = self.running.iter().map(|slot| &slot.choice).chain(added);
        heap::require(choices.map(|choice| choice.heap_per_step(vocab_size)).sum(), "the reply")
    }

    /// Frees the slots whose choices are over.
    pub fn retire<B: Backend>(&mut self, context: &mut Context<B>, is_over: impl Fn(&Choice) -> bool) {
        while let Some(index) = self.running.iter().position(|slot| is_over(&slot.choice)) {
            let logprobs = self.release(context, index).prompt_logprobs;
            logprobs.into_iter().for_each(|logprobs| self.logprob_cache.insert(logprobs));
        }
    }

    /// Frees a slot. Its sequence goes into the prefix cache, from where a preempted choice can resume.
    fn release<B: Backend>(&mut self, context: &mut Context<B>, index: usize) -> Choice {
        let slot = self.running.remove(index);
        if heap::require(slot.choice.heap_per_step(0), "").is_ok() {
            self.prefix_cache.insert(&mut context.kv_cache, slot.cached_prefix());
        }
        context.kv_cache.clear(slot.sequence);
        context.set_chain(slot.sequence, None);
        context.kv_cache.interventions[slot.sequence] = None;
        self.unused.push(slot.sequence);
        slot.choice
    }

    /// Finds a slot that is about to decode a prefix which `choice` should wait for, and the length of that prefix.
    /// `reusable` is how much the choice could reuse now.
    fn slot_to_wait_for(&mut self, choice: &Choice, reusable: usize) -> Option<(&mut Slot, usize)> {
        self.running.iter_mut().find_map(|slot| {
            let common = choice.reusable_after(&slot.choice);
            let is_worth_it = common >= reusable + MIN_SHARED_TOKENS || slot.choice.snapshots.contains(&common);
            (common > slot.cached.max(reusable) && is_worth_it).then_some((slot, common))
        })
    }

    /// Counts the cells that the slots hold, and those that their pending inputs will take.
    fn cells_needed(&mut self, kv_cache: &KvCache) -> usize {
        let cells = || self.running.iter().flat_map(|slot| &kv_cache.sequences()[slot.sequence]);
        let cached = cells().filter(|&&cell| !std::mem::replace(&mut self.seen[cell as usize], true)).count();
        cells().for_each(|&cell| self.seen[cell as usize] = false);
        cached + self.running.iter().map(Slot::pending).sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fewer_snapshots_are_kept_where_states_are_large() {
        let kept = |slots, mebibytes: usize| {
            Slots::sequence_count(slots, &Plan { state_size: mebibytes << 18, ..Plan::default() }) - 2 * slots
        };
        assert_eq!([kept(1, 0), kept(MAX_SLOTS, 0), kept(4, 20)], [8, 512, 8]);
        assert_eq!([kept(MAX_SLOTS, 20), kept(4, 50), kept(4, 1024)], [12, 5, 3]);
    }
}
