//! Turns `tokenizer.json` and `tokenizer_config.json` into the keys that a GGUF file holds.

mod algorithm;
mod file;
mod older_files;
mod overrides;
mod post_processor;
mod rules;
mod tokens;

use super::files::Files;
use super::json::{parse, parse_settings};
use crate::Metadata;
use crate::keys::tokenizer as keys;
use algorithm::AlgorithmKind;
use file::{MAX_TOKENIZER_VALUES, MergeLine, TokenizerFile, Vocab};
use rustc_hash::FxHashSet;
use serde_json::Value as Json;
use weft_core::error::{Result, bail, ensure, error};

pub use rules::DEEPSEEK_CLASSES;

/// Writes the tokenizer's keys. `vocab_size` is the model's, which often exceeds the tokenizer's. Truncation and
/// padding are left out: they only record the last batch that the publisher made.
pub fn read_vocabulary(files: &Files, vocab_size: usize, metadata: &mut Metadata) -> Result<()> {
    let mut tokenizer_config =
        parse_settings("tokenizer_config.json", files.get("tokenizer_config.json").unwrap_or(b"{}"))?;
    let model_config = parse_settings("config.json", files.require("config.json")?)?;
    if let Some(map) = files.get("special_tokens_map.json") {
        overrides::name_tokens(parse_settings("special_tokens_map.json", map)?, &mut tokenizer_config);
    }
    let mut file: TokenizerFile = match files.get("tokenizer.json") {
        Some(bytes) => parse("tokenizer.json", bytes, MAX_TOKENIZER_VALUES)?,
        None => older_files::read(files, &mut tokenizer_config, &model_config)?,
    };
    overrides::apply(&tokenizer_config, &mut file)?;
    metadata.set(keys::FROM_JSON, true);
    let algorithm = algorithm::convert(&file, metadata)?;
    if matches!(algorithm, AlgorithmKind::ByteLevel | AlgorithmKind::SentencePiece) {
        let merges = file.model.merges.take().ok_or_else(|| error!(InvalidModel, "tokenizer.json has no merges"))?;
        metadata.set("tokenizer.ggml.merges", checked_merges(merges, &file.model.vocab)?);
    }
    let post_processor = file.post_processor.take();
    let tokens = tokens::convert(file, algorithm, vocab_size, metadata)?;
    post_processor::convert(&post_processor, &tokenizer_config, &model_config, &tokens, metadata)?;
    metadata.set("tokenizer.ggml.tokens", tokens);
    read_chat_templates(&tokenizer_config["chat_template"], metadata)
}

/// `tokenizers` refuses a merge whose halves or whose result are no tokens.
fn checked_merges(merges: Vec<MergeLine>, Vocab { tokens, .. }: &Vocab) -> Result<Vec<String>> {
    ensure!(!tokens.is_empty(), InvalidModel, "tokenizer.json has no vocabulary");
    let known: FxHashSet<&str> = tokens.iter().map(|(spelling, _)| spelling.as_str()).collect();
    let lines = Vec::from_iter(merges.into_iter().map(|merge| merge.0).filter(|line| !line.starts_with("#version")));
    let mut joined = String::new();
    for line in &lines {
        // A half may hold a space of its own.
        let is_known = line.match_indices(' ').take(64).any(|(space, _)| {
            let halves = [&line[..space], &line[space + 1..]];
            joined.clear();
            joined.extend(halves);
            halves.iter().all(|half| known.contains(half)) && known.contains(joined.as_str())
        });
        ensure!(is_known, InvalidModel, "the tokenizer's merge \"{line:.100}\" is of tokens that its vocabulary lacks");
    }
    Ok(lines)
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
