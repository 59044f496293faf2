//! BOS, EOS and the other named tokens: which they are, and which are added to a text.

use super::algorithm::{refuse, stages};
use super::overrides::{named_tokens, spelling};
use crate::Metadata;
use crate::keys::tokenizer::{BETWEEN_PAIR, HAS_TYPES, NAMED};
use serde_json::Value as Json;
use weft_core::error::Result;

/// A token is taken from the post-processor, or else from `tokenizer_config.json`, or else from `config.json`.
pub fn convert(
    post_processor: &Json,
    tokenizer_config: &Json,
    model_config: &Json,
    tokens: &[String],
    metadata: &mut Metadata,
) -> Result<()> {
    let find = |spelling: &str| tokens.iter().rposition(|token| token == spelling).map(|id| id as u32);
    let configured = |role: &str| {
        let token = &tokenizer_config[format!("{role}_token")];
        let numbered = model_config[format!("{role}_token_id")].as_u64().and_then(|id| u32::try_from(id).ok());
        spelling(token).and_then(find).or(numbered)
    };
    // What starts Whisper's sequences depends on the language and the task, and is no part of a text.
    let stage = if model_config["model_type"] == "whisper" { &Json::Null } else { adding_stage(post_processor)? };
    let [opening, closing] = added_spellings(stage)?.map(|token| token.and_then(find));
    let (between, has_types) = pair_form(stage);
    metadata.set(BETWEEN_PAIR, Vec::from_iter(between.into_iter().filter_map(find).map(u32::cast_signed)));
    metadata.set(HAS_TYPES, has_types);
    for (role, added) in [("bos", opening), ("eos", closing)] {
        if let Some(id) = added.or_else(|| configured(role)) {
            metadata.set(format!("tokenizer.ggml.{role}_token_id"), id);
            // Unless the config says that there is none, the tokenizer's class names this token too.
            if tokenizer_config.get(format!("{role}_token")).is_none() {
                metadata.set(format!("{NAMED}{role}"), id);
            }
        }
        let adds = tokenizer_config[format!("add_{role}_token")].as_bool().unwrap_or(added.is_some());
        metadata.set(format!("tokenizer.ggml.add_{role}_token"), adds);
    }
    for (name, id) in named_tokens(tokenizer_config).filter_map(|(name, token)| Some((name, find(token)?))) {
        metadata.set(format!("{NAMED}{name}"), id);
    }
    if let Some(id) = configured("sep").or(closing) {
        metadata.set("tokenizer.ggml.seperator_token_id", id);
    }
    Ok(())
}

/// The stage that adds tokens, or null.
fn adding_stage(post_processor: &Json) -> Result<&Json> {
    // ByteLevel only adjusts offsets.
    let mut adding = stages(post_processor, "processors");
    adding.retain(|stage| stage["type"] != "ByteLevel");
    match adding[..] {
        [] => Ok(&Json::Null),
        [stage] => Ok(stage),
        [_, second, ..] => refuse("second post-processor", second),
    }
}

/// What the stage puts between the two texts of a pair, and whether it gives the second a token type of its own.
fn pair_form(stage: &Json) -> (Vec<&str>, bool) {
    let separator = stage["sep"][0].as_str().unwrap_or_default();
    match stage["type"].as_str() {
        Some("BertProcessing") => (vec![separator], true),
        Some("RobertaProcessing") => (vec![separator; 2], false),
        _ => {
            let items = stage["pair"].as_array().into_iter().flatten();
            let after_first = items.clone().skip_while(|item| item["Sequence"].is_null()).skip(1);
            let between = after_first.map_while(|item| item["SpecialToken"]["id"].as_str()).collect();
            (between, items.into_iter().any(|item| item["Sequence"]["type_id"] == 1))
        }
    }
}

/// What the stage puts before a text, and after it.
fn added_spellings(stage: &Json) -> Result<[Option<&str>; 2]> {
    if stage.is_null() {
        return Ok([None, None]);
    }
    if stage["type"] == "BertProcessing" || stage["type"] == "RobertaProcessing" {
        return Ok([stage["cls"][0].as_str(), stage["sep"][0].as_str()]);
    }
    let template = stage["single"].as_array().into_iter().flatten();
    let template: Vec<_> = template.map(|item| item["SpecialToken"]["id"].as_str()).collect();
    match template[..] {
        [None] => Ok([None, None]),
        [opening @ Some(_), None] => Ok([opening, None]),
        [None, closing @ Some(_)] => Ok([None, closing]),
        [opening @ Some(_), None, closing @ Some(_)] => Ok([opening, closing]),
        _ => refuse("post-processor", stage),
    }
}
