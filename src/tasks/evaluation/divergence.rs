//! The KL divergence between a baseline's predictions and a model's. Only one number is kept for each token, never a
//! row of logits.

use serde::Serialize;
use weft_core::error::Result;
use weft_core::heap::{self, zeroed};
use weft_cpu::sampling::distribution::{divergence, likeliest};

/// How many of the tokens with the largest divergence are reported.
const WORST: usize = 20;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DivergenceSummary {
    pub mean: f64,
    pub p99: f64,
    pub max: f64,
    /// The fraction of tokens for which both models have the same likeliest token.
    pub same_top_token: f64,
    pub worst: Vec<TokenDivergence>,
}

/// How the two models' predictions differ for the token at `index` of the text.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TokenDivergence {
    pub index: usize,
    pub token: u32,
    pub divergence: f64,
    pub top_token: u32,
    pub baseline_top_token: u32,
}

pub struct DivergenceStats {
    /// A buffer for the baseline's current row of logits.
    baseline: Box<[f32]>,
    per_token: Vec<f32>,
    same_top: usize,
    /// The largest divergences so far, in descending order.
    worst: Vec<TokenDivergence>,
}

impl DivergenceStats {
    pub fn new(vocab_size: usize) -> Result<Self> {
        let baseline = zeroed(vocab_size as u64, "the baseline's logits")?;
        Ok(Self { baseline, per_token: Vec::new(), same_top: 0, worst: Vec::new() })
    }

    /// Makes room for so many more tokens.
    pub fn reserve(&mut self, tokens: usize) -> Result<()> {
        heap::require(heap::growth(&self.per_token, tokens), "the divergences")?;
        self.per_token.reserve(tokens);
        Ok(())
    }

    /// Compares the model's logits for one token with the baseline's, which `read_baseline` writes into a buffer.
    pub fn add(&mut self, index: usize, token: u32, read_baseline: impl FnOnce(&mut [f32]), row: &[f32]) {
        read_baseline(&mut self.baseline);
        // Rounding can make the divergence of nearly equal distributions negative.
        let divergence = divergence(&self.baseline, row).max(0.0) as f32;
        self.per_token.push(divergence);
        let (divergence, top_token, baseline_top_token) =
            (divergence.into(), likeliest(row), likeliest(&self.baseline));
        self.same_top += usize::from(top_token == baseline_top_token);
        let rank = self.worst.partition_point(|other| other.divergence >= divergence);
        self.worst.insert(rank, TokenDivergence { index, token, divergence, top_token, baseline_top_token });
        self.worst.truncate(WORST);
    }

    pub fn summary(&mut self) -> Option<DivergenceSummary> {
        let (max, count) = (self.worst.first()?.divergence, self.per_token.len());
        // Floats that are not negative sort as their bits do.
        bytemuck::cast_slice_mut::<_, u32>(&mut self.per_token).sort_unstable();
        let rank = 0.99 * (count - 1) as f64;
        let [below, above] = [rank.floor(), rank.ceil()].map(|rank| f64::from(self.per_token[rank as usize]));
        Some(DivergenceSummary {
            mean: self.per_token.iter().copied().map(f64::from).sum::<f64>() / count as f64,
            p99: below + rank.fract() * (above - below),
            max,
            same_top_token: self.same_top as f64 / count as f64,
            worst: self.worst.clone(),
        })
    }
}
