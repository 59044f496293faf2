//! Guesses a reply's next tokens with a second, small network: a draft model, or the model's own multi-token head.
//!
//! It has a context of its own, in which each slot has the same sequence as in the model's. Such a sequence may hold only
//! the text's first token and its end. Guesses are drawn by the reply's own sampler chain. Its noise depends only on the
//! seed and the position, so where the two networks nearly agree, they draw the same token.

use super::cost_model::DraftCost;
use super::draft_account::{Verdict, could_pay};
use super::slots::Slot;
use crate::batch::{Batch, Entry, Output, Request, Sink};
use crate::context::{Context, ContextOptions};
use crate::models::Model;
use crate::sampling::{Sampler, USUAL_MASK_STEPS};
use crate::tasks::prefix_cache::{copy_sequence, truncate};
use std::ops::Range;
use std::rc::Rc;
use weft_core::backend::{Allocations, Backend};
use weft_core::error::Result;
use weft_core::heap::zeroed;
use weft_core::{Input, Vector};

/// A sequence that is further behind its text than this looks for one that has more of it.
const MAX_LAG: usize = 16;

pub struct Drafter<B: Backend> {
    context: Context<B>,
    /// Whether it is a multi-token head, whose entries are the model's hidden states.
    pub is_head: bool,
    /// The work of reading a token, over the model's.
    relative_size: f64,
    batch: Batch,
    sampler: Sampler,
    /// A row of logits in the size of the model's vocabulary, which may be padded differently.
    row: Box<[f32]>,
}

/// How a drafter's time is measured.
#[derive(Clone, Copy)]
pub struct Meter<'a> {
    /// In milliseconds.
    pub clock: &'a dyn Fn() -> f64,
    /// The time that a token takes without a draft.
    pub token_ms: f64,
    pub cost: DraftCost,
}

/// A slot's part in the guessing.
struct Guesser<'a> {
    slot: &'a mut Slot,
    guesses: Vec<Input>,
    /// Its entries in the batch. It has none once it is done.
    entries: Range<usize>,
    /// The outputs of the last: the token that was drawn, with its lead, and a head's hidden state.
    drawn: Option<(u32, f64)>,
    state: Box<[f32]>,
}

impl<B: Backend> Drafter<B> {
    /// Takes the draft model if there is one, and otherwise the model's head if it has one. `sequences` counts those of the
    /// slots and their backups.
    pub fn open(target: &Context<B>, draft: Option<Rc<Model<B>>>, sequences: usize) -> Result<Option<Self>> {
        let (plan, model) = match (&draft, &target.model.multi_token_head) {
            (Some(draft), _) => (&draft.plan, draft),
            (None, Some(head)) => (head, &target.model),
            (None, None) => return Ok(None),
        };
        let (cells, vocab_size) = (target.kv_cache.capacity(), target.plan.vocab_size);
        let options =
            ContextOptions { context_size: Some(cells), sequences: Some(sequences), ..ContextOptions::default() };
        Ok(Some(Self {
            context: Context::with_plan(plan.clone(), model.clone(), options)?,
            is_head: draft.is_none(),
            relative_size: plan.entry_work() / target.plan.entry_work(),
            batch: Batch::default(),
            sampler: Sampler::new(vocab_size, cells, &mut Allocations::default())?,
            row: zeroed(vocab_size as u64, "the draft")?,
        }))
    }

    pub fn could_pay(&self, cost: DraftCost) -> bool {
        could_pay(self.relative_size, cost)
    }

    /// Reads as much of new prompts as their allowance pays for, so that it does not stall their replies later.
    pub async fn read_prompts(&mut self, slots: &mut [Slot], cost: DraftCost) {
        let running = Vec::from_iter(slots.iter().map(|slot| slot.sequence));
        for slot in slots.iter_mut().filter(|slot| slot.choice.settings.speculates && slot.draft.chain.is_none()) {
            Self::adopt(slot, cost);
            self.batch.clear();
            if !self.is_head && slot.choice.remaining_tokens() > MAX_LAG && self.add_text(slot, cost, &[]) {
                slot.choice.account.charge(self.batch.len() as f64 * self.relative_size * cost.per_token);
                self.make_room(&running);
                let Self { context, batch, sampler, row, .. } = self;
                if context.decode(batch, &mut Drawing { guessers: &mut [], sampler, row }).await.is_err() {
                    context.kv_cache.keep(None);
                }
            }
        }
    }

    /// Gives the slots their guesses, where those promise more than prompt lookup's.
    pub async fn guess(&mut self, slots: &mut [Slot], meter: Meter<'_>) {
        let (mut guessers, running) = (Vec::new(), Vec::from_iter(slots.iter().map(|slot| slot.sequence)));
        self.batch.clear();
        for slot in slots.iter_mut().filter(|slot| slot.choice.settings.speculates) {
            Self::adopt(slot, meter.cost);
            let (account, first) = (&mut slot.choice.account, self.batch.len());
            account.begin_step();
            account.allow(1.0);
            let is_wanted = slot.draft.room > 0 && slot.draft.lookup_speedup <= Some(account.speedup());
            if is_wanted && account.is_solvent() && self.add_text(slot, meter.cost, self.requests()) {
                let entries = first..self.batch.len();
                guessers.push(Guesser { slot, guesses: Vec::new(), entries, drawn: None, state: Box::default() });
            }
        }

        while !self.batch.is_empty() {
            self.make_room(&running);
            if self.draw(&mut guessers, meter).await.is_err() {
                // Whatever the draft cannot do, the model goes on without it.
                return self.context.kv_cache.keep(None);
            }
        }
        guessers.iter().for_each(|guesser| self.context.kv_cache.clear(guesser.slot.backup()));
    }

    /// Forgets the texts of slots that are done, if the batch needs their cells.
    fn make_room(&mut self, running: &[usize]) {
        let kv_cache = &mut self.context.kv_cache;
        for idle in (0..kv_cache.sequences().len()).step_by(2).filter(|sequence| !running.contains(sequence)) {
            if kv_cache.used() + self.batch.len() > kv_cache.capacity() {
                kv_cache.clear(idle);
            }
        }
    }

    /// Takes on a slot that is new, and credits it with the allowance on its prompt.
    fn adopt(slot: &mut Slot, cost: DraftCost) {
        if slot.draft.chain.is_none() {
            slot.draft.chain = Some(slot.choice.chain());
            slot.choice.account.allow((slot.pending() - 1) as f64 * cost.per_token);
        }
    }

    /// What the entry before a guess asks for.
    fn requests(&self) -> &'static [Request] {
        if self.is_head { &[Request::Logits, Request::Embedding] } else { &[Request::Logits] }
    }

    /// The positions of a text that a sequence holds.
    fn held(&self, sequence: usize, text: &[Input]) -> Range<usize> {
        let (kv_cache, can_rewind) = (&self.context.kv_cache, self.context.plan.can_rewind());
        let Some((first, last)) = kv_cache.range(sequence) else { return 0..0 };
        let is_wrong = |&(position, input): &(u32, &Input)| {
            let stands_for = if position == first && !self.is_head { 0 } else { position as usize };
            position as usize >= text.len() || text[stands_for].table_row() != input.table_row()
        };
        let first_wrong = kv_cache.history(sequence, kv_cache.sequences()[sequence].len()).filter(is_wrong).last();
        match first_wrong {
            None => first as usize..last as usize + 1,
            Some((position, _)) if can_rewind && position > first => first as usize..position as usize,
            Some(_) => 0..0,
        }
    }

    /// Adds what the slot's sequence lacks of its text to the batch, with `requests` on the last token. Returns false if the
    /// draft cannot afford that.
    fn add_text(&mut self, slot: &Slot, cost: DraftCost, requests: &[Request]) -> bool {
        let (Slot { choice, sequence, draft, .. }, len) = (slot, slot.choice.inputs.len());
        let held_by = |source| (source, self.held(source, &choice.inputs[..len - 1]));
        let (mut source, mut held) = held_by(*sequence);
        if len - held.end > MAX_LAG {
            let all = (0..self.context.kv_cache.sequences().len()).map(held_by);
            (source, held) = all.max_by_key(|(_, held)| held.end).expect("there are sequences");
        }
        let start = match (draft.states.front(), draft.states.back()) {
            (Some((first, _)), Some((last, _))) if last + 2 == len => Some(held.end.max(first + 1)),
            _ if self.is_head => None,
            _ => choice.account.reading_start(held.clone(), len, self.relative_size * cost.per_token),
        };
        let Some(start) = start else { return false };

        if self.batch.reserve(len - start, requests.len()).is_err() {
            return false;
        }
        let (kv_cache, starts_afresh) = (&mut self.context.kv_cache, start != held.end || held.is_empty());
        if starts_afresh {
            kv_cache.clear(*sequence);
        } else {
            if source != *sequence {
                copy_sequence(kv_cache, source, *sequence);
            }
            truncate(kv_cache, *sequence, start);
        }
        for position in start..len {
            let input = match draft.states.front() {
                Some((first, _)) => head_input(draft.states[position - 1 - first].1.clone(), &choice.inputs[position]),
                // Many models go astray without their first token.
                None if starts_afresh && position == start => choice.inputs[0].table_row().into(),
                None => choice.inputs[position].table_row().into(),
            };
            let (requests, position) = (if position + 1 == len { requests } else { &[] }, Some(position as u32));
            self.batch.push(Entry { sequences: &[*sequence as u32], position, requests, ..Entry::new(input) });
        }
        true
    }

    /// Decodes the batch, which draws a guess for each slot in it, and fills it anew for those that are to go on.
    async fn draw(&mut self, guessers: &mut [Guesser<'_>], meter: Meter<'_>) -> Result<()> {
        let (requests, Self { context, batch, sampler, row, is_head, relative_size }) = (self.requests(), self);
        let start = (meter.clock)();
        let outcome = context.decode(batch, &mut Drawing { guessers, sampler, row }).await;
        let measured = ((meter.clock)() - start) / meter.token_ms / batch.len() as f64;
        // A coarse clock may have seen no time pass.
        let entry_time = if measured.is_finite() { measured } else { *relative_size };

        batch.clear();
        for Guesser { slot, guesses, entries, drawn, state } in guessers {
            let time = entry_time * std::mem::take(entries).len() as f64;
            let Some((token, lead)) = drawn.take() else {
                slot.choice.account.charge(time);
                continue;
            };
            let verdict = slot.choice.account.weigh(token, lead, time, meter.cost);
            if verdict == Verdict::Drop {
                continue;
            }
            if let Some(speedup) = slot.draft.lookup_speedup.take() {
                // What prompt lookup would have saved is not the drafter's to claim.
                slot.choice.account.charge(speedup - 1.0);
                slot.draft.tokens.clear();
            }
            slot.draft.tokens.push(token);
            guesses.push(token.into());
            if outcome.is_ok() && verdict == Verdict::GoOn && guesses.len() < slot.draft.room {
                // A head's entries for guesses hold states of its own making, and a recurrent state cannot lose a wrong guess.
                // So those go into a copy of the sequence.
                let uses_copy = *is_head || !context.plan.can_rewind();
                if uses_copy && guesses.len() == 1 {
                    copy_sequence(&mut context.kv_cache, slot.sequence, slot.backup());
                }
                let sequence = if uses_copy { slot.backup() } else { slot.sequence };
                let input = if *is_head { head_input(std::mem::take(state), &token.into()) } else { token.into() };
                *entries = batch.len()..batch.len() + 1;
                batch.push(Entry { sequences: &[sequence as u32], requests, ..Entry::new(input) });
            }
        }
        outcome
    }
}

/// A token, with the hidden state that it was drawn from.
fn head_input(state: Box<[f32]>, token: &Input) -> Input {
    Vector::new(state).map_or(token.clone(), |mut vector| {
        vector.table_row = token.table_row();
        vector.into()
    })
}

/// Draws a guess from each row of logits, as the model would at that place of its own sequence.
struct Drawing<'a, 'b> {
    guessers: &'a mut [Guesser<'b>],
    sampler: &'a mut Sampler,
    row: &'a mut [f32],
}

impl Sink for Drawing<'_, '_> {
    fn put(&mut self, entry: usize, output: Output<'_>) -> Result<()> {
        let guesser =
            self.guessers.iter_mut().find(|guesser| guesser.entries.contains(&entry)).expect("it has an owner");
        let Guesser { slot, guesses, drawn, state, .. } = guesser;
        match output {
            Output::Embedding(hidden) => *state = hidden.into(),
            Output::Logits(logits) => {
                let (own, padding) = self.row.split_at_mut(logits.len().min(self.row.len()));
                own.copy_from_slice(&logits[..own.len()]);
                padding.fill(f32::NEG_INFINITY);
                let inputs = &slot.choice.inputs;
                let position = (inputs.len() + guesses.len()) as u32;
                let history = (0..position).rev().zip(inputs.iter().chain(&*guesses).rev());
                let chain = slot.draft.chain.as_ref().expect("the slot was adopted");
                // Where the chain is slow or fails, there is no guess. If it fails for the model too, that tells the request.
                if self.sampler.prepare_masks(chain, position, history.clone(), USUAL_MASK_STEPS) == Ok(true) {
                    *drawn = self.sampler.guess(chain, self.row, position, history).ok();
                }
            }
            _ => {}
        }
        Ok(())
    }
}
