//! Has a device reduce rows of logits where they lie, since fetching a row takes longer than sampling it.

use super::chain::{Chain, Penalties, Selector, Share, Stage};
use super::history::History;
use super::row::Row;
use super::sampler::Sampler;
use std::ops::Range;
use weft_core::error::Result;
use weft_core::sampling::{Reductions, SamplerOp};
use weft_cpu::sampling::noise;

/// With more survivors than this, the CPU might as well have the whole row.
const MAX_SURVIVORS: usize = 1024;
/// The most words that one row's reductions may take. They are run once they take this much, so the next row's fit too.
const MAX_ROW_WORDS: usize = Reductions::CAPACITY / 2;

/// Gathers the reductions of several rows, for one round trip to the device.
#[derive(Default)]
pub struct Offload {
    reductions: Reductions,
    /// For each reduction, how many stages of its chain it runs.
    stages_done: Vec<usize>,
}

impl Offload {
    /// Adds the reductions for one output: the first for its targets and top tokens, if it has any, and then one for each
    /// chain. Returns false, and adds nothing, if the row must be fetched whole after all. The latest tokens of `history`
    /// may still be on the device, in the `unread` words of its results.
    pub fn add<'c, 'h>(
        &mut self,
        output: u32,
        (targets, top): (impl Iterator<Item = u32> + Clone, u32),
        chains: impl Iterator<Item = &'c Chain>,
        (position, history, unread): (u32, impl History<'h>, &[u32]),
        sampler: &mut Sampler,
    ) -> Result<bool> {
        let (before, limit) = (self.stages_done.len(), self.reductions.words() + MAX_ROW_WORDS);
        let target_count = targets.clone().count();
        let mut fits = top as usize <= MAX_SURVIVORS && target_count <= MAX_ROW_WORDS;
        if fits && (top > 0 || target_count > 0) {
            self.reductions.open(output, true, targets);
            self.reductions.push(SamplerOp::TopK, [top.max(1)]);
            self.reductions.close(top.max(1) as usize);
            self.stages_done.push(0);
        }
        for chain in chains {
            fits = fits
                && self.reductions.words() <= limit
                && self.add_chain(output, chain, (position, &history, unread), sampler)?;
        }
        fits &= self.reductions.words() <= limit;
        if !fits {
            self.truncate(before);
        }
        Ok(fits)
    }

    /// Adds the stages at the start of a chain that a device can run, unless they would leave too many tokens.
    fn add_chain<'h>(
        &mut self,
        output: u32,
        chain: &Chain,
        (position, history, unread): (u32, &impl History<'h>, &[u32]),
        sampler: &mut Sampler,
    ) -> Result<bool> {
        let (reductions, mut stages_done, mut survivors) = (&mut self.reductions, 0, None);
        reductions.open(output, false, []);
        for stage in &chain.stages {
            match *stage {
                Stage::Bias(ref biases) => {
                    let pairs = biases.iter().flat_map(|&(token, bias)| [token, bias.to_bits()]);
                    reductions.push(SamplerOp::Bias, pairs);
                }
                Stage::Penalties(Penalties { repeat, frequency, presence, window }) => {
                    let unread = &unread[unread.len().saturating_sub(window)..];
                    let read = history.clone().skip(unread.len());
                    let seen = read.recent_tokens(window - unread.len());
                    reductions.push_penalties([repeat, frequency, presence], unread, seen);
                }
                Stage::Grammar(_) | Stage::Healing(_) => {
                    if let Some(allowed) = stage.mask(position, history, &mut sampler.recent)? {
                        reductions.push(SamplerOp::Mask, allowed.as_slice().iter().copied());
                    }
                }
                Stage::Temperature(value) => reductions.push(SamplerOp::Temperature, [value.to_bits()]),
                Stage::TopK(k) => {
                    survivors = Some(survivors.unwrap_or(sampler.vocab_size()).min(k));
                    reductions.push(SamplerOp::TopK, [k as u32]);
                }
                Stage::TopP(Share { p, min_keep: ..=1 }) => reductions.push(SamplerOp::TopP, [(p as f32).to_bits()]),
                Stage::MinP(Share { p, min_keep: ..=1 }) => {
                    reductions.push(SamplerOp::Within, [(-p.ln() as f32).to_bits()])
                }
                // The CPU runs any other sampler, and all that follow it, on the survivors.
                _ => break,
            }
            stages_done += 1;
        }
        if let Some(selector) = chain.selector.filter(|_| stages_done == chain.stages.len()) {
            survivors = Some(1);
            match selector {
                Selector::Greedy => reductions.push(SamplerOp::TopK, [1]),
                Selector::Draw { seed } => {
                    reductions.push(SamplerOp::Draw, bytemuck::cast::<_, [u32; 2]>(noise::key(seed, position)));
                }
            }
        }
        let Some(survivors @ ..=MAX_SURVIVORS) = survivors else { return Ok(false) };
        reductions.close(survivors);
        self.stages_done.push(stages_done);
        Ok(true)
    }

    pub fn reductions(&self) -> &Reductions {
        &self.reductions
    }

    /// The number of reductions.
    pub fn len(&self) -> usize {
        self.stages_done.len()
    }

    pub fn is_empty(&self) -> bool {
        self.stages_done.is_empty()
    }

    /// Whether the reductions must run before another row is added.
    pub fn is_full(&self) -> bool {
        self.reductions.words() > MAX_ROW_WORDS
    }

    /// How many steps fit one round trip, if each chain is to choose its tokens with no help from the CPU. Beside each chain
    /// are the top tokens that its entries ask for. No sequence gets longer than `length`.
    pub fn steps_ahead<'c>(chains: impl Iterator<Item = (&'c Chain, u32)>, length: usize) -> usize {
        // This is more than an op takes apart from its list, and more than a reduction apart from its ops.
        const FIXED_WORDS: usize = 32;
        let words_of = |stage: &Stage| match *stage {
            Stage::Bias(ref biases) => Some(FIXED_WORDS + 2 * biases.len()),
            Stage::Penalties(penalties) => Some(FIXED_WORDS + 2 * penalties.window.min(length)),
            Stage::TopP(Share { min_keep: ..=1, .. }) | Stage::MinP(Share { min_keep: ..=1, .. }) => Some(FIXED_WORDS),
            Stage::Temperature(_) | Stage::TopK(_) => Some(FIXED_WORDS),
            _ => None,
        };
        let mut words = 0usize;
        for (chain, top) in chains {
            let chooses = chain.selector.is_some() && top as usize <= MAX_SURVIVORS;
            let Some(own) = chain.stages.iter().map(words_of).sum::<Option<usize>>().filter(|_| chooses) else {
                return 0;
            };
            words = words.saturating_add(own + 2 * FIXED_WORDS + 3 * top as usize);
        }
        MAX_ROW_WORDS / words.max(1)
    }

    /// Each output that was added with these reductions, and its part of the device's results.
    pub fn rows<'a>(&'a self, range: Range<usize>, results: &'a [u32]) -> impl Iterator<Item = (u32, Row<'a>)> {
        let mut stages_done = &self.stages_done[range.clone()];
        self.reductions.all[range].chunk_by(|a, b| a.output == b.output).map(move |reductions| {
            let own = stages_done.split_off(..reductions.len()).expect("there is one for each reduction");
            (reductions[0].output, Row::reduced(reductions, own, results))
        })
    }

    pub fn clear(&mut self) {
        self.truncate(0);
    }

    fn truncate(&mut self, count: usize) {
        self.reductions.truncate(count);
        self.stages_done.truncate(count);
    }
}
