//! Decides how many tokens a GPU generates before they are read back. A round trip can take as long as a step.

use super::cost_model::{CostModel, DraftCost};
use super::slots::Slot;
use crate::context::Context;
use weft_core::backend::{Backend, Session};

/// With so many, a reply has one read for four tokens, although its first token takes one of its own.
const LEAST_STEPS: usize = 5;
/// Steps are added for as long as their tokens still come this often, so that a stream looks smooth.
const GROUP_MS: f64 = 50.0;

/// `None` where the next step is to be an ordinary one, with whatever drafts the slots have.
pub fn steps_ahead<B: Backend>(
    context: &Context<B>,
    slots: &[Slot],
    cost_model: &CostModel,
    has_drafter: bool,
    cost: DraftCost,
) -> Option<usize> {
    if !context.session.reduces_on_device() {
        return None;
    }
    // A slot has room for a draft only if it is generating, and all others are too.
    let room = slots.iter().map(|slot| slot.draft.room).min().filter(|&room| room > 0)?;
    // A drafter needs each token as it comes, for as long as it pays.
    let is_drafting = |slot: &Slot| has_drafter && slot.feeds_drafter() || slot.draft.lookup_speedup.is_none();
    // A draft from prompt lookup is better only if it promises as many tokens, since it gives them in one pass.
    let has_long_draft = |Slot { draft, .. }: &Slot| {
        draft.lookup_speedup.unwrap_or(0.0) * (1.0 + cost.per_token * draft.tokens.len() as f64) >= LEAST_STEPS as f64
    };
    if slots.iter().any(is_drafting) || slots.iter().all(has_long_draft) {
        return None;
    }
    let wanted = cost_model.token_ms(slots.len()).map_or(0, |ms| (GROUP_MS / ms) as usize / slots.len());
    let top_of = |slot: &Slot| (slot.sequence, slot.choice.settings.top_logprobs.unwrap_or(0));
    let possible = context.steps_ahead(&Vec::from_iter(slots.iter().map(top_of)));
    Some(wanted.max(LEAST_STEPS).min(1 + room).min(possible)).filter(|&steps| steps > 1)
}
