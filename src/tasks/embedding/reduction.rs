//! Pools a text's hidden states into an embedding, or turns a classifier's logits into a relevance score.

use crate::models::{L2Normalization, Model, Pooling, TaskHead};
use serde::Deserialize;
use std::ops::Range;
use weft_core::error::{Result, ensure};

/// Options that are left out take the model's own settings. A reranker takes none.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
pub struct EmbedOptions {
    pub pooling: Option<Pooling>,
    /// Truncates each embedding to this many dimensions, as Matryoshka models allow.
    pub dimensions: Option<usize>,
    pub normalize: Option<bool>,
}

/// How the outputs of a text become its result.
#[derive(Clone, Copy)]
pub struct Reduction {
    pooling: Pooling,
    kind: ReductionKind,
}

#[derive(Clone, Copy)]
enum ReductionKind {
    Embedding {
        dimensions: usize,
        normalization: L2Normalization,
    },
    /// A cross-encoder's logit, or its sigmoid.
    Logit {
        has_sigmoid: bool,
    },
    /// The probability that a decoder gives to this label, which is "yes".
    Probability {
        label: usize,
    },
}

impl Reduction {
    pub fn new<B>(model: &Model<B>, options: EmbedOptions) -> Result<Self> {
        let (width, config) = (model.plan.embedding_size(), &model.preprocessor.sentence_transformers);
        let (pooling, kind) = match model.head {
            TaskHead::CrossEncoder => (Pooling::Cls, ReductionKind::Logit { has_sigmoid: config.has_sigmoid }),
            TaskHead::YesNoReranker { yes_label, .. } => {
                (Pooling::Last, ReductionKind::Probability { label: yes_label })
            }
            TaskHead::Embedding(pooling) => {
                let dimensions = options.dimensions.unwrap_or(config.dimensions.map_or(width, |size| size.min(width)));
                let fits = (1..=width).contains(&dimensions);
                ensure!(fits, InvalidArgument, "dimensions is {dimensions}; this model allows 1 to {width}");
                let normalization = options.normalize.map_or(config.normalization, |unit| {
                    if unit { L2Normalization::AfterTruncation } else { L2Normalization::Never }
                });
                (options.pooling.unwrap_or(pooling), ReductionKind::Embedding { dimensions, normalization })
            }
        };
        Ok(Self { pooling, kind })
    }

    /// How many numbers the result of one text has.
    pub fn size(self) -> usize {
        if let ReductionKind::Embedding { dimensions, .. } = self.kind { dimensions } else { 1 }
    }

    /// Whether outputs ask for the classifier's logits, instead of their hidden states.
    pub(super) fn classifies(self) -> bool {
        !matches!(self.kind, ReductionKind::Embedding { .. })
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

    /// Appends the result of a text, given the sum of its `count` outputs.
    pub(super) fn finish(self, sum: &[f32], count: usize, results: &mut Vec<f32>) -> Result<()> {
        match self.kind {
            ReductionKind::Logit { has_sigmoid: false } => results.push(sum[0]),
            ReductionKind::Logit { has_sigmoid: true } => results.push((1.0 + (-sum[0]).exp()).recip()),
            ReductionKind::Probability { label } => {
                results.push(sum.iter().map(|logit| (logit - sum[label]).exp()).sum::<f32>().recip());
            }
            ReductionKind::Embedding { dimensions, normalization } => {
                let length = |vector: &[f32]| vector.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt();
                let divisor = match normalization {
                    L2Normalization::Never => count as f64,
                    L2Normalization::BeforeTruncation => length(sum).max(f64::MIN_POSITIVE),
                    L2Normalization::AfterTruncation => length(&sum[..dimensions]).max(f64::MIN_POSITIVE),
                };
                let vector = sum[..dimensions].iter().map(|&x| (f64::from(x) / divisor) as f32);
                let is_finite = vector.clone().all(f32::is_finite);
                ensure!(is_finite, InvalidModel, "the embeddings are not numbers: the weights are damaged");
                results.extend(vector);
            }
        }
        Ok(())
    }
}
