//! Perplexity, one decode at a time, so that a model and its baseline can go through a text side by side in two
//! workers.

use super::divergence::{DivergenceStats, DivergenceSummary};
use super::windows::{WindowOptions, Windows};
use crate::batch::{Batch, Entry, Output, Request};
use crate::context::Context;
use crate::models::Model;
use crate::tasks::progress::{ProgressSink, ReportProgress};
use serde::Serialize;
use std::rc::Rc;
use weft_core::backend::Backend;
use weft_core::error::Result;

/// The size of the buffer in which a baseline's logits travel to the other model.
const BASELINE_BUFFER_BYTES: usize = 16 << 20;

/// What a decode does with its rows of logits. Two runs with the same text and options cut it into the same decodes.
pub enum BaselineLogits<'a> {
    /// There is no comparison, so no rows are asked for.
    None,
    /// This model is the baseline, and gives each row to the closure.
    Write(&'a mut dyn FnMut(&[f32])),
    /// This model is compared with a baseline, whose next row the closure fills in.
    Read(&'a mut dyn FnMut(&mut [f32])),
}

/// The perplexity of the windows so far.
#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PerplexityEstimate {
    pub perplexity: f64,
    pub standard_error: f64,
    pub scored_tokens: u64,
    pub output_rows: u64,
    /// How many windows are finished, out of `chunks`.
    pub chunk: usize,
    pub chunks: usize,
}

pub struct Perplexity<B: Backend> {
    context: Context<B>,
    windows: Windows,
    batch: Batch,
    /// The window, and the position in it, at which the next decode starts.
    window: usize,
    position: usize,
    /// The negative log-probabilities of the scored tokens.
    losses: Moments,
    divergence: DivergenceStats,
}

impl<B: Backend> Perplexity<B> {
    pub fn new(model: Rc<Model<B>>, tokens: Vec<u32>, options: WindowOptions) -> Result<Self> {
        model.traits().require_text()?;
        let windows = Windows::new(&model.tokenizer, tokens, options)?;
        let (divergence, context) =
            (DivergenceStats::new(model.plan.vocab_size)?, Context::new(model, windows.context_options())?);
        Ok(Self {
            context,
            windows,
            batch: Batch::default(),
            window: 0,
            position: 0,
            losses: Moments::default(),
            divergence,
        })
    }

    /// The most logits that one decode writes to, or reads from, the baseline's buffer.
    pub fn baseline_buffer_size(&self) -> usize {
        self.baseline_buffer_rows() * self.context.model.plan.vocab_size
    }

    fn baseline_buffer_rows(&self) -> usize {
        (BASELINE_BUFFER_BYTES / (4 * self.context.model.plan.vocab_size))
            .clamp(1, self.windows.scoring_positions().len())
    }

    /// Decodes the rest of the current window, or as much of it as the baseline's buffer has rows for.
    pub async fn advance(&mut self, mut baseline: BaselineLogits<'_>, report: ReportProgress<'_>) -> Result<()> {
        let (scoring, logits) = (self.windows.scoring_positions(), !matches!(baseline, BaselineLogits::None));
        let end = if logits {
            scoring.end.min(self.position.max(scoring.start) + self.baseline_buffer_rows())
        } else {
            scoring.end
        };
        let Self { context, windows, batch, losses, divergence, .. } = self;
        let (window, first) = (self.window, self.position);

        context.kv_cache.expect_length(0, windows.size);
        batch.clear();
        batch.reserve(end - first, 2 * (end - first))?;
        if let BaselineLogits::Read(_) = baseline {
            divergence.reserve(end - first)?;
        }
        for position in first..end {
            let entry = Entry::new(*windows.token(window, position));
            let requests = [Request::Logprob(*windows.token(window, position + 1)), Request::Logits];
            let requests = &requests[..if logits { 2 } else { 1 }];
            batch.push(if scoring.contains(&position) { Entry { requests, ..entry } } else { entry });
        }
        let tokens_before = |window: usize| window as u64 * scoring.end as u64;
        let done = tokens_before(window) + first as u64;
        let mut sink = ProgressSink::new(report, done, tokens_before(windows.count), |entry, output| {
            match (output, &mut baseline) {
                (Output::Logprob(logprob), _) => losses.add(-f64::from(logprob)),
                (Output::Logits(row), BaselineLogits::Write(write)) => write(row),
                (Output::Logits(row), BaselineLogits::Read(read)) => {
                    let scored = first + entry + 1;
                    divergence.add(windows.index(window, scored), *windows.token(window, scored), read, row);
                }
                _ => unreachable!("nothing else was asked for"),
            }
        });
        context.decode(batch, &mut sink).await?;

        self.position = end;
        if end == scoring.end {
            (self.window, self.position) = (window + 1, 0);
            context.kv_cache.keep(None);
        }
        Ok(())
    }

    pub fn estimate(&self) -> PerplexityEstimate {
        let Moments { count, mean, squared_deviations } = self.losses;
        let variance = squared_deviations / count as f64;
        PerplexityEstimate {
            perplexity: mean.exp(),
            standard_error: mean.exp() * (variance / (count as f64 - 1.0)).sqrt(),
            scored_tokens: count,
            output_rows: self.context.stats().output_rows,
            chunk: self.window,
            chunks: self.windows.count,
        }
    }

    pub fn divergence(&mut self) -> Option<DivergenceSummary> {
        self.divergence.summary()
    }
}

/// Welford's running mean and variance.
#[derive(Clone, Copy, Default)]
struct Moments {
    count: u64,
    mean: f64,
    squared_deviations: f64,
}

impl Moments {
    fn add(&mut self, x: f64) {
        let from_old_mean = x - self.mean;
        self.count += 1;
        self.mean += from_old_mean / self.count as f64;
        self.squared_deviations += from_old_mean * (x - self.mean);
    }
}
