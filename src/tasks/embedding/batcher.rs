//! Runs independent texts through a model. Several share a batch, each as a sequence of its own.

use super::pooled_head::PooledHeadRunner;
use super::reduction::Reduction;
use crate::batch::{Batch, Entry, Output, Request};
use crate::context::{Context, ContextOptions};
use crate::models::Model;
use crate::tasks::progress::{ProgressSink, ReportProgress};
use std::rc::Rc;
use weft_core::backend::Backend;
use weft_core::error::Result;

/// Short texts are packed into batches of up to this many tokens.
const BATCH_TOKENS: usize = 256;

/// The texts of one decode, which may come from different calls.
#[derive(Default)]
pub struct TextBatch {
    batch: Batch,
    /// For each text: the index of the entry after its last, its number of outputs, and what becomes of those.
    texts: Vec<(usize, usize, Reduction)>,
}

/// Holds the one context that all embeddings, rankings and labels of a model share.
pub struct TextBatcher<B: Backend> {
    model: Rc<Model<B>>,
    context: Option<Context<B>>,
    pooled_head: Option<PooledHeadRunner<B>>,
}

impl<B: Backend> TextBatcher<B> {
    pub fn new(model: Rc<Model<B>>) -> Self {
        Self { model, context: None, pooled_head: None }
    }

    /// Each sequence of a recurrent model has a large state, so it gets few.
    fn sequences(&self) -> usize {
        if self.model.plan.can_rewind() { 64 } else { 4 }
    }

    /// Adds a text. Returns false if the batch is too full for it. An empty batch takes any text.
    ///
    /// `marked` counts the first tokens of a text to be embedded that are a prompt, and the last ones of any other that have
    /// the second token type.
    pub fn add(&self, into: &mut TextBatch, (tokens, marked): (&[u32], usize), reduction: Reduction) -> Result<bool> {
        let TextBatch { batch, texts } = into;
        if !batch.is_empty() && (batch.len() + tokens.len() > BATCH_TOKENS || texts.len() == self.sequences()) {
            return Ok(false);
        }
        let (skipped, typed) = if reduction.embeds() { (marked, 0) } else { (0, marked) };
        let outputs = reduction.outputs(tokens.len(), skipped);
        batch.reserve(tokens.len(), outputs.len())?;
        let request =
            if reduction.embeds() || reduction.takes_pooled_head { Request::Embedding } else { Request::Logits };
        let sequences = &[texts.len() as u32];
        for (index, &token) in tokens.iter().enumerate() {
            let request = outputs.contains(&index).then_some(request);
            let token_type = u32::from(index + typed >= tokens.len()).min(self.model.plan.last_token_type);
            batch.push(Entry { sequences, token_type, requests: request.as_slice(), ..Entry::new(token) });
        }
        texts.push((batch.len(), outputs.len(), reduction));
        Ok(true)
    }

    /// Decodes a batch, and returns the results of its texts one after the other.
    pub async fn run(
        &mut self,
        TextBatch { batch, texts }: &TextBatch,
        report: ReportProgress<'_>,
    ) -> Result<Vec<f32>> {
        let size = batch.len().max(BATCH_TOKENS);
        let context = match self.context.take().filter(|context| context.kv_cache.capacity() >= size) {
            Some(context) => self.context.insert(context),
            None => {
                let (context_size, sequences) = (Some(size), Some(self.sequences()));
                let options = ContextOptions { context_size, sequences, ..ContextOptions::default() };
                self.context.insert(Context::new(self.model.clone(), options)?)
            }
        };
        let mut sums = vec![Vec::new(); texts.len()];
        let mut sink = ProgressSink::new(report, 0, batch.len() as u64, |entry, output| {
            if let Output::Embedding(row) | Output::Logits(row) = output {
                let text = texts.partition_point(|&(end, ..)| end <= entry);
                texts[text].2.add(row, &mut sums[text]);
            }
        });
        context.decode_any(batch, &mut sink).await?;
        context.kv_cache.keep(None);

        let pooled = sums.iter_mut().zip(texts).filter(|(_, (.., reduction))| reduction.takes_pooled_head);
        let pooled = Vec::from_iter(pooled.map(|(sum, &(_, count, _))| (sum, count)));
        if !pooled.is_empty() {
            let head =
                self.pooled_head.take().map_or_else(|| PooledHeadRunner::new(&self.model, self.sequences()), Ok)?;
            self.pooled_head.insert(head).run(pooled).await?;
        }
        let mut results = Vec::new();
        for (&(_, count, reduction), sum) in texts.iter().zip(&sums) {
            reduction.finish(sum, if reduction.takes_pooled_head { 1 } else { count }, &mut results)?;
        }
        Ok(results)
    }

    /// Call this when no text is waiting. A context for long texts or with recurrent states holds too much memory to be kept.
    pub fn rest(&mut self) {
        self.context.take_if(|context| context.kv_cache.capacity() > BATCH_TOKENS || !context.plan.can_rewind());
    }
}
