//! Pools hidden states into embeddings, and turns a classifier's logits into relevance scores.

use super::batcher::{IdleContext, OutputSelection, TextBatcher};
use super::input_encoder::InputEncoder;
use crate::context::ContextOptions;
use crate::models::{L2Normalization, Model, Pooling, TaskHead};
use crate::tasks::progress::ReportProgress;
use crate::tasks::text::Text;
use serde::Deserialize;
use std::rc::Rc;
use weft_core::backend::Backend;
use weft_core::error::{Result, bail, ensure};
use weft_core::heap::zeroed;
use weft_core::pause::pause;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EmbedOptions {
    pub pooling: Option<Pooling>,
    /// Truncates each embedding to this many dimensions, as Matryoshka models allow.
    pub dimensions: Option<usize>,
    pub prompt_name: Option<String>,
    pub normalize: Option<bool>,
    /// Whether a text that is too long is truncated, instead of refused.
    pub truncates: bool,
}

pub struct Embeddings {
    /// `[text][dimensions]`
    pub vectors: Vec<f32>,
    /// How many tokens the texts had in all.
    pub tokens: usize,
}

pub struct Embedder<B: Backend> {
    model: Rc<Model<B>>,
    idle: IdleContext<B>,
}

impl<B: Backend> Embedder<B> {
    pub fn new(model: Rc<Model<B>>) -> Self {
        Self { model, idle: IdleContext::default() }
    }

    /// Returns one embedding for each input. Options that are left out take the model's own settings.
    pub async fn embed(
        &self,
        inputs: Vec<Text>,
        options: EmbedOptions,
        context: ContextOptions,
        report: ReportProgress<'_>,
    ) -> Result<Embeddings> {
        let model = &self.model;
        model.require_weights()?;
        let TaskHead::Embedding(pooling) = model.head else {
            bail!(Unsupported, "{} is a reranker, and makes no embeddings; use rerank", model.name)
        };
        let (width, config) = (model.plan.embedding_size(), &model.sentence_transformers);
        let size = options.dimensions.unwrap_or(config.dimensions.map_or(width, |size| size.min(width)));
        ensure!((1..=width).contains(&size), InvalidArgument, "dimensions is {size}; this model allows 1 to {width}");
        let prompt = config.prepare(config.prompt(options.prompt_name.as_deref())?);
        let has_ids = inputs.iter().any(|input| matches!(input, Text::Tokens(_)));
        ensure!(
            prompt.is_empty() || !has_ids,
            InvalidArgument,
            "token ids cannot take the prompt {prompt:?}; pass strings, or `prompt_name: \"\"` for no prompt"
        );

        let (encoder, mut batcher) = (InputEncoder::new(&model.tokenizer), TextBatcher::new(model, context, "input"));
        for input in &inputs {
            let mut tokens = match input {
                Text::String(text) => encoder.encode(&prompt, &config.prepare(text)),
                Text::Tokens(_) => input.tokens(&model.tokenizer, true)?,
            };
            if options.truncates {
                encoder.truncate(&mut tokens, batcher.limit(), config.truncates_left);
            }
            batcher.push(tokens)?;
            pause().await;
        }
        let skips_prompt = config.skips_prompt && !prompt.is_empty();
        let skipped = if skips_prompt { encoder.prompt_length(&prompt) } else { 0 };
        let selection = OutputSelection {
            pooling: options.pooling.unwrap_or(pooling),
            skipped,
            classifies: false,
            separator: None,
        };
        let normalization = options.normalize.map_or(config.normalization, |unit| {
            if unit { L2Normalization::AfterTruncation } else { L2Normalization::Never }
        });

        let kept = if normalization == L2Normalization::BeforeTruncation { width } else { size };
        let mut sums: Box<[f32]> = zeroed(inputs.len() as u64 * kept as u64, "the embeddings")?;
        let mut add = |text: usize, state: &[f32]| {
            sums[text * kept..][..kept].iter_mut().zip(state).for_each(|(sum, x)| *sum += x);
        };
        batcher.run(&self.idle, selection, report, &mut add).await?;

        // Each sum becomes a mean or a unit vector, and moves up in the same buffer as it is cut to `size`.
        let mut vectors = sums.into_vec();
        for (text, len) in batcher.lengths().enumerate() {
            let sum = text * kept..(text + 1) * kept;
            let length = vectors[sum.clone()].iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt();
            let divisor = if normalization == L2Normalization::Never {
                selection.outputs(len).len() as f64
            } else {
                length.max(f64::MIN_POSITIVE)
            };
            (0..size).for_each(|i| vectors[text * size + i] = (f64::from(vectors[sum.start + i]) / divisor) as f32);
        }
        vectors.truncate(inputs.len() * size);
        let is_finite = vectors.iter().all(|x| x.is_finite());
        ensure!(is_finite, InvalidModel, "the embeddings are not numbers: the weights are damaged");
        Ok(Embeddings { vectors, tokens: batcher.total() })
    }

    /// Returns each document's relevance to the query: a cross-encoder's logit or its sigmoid, or the probability that
    /// a decoder gives to "yes".
    /// The number of tokens that were read comes with them.
    pub async fn rerank(
        &self,
        query: String,
        documents: Vec<String>,
        context: ContextOptions,
        report: ReportProgress<'_>,
    ) -> Result<(Vec<f32>, usize)> {
        let model = &self.model;
        model.require_weights()?;
        let (pooling, yes_label) = match model.head {
            TaskHead::CrossEncoder => (Pooling::Cls, None),
            TaskHead::YesNoReranker { yes_label, .. } => (Pooling::Last, Some(yes_label)),
            TaskHead::Embedding(_) => {
                bail!(Unsupported, "{} has no classifier, so it cannot rerank; that takes a cross-encoder", model.name)
            }
        };
        let mut batcher = TextBatcher::new(model, context, "the query with document");
        let config = &model.sentence_transformers;
        let query = config.prepare(&format!("{}{query}", config.prompt(None)?));
        for document in &documents {
            let document = &config.prepare(document);
            batcher.push(match &model.head {
                TaskHead::YesNoReranker { template, .. } => model.tokenizer.encode_with_placeholders(
                    template,
                    &[(TaskHead::PLACEHOLDERS[0], &query), (TaskHead::PLACEHOLDERS[1], document)],
                ),
                _ => model.tokenizer.encode_pair(&query, document),
            })?;
            pause().await;
        }
        let separator = model.tokenizer.separator().filter(|_| model.plan.bidirectional);
        let mut scores = vec![0.0; documents.len()];
        let activate = |logit: f32| if config.has_sigmoid { (1.0 + (-logit).exp()).recip() } else { logit };
        let mut score = |text: usize, logits: &[f32]| {
            let probability = |label: usize| logits.iter().map(|x| (x - logits[label]).exp()).sum::<f32>().recip();
            scores[text] = yes_label.map_or(activate(logits[0]), probability);
        };
        batcher
            .run(&self.idle, OutputSelection { pooling, skipped: 0, classifies: true, separator }, report, &mut score)
            .await?;
        Ok((scores, batcher.total()))
    }
}
