//! Sampler chains, once their settings are checked.

use super::constraint::Constraint;
use super::dry::Dry;
use super::healing::Healing;
use super::history::History;
use std::rc::Rc;
use weft_core::error::Result;
use weft_cpu::sampling::{Candidates, noise};
use weft_grammar::{Grammar, TokenSet};

/// A sampler that changes logits or drops tokens. `docs/sampling.md` defines each.
#[derive(Clone, Debug)]
pub enum Stage {
    /// Tokens in ascending order, each with what to add to its logit.
    Bias(Rc<[(u32, f32)]>),
    Penalties(Penalties),
    Dry(Dry),
    Grammar(Box<Constraint>),
    Healing(Rc<Healing>),
    /// k is at least 1.
    TopK(usize),
    TopP(Share),
    MinP(Share),
    Typical(Share),
    TopNSigma(f64),
    Xtc {
        probability: f64,
        threshold: f32,
        seed: u64,
        min_keep: usize,
    },
    Temperature(f32),
    /// A temperature from `min` to `max`, which rises with the entropy.
    DynamicTemperature {
        min: f32,
        max: f32,
        exponent: f32,
    },
}

impl Stage {
    /// The tokens that a grammar or token healing allows at `position`. `None` stands for all.
    pub fn mask<'h>(&self, position: u32, history: &impl History<'h>, buffer: &mut [u32]) -> Result<Option<TokenSet>> {
        match self {
            Self::Grammar(constraint) => constraint.allowed(position, history.clone(), buffer),
            Self::Healing(healing) => Ok(healing.allowed(position, history.clone())),
            _ => Ok(None),
        }
    }
}

/// So cold a distribution has one token in any case, and dividing by less could overflow.
pub const MIN_TEMPERATURE: f32 = 1e-7;

/// The setting of a filter that goes by probabilities, and the fewest tokens that it may leave.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub p: f64,
    pub min_keep: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Penalties {
    pub repeat: f32,
    pub frequency: f32,
    pub presence: f32,
    /// How many of the sequence's latest inputs count. A vector takes a place among them, but penalises no token.
    pub window: usize,
}

impl Penalties {
    /// The new logit of a token that occurs `count` times in the window.
    pub fn apply(self, logit: f32, count: u32) -> f32 {
        let damped = if logit > 0.0 { logit / self.repeat } else { logit * self.repeat };
        damped - (count as f32 * self.frequency + self.presence)
    }
}

/// A sampler that chooses the token, and so ends its chain.
#[derive(Clone, Copy, Debug)]
pub enum Selector {
    Greedy,
    Draw { seed: u64 },
}

impl Selector {
    /// The token for `position`. There must be a candidate.
    pub fn choose(self, candidates: &Candidates<'_>, position: u32) -> u32 {
        match self {
            Self::Greedy => candidates.best().expect("a token is left").token,
            Self::Draw { seed } => noise::draw(candidates, noise::key(seed, position)),
        }
    }
}

/// A chain holds no history of its own, so sequences can be cut, copied and restored without telling it.
#[derive(Clone, Debug, Default)]
pub struct Chain {
    pub(super) stages: Vec<Stage>,
    pub(super) selector: Option<Selector>,
}

impl Chain {
    /// Puts a grammar first, which reads the sequence from position `start`.
    pub fn constrained(mut self, grammar: &Grammar, start: u32) -> Self {
        self.stages.insert(0, Stage::Grammar(Constraint::new(grammar.clone(), Some(start)).into()));
        self
    }

    pub fn healed(mut self, healing: Healing) -> Self {
        self.stages.insert(0, Stage::Healing(healing.into()));
        self
    }

    /// A copy with `offset` added to each seed.
    pub fn reseeded(&self, offset: u64) -> Self {
        let mut chain = self.clone();
        for stage in &mut chain.stages {
            if let Stage::Xtc { seed, .. } = stage {
                *seed = seed.wrapping_add(offset);
            }
        }
        if let Some(Selector::Draw { seed }) = &mut chain.selector {
            *seed = seed.wrapping_add(offset);
        }
        chain
    }

    /// Leaves a chain that only filters.
    pub fn take_selector(&mut self) -> Option<Selector> {
        self.selector.take()
    }

    /// `number` counts the decodes that came before and were not undone.
    pub fn begin_decode(&mut self, number: u64) {
        for stage in &mut self.stages {
            if let Stage::Grammar(constraint) = stage {
                constraint.begin_decode(number);
            }
        }
    }

    pub fn has_grammar(&self) -> bool {
        self.stages.iter().any(|stage| matches!(stage, Stage::Grammar(_)))
    }

    /// Takes one step towards the masks of its grammars for `position`, and returns whether they are ready. Sampling then
    /// finds them. Without this it makes them itself, and cannot pause.
    pub fn prepare_masks<'h>(&self, position: u32, history: &impl History<'h>, buffer: &mut [u32]) -> Result<bool> {
        for stage in &self.stages {
            if let Stage::Grammar(constraint) = stage
                && !constraint.prepare(position, history.clone(), buffer)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The longest list of candidates that it can give as its result.
    pub fn most_candidates(&self) -> usize {
        let limit = |stage: &Stage| if let Stage::TopK(k) = *stage { k } else { usize::MAX };
        if self.selector.is_some() { 0 } else { self.stages.iter().map(limit).min().unwrap_or(usize::MAX) }
    }
}
