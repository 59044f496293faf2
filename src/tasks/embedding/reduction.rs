//! Pools a text's hidden states into an embedding, or turns a classifier's logits into scores.

use crate::models::{Classifier, L2Normalization, Model, ModelKind, Pooling, Scoring, TaskHead};
use serde::Deserialize;
use std::ops::Range;
use weft_core::error::{Result, bail, ensure};

/// Options that are left out take the model's own settings. All but `labels` are for embeddings alone.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct EmbedOptions {
    /// What is to be labelled. Without it, a reranker ranks and any other model embeds.
    pub labels: Option<Labelled>,
    pub pooling: Option<Pooling>,
    /// Truncates each embedding to this many dimensions, as Matryoshka models allow.
    pub dimensions: Option<usize>,
    pub normalize: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Labelled {
    Texts,
    Tokens,
}

/// How the outputs of a text become its result.
#[derive(Clone, Copy)]
pub struct Reduction {
    pooling: Pooling,
    kind: ReductionKind,
    /// Whether the pooled vector goes through the model's [`PooledHead`](crate::models::PooledHead).
    pub(super) takes_pooled_head: bool,
}

#[derive(Clone, Copy)]
enum ReductionKind {
    Embedding {
        dimensions: usize,
        normalization: L2Normalization,
    },
    /// A score for each of so many labels.
    Labels {
        count: usize,
        scoring: Scoring,
    },
    /// For each token, the index of its likeliest label and the probability of that.
    TokenLabels,
    /// The probability that a decoder gives to this label, which is "yes".
    Probability {
        label: usize,
    },
}

impl Reduction {
    pub fn new<B>(model: &Model<B>, options: EmbedOptions) -> Result<Self> {
        let (name, config) = (&model.traits().name, &model.preprocessor.sentence_transformers);
        let (pooling, kind) = match (&model.head, options.labels) {
            (&TaskHead::Classifier(Classifier { ref labels, pooling, scoring }), Some(wanted)) => {
                match (pooling, wanted) {
                    (Some(pooling), Labelled::Texts) => {
                        (pooling, ReductionKind::Labels { count: labels.len(), scoring })
                    }
                    (None, Labelled::Tokens) => (Pooling::Mean, ReductionKind::TokenLabels),
                    (Some(_), _) => bail!(Unsupported, "{name} labels whole texts, and not their tokens; use classify"),
                    (None, _) => bail!(Unsupported, "{name} labels tokens, and not whole texts; use classifyTokens"),
                }
            }
            (_, Some(_)) => bail!(Unsupported, "{name} is no classifier, and has no labels"),
            (&TaskHead::Classifier(Classifier { pooling: Some(pooling), .. }), None)
                if model.traits().kind == ModelKind::Reranker =>
            {
                let scoring = if config.has_sigmoid { Scoring::Sigmoid } else { Scoring::Logit };
                (pooling, ReductionKind::Labels { count: 1, scoring })
            }
            (&TaskHead::YesNoReranker { yes_label, .. }, None) => {
                (Pooling::Last, ReductionKind::Probability { label: yes_label })
            }
            (TaskHead::Classifier(_), None) => return Self::embedding(model, Pooling::Mean, options),
            (&TaskHead::Embedding(pooling), None) => return Self::embedding(model, pooling, options),
        };
        Ok(Self { pooling, kind, takes_pooled_head: model.pooled_head.is_some() })
    }

    fn embedding<B>(model: &Model<B>, pooling: Pooling, options: EmbedOptions) -> Result<Self> {
        let (head, config) =
            (model.pooled_head.as_ref().filter(|head| !head.classifies), &model.preprocessor.sentence_transformers);
        let width = head.map_or(model.plan.embedding_size(), |head| head.size);
        let dimensions = options.dimensions.unwrap_or(config.dimensions.map_or(width, |size| size.min(width)));
        let fits = (1..=width).contains(&dimensions);
        ensure!(fits, InvalidArgument, "dimensions is {dimensions}; this model allows 1 to {width}");
        let normalization = options.normalize.map_or(config.normalization, |unit| {
            if unit { L2Normalization::AfterTruncation } else { L2Normalization::Never }
        });
        let kind = ReductionKind::Embedding { dimensions, normalization };
        Ok(Self { pooling: options.pooling.unwrap_or(pooling), kind, takes_pooled_head: head.is_some() })
    }

    /// How many numbers the result of a text of `len` tokens has.
    pub fn size(self, len: usize) -> usize {
        match self.kind {
            ReductionKind::Embedding { dimensions: size, .. } | ReductionKind::Labels { count: size, .. } => size,
            ReductionKind::TokenLabels => 2 * len,
            ReductionKind::Probability { .. } => 1,
        }
    }

    pub(super) fn embeds(self) -> bool {
        matches!(self.kind, ReductionKind::Embedding { .. })
    }

    /// The indices of the outputs in a text of `len` tokens, of which the first `skipped` are a prompt.
    pub(super) fn outputs(self, len: usize, skipped: usize) -> Range<usize> {
        let first = if skipped < len { skipped } else { 0 };
        match self.pooling {
            Pooling::Mean => first..len,
            Pooling::Cls => first..first + 1,
            Pooling::Last => len - 1..len,
        }
    }

    /// Takes in the next output of a text. `sum` starts empty.
    pub(super) fn add(self, row: &[f32], sum: &mut Vec<f32>) {
        if let ReductionKind::TokenLabels = self.kind {
            let best = (0..row.len()).fold(0, |best, label| if row[label] > row[best] { label } else { best });
            return sum.extend([best as f32, probability(row, best)]);
        }
        sum.resize(row.len(), 0.0);
        sum.iter_mut().zip(row).for_each(|(sum, x)| *sum += x);
    }

    /// Appends the result of a text, given the sum of its `count` outputs.
    pub(super) fn finish(self, sum: &[f32], count: usize, results: &mut Vec<f32>) -> Result<()> {
        let first = results.len();
        match self.kind {
            ReductionKind::Labels { scoring: Scoring::Logit, .. } | ReductionKind::TokenLabels => results.extend(sum),
            ReductionKind::Labels { scoring: Scoring::Sigmoid, .. } => {
                results.extend(sum.iter().map(|logit| (1.0 + (-logit).exp()).recip()));
            }
            ReductionKind::Labels { scoring: Scoring::Softmax, .. } => {
                let largest = sum.iter().copied().fold(f32::MIN, f32::max);
                results.extend(sum.iter().map(|logit| (logit - largest).exp()));
                let total: f32 = results[first..].iter().sum();
                results[first..].iter_mut().for_each(|weight| *weight /= total);
            }
            ReductionKind::Probability { label } => results.push(probability(sum, label)),
            ReductionKind::Embedding { dimensions, normalization } => {
                let length = |vector: &[f32]| vector.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt();
                let divisor = match normalization {
                    L2Normalization::Never => count as f64,
                    L2Normalization::BeforeTruncation => length(sum).max(f64::MIN_POSITIVE),
                    L2Normalization::AfterTruncation => length(&sum[..dimensions]).max(f64::MIN_POSITIVE),
                };
                results.extend(sum[..dimensions].iter().map(|&x| (f64::from(x) / divisor) as f32));
            }
        }
        let is_finite = sum.iter().chain(&results[first..]).all(|x| x.is_finite());
        ensure!(is_finite, InvalidModel, "the results are not numbers: the weights are damaged");
        Ok(())
    }
}

fn probability(logits: &[f32], label: usize) -> f32 {
    logits.iter().map(|logit| (logit - logits[label]).exp()).sum::<f32>().recip()
}
