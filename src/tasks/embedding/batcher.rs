//! Runs independent texts through a model. Several share a batch, each as a sequence of its own.

use super::reduction::Reduction;
use crate::batch::{Batch, Entry, Output, Request};
use crate::context::{Context, ContextOptions};
use crate::models::Model;
use crate::tasks::progress::{ProgressSink, ReportProgress};
use std::rc::Rc;
use weft_core::backend::Backend;
use weft_core::error::Result;
use weft_core::heap::zeroed;

/// Short texts are packed into batches of up to this many tokens.
const BATCH_TOKENS: usize = 256;

/// The texts of one decode, which may come from different calls.
#[derive(Default)]
pub struct TextBatch {
    batch: Batch,
    /// For each text: the index of the entry after its last, its number of outputs, and what becomes of those.
    texts: Vec<(usize, usize, Reduction)>,
}

/// Holds the one context that all embeddings or rankings of a model share.
pub struct TextBatcher<B: Backend> {
    model: Rc<Model<B>>,
    context: Option<Context<B>>,
}

impl<B: Backend> TextBatcher<B> {
    pub fn new(model: Rc<Model<B>>) -> Self {
        Self { model, context: None }
    }

    /// Each sequence of a recurrent model has a large state, so it gets few.
    fn sequences(&self) -> usize {
        if self.model.plan.can_rewind() { 64 } else { 4 }
    }

    /// Adds a text, of whose tokens the first `skipped` are a prompt. Returns false if the batch is too full for it. An empty
    /// batch takes any text.
    pub fn add(&self, into: &mut TextBatch, (tokens, skipped): (&[u32], usize), reduction: Reduction) -> Result<bool> {
        let TextBatch { batch, texts } = into;
        if !batch.is_empty() && (batch.len() + tokens.len() > BATCH_TOKENS || texts.len() == self.sequences()) {
            return Ok(false);
        }
        let outputs = reduction.outputs(tokens.len(), skipped);
        batch.reserve(tokens.len(), outputs.len())?;
        let request = if reduction.classifies() { Request::Logits } else { Request::Embedding };
        // In a pair of texts, the token type becomes 1 after the separator.
        let separator =
            self.model.tokenizer.separator().filter(|_| reduction.classifies() && self.model.plan.bidirectional);
        let (sequences, mut token_type) = (&[texts.len() as u32], 0);
        for (index, &token) in tokens.iter().enumerate() {
            let request = outputs.contains(&index).then_some(request);
            batch.push(Entry { sequences, token_type, requests: request.as_slice(), ..Entry::new(token) });
            token_type |= u32::from(Some(token) == separator);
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
        let (plan, size) = (&self.model.plan, batch.len().max(BATCH_TOKENS));
        let width = plan.projection.filter(|to| to.classifies).map_or(plan.embedding_size(), |to| to.size);
        let context = match self.context.take().filter(|context| context.kv_cache.capacity() >= size) {
            Some(context) => self.context.insert(context),
            None => {
                let (context_size, sequences) = (Some(size), Some(self.sequences()));
                let options = ContextOptions { context_size, sequences, micro_batch_size: None };
                self.context.insert(Context::new(self.model.clone(), options)?)
            }
        };
        let mut sums: Box<[f32]> = zeroed((texts.len() * width) as u64, "the embeddings")?;
        let mut results = zeroed(sums.len() as u64, "the embeddings")?.into_vec();
        let mut sink = ProgressSink::new(report, 0, batch.len() as u64, |entry, output| {
            if let Output::Embedding(row) | Output::Logits(row) = output {
                let text = texts.partition_point(|&(end, ..)| end <= entry);
                sums[text * width..][..width].iter_mut().zip(row).for_each(|(sum, x)| *sum += x);
            }
        });
        context.decode_any(batch, &mut sink).await?;
        context.kv_cache.keep(None);

        results.clear();
        for (&(_, count, reduction), sum) in texts.iter().zip(sums.chunks(width)) {
            reduction.finish(sum, count, &mut results)?;
        }
        Ok(results)
    }

    /// Call this when no text is waiting. A context for long texts or with recurrent states holds too much memory to be kept.
    pub fn rest(&mut self) {
        self.context.take_if(|context| context.kv_cache.capacity() > BATCH_TOKENS || !context.plan.can_rewind());
    }
}
