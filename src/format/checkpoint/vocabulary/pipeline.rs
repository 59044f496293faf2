//! Recognises the steps around a tokenizer's model as one of the schemes that GGUF has a name for.

use super::file::TokenizerFile;
use crate::error::{Result, bail, ensure};
use serde_json::Value as Json;

const GPT2_PATTERN: &str = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";
const LLAMA3_PATTERN: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN2_PATTERN: &str =
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const QWEN35_PATTERN: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const NUMBER_PATTERN: &str = r"\p{N}";

pub enum Scheme {
    ByteLevel { pre: &'static str },
    SentencePiece { adds_space: bool },
}

pub fn recognize(file: &TokenizerFile) -> Result<Scheme> {
    let model = &file.model;
    // Old files leave the type out.
    let untyped = if model.continuing_subword_prefix.is_some() && model.merges.is_none() { "WordPiece" } else { "BPE" };
    let kind = model.kind.as_deref().unwrap_or(untyped);
    ensure!(kind == "BPE", Unsupported, "the tokenizer model \"{kind}\" is not supported");
    for affix in [&model.continuing_subword_prefix, &model.end_of_word_suffix].into_iter().flatten() {
        ensure!(affix.is_empty(), Unsupported, "BPE that marks words with \"{affix}\" is not supported");
    }
    let normalizers = steps(&file.normalizer, "normalizers");
    let splitters = steps(&file.pre_tokenizer, "pretokenizers");
    if model.byte_fallback && !splitters.iter().any(|step| step["type"] == "ByteLevel") {
        sentencepiece(&normalizers, &splitters)
    } else {
        byte_level(&normalizers, &splitters, model.ignore_merges)
    }
}

fn byte_level(normalizers: &[&Json], splitters: &[&Json], ignore_merges: bool) -> Result<Scheme> {
    // llama.cpp skips NFC too.
    if let Some(step) = normalizers.iter().find(|step| step["type"] != "NFC") {
        return refuse("normalizer", step);
    }
    let Some((last, earlier)) = splitters.split_last() else {
        bail!(Unsupported, "BPE with neither a ByteLevel pre-tokenizer nor byte_fallback is not supported");
    };
    if last["type"] != "ByteLevel" || last["add_prefix_space"] == true {
        return refuse("pre-tokenizer", last);
    }
    let mut patterns = earlier.iter().map(|step| isolated_pattern(step)).collect::<Result<Vec<_>>>()?;
    if last["use_regex"] != false {
        patterns.push(GPT2_PATTERN);
    }
    let pre = match (&patterns[..], ignore_merges) {
        ([GPT2_PATTERN], false) => "gpt-2",
        ([NUMBER_PATTERN, GPT2_PATTERN], false) => "smollm",
        ([LLAMA3_PATTERN], true) => "llama-bpe",
        ([LLAMA3_PATTERN], false) => "smaug-bpe",
        ([QWEN2_PATTERN], false) => "qwen2",
        ([QWEN35_PATTERN], false) => "qwen35",
        _ => {
            let (patterns, option) =
                (patterns.join(" and then "), if ignore_merges { " with ignore_merges" } else { "" });
            bail!(Unsupported, "the pre-tokenizer that splits by \"{patterns}\"{option} is not supported")
        }
    };
    Ok(Scheme::ByteLevel { pre })
}

/// The regular expression whose matches the step makes into words.
fn isolated_pattern(step: &Json) -> Result<&str> {
    // These patterns match every character, so removing all but the matches isolates them too.
    let isolates = step["behavior"] == if step["invert"] == true { "Removed" } else { "Isolated" };
    match (step["type"].as_str(), step["pattern"]["Regex"].as_str()) {
        (Some("Digits"), _) if step["individual_digits"] == true => Ok(NUMBER_PATTERN),
        (Some("Split"), Some(pattern)) if isolates => Ok(pattern),
        _ => refuse("pre-tokenizer", step),
    }
}

fn sentencepiece(normalizers: &[&Json], splitters: &[&Json]) -> Result<Scheme> {
    let (mut adds_space, mut replaces_spaces) = (false, false);
    for step in normalizers {
        match step["type"].as_str() {
            Some("Prepend") if step["prepend"] == "▁" => adds_space = true,
            Some("Replace") if step["pattern"]["String"] == " " && step["content"] == "▁" => replaces_spaces = true,
            _ => return refuse("normalizer", step),
        }
    }
    for step in splitters {
        match step["type"].as_str() {
            Some("Metaspace") if step["replacement"] == "▁" && step["split"] == false => {
                adds_space |= step["prepend_scheme"] != "never";
                replaces_spaces = true;
            }
            // Gemma splits at spaces when none is left.
            Some("Split") if replaces_spaces && step["pattern"]["String"] == " " => {}
            _ => return refuse("pre-tokenizer", step),
        }
    }
    ensure!(replaces_spaces, Unsupported, "BPE with byte_fallback that does not write spaces as ▁ is not supported");
    Ok(Scheme::SentencePiece { adds_space })
}

/// The tokens that the post-processor puts before and after a text.
pub fn surrounding_tokens(post_processor: &Json) -> (Option<&str>, Option<&str>) {
    let template = steps(post_processor, "processors").into_iter().find_map(|step| step["single"].as_array());
    let [first, last] = [<[Json]>::first, <[Json]>::last].map(|end| end(template?)?["SpecialToken"]["id"].as_str());
    (first, last)
}

fn steps<'a>(step: &'a Json, list: &str) -> Vec<&'a Json> {
    match step[list].as_array() {
        Some(sequence) => sequence.iter().flat_map(|step| steps(step, list)).collect(),
        None if step.is_null() => Vec::new(),
        None => vec![step],
    }
}

fn refuse<T>(role: &str, step: &Json) -> Result<T> {
    // Some steps embed a large table.
    let settings: String = step.to_string().chars().take(200).collect();
    bail!(Unsupported, "the {role} {} is not supported with the settings {settings}", step["type"])
}
