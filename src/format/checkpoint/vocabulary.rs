//! Turns `tokenizer.json` and `tokenizer_config.json` into the keys that a GGUF file holds.

mod file;
mod pipeline;

use crate::error::{Result, bail, ensure, error};
use crate::format::Metadata;
use file::{AddedToken, TokenizerFile};
use pipeline::Scheme;
use rustc_hash::FxHashMap;
use serde_json::Value as Json;

/// GGUF's token types.
mod kind {
    pub const NORMAL: i32 = 1;
    pub const UNKNOWN: i32 = 2;
    pub const CONTROL: i32 = 3;
    pub const USER_DEFINED: i32 = 4;
    pub const UNUSED: i32 = 5;
    pub const BYTE: i32 = 6;
}

/// `vocab_size` is the model's, which often exceeds the tokenizer's.
pub fn read_vocabulary(
    tokenizer_json: &[u8],
    tokenizer_config_json: Option<&[u8]>,
    vocab_size: usize,
    metadata: &mut Metadata,
) -> Result<()> {
    let file: TokenizerFile = serde_json::from_slice(tokenizer_json)
        .map_err(|why| error!(InvalidModel, "tokenizer.json is invalid: {why}"))?;
    let config: Json = serde_json::from_slice(tokenizer_config_json.unwrap_or(b"{}"))
        .map_err(|why| error!(InvalidModel, "tokenizer_config.json is invalid: {why}"))?;
    let scheme = pipeline::recognize(&file)?;
    let merges = file.model.merges.ok_or_else(|| error!(InvalidModel, "tokenizer.json has no merges"))?;
    let merges: Vec<String> = merges.into_iter().map(|merge| merge.0).collect();
    let (tokens, mut kinds) = token_table(file.model.vocab.0, file.added_tokens, vocab_size)?;
    let find = |spelling: &str| tokens.iter().rposition(|token| token == spelling);

    match scheme {
        Scheme::ByteLevel { pre } => {
            metadata.set("tokenizer.ggml.model", "gpt2");
            metadata.set("tokenizer.ggml.pre", pre);
            metadata.set("tokenizer.ggml.merges", merges);
        }
        Scheme::SentencePiece { adds_space } => {
            metadata.set("tokenizer.ggml.model", "llama");
            metadata.set("tokenizer.ggml.add_space_prefix", adds_space);
            metadata.set("tokenizer.ggml.scores", scores(&tokens, &merges));
            for (kind, _) in kinds.iter_mut().zip(&tokens).filter(|(_, token)| is_byte_token(token)) {
                *kind = kind::BYTE;
            }
            if let Some(unknown) = file.model.unk_token.as_deref().and_then(find) {
                kinds[unknown] = kind::UNKNOWN;
                metadata.set("tokenizer.ggml.unknown_token_id", unknown as u32);
            }
        }
    }

    let (prefix, suffix) = pipeline::surrounding_tokens(&file.post_processor);
    for (role, added) in [("bos", prefix), ("eos", suffix)] {
        let configured = &config[format!("{role}_token")];
        let spelling = added.or(configured.as_str()).or(configured["content"].as_str());
        if let Some(id) = spelling.and_then(find) {
            metadata.set(format!("tokenizer.ggml.{role}_token_id"), id as u32);
        }
        let adds = config[format!("add_{role}_token")].as_bool().unwrap_or(added.is_some());
        metadata.set(format!("tokenizer.ggml.add_{role}_token"), adds);
    }
    metadata.set("tokenizer.ggml.tokens", tokens);
    metadata.set("tokenizer.ggml.token_type", kinds);
    read_chat_templates(&config["chat_template"], metadata)
}

fn token_table(vocab: Vec<(String, u32)>, added: Vec<AddedToken>, size: usize) -> Result<(Vec<String>, Vec<i32>)> {
    ensure!(!vocab.is_empty(), InvalidModel, "tokenizer.json has no vocabulary");
    let (mut tokens, mut kinds) = (vec![String::new(); size], vec![kind::UNUSED; size]);
    for (spelling, id) in vocab {
        let id = id as usize;
        ensure!(id < size, InvalidModel, "tokenizer.json has a token {id}, but the model's vocab_size is {size}");
        ensure!(kinds[id] == kind::UNUSED, InvalidModel, "tokenizer.json gives the id {id} to two tokens");
        (tokens[id], kinds[id]) = (spelling, kind::NORMAL);
    }
    // Text-only models share a tokenizer with their multimodal kin, but have no rows for its last additions.
    for token in added.into_iter().filter(|token| (token.id as usize) < size) {
        let kind = if token.special || looks_like_control(&token.content) { kind::CONTROL } else { kind::USER_DEFINED };
        (tokens[token.id as usize], kinds[token.id as usize]) = (token.content, kind);
    }
    for id in (0..size).filter(|&id| kinds[id] == kind::UNUSED) {
        tokens[id] = format!("[PAD{id}]");
    }
    Ok((tokens, kinds))
}

/// Publishers forget to flag these, and llama.cpp's converter makes up for it.
fn looks_like_control(spelling: &str) -> bool {
    let enclosed = |(open, close)| spelling.starts_with(open) && spelling.ends_with(close);
    let enclosures = [("<|", "|>"), ("<｜", "｜>"), ("<unused", ">")];
    matches!(spelling, "<pad>" | "<mask>") || enclosures.into_iter().any(enclosed)
}

fn is_byte_token(spelling: &str) -> bool {
    let digits = spelling.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'));
    digits.is_some_and(|digits| digits.len() == 2 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

/// The merges were listed in the order of SentencePiece's scores, so their ranks give that order back.
fn scores(tokens: &[String], merges: &[String]) -> Vec<f32> {
    let ids: FxHashMap<&str, usize> = tokens.iter().map(String::as_str).zip(0..).collect();
    let mut scores = vec![-(merges.len() as f32); tokens.len()];
    for (rank, merge) in merges.iter().enumerate().rev() {
        if let Some(&id) = ids.get(merge.replacen(' ', "", 1).as_str()) {
            scores[id] = -(rank as f32);
        }
    }
    scores
}

fn read_chat_templates(templates: &Json, metadata: &mut Metadata) -> Result<()> {
    const KEY: &str = "tokenizer.chat_template";
    match templates {
        Json::Null => {}
        Json::String(template) => _ = metadata.set(KEY, template.as_str()),
        Json::Array(entries) => {
            for entry in entries {
                match (entry["name"].as_str(), entry["template"].as_str()) {
                    (Some("default"), Some(template)) => metadata.set(KEY, template),
                    (Some(name), Some(template)) => metadata.set(format!("{KEY}.{name}"), template),
                    _ => bail!(InvalidModel, "a chat template in tokenizer_config.json lacks its name or its text"),
                };
            }
        }
        _ => bail!(InvalidModel, "the chat_template in tokenizer_config.json is neither a string nor a list"),
    }
    Ok(())
}
