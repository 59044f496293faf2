//! How a model turns a whole text into one result: an embedding, a relevance score, or labels.

use super::graph::PooledHead;
use serde::Deserialize;
use weft_core::error::{Result, bail, ensure, error};
use weft_core::plan::Plan;
use weft_formats::Metadata;
use weft_formats::keys::{CLASSIFIES_TOKENS, PROBLEM_TYPE, pooling_type};
use weft_tokenizer::check_placeholders;

pub enum TaskHead {
    /// The model has no classifier, and its hidden states are pooled into an embedding.
    Embedding(Pooling),
    /// An encoder that ends in the logits of labels.
    Classifier(Classifier),
    /// A decoder that is asked whether a document answers a query, as Qwen3-Reranker is. `template` is that question,
    /// with [`TaskHead::PLACEHOLDERS`] in it, and `yes_label` is the index of "yes" among the classifier's labels.
    YesNoReranker { template: String, yes_label: usize },
}

pub struct Classifier {
    pub labels: Vec<String>,
    /// Which hidden states it reads for a whole text. `None` if it labels each token.
    pub pooling: Option<Pooling>,
    pub scoring: Scoring,
}

/// What turns a classifier's logits into scores.
#[derive(Clone, Copy)]
pub enum Scoring {
    Softmax,
    Sigmoid,
    /// They stay as they are, as in a regression.
    Logit,
}

/// Which hidden states make a text's embedding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Pooling {
    Mean,
    Cls,
    Last,
}

impl TaskHead {
    pub const PLACEHOLDERS: [&str; 2] = ["{query}", "{document}"];

    pub fn read(
        metadata: &Metadata,
        architecture: &str,
        plan: &Plan,
        pooled_head: Option<&PooledHead>,
    ) -> Result<Self> {
        let pooled_labels = pooled_head.filter(|head| head.classifies).map(|head| head.size);
        let Some(labels) = plan.classifier().map(|projection| projection.size).or(pooled_labels) else {
            // The numbers are llama.cpp's: none, mean, CLS, last and rank.
            return Ok(Self::Embedding(match metadata.get(&format!("{architecture}.pooling_type"))?.unwrap_or(0u32) {
                0 if plan.bidirectional => Pooling::Mean,
                1 => Pooling::Mean,
                2 => Pooling::Cls,
                0 | 3 => Pooling::Last,
                4 if plan.ops.is_empty() => Pooling::Cls,
                4 => bail!(InvalidModel, "the model says that it ranks, but tensor cls.output.weight is missing"),
                other => bail!(Unsupported, "the model's pooling_type {other} is not supported"),
            }));
        };
        if plan.bidirectional {
            return Classifier::read(metadata, architecture, labels, pooled_labels.is_some()).map(Self::Classifier);
        }
        let template: &str = metadata.require("tokenizer.chat_template.rerank")?;
        let has_both = Self::PLACEHOLDERS.iter().all(|placeholder| template.contains(placeholder));
        ensure!(has_both, InvalidModel, "the model's rerank template lacks one of {:?}", Self::PLACEHOLDERS);
        check_placeholders(template, &Self::PLACEHOLDERS)?;
        let names: &[String] = metadata.require(&format!("{architecture}.classifier.output_labels"))?;
        let yes_label = names.iter().take(labels).position(|name| name.eq_ignore_ascii_case("yes"));
        let yes_label =
            yes_label.ok_or_else(|| error!(Unsupported, "none of the model's labels, {names:?}, is \"yes\""))?;
        Ok(Self::YesNoReranker { template: template.into(), yes_label })
    }
}

impl Classifier {
    fn read(metadata: &Metadata, architecture: &str, count: usize, follows_pooling: bool) -> Result<Self> {
        let names: Option<&[String]> = metadata.get(&format!("{architecture}.classifier.output_labels"))?;
        // A cross-encoder's one label means nothing, and files do not always agree with their tensors on it.
        let names = names.filter(|names| count > 1 || names.len() == 1);
        let labels = names.map_or_else(|| (0..count).map(|id| format!("LABEL_{id}")).collect(), <[_]>::to_vec);
        ensure!(
            labels.len() == count,
            InvalidModel,
            "the model names {} labels, but has logits for {count}",
            labels.len()
        );

        let pooling = match metadata.get(&format!("{architecture}.classifier.pooling_type"))? {
            _ if metadata.get(CLASSIFIES_TOKENS)? == Some(true) => None,
            None if follows_pooling => {
                bail!(InvalidModel, "the file does not say how its classifier pools; load its checkpoint")
            }
            Some(pooling_type::MEAN) if follows_pooling => Some(Pooling::Mean),
            None | Some(pooling_type::CLS) => Some(Pooling::Cls),
            Some(other) => bail!(
                Unsupported,
                "the model sets {architecture}.classifier.pooling_type to {other}, which is not supported"
            ),
        };
        // These are the rules of the pipelines in `transformers`.
        let scoring = match metadata.get(PROBLEM_TYPE)? {
            Some("regression") => Scoring::Logit,
            Some("multi_label_classification") => Scoring::Sigmoid,
            _ if count == 1 => Scoring::Sigmoid,
            _ => Scoring::Softmax,
        };
        Ok(Self { labels, pooling, scoring })
    }

    /// Whether it is a cross-encoder, which gives one logit for a pair of texts.
    pub fn ranks(&self) -> bool {
        self.labels.len() == 1 && self.pooling.is_some()
    }
}
