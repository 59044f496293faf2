//! Sampler chains as users state them, and checked.

use super::constraint::Constraint;
use super::repetition::{Dry, Penalties};
use crate::error::{Result, bail, ensure, error};
use crate::text::{Grammar, Language, Tokenizer};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// The API's `Sampler`. The package fills in absent seeds.
#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "type", rename_all = "kebab-case", rename_all_fields = "camelCase", deny_unknown_fields)]
pub enum SamplerSpec {
    LogitBias {
        bias: BTreeMap<String, f32>,
    },
    Penalties {
        last_n: Option<i64>,
        repeat: Option<f64>,
        frequency: Option<f64>,
        presence: Option<f64>,
    },
    Dry {
        multiplier: f64,
        base: Option<f64>,
        allowed_length: Option<u32>,
        last_n: Option<i64>,
        breakers: Option<Vec<String>>,
    },
    Grammar {
        /// As JSON text, which keeps the order of its properties.
        json_schema: Option<String>,
        regex: Option<String>,
        gbnf: Option<String>,
        start: Option<u32>,
    },
    TopK {
        k: i64,
    },
    TopP {
        p: f64,
    },
    MinP {
        p: f64,
    },
    Typical {
        p: f64,
    },
    TopNSigma {
        n: f64,
    },
    Xtc {
        probability: f64,
        threshold: Option<f64>,
        seed: u64,
    },
    Temperature {
        value: f64,
    },
    Greedy {},
    Dist {
        seed: u64,
    },
}

#[derive(Clone, Debug)]
pub enum Stage {
    /// By ascending token.
    Bias(Vec<(u32, f32)>),
    Penalties(Penalties, usize),
    Dry(Dry, usize),
    Grammar(Box<Constraint>),
    TopK(usize),
    TopP(f64),
    MinP(f64),
    Typical(f64),
    TopNSigma(f64),
    Xtc {
        probability: f64,
        threshold: f32,
        seed: u64,
    },
    Temperature(f32),
}

#[derive(Clone, Copy, Debug)]
pub enum Choice {
    Greedy,
    Draw { seed: u64 },
}

/// Holds no history, so sequences can be cut, copied and restored without it.
#[derive(Clone, Debug, Default)]
pub struct Chain {
    pub(super) stages: Vec<Stage>,
    pub(super) choice: Option<Choice>,
}

const DEFAULT_WINDOW: i64 = 64;
const ANY: RangeInclusive<f64> = -1e30..=1e30;

impl Chain {
    /// Samplers whose settings turn them off are left out.
    pub fn new(specs: Vec<SamplerSpec>, tokenizer: &Tokenizer) -> Result<Self> {
        ensure!(!specs.is_empty(), InvalidArgument, "the sampler chain is empty; null stands for no chain");
        let mut chain = Self::default();
        for spec in specs {
            ensure!(chain.choice.is_none(), InvalidArgument, "\"greedy\" and \"dist\" must come last in a chain");
            match spec {
                SamplerSpec::Greedy {} => chain.choice = Some(Choice::Greedy),
                SamplerSpec::Dist { seed } => chain.choice = Some(Choice::Draw { seed }),
                spec => chain.stages.extend(stage(spec, tokenizer)?),
            }
        }
        Ok(chain)
    }

    /// Puts a grammar first, which reads the sequence from position `start`.
    pub fn constrained(mut self, grammar: &Grammar, start: u32) -> Self {
        self.stages.insert(0, Stage::Grammar(Constraint::new(grammar.clone(), Some(start)).into()));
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
        if let Some(Choice::Draw { seed }) = &mut chain.choice {
            *seed = seed.wrapping_add(offset);
        }
        chain
    }

    /// `number` counts the decodes that came before and were not undone.
    pub fn begin_decode(&mut self, number: u64) {
        for stage in &mut self.stages {
            if let Stage::Grammar(constraint) = stage {
                constraint.begin_decode(number);
            }
        }
    }

    /// The longest list of candidates that it can leave.
    pub fn most_candidates(&self) -> usize {
        let limit = |stage: &Stage| if let Stage::TopK(k @ 1..) = stage { *k } else { usize::MAX };
        if self.choice.is_some() { 0 } else { self.stages.iter().map(limit).min().unwrap_or(usize::MAX) }
    }
}

fn stage(spec: SamplerSpec, tokenizer: &Tokenizer) -> Result<Option<Stage>> {
    let count = |n: i64| n.clamp(0, i32::MAX.into()) as usize;
    let window = |last_n: Option<i64>| count(last_n.unwrap_or(DEFAULT_WINDOW));
    Ok(match spec {
        SamplerSpec::LogitBias { bias } => Some(Stage::Bias(biases(bias, tokenizer.vocab_size())?)),
        SamplerSpec::Penalties { last_n, repeat, frequency, presence } => {
            let penalties = Penalties {
                repeat: within("the repeat penalty", repeat.unwrap_or(1.0), 1e-6..=1e6)? as f32,
                frequency: within("the frequency penalty", frequency.unwrap_or(0.0), -1e6..=1e6)? as f32,
                presence: within("the presence penalty", presence.unwrap_or(0.0), -1e6..=1e6)? as f32,
            };
            Some(Stage::Penalties(penalties, window(last_n)))
        }
        SamplerSpec::Dry { multiplier, base, allowed_length, last_n, breakers } => {
            let breakers = breakers.unwrap_or_else(|| ["\n", ":", "\"", "*"].map(String::from).into());
            let dry = Dry {
                multiplier: within("dry's multiplier", multiplier, 0.0..=1e6)? as f32,
                base: within("dry's base", base.unwrap_or(1.75), 1.0..=1e6)? as f32,
                allowed_length: allowed_length.unwrap_or(2),
                breakers: tokens_containing(&breakers, tokenizer)?,
            };
            (dry.multiplier > 0.0).then(|| Stage::Dry(dry, window(last_n)))
        }
        SamplerSpec::Grammar { json_schema, regex, gbnf, start } => {
            let schema = json_schema.map(|text| serde_json::from_str(&text)).transpose();
            let schema = schema.map_err(|cause| error!(InvalidArgument, "the schema cannot be read: {cause}"))?;
            let language = match (&schema, &regex, &gbnf) {
                (Some(schema), None, None) => Language::JsonSchema(schema),
                (None, Some(regex), None) => Language::Regex(regex),
                (None, None, Some(gbnf)) => Language::Gbnf(gbnf),
                _ => bail!(InvalidArgument, "a grammar sampler takes exactly one of jsonSchema, regex and gbnf"),
            };
            Some(Stage::Grammar(Constraint::new(Grammar::new(tokenizer, language)?, start).into()))
        }
        SamplerSpec::TopK { k } => Some(Stage::TopK(count(k))),
        SamplerSpec::TopP { p } => (within("top-p's p", p, 0.0..=1e30)? < 1.0).then_some(Stage::TopP(p)),
        SamplerSpec::Typical { p } => (within("typical's p", p, 0.0..=1e30)? < 1.0).then_some(Stage::Typical(p)),
        SamplerSpec::MinP { p } => (within("min-p's p", p, -1e30..=1.0)? > 0.0).then_some(Stage::MinP(p)),
        SamplerSpec::TopNSigma { n } => (within("top-n-sigma's n", n, ANY)? > 0.0).then_some(Stage::TopNSigma(n)),
        SamplerSpec::Xtc { probability, threshold, seed } => {
            let probability = within("xtc's probability", probability, 0.0..=1.0)?;
            let threshold = within("xtc's threshold", threshold.unwrap_or(0.1), 0.0..=1.0)? as f32;
            (threshold <= 0.5).then_some(Stage::Xtc { probability, threshold, seed })
        }
        // So cold a distribution has one token in any case, and dividing by less could overflow.
        SamplerSpec::Temperature { value } if within("the temperature", value, ANY)? < 1e-7 => Some(Stage::TopK(1)),
        SamplerSpec::Temperature { value } => Some(Stage::Temperature(value as f32)),
        SamplerSpec::Greedy {} | SamplerSpec::Dist { .. } => None,
    })
}

fn within(name: &str, value: f64, range: RangeInclusive<f64>) -> Result<f64> {
    if !range.contains(&value) {
        let (limit, side) = if value > *range.end() { (range.end(), "most") } else { (range.start(), "least") };
        let due = if value.is_finite() { format!("at {side} {limit:?}") } else { "a finite number".into() };
        bail!(InvalidArgument, "{name} is {value}, but must be {due}");
    }
    Ok(value)
}

fn biases(bias: BTreeMap<String, f32>, vocab_size: usize) -> Result<Vec<(u32, f32)>> {
    let mut by_token = BTreeMap::new();
    for (key, amount) in bias {
        let token = key.parse().ok().filter(|&token: &u32| (token as usize) < vocab_size);
        let unknown =
            || error!(InvalidArgument, "logit-bias names token {key}, but tokens run from 0 to {}", vocab_size - 1);
        if amount.is_nan() || amount > 1e30 {
            bail!(
                InvalidArgument,
                "the bias of token {key} is {amount}; it must be finite, or -Infinity to ban the token"
            );
        }
        by_token.insert(token.ok_or_else(unknown)?, amount);
    }
    Ok(by_token.into_iter().collect())
}

fn tokens_containing(texts: &[String], tokenizer: &Tokenizer) -> Result<Vec<bool>> {
    const MAX_BREAKERS: usize = 256;
    ensure!(
        texts.len() <= MAX_BREAKERS,
        InvalidArgument,
        "dry has {} breakers; the limit is {MAX_BREAKERS}",
        texts.len()
    );
    ensure!(!texts.iter().any(String::is_empty), InvalidArgument, "one of dry's breakers is empty");
    let contains =
        |piece: &[u8]| texts.iter().any(|text| piece.windows(text.len()).any(|part| part == text.as_bytes()));
    Ok((0..tokenizer.vocab_size() as u32).map(|token| contains(tokenizer.piece(token, true))).collect())
}
