//! Recognises a tokenizer's normalizers, pre-tokenizers and model as one of the algorithms that GGUF has a name for.

use super::file::{TokenizerFile, TokenizerModel};
use super::rules::{GPT2_PATTERN, NUMBER_PATTERN, rule_name};
use crate::Metadata;
use crate::keys::tokenizer as keys;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value as Json;
use weft_core::error::{Result, bail, ensure, error};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AlgorithmKind {
    ByteLevel,
    SentencePiece,
    Unigram,
    WordPiece,
}

pub fn convert(file: &TokenizerFile, metadata: &mut Metadata) -> Result<AlgorithmKind> {
    let model = &file.model;
    let normalizers = stages(&file.normalizer, "normalizers");
    let pre_tokenizers = stages(&file.pre_tokenizer, "pretokenizers");
    // Old files leave the type out.
    let untyped = match (&model.merges, &model.continuing_subword_prefix) {
        (None, Some(_)) => "WordPiece",
        (None, None) if !model.vocab.scores.is_empty() => "Unigram",
        _ => "BPE",
    };
    match model.kind.as_deref().unwrap_or(untyped) {
        "BPE" => {}
        "Unigram" => return unigram(&normalizers, &pre_tokenizers, metadata),
        "WordPiece" => return wordpiece(model, &normalizers, &pre_tokenizers, metadata),
        kind => bail!(Unsupported, "the tokenizer model \"{kind}\" is not supported"),
    }
    for affix in [&model.continuing_subword_prefix, &model.end_of_word_suffix].into_iter().flatten() {
        ensure!(affix.is_empty(), Unsupported, "BPE that marks words with \"{affix}\" is not supported");
    }
    ensure!(model.dropout.unwrap_or(0.0) == 0.0, Unsupported, "BPE with dropout is not supported");
    if model.byte_fallback && !pre_tokenizers.iter().any(|stage| stage["type"] == "ByteLevel") {
        sentencepiece(model, &normalizers, &pre_tokenizers, metadata)
    } else {
        byte_level(model, &normalizers, &pre_tokenizers, metadata)
    }
}

fn byte_level(
    model: &TokenizerModel,
    normalizers: &[&Json],
    pre_tokenizers: &[&Json],
    metadata: &mut Metadata,
) -> Result<AlgorithmKind> {
    if let Some(stage) = normalizers.iter().find(|stage| stage["type"] != "NFC") {
        return refuse("normalizer", stage);
    }
    let Some((last, earlier)) = pre_tokenizers.split_last() else {
        bail!(Unsupported, "BPE with neither a ByteLevel pre-tokenizer nor byte_fallback is not supported");
    };
    // After another stage, the space would go before each of its words.
    if last["type"] != "ByteLevel" || last["add_prefix_space"] == true && !earlier.is_empty() {
        return refuse("pre-tokenizer", last);
    }
    let mut patterns = earlier.iter().map(|stage| isolated_pattern(stage)).collect::<Result<Vec<_>>>()?;
    if last["use_regex"] != false {
        patterns.push(GPT2_PATTERN);
    }
    let pre = rule_name(&patterns)?;
    metadata.set(keys::SPACES_BYTES, last["add_prefix_space"] == true);
    metadata.set(keys::IGNORES_MERGES, model.ignore_merges);
    metadata.set("tokenizer.ggml.model", "gpt2");
    metadata.set("tokenizer.ggml.pre", pre);
    metadata.set(keys::NFC, !normalizers.is_empty());
    Ok(AlgorithmKind::ByteLevel)
}

/// The regular expression whose matches a pre-tokenizer makes into words.
fn isolated_pattern(stage: &Json) -> Result<&str> {
    // These patterns match every character, so removing all but the matches isolates them too.
    let isolates = stage["behavior"] == if stage["invert"] == true { "Removed" } else { "Isolated" };
    match (stage["type"].as_str(), stage["pattern"]["Regex"].as_str()) {
        (Some("Digits"), _) if stage["individual_digits"] == true => Ok(NUMBER_PATTERN),
        (Some("Split"), Some(pattern)) if isolates => Ok(pattern),
        _ => refuse("pre-tokenizer", stage),
    }
}

fn sentencepiece(
    model: &TokenizerModel,
    normalizers: &[&Json],
    pre_tokenizers: &[&Json],
    metadata: &mut Metadata,
) -> Result<AlgorithmKind> {
    ensure!(!model.ignore_merges, Unsupported, "BPE with both byte_fallback and ignore_merges is not supported");
    let (mut adds_space, mut replaces_spaces) = (false, false);
    for stage in normalizers {
        match stage["type"].as_str() {
            Some("Prepend") if stage["prepend"] == "▁" && !adds_space => adds_space = true,
            Some("Replace") if stage["pattern"]["String"] == " " && stage["content"] == "▁" => replaces_spaces = true,
            _ => return refuse("normalizer", stage),
        }
    }
    for stage in pre_tokenizers {
        match stage["type"].as_str() {
            Some("Metaspace") if stage["replacement"] == "▁" && stage["split"] == false => {
                let scheme = stage["prepend_scheme"].as_str().unwrap_or("always");
                // After Prepend there is a space already.
                if scheme != "never" && !adds_space {
                    metadata.set(keys::METASPACE, scheme);
                    adds_space = true;
                }
                replaces_spaces = true;
            }
            // Gemma splits at spaces after it has replaced them all, which changes nothing.
            Some("Split") if replaces_spaces && stage["pattern"]["String"] == " " && stage["invert"] != true => {}
            _ => return refuse("pre-tokenizer", stage),
        }
    }
    ensure!(replaces_spaces, Unsupported, "BPE with byte_fallback that does not write spaces as ▁ is not supported");
    metadata.set("tokenizer.ggml.model", "llama");
    metadata.set("tokenizer.ggml.add_space_prefix", adds_space);
    metadata.set(keys::FUSES_UNKNOWN, model.fuse_unk);
    Ok(AlgorithmKind::SentencePiece)
}

fn unigram(normalizers: &[&Json], pre_tokenizers: &[&Json], metadata: &mut Metadata) -> Result<AlgorithmKind> {
    let mut steps = Vec::new();
    for stage in normalizers {
        match stage["type"].as_str() {
            Some("Precompiled") => {
                let table = BASE64_STANDARD.decode(stage["precompiled_charsmap"].as_str().unwrap_or_default());
                let table = table.map_err(|_| error!(InvalidModel, "the precompiled_charsmap is not in Base64"))?;
                steps.extend((!table.is_empty()).then_some("charsmap"));
                metadata.set("tokenizer.ggml.precompiled_charsmap", Vec::from_iter(table.into_iter().map(i32::from)));
            }
            Some("Strip") => {
                steps.extend(["strip_left", "strip_right"].into_iter().filter(|&side| stage[side] == true))
            }
            Some("Replace") if stage["pattern"]["Regex"] == " {2,}" => match stage["content"].as_str() {
                Some(" ") => steps.push("one_space"),
                Some("▁") => steps.push("one_metaspace"),
                _ => return refuse("normalizer", stage),
            },
            _ => return refuse("normalizer", stage),
        }
    }
    let drops_whitespace = pre_tokenizers.first().is_some_and(|stage| stage["type"] == "WhitespaceSplit");
    let metaspace = only_stage("Unigram", "pre-tokenizer", &pre_tokenizers[drops_whitespace.into()..], "Metaspace")?;
    let scheme = metaspace["prepend_scheme"].as_str().unwrap_or("always");
    if metaspace["replacement"] != "▁" || metaspace["split"] == false || scheme == "first" {
        return refuse("pre-tokenizer", metaspace);
    }
    metadata.set("tokenizer.ggml.model", "t5");
    metadata.set("tokenizer.ggml.add_space_prefix", scheme == "always" && metaspace["add_prefix_space"] != false);
    metadata.set("tokenizer.ggml.remove_extra_whitespaces", drops_whitespace);
    metadata.set(keys::NORMALIZERS, steps.join(" "));
    Ok(AlgorithmKind::Unigram)
}

fn wordpiece(
    model: &TokenizerModel,
    normalizers: &[&Json],
    pre_tokenizers: &[&Json],
    metadata: &mut Metadata,
) -> Result<AlgorithmKind> {
    let normalizer = only_stage("WordPiece", "normalizer", normalizers, "BertNormalizer")?;
    only_stage("WordPiece", "pre-tokenizer", pre_tokenizers, "BertPreTokenizer")?;
    if normalizer["clean_text"] == false {
        return refuse("normalizer", normalizer);
    }
    metadata.set("tokenizer.ggml.model", "bert");
    for (key, setting) in [
        ("tokenizer.ggml.normalizer.lowercase", "lowercase"),
        ("tokenizer.ggml.normalizer.strip_accents", "strip_accents"),
        (keys::ISOLATES_CHINESE, "handle_chinese_chars"),
    ] {
        if let Some(flag) = normalizer[setting].as_bool() {
            metadata.set(key, flag);
        }
    }
    metadata.set(keys::CONTINUATION, model.continuing_subword_prefix.as_deref().unwrap_or("##"));
    metadata.set(keys::MAX_WORD_LENGTH, model.max_input_chars_per_word.unwrap_or(100));
    Ok(AlgorithmKind::WordPiece)
}

fn only_stage<'a>(model: &str, role: &str, stages: &[&'a Json], kind: &str) -> Result<&'a Json> {
    match stages {
        [] => bail!(Unsupported, "{model} without the {role} {kind} is not supported"),
        [stage] if stage["type"] == kind => Ok(stage),
        [.., last] => refuse(role, stages.iter().find(|stage| stage["type"] != kind).unwrap_or(last)),
    }
}

/// The stages of a normalizer, pre-tokenizer or post-processor. A `Sequence` has them under the key `list`.
pub fn stages<'a>(stage: &'a Json, list: &str) -> Vec<&'a Json> {
    match stage[list].as_array() {
        Some(sequence) => sequence.iter().flat_map(|stage| stages(stage, list)).collect(),
        None if stage.is_null() => Vec::new(),
        None => vec![stage],
    }
}

pub fn refuse<T>(role: &str, stage: &Json) -> Result<T> {
    // Some stages embed a large table.
    let settings: String = stage.to_string().chars().take(200).collect();
    bail!(Unsupported, "the {role} {} is not supported with the settings {settings}", stage["type"])
}
