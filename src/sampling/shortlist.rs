//! Most chains soon cut the vocabulary down to its best few tokens. This finds out beforehand which those can be, so that
//! the other logits need not be looked at, or even computed.

use super::chain::{Chain, Selector, Stage};
use super::history::History;
use weft_core::backend::Allocations;
use weft_core::error::Result;
use weft_core::sampling::Shortlist;

/// The two sets of a [`Shortlist`].
pub struct ShortlistSets {
    ranked: Box<[u32]>,
    listed: Box<[u32]>,
    vocab_size: usize,
}

/// Where a chain first cuts by rank.
#[derive(Clone, Copy)]
pub struct Cut {
    /// How many stages come before it. Each of them changes or drops single tokens, or keeps the order of all.
    pub stages: usize,
    pub count: usize,
}

impl Cut {
    pub fn of(chain: &Chain) -> Option<Self> {
        // Temperatures can make logits equal. These do so only for logits that a shortlist keeps together.
        let mut temperatures = 0;
        let is_before = |stage: &&Stage| match stage {
            Stage::Bias(_) | Stage::Penalties(_) | Stage::Dry(_) | Stage::Grammar(_) | Stage::Healing(_) => true,
            Stage::Temperature(value) => {
                temperatures += 1;
                temperatures == 1 && (1e-6..1e6).contains(value)
            }
            _ => false,
        };
        let stages = chain.stages.iter().take_while(is_before).count();
        let keeps_best = |stage: &Stage| matches!(stage, Stage::TopK(_) | Stage::TopP(_) | Stage::MinP(_));
        let count = match (&chain.stages[stages..], chain.selector) {
            (rest, Some(Selector::Greedy)) if rest.iter().all(keeps_best) => 1,
            (rest, _)
                if rest.iter().take_while(|stage| keeps_best(stage)).any(|stage| matches!(stage, Stage::TopK(1))) =>
            {
                1
            }
            ([Stage::TopK(k), ..], _) if *k <= Shortlist::MAX_COUNT => *k,
            _ => return None,
        };
        Some(Self { stages, count })
    }
}

impl ShortlistSets {
    pub fn new(vocab_size: usize, allocations: &mut Allocations) -> Result<Self> {
        let words = vocab_size.div_ceil(32);
        Ok(Self { ranked: allocations.reserve(words)?, listed: allocations.reserve(words)?, vocab_size })
    }

    /// Lists the tokens that the stages before the cut may change, and ranks the others. Those that a grammar forbids are in neither set.
    pub fn fill<'h>(
        &mut self,
        (chain, cut): (&Chain, Cut),
        position: u32,
        history: &impl History<'h>,
        buffer: &mut [u32],
    ) -> Result<()> {
        let Self { ranked, listed, vocab_size } = self;
        ranked.fill(u32::MAX);
        ranked[ranked.len() - 1] >>= 32 * ranked.len() - *vocab_size;
        listed.fill(0);
        let mut list = |token: u32| listed[token as usize / 32] |= 1 << (token % 32);
        for stage in &chain.stages[..cut.stages] {
            match stage {
                Stage::Bias(biases) => biases.iter().for_each(|&(token, _)| list(token)),
                Stage::Penalties(penalties) => history.recent_tokens(penalties.window).for_each(&mut list),
                Stage::Dry(dry) => history.recent_tokens(dry.window).for_each(&mut list),
                _ => {
                    if let Some(allowed) = stage.mask(position, history, buffer)? {
                        ranked.iter_mut().zip(allowed.as_slice()).for_each(|(ranked, allowed)| *ranked &= allowed);
                    }
                }
            }
        }
        weft_cpu::sampling::shortlist::move_to_listed(ranked, listed);
        Ok(())
    }

    pub fn get(&self, cut: Cut) -> Shortlist<'_> {
        Shortlist { count: cut.count, ranked: &self.ranked, listed: &self.listed }
    }
}
