//! Runs sampler chains on the CPU.

use super::chain::{Chain, MIN_TEMPERATURE, Selector, Share, Stage};
use super::history::History;
use super::row::{Row, Tokens};
use super::shortlist::{Cut, ShortlistSets};
use weft_core::backend::Allocations;
use weft_core::error::{Result, ensure};
use weft_core::sampling::{Shortlist, Survivor};
use weft_cpu::sampling::{Candidate, Candidates, noise};

/// A grammar's usual masks take no more steps than this, even on the largest vocabularies.
pub const USUAL_MASK_STEPS: usize = 8;

pub enum Sampled<'a> {
    /// The token that the chain chose, and its logit before any sampler.
    Token(u32, f32),
    /// What a chain that only filters has left, likeliest first.
    Candidates(&'a [Candidate]),
}

/// The working memory that all of a context's chains share, so that sampling allocates nothing.
pub struct Sampler {
    /// `[vocab_size]`
    candidates: Box<[Candidate]>,
    /// `[vocab_size]`: a number for each token, such as how often it occurred. All are zero between uses.
    per_token: Box<[u32]>,
    /// `[context_size]`: the sequence's latest inputs, and for DRY the length of the repeat that ends at each.
    pub(super) recent: Box<[u32]>,
    repeat_lengths: Box<[u32]>,
    sets: ShortlistSets,
}

impl Sampler {
    pub fn new(vocab_size: usize, context_size: usize, allocations: &mut Allocations) -> Result<Self> {
        Ok(Self {
            candidates: allocations.reserve(vocab_size)?,
            per_token: allocations.reserve(vocab_size)?,
            recent: allocations.reserve(context_size)?,
            repeat_lengths: allocations.reserve(context_size)?,
            sets: ShortlistSets::new(vocab_size, allocations)?,
        })
    }

    pub(super) fn vocab_size(&self) -> usize {
        self.candidates.len()
    }

    /// The `count` likeliest tokens in order, with log-probabilities in the place of their logits.
    pub fn top(&mut self, row: &mut Row<'_>, count: usize) -> &[Candidate] {
        let mut candidates = gather(&mut self.candidates, row.likeliest());
        candidates.top_k(count);
        candidates.into_logprobs(row.log_sum_exp())
    }

    /// Takes up to `steps` steps of [`Chain::prepare_masks`], and returns whether the masks are ready.
    pub fn prepare_masks<'h>(
        &mut self,
        chain: &Chain,
        position: u32,
        history: impl History<'h>,
        steps: usize,
    ) -> Result<bool> {
        for _ in 0..steps {
            if chain.prepare_masks(position, &history, &mut self.recent)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The shortlist of a chain for the token at `position`, if it has one. A row that is made for it must be the next to
    /// be sampled.
    pub fn shortlist<'h>(
        &mut self,
        chain: &Chain,
        position: u32,
        history: &impl History<'h>,
    ) -> Result<Option<(Shortlist<'_>, Cut)>> {
        let Some(cut) = Cut::of(chain) else { return Ok(None) };
        self.sets.fill((chain, cut), position, history, &mut self.recent)?;
        Ok(Some((self.sets.get(cut), cut)))
    }

    /// Runs a chain for the token at `position`, from the stage where a device has left off, if one began it.
    pub fn sample<'h>(
        &mut self,
        chain: &Chain,
        row: &mut Row<'_>,
        position: u32,
        history: impl History<'h>,
    ) -> Result<Sampled<'_>> {
        let (tokens, stages_done) = row.next_chain();
        let cut = match (row.cut(), tokens) {
            (None, Tokens::All(_)) => self.shortlist(chain, position, &history)?.map(|(_, cut)| cut),
            (cut, _) => cut,
        };
        let mut candidates = self.filter(&chain.stages, (tokens, stages_done), cut, position, history)?;
        let Some(selector) = chain.selector else {
            candidates.normalise();
            return Ok(Sampled::Candidates(candidates.into_sorted()));
        };
        let token = selector.choose(&candidates, position);
        let raw_logit = match tokens {
            Tokens::All(logits) => logits[token as usize],
            Tokens::Survivors(left) => left.iter().find(|one| one.token == token).expect("it was among them").raw_logit,
        };
        Ok(Sampled::Token(token, raw_logit))
    }

    /// The token that a chain chooses from a draft's row, and its *lead*: by how much it beat the next, noise included. The
    /// larger that is, the likelier the model is to choose the same.
    pub fn guess<'h>(
        &mut self,
        chain: &Chain,
        row: &[f32],
        position: u32,
        history: impl History<'h>,
    ) -> Result<(u32, f64)> {
        let cut = self.shortlist(chain, position, &history)?.map(|(_, cut)| Cut { count: cut.count.max(2), ..cut });
        // A temperature of 0 is a top-k of 1, which would hide the runner-up.
        let end = chain.stages.iter().position(|stage| matches!(stage, Stage::TopK(1)));
        let stages = &chain.stages[..end.unwrap_or(chain.stages.len())];
        let mut candidates = self.filter(stages, (Tokens::All(row), 0), cut, position, history)?;
        let key = if let (Some(Selector::Draw { seed }), None) = (chain.selector, end) {
            Some(noise::key(seed, position))
        } else {
            None
        };
        let mut take_winner = || {
            let best = candidates.best()?.token;
            let token = key.map_or(best, |key| noise::draw(&candidates, key));
            let logit = candidates.0.iter().find(|candidate| candidate.token == token)?.logit;
            candidates.retain(|candidate| candidate.token != token);
            Some((token, f64::from(logit) + key.map_or(0.0, |key| noise::of_token(token, key))))
        };
        let (token, score) = take_winner().expect("a token is left");
        Ok((token, take_winner().map_or(f64::INFINITY, |(_, next)| score - next)))
    }

    /// Runs a chain's stages. With a `cut`, it starts from the shortlist that was last made.
    fn filter<'h>(
        &mut self,
        stages: &[Stage],
        (tokens, stages_done): (Tokens<'_>, usize),
        cut: Option<Cut>,
        position: u32,
        history: impl History<'h>,
    ) -> Result<Candidates<'_>> {
        let Self { candidates, per_token, recent, repeat_lengths, sets } = self;
        let mut candidates = match (cut, tokens) {
            (Some(cut), Tokens::All(logits)) => Candidates::shortlisted(candidates, logits, &sets.get(cut)),
            _ => gather(candidates, tokens),
        };
        let is_possible = |candidate: &Candidate| candidate.logit > f32::NEG_INFINITY;
        candidates.retain(is_possible);
        for (index, stage) in stages.iter().enumerate().skip(stages_done) {
            match *stage {
                Stage::Bias(ref biases) => {
                    biases.iter().for_each(|&(token, bias)| per_token[token as usize] = bias.to_bits());
                    adjust(&mut candidates, per_token, |logit, bias| logit + f32::from_bits(bias));
                    biases.iter().for_each(|&(token, _)| per_token[token as usize] = 0);
                    candidates.retain(is_possible);
                }
                Stage::Penalties(penalties) => {
                    let seen = history.recent_tokens(penalties.window);
                    seen.clone().for_each(|token| per_token[token as usize] += 1);
                    adjust(&mut candidates, per_token, |logit, count| penalties.apply(logit, count));
                    seen.for_each(|token| per_token[token as usize] = 0);
                }
                Stage::Dry(ref dry) => {
                    dry.find_repeats(history.recent(dry.window, recent), repeat_lengths, per_token);
                    adjust(&mut candidates, per_token, |logit, length| logit - dry.penalty(length));
                    history.recent_tokens(dry.window).for_each(|token| per_token[token as usize] = 0);
                }
                // The shortlist holds only tokens that it allows.
                Stage::Grammar(_) | Stage::Healing(_) if cut.is_some_and(|cut| index < cut.stages) => {}
                Stage::Grammar(_) | Stage::Healing(_) => {
                    if let Some(allowed) = stage.mask(position, &history, recent)? {
                        candidates.retain(|candidate| allowed.is_allowed(candidate.token));
                    }
                }
                Stage::TopK(k) => candidates.top_k(k),
                Stage::TopP(Share { p, min_keep }) => candidates.top_p(p, min_keep),
                Stage::MinP(Share { p, min_keep }) => candidates.min_p(p, min_keep),
                Stage::Typical(Share { p, min_keep }) => candidates.typical(p, min_keep),
                Stage::TopNSigma(n) => candidates.top_n_sigma(n),
                Stage::Xtc { probability, threshold, seed, min_keep } => {
                    if noise::toss(noise::key(seed, position), probability) {
                        candidates.exclude_top_choices(threshold, min_keep);
                    }
                }
                Stage::Temperature(value) => candidates.0.iter_mut().for_each(|candidate| candidate.logit /= value),
                Stage::DynamicTemperature { min, max, exponent } => {
                    match min + (max - min) * candidates.relative_entropy().powf(exponent) {
                        ..MIN_TEMPERATURE => candidates.top_k(1),
                        value => candidates.0.iter_mut().for_each(|candidate| candidate.logit /= value),
                    }
                }
            }
        }
        ensure!(!candidates.0.is_empty(), InvalidArgument, "the sampler chain leaves no token for position {position}");
        Ok(candidates)
    }
}

fn gather<'a>(buffer: &'a mut [Candidate], tokens: Tokens<'_>) -> Candidates<'a> {
    let survivors = match tokens {
        Tokens::All(logits) => return Candidates::fill(buffer, logits),
        Tokens::Survivors(survivors) => survivors,
    };
    let candidates = &mut buffer[..survivors.len()];
    for (candidate, &Survivor { token, logit, .. }) in candidates.iter_mut().zip(survivors) {
        *candidate = Candidate::new(token, logit);
    }
    // A device lists them in any order, and sums must not depend on that.
    Candidates(Candidates(candidates).into_sorted())
}

/// Changes the logit of each candidate whose number in `per_token` is not zero.
fn adjust(candidates: &mut Candidates<'_>, per_token: &[u32], change: impl Fn(f32, u32) -> f32) {
    for candidate in candidates.0.iter_mut() {
        if let number @ 1.. = per_token[candidate.token as usize] {
            candidate.logit = change(candidate.logit, number);
        }
    }
}
