//! Tokenises the texts that are to be embedded, ranked or labelled, and checks that each fits the model.

use super::input_encoder::InputEncoder;
use crate::models::{ModelKind, Preprocessor, TaskHead};
use crate::tasks::{Text, TokenLists};
use serde::Deserialize;
use weft_chat::Budget;
use weft_core::error::{Error, Result, bail, ensure};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct InputOptions {
    pub prompt_name: Option<String>,
    /// Whether a text that is too long is truncated, instead of refused.
    pub truncates: bool,
    pub context_size: Option<usize>,
    /// A long call comes in parts. This is the index in the whole call of the part's first text.
    pub first_index: usize,
}

impl InputOptions {
    /// The most tokens that a text may have, and the words in which an error names the cause of that limit.
    fn limit(&self, preprocessor: &Preprocessor) -> (usize, &'static str) {
        let trained = (preprocessor.model.trained_context_size, "the model takes");
        trained.min((self.context_size.unwrap_or(usize::MAX), "context.contextSize allows"))
    }
}

fn check_length(tokens: &[u32], (noun, index): (&str, usize), (limit, reason): (usize, &str)) -> Result<()> {
    let len = tokens.len();
    ensure!(len > 0, InvalidArgument, "{noun} {index} has no tokens");
    let message = format_args!(
        "{noun} {index} has {len} tokens, but {reason} {limit}; splitText cuts it into parts of that size"
    );
    Error::unless_fits(len, limit, message)
}

/// Each list's number says how many of its first tokens are a prompt, which the pooling leaves out.
pub fn encode_inputs(
    preprocessor: &Preprocessor,
    inputs: &[Text],
    options: &InputOptions,
    budget: &Budget,
) -> Result<TokenLists> {
    let Preprocessor { tokenizer, sentence_transformers: config, model, .. } = preprocessor;
    model.require_text()?;
    let is_reranker = model.kind == ModelKind::Reranker;
    ensure!(!is_reranker, Unsupported, "{} is a reranker, and makes no embeddings; use rerank", model.name);
    let (prompt, mut lists) = (config.prompt(options.prompt_name.as_deref())?, TokenLists::default());
    if !budget.spend_on_text(inputs.len().saturating_mul(prompt.len())) {
        return Ok(lists);
    }
    let (prompt, has_ids) = (config.prepare(prompt), inputs.iter().any(|input| matches!(input, Text::Tokens(_))));
    ensure!(
        prompt.is_empty() || !has_ids,
        InvalidArgument,
        "token ids cannot take the prompt {prompt:?}; pass strings, or `prompt_name: \"\"` for no prompt"
    );

    let (encoder, limit) = (InputEncoder::new(tokenizer), options.limit(preprocessor));
    let skipped = if config.skips_prompt && !prompt.is_empty() { encoder.prompt_length(&prompt) } else { 0 };
    for (index, input) in (options.first_index..).zip(inputs) {
        let mut tokens = match input {
            Text::String(text) => encoder.encode(&prompt, &config.prepare(text)),
            Text::Tokens(_) => input.tokens(tokenizer, true)?,
        };
        if options.truncates {
            encoder.truncate(&mut tokens, limit.0, config.truncates_left);
        }
        check_length(&tokens, ("input", index), limit)?;
        lists.push(&tokens, skipped);
    }
    Ok(lists)
}

/// How many tokens [`encode_inputs`] makes of a text.
pub fn input_length(preprocessor: &Preprocessor, text: &str, prompt_name: Option<&str>) -> Result<usize> {
    let Preprocessor { tokenizer, sentence_transformers: config, .. } = preprocessor;
    let prompt = config.prepare(config.prompt(prompt_name)?);
    Ok(InputEncoder::new(tokenizer).encode(&prompt, &config.prepare(text)).len())
}

/// Puts the query together with each document, as a reranker reads them. Each list's number says how many of its last
/// tokens have the second token type.
pub fn encode_pairs(
    preprocessor: &Preprocessor,
    query: &str,
    documents: &[Text],
    options: &InputOptions,
    budget: &Budget,
) -> Result<TokenLists> {
    let Preprocessor { tokenizer, sentence_transformers: config, model, .. } = preprocessor;
    model.require_text()?;
    let has_many_labels = model.kind == ModelKind::Classifier;
    ensure!(
        !has_many_labels,
        Unsupported,
        "{} has no one score to rank by; use classify or classifyTokens",
        model.name
    );
    if model.kind != ModelKind::Reranker {
        bail!(Unsupported, "{} has no classifier, so it cannot rerank; that takes a cross-encoder", model.name)
    }
    let (prompt, mut lists) = (config.prompt(None)?, TokenLists::default());
    let added = prompt.len() + model.rerank_template.as_ref().map_or(0, String::len);
    if !budget.spend_on_text(documents.len().saturating_mul(added)) {
        return Ok(lists);
    }
    let query = config.prepare(&format!("{prompt}{query}"));
    for (index, document) in (options.first_index..).zip(documents) {
        let Text::String(document) = document else { bail!(InvalidArgument, "document {index} must be a string") };
        let (document, [for_query, for_document]) = (&config.prepare(document), TaskHead::PLACEHOLDERS);
        let (tokens, typed) = match &model.rerank_template {
            Some(template) => {
                (tokenizer.encode_with_placeholders(template, &[(for_query, &query), (for_document, document)]), 0)
            }
            None => tokenizer.encode_pair(&query, document),
        };
        check_length(&tokens, ("the query with document", index), options.limit(preprocessor))?;
        lists.push(&tokens, typed);
    }
    Ok(lists)
}

/// Takes single texts and pairs. The lists' numbers are those of [`encode_pairs`].
pub fn encode_classified(
    preprocessor: &Preprocessor,
    inputs: &[(String, Option<String>)],
    options: &InputOptions,
) -> Result<TokenLists> {
    let Preprocessor { tokenizer, sentence_transformers: config, model, .. } = preprocessor;
    model.require_text()?;
    let (encoder, mut lists) = (InputEncoder::new(tokenizer), TokenLists::default());
    for (index, (first, second)) in (options.first_index..).zip(inputs) {
        let (tokens, typed) = match second {
            Some(second) => tokenizer.encode_pair(&config.prepare(first), &config.prepare(second)),
            None => (encoder.encode("", &config.prepare(first)), 0),
        };
        check_length(&tokens, ("input", index), options.limit(preprocessor))?;
        lists.push(&tokens, typed);
    }
    Ok(lists)
}
