//! One vector, or one score, for each of many texts. Several texts share a batch, each as a sequence of its own.

use super::{Report, Text, Tracked};
use crate::backend::Backend;
use crate::batch::{Batch, Entry};
use crate::context::{Context, ContextOptions, Output};
use crate::error::{Result, bail, ensure, zeroed};
use crate::model::{Head, Model, Pooling};
use crate::pause::pause;
use crate::text::EncodeOptions;
use serde::Deserialize;
use std::rc::Rc;

/// Short texts are packed into batches of about this many tokens.
const BATCH_TOKENS: usize = 256;

#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct EmbedOptions {
    pub pooling: Option<Pooling>,
    /// Keeps so many of the first dimensions.
    pub dimensions: Option<usize>,
}

pub struct Embeddings {
    /// Of length 1, one after another.
    pub vectors: Box<[f32]>,
    pub tokens: usize,
}

pub async fn embed<B: Backend>(
    model: Rc<Model<B>>,
    inputs: Vec<Text>,
    options: EmbedOptions,
    context: ContextOptions,
    report: Report<'_>,
) -> Result<Embeddings> {
    model.require_weights()?;
    let Head::Embedding(pooling) = model.head else {
        bail!(Unsupported, "{} is a reranker, and makes no embeddings; use rerank", model.name)
    };
    let width = model.plan.hidden_size();
    let (size, pooling) = (options.dimensions.unwrap_or(width), options.pooling.unwrap_or(pooling));
    ensure!((1..=width).contains(&size), InvalidArgument, "dimensions is {size}; this model allows 1 to {width}");

    let mut texts = Texts::new(&model, context, "input");
    for input in &inputs {
        texts.push(match input {
            Text::String(text) => {
                model.tokenizer.encode(text, EncodeOptions { add_special: true, parse_special: false })
            }
            Text::Tokens(_) => input.tokens(&model.tokenizer, true)?,
        })?;
        pause().await;
    }
    let mut vectors: Box<[f32]> = zeroed(inputs.len() as u64 * size as u64, "the embeddings")?;
    let request =
        |tokens: &[u32], index| Entry { embedding: pooling.takes(index, tokens), ..Entry::new(tokens[index]) };
    // A sum has the direction of the mean.
    let add = |text: usize, state: &[f32]| {
        vectors[text * size..][..size].iter_mut().zip(state).for_each(|(sum, x)| *sum += x);
    };
    texts.run(model, report, request, add).await?;

    for vector in vectors.chunks_exact_mut(size) {
        let length = vector.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt().max(f64::MIN_POSITIVE);
        vector.iter_mut().for_each(|x| *x = (f64::from(*x) / length) as f32);
    }
    let sound = vectors.iter().all(|x| x.is_finite());
    ensure!(sound, InvalidModel, "the embeddings are not numbers: the weights are damaged");
    Ok(Embeddings { vectors, tokens: texts.total() })
}

/// Each document's relevance: an encoder's one logit, or the probability that a decoder gives to "yes".
pub async fn rerank<B: Backend>(
    model: Rc<Model<B>>,
    query: String,
    documents: Vec<String>,
    context: ContextOptions,
    report: Report<'_>,
) -> Result<Vec<f32>> {
    model.require_weights()?;
    let (pooling, yes) = match model.head {
        Head::CrossEncoder => (Pooling::Cls, None),
        Head::Judge { yes, .. } => (Pooling::Last, Some(yes)),
        Head::Embedding(_) => {
            bail!(Unsupported, "{} has no classifier, so it cannot rerank; that takes a cross-encoder", model.name)
        }
    };
    let mut texts = Texts::new(&model, context, "the query with document");
    for document in &documents {
        texts.push(match &model.head {
            Head::Judge { form, .. } => {
                model.tokenizer.encode_form(form, &[(Head::MARKERS[0], &query), (Head::MARKERS[1], document)])
            }
            _ => model.tokenizer.encode_pair(&query, document),
        })?;
        pause().await;
    }
    let separator = model.tokenizer.separator().filter(|_| model.plan.bidirectional);
    let request = |tokens: &[u32], index| Entry {
        logits: pooling.takes(index, tokens),
        second_part: tokens[..index].iter().any(|&token| Some(token) == separator),
        ..Entry::new(tokens[index])
    };
    let mut scores = vec![0.0; documents.len()];
    let score = |text: usize, logits: &[f32]| {
        let probability = |label: usize| logits.iter().map(|x| (x - logits[label]).exp()).sum::<f32>().recip();
        scores[text] = yes.map_or(logits[0], probability);
    };
    texts.run(model, report, request, score).await?;
    Ok(scores)
}

impl Pooling {
    fn takes(self, index: usize, tokens: &[u32]) -> bool {
        match self {
            Self::Mean => true,
            Self::Cls => index == 0,
            Self::Last => index + 1 == tokens.len(),
        }
    }
}

/// Token lists that each fit the model.
struct Texts {
    texts: Vec<Vec<u32>>,
    /// The most tokens in one, and what sets that limit.
    limit: (usize, &'static str),
    noun: &'static str,
}

impl Texts {
    fn new<B>(model: &Model<B>, context: ContextOptions, noun: &'static str) -> Self {
        let trained = (model.trained_context_size, "the model takes");
        let limit = trained.min((context.context_size.unwrap_or(usize::MAX), "context.contextSize allows"));
        Self { texts: Vec::new(), limit, noun }
    }

    fn push(&mut self, tokens: Vec<u32>) -> Result<()> {
        let (noun, index, len, (limit, reason)) = (self.noun, self.texts.len(), tokens.len(), self.limit);
        ensure!(len > 0, InvalidArgument, "{noun} {index} has no tokens");
        ensure!(len <= limit, ContextFull, "{noun} {index} has {len} tokens, but {reason} {limit}; cut it into parts");
        self.texts.push(tokens);
        Ok(())
    }

    fn total(&self) -> usize {
        self.texts.iter().map(Vec::len).sum()
    }

    /// `request` makes the entry for one token of a text; `take` gets each output, with the number of its text.
    async fn run<B: Backend>(
        &self,
        model: Rc<Model<B>>,
        report: Report<'_>,
        request: impl Fn(&[u32], usize) -> Entry<'static>,
        mut take: impl FnMut(usize, &[f32]),
    ) -> Result<()> {
        let Some(longest) = self.texts.iter().map(Vec::len).max() else { return Ok(()) };
        let size = longest.max(BATCH_TOKENS.min(self.total()).min(self.limit.0));
        // Each sequence of a recurrent model has a large state.
        let sequences = if model.plan.can_rewind() { 64 } else { 4 };
        let options = ContextOptions { context_size: Some(size), sequences: Some(sequences), micro_batch_size: None };
        let (mut context, mut batch, mut owners) =
            (Context::reaching(model, options, longest)?, Batch::default(), Vec::new());
        let (mut waiting, mut done, total) = (self.texts.iter().enumerate().peekable(), 0, self.total() as u64);
        while waiting.peek().is_some() {
            for sequence in 0..sequences as u32 {
                let Some((text, tokens)) = waiting.next_if(|(_, tokens)| batch.len() + tokens.len() <= size) else {
                    break;
                };
                (0..tokens.len())
                    .for_each(|index| batch.push(Entry { sequences: &[sequence], ..request(tokens, index) }));
                owners.resize(batch.len(), text);
            }
            let mut sink = Tracked::new(report, done, total, |entry, output| {
                if let Output::Embedding(row) | Output::Logits(row) = output {
                    take(owners[entry], row);
                }
            });
            context.decode_any(&batch, &mut sink).await?;
            done += batch.len() as u64;
            context.memory.keep(None);
            batch.clear();
            owners.clear();
        }
        Ok(())
    }
}
