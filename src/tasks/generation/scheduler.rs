//! The generation loop: admit choices to slots, find their masks, guess ahead, plan a step, decode it, and apply its outputs.

use super::cost_model::CostModel;
use super::drafter::{Drafter, Meter};
use super::event::Listener;
use super::queue::RequestQueue;
use super::slots::{DEFAULT_SLOTS, MAX_SLOTS, MaskState, Slot, Slots};
use super::step::{ScheduledSlot, Step};
use crate::batch::Request;
use crate::context::{Context, ContextOptions};
use crate::models::Model;
use crate::sampling::USUAL_MASK_STEPS;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::task::Poll;
use weft_core::backend::{Backend, KvType};
use weft_core::error::{Code, Error, Result};
use weft_core::pause::pause;
use weft_core::plan::{KvLayer, Plan};

/// Wrong guesses are taken back, and a chat template may write the end of a turn anew. Neither goes back further than this.
const OWN_REWINDS: usize = 64;

pub struct Scheduler<B: Backend> {
    context: Context<B>,
    queue: Rc<RequestQueue>,
    slots: Slots,
    step: Step,
    cost_model: CostModel,
    drafter: Option<Drafter<B>>,
}

/// The memory for the keys, values and recurrent states of a scheduler's context of so many cells, once all are in use.
pub fn context_bytes(plan: &Plan, cells: usize, options: ContextOptions) -> u64 {
    let slots = slot_count(&options);
    let reach =
        plan.window.zip(options.rewind_limit).map(|(window, limit)| u64::from(window) + (limit + OWN_REWINDS) as u64);
    let windowed_cells = reach.map_or(u64::MAX, |reach| slots as u64 * reach).min(cells as u64);
    let per_number = if options.kv_type == Some(KvType::Q8) { 1 } else { 2 };
    let of_layer = |layer: &KvLayer| {
        // The keys and the values of each head have a scale.
        let per_cell = per_number * layer.cell_size() + 2 * layer.heads * size_of::<f32>();
        let cells = if layer.is_cross { plan.cross_cells } else { cells };
        per_cell as u64 * if layer.is_windowed { windowed_cells } else { cells as u64 }
    };
    let states = Slots::sequence_count(slots, plan) as u64 * (plan.state_size * size_of::<f32>()) as u64;
    plan.kv_layers.iter().map(of_layer).sum::<u64>() + states
}

/// How many choices run at once.
pub fn slot_count(options: &ContextOptions) -> usize {
    options.sequences.unwrap_or(DEFAULT_SLOTS).clamp(1, MAX_SLOTS)
}

/// Polls some work, but gives up with `None` as soon as it is wasted.
async fn unless<T>(is_wasted: impl Fn() -> bool, work: impl Future<Output = T>) -> Option<T> {
    let mut work = pin!(work);
    poll_fn(|waker| if is_wasted() { Poll::Ready(None) } else { work.as_mut().poll(waker).map(Some) }).await
}

impl<B: Backend> Scheduler<B> {
    /// Opens a context with `options.sequences` slots. A `draft` must have the model's vocabulary.
    pub fn new(model: Rc<Model<B>>, draft: Option<Rc<Model<B>>>, options: ContextOptions) -> Result<Self> {
        model.traits().require_generation()?;
        let count = slot_count(&options);
        let sequences = Some(Slots::sequence_count(count, &model.plan));
        let rewind_limit = options.rewind_limit.map(|limit| limit.saturating_add(OWN_REWINDS));
        let context = Context::new(model, ContextOptions { sequences, rewind_limit, ..options })?;
        let (queue, slots) = (Rc::new(RequestQueue::new(context.kv_cache.capacity())), Slots::new(count, &context));
        let drafter = Drafter::open(&context, draft, 2 * count)?;
        Ok(Self { context, queue, slots, step: Step::default(), cost_model: CostModel::default(), drafter })
    }

    pub fn queue(&self) -> Rc<RequestQueue> {
        self.queue.clone()
    }

    /// Lets go of the adapters that have been disposed of. A run does so by itself.
    pub fn drop_disposed(&mut self) {
        self.slots.prefix_cache.evict_disposed(&mut self.context.kv_cache);
    }

    /// Generates until no request is left. `clock` is in milliseconds.
    pub async fn run(&mut self, clock: &dyn Fn() -> f64, listener: Listener<'_>) {
        while let Some(spare) = self.admit(clock(), listener) {
            if self.prepare_masks(listener).await.is_none() || self.guess(spare, clock).await.is_none() {
                continue;
            }
            self.plan();
            if self.step.batch.is_empty() {
                continue;
            }
            let start = clock();
            let outcome = self.decode().await;
            let (Self { context, slots, step, cost_model, .. }, now) = (&mut *self, clock());
            if let Some(Ok(())) = outcome {
                let outputs = step.batch.entries().filter(|entry| entry.asks_for(Request::Logits)).count();
                let steps = step.steps_ahead.unwrap_or(1);
                cost_model.record(step.batch.len() / steps, outputs / steps, (now - start) / steps as f64);
                step.apply_outputs(context, slots, now, listener);
            }
            step.drop_backups(&mut context.kv_cache, &slots.running);
            if let Some(Err(error)) = outcome {
                self.recover(error, listener);
            }
        }
    }

    /// Frees finished slots and fills free ones. Returns how many cells are left for drafts, or `None` if all is done.
    fn admit(&mut self, now: f64, listener: Listener<'_>) -> Option<usize> {
        let Self { context, queue, slots, .. } = self;
        slots.retire(context, |choice| choice.is_finished || queue.is_cancelled(choice.request));
        slots.prefix_cache.evict_disposed(&mut context.kv_cache);
        loop {
            queue.cancelled.borrow_mut().clear();
            let mut waiting = queue.waiting.borrow_mut();
            slots.admit(context, &mut waiting, now);
            if !slots.running.is_empty() {
                return Some(slots.preempt_to_fit(context, &mut waiting));
            }
            // Only a lack of memory keeps a choice from an idle context.
            let (request, outcome) =
                waiting.front().map(|next| (next.request, slots.require_heap(Some(next), context.plan.vocab_size)))?;
            drop(waiting);
            if let (Err(error), false) = (outcome, slots.prefix_cache.evict_all(&mut context.kv_cache)) {
                queue.fail(request, error, listener);
            }
        }
    }

    /// Gives each slot's grammar the time that a mask usually takes. Returns `None` if a request has failed or is cancelled.
    async fn prepare_masks(&mut self, listener: Listener<'_>) -> Option<()> {
        let Self { context, queue, slots, .. } = self;
        for Slot { choice, sequence, mask, .. } in slots.running.iter_mut().filter(|slot| slot.choice.has_grammar()) {
            let was_unfinished = std::mem::replace(mask, MaskState::Unfinished) == MaskState::Unfinished;
            for _ in 0..USUAL_MASK_STEPS {
                pause().await;
                (!queue.is_cancelled(choice.request)).then_some(())?;
                let is_ready = context.prepare_masks(*sequence, &choice.inputs);
                if is_ready.map_err(|error| queue.fail(choice.request, error, listener)).ok()? {
                    *mask = if was_unfinished { MaskState::Late } else { MaskState::Ready };
                    break;
                }
            }
        }
        Some(())
    }

    /// Gives the slots their drafts. Returns `None` as soon as one of them is cancelled.
    async fn guess(&mut self, spare: usize, clock: &dyn Fn() -> f64) -> Option<()> {
        let Self { context, queue, slots: Slots { running, .. }, step, cost_model, drafter, .. } = self;
        let takes_drafts = step.look_up_drafts(context, running, cost_model, spare);
        step.has_drafter = drafter.as_ref().is_some_and(|drafter| drafter.could_pay(step.draft_cost));
        let Some(drafter) = drafter.as_mut().filter(|_| step.has_drafter) else { return Some(()) };
        let requests = Vec::from_iter(running.iter().map(|slot| slot.choice.request));
        let work = async {
            match cost_model.token_ms(running.len()) {
                Some(token_ms) if takes_drafts => {
                    drafter.guess(running, Meter { clock, token_ms, cost: step.draft_cost }).await
                }
                _ if !running.iter().any(Slot::is_generating) => drafter.read_prompts(running, step.draft_cost).await,
                _ => {}
            }
        };
        unless(|| requests.iter().any(|&request| queue.is_cancelled(request)), work).await
    }

    fn plan(&mut self) {
        let Self { context, slots, step, cost_model, drafter, .. } = self;
        step.plan(context, &mut slots.running, cost_model, drafter.as_ref().is_some_and(|drafter| drafter.is_head));
        slots.prefix_cache.free_cells(&mut context.kv_cache, step.batch.len());
    }

    /// Decodes the step. Returns `None` as soon as a cancellation makes much of it useless, which leaves the KV cache
    /// as it was.
    async fn decode(&mut self) -> Option<Result<()>> {
        let Self { context, queue, slots, step: Step { batch, scheduled, sampled, steps_ahead, .. }, .. } = self;
        let is_cancelled = |part: &ScheduledSlot| queue.is_cancelled(slots.running[part.slot].choice.request);
        let is_wasted =
            || scheduled.iter().all(is_cancelled) || scheduled.iter().any(|part| part.is_prompt && is_cancelled(part));
        let vocab_size = context.plan.vocab_size;
        let work = async {
            slots.require_heap(None, vocab_size)?;
            match *steps_ahead {
                Some(steps) => context.decode_ahead(batch, steps, sampled).await?,
                None => context.decode(batch, sampled).await?,
            }
            // Other calls may have taken the heap meanwhile, and the outputs have yet to be applied.
            slots.require_heap(None, vocab_size).inspect_err(|_| context.retract(batch))
        };
        unless(is_wasted, work).await
    }

    /// A decode fails as a whole, and does not say for which slot. So the step's slots retry one by one, and a request
    /// fails only if it does so alone.
    fn recover(&mut self, error: Error, listener: Listener<'_>) {
        if error.code == Code::OutOfMemory && self.slots.prefix_cache.evict_all(&mut self.context.kv_cache) {
            return;
        }
        if let [ScheduledSlot { slot, drafted: 0, .. }] = self.step.scheduled[..] {
            return self.queue.fail(self.slots.running[slot].choice.request, error, listener);
        }
        self.step.scheduled.iter().for_each(|part| self.slots.running[part.slot].retries_alone = true);
    }
}
