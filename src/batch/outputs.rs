//! The kinds of output: what an entry can ask for, and the answers that it gets.
//!
//! Both cross to JavaScript as plain numbers. `pkg/src/model/output-kinds.ts` has the same codes.

use bytemuck::{bytes_of, cast_slice};
use weft_core::backend::PassEntry;
use weft_core::error::Result;
use weft_core::plan::{Point, Reading};
use weft_cpu::sampling::Candidate;

/// One thing that an entry asks for. It may have any number of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// The raw row of logits or, for each of its sequences that has a sampler chain, what the chain makes of the row.
    Logits,
    /// The hidden state after the final norm.
    Embedding,
    /// So many of the likeliest tokens.
    Top(u32),
    /// The log-probability of this token.
    Logprob(u32),
    /// The residual stream after a layer, or the weights of its attention.
    Probe(Point),
}

impl Request {
    pub(super) fn from_words([code, argument]: [u32; 2]) -> Self {
        match code {
            0 => Self::Logits,
            1 => Self::Embedding,
            2 => Self::Top(argument),
            3 => Self::Logprob(argument),
            6 => Self::Probe(Point { layer: argument, reading: Reading::HiddenState }),
            7 => Self::Probe(Point { layer: argument, reading: Reading::Attention }),
            8 => Self::Probe(Point { layer: argument, reading: Reading::CrossAttention }),
            _ => unreachable!("the package has no request {code}"),
        }
    }

    /// Whether the entry must go through the output head for it.
    pub fn needs_logits(self) -> bool {
        match self {
            Self::Logits | Self::Top(_) | Self::Logprob(_) => true,
            Self::Embedding | Self::Probe(_) => false,
        }
    }

    pub fn point(self) -> Option<Point> {
        if let Self::Probe(point) = self { Some(point) } else { None }
    }
}

/// An answer to a [`Request`]. Its slices are valid only until [`Sink::put`] returns.
#[derive(Clone, Copy)]
pub enum Output<'a> {
    Logits(&'a [f32]),
    Embedding(&'a [f32]),
    /// Likeliest first, with log-probabilities in the place of logits.
    Top(&'a [Candidate]),
    Logprob(f32),
    /// The token that a sequence's chain chose. Its log-probability, before any sampler, comes along if the entry asked
    /// for any other log-probability.
    Token {
        sequence: u32,
        token: u32,
        logprob: Option<f32>,
    },
    /// What a chain that only filters has left, likeliest first.
    Candidates {
        sequence: u32,
        candidates: &'a [Candidate],
    },
    /// A hidden state, or attention weights as `[head][key]`.
    Probe(Point, &'a [f32]),
}

impl Output<'_> {
    /// The code of its kind, a key that tells an entry's outputs of one kind apart, and its numbers.
    pub fn to_words(&self) -> (u32, u32, &[u32]) {
        match self {
            Self::Logits(row) => (0, 0, cast_slice(row)),
            Self::Embedding(state) => (1, 0, cast_slice(state)),
            Self::Top(candidates) => (2, 0, cast_slice(candidates)),
            Self::Logprob(logprob) => (3, 0, cast_slice(bytes_of(logprob))),
            Self::Token { sequence, token, .. } => (4, *sequence, std::slice::from_ref(token)),
            Self::Candidates { sequence, candidates } => (5, *sequence, cast_slice(candidates)),
            Self::Probe(Point { layer, reading: Reading::HiddenState }, state) => (6, *layer, cast_slice(state)),
            Self::Probe(Point { layer, reading: Reading::Attention }, weights) => (7, *layer, cast_slice(weights)),
            Self::Probe(Point { layer, reading: Reading::CrossAttention }, weights) => (8, *layer, cast_slice(weights)),
        }
    }
}

/// Receives a decode's outputs as they are made, so that the engine never holds them all. An error cancels the decode.
pub trait Sink {
    /// Comes first, with the place that each entry got and the number of [`Output::Logits`] that will follow.
    fn begin(&mut self, _placed: &[PassEntry], _raw_rows: usize) -> Result<()> {
        Ok(())
    }

    /// `entry` is an index into the batch. Raw rows come in batch order, and an entry's log-probabilities in the order
    /// of its requests.
    fn put(&mut self, entry: usize, output: Output<'_>) -> Result<()>;

    /// Hears after each pass how many entries are done.
    fn end_pass(&mut self, _entries: usize) -> Result<()> {
        Ok(())
    }
}
