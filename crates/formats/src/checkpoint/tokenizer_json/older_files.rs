//! Tokenizers from before `tokenizer.json`: BERT's `vocab.txt`, and GPT-2's `vocab.json` with `merges.txt`. Those files
//! are only lists. All else is the tokenizer's class in `transformers`.

use super::file::{AddedToken, MAX_TOKENIZER_VALUES, MergeLine, TokenizerFile, TokenizerModel, Vocab};
use super::overrides::{named_tokens, spelling};
use super::rules::QWEN2_PATTERN;
use crate::checkpoint::files::Files;
use crate::checkpoint::json::parse;
use serde_json::{Value as Json, json};
use weft_core::error::{Result, bail, ensure};

/// Also fills in the class's defaults where `config` names no token.
pub fn read(files: &Files, config: &mut Json, model_config: &Json) -> Result<TokenizerFile> {
    ensure!(config.is_object(), InvalidModel, "cannot read tokenizer_config.json: it is not an object");
    let class = config["tokenizer_class"].as_str().or(model_config["tokenizer_class"].as_str());
    let class = class.or(model_config["model_type"].as_str()).unwrap_or_default().to_owned();
    let mut file = match class.to_lowercase().trim_end_matches("fast").trim_end_matches("tokenizer") {
        "bert" | "distilbert" | "electra" => wordpiece(files, config)?,
        "mpnet" => like_roberta(files, config, wordpiece)?,
        "gpt2" | "whisper" => byte_level(files, config, None)?,
        "roberta" => like_roberta(files, config, |files, config| {
            set_defaults(config, &[("unk_token", "<unk>")]);
            byte_level(files, config, None)
        })?,
        "qwen2" | "qwen3" => byte_level(files, config, Some(QWEN2_PATTERN))?,
        _ => bail!(
            Unsupported,
            "the checkpoint has no tokenizer.json, which its tokenizer ({class:.100}) needs; load that in transformers \
             and save it again"
        ),
    };
    let listed = ["additional_special_tokens", "extra_special_tokens"].map(|key| config[key].as_array());
    let listed = listed.into_iter().flatten().flatten().filter_map(spelling);
    let special = Vec::from_iter(named_tokens(config).map(|(_, spelling)| spelling).chain(listed));
    let added = files.get("added_tokens.json").filter(|_| config["added_tokens_decoder"].is_null());
    let Vocab { tokens: added, .. } = parse("added_tokens.json", added.unwrap_or(b"{}"), MAX_TOKENIZER_VALUES)?;
    let named = file.model.vocab.tokens.iter().filter(|(content, _)| special.contains(&content.as_str()));
    file.added_tokens = Vec::from_iter(named.cloned().chain(added).map(|(content, id)| {
        let special = special.contains(&content.as_str());
        AddedToken { id, lstrip: content == "<mask>", content, special, normalized: !special, ..AddedToken::default() }
    }));
    Ok(file)
}

fn set_defaults(config: &mut Json, tokens: &[(&str, &str)]) {
    for (key, token) in tokens {
        if config.get(key).is_none() {
            config[key] = (*token).into();
        }
    }
}

fn lines(files: &Files, name: &str) -> Result<Vec<String>> {
    let text = String::from_utf8_lossy(files.require(name)?);
    ensure!(text.lines().count() <= MAX_TOKENIZER_VALUES, InvalidModel, "{name} has over {MAX_TOKENIZER_VALUES} lines");
    Ok(text.lines().map(String::from).collect())
}

/// Gives the tokenizer that `read` makes RoBERTa's special tokens.
fn like_roberta(
    files: &Files,
    config: &mut Json,
    read: fn(&Files, &mut Json) -> Result<TokenizerFile>,
) -> Result<TokenizerFile> {
    set_defaults(config, &[("bos_token", "<s>"), ("cls_token", "<s>"), ("eos_token", "</s>"), ("sep_token", "</s>")]);
    set_defaults(config, &[("pad_token", "<pad>"), ("mask_token", "<mask>")]);
    let file = read(files, config)?;
    let [opening, closing] = ["cls_token", "sep_token"].map(|key| spelling(&config[key]));
    Ok(TokenizerFile {
        post_processor: json!({ "type": "RobertaProcessing", "cls": [opening], "sep": [closing] }),
        ..file
    })
}

fn wordpiece(files: &Files, config: &mut Json) -> Result<TokenizerFile> {
    set_defaults(config, &[("unk_token", "[UNK]"), ("sep_token", "[SEP]"), ("pad_token", "[PAD]")]);
    set_defaults(config, &[("cls_token", "[CLS]"), ("mask_token", "[MASK]")]);
    let [unknown, opening, closing] = ["unk_token", "cls_token", "sep_token"].map(|key| spelling(&config[key]));
    Ok(TokenizerFile {
        model: TokenizerModel {
            kind: Some("WordPiece".into()),
            vocab: lines(files, "vocab.txt")?.into_iter().zip(0..).collect(),
            unk_token: unknown.map(String::from),
            ..TokenizerModel::default()
        },
        added_tokens: Vec::new(),
        normalizer: json!({ "type": "BertNormalizer", "lowercase": true, "handle_chinese_chars": true }),
        pre_tokenizer: json!({ "type": "BertPreTokenizer" }),
        post_processor: json!({ "type": "BertProcessing", "cls": [opening], "sep": [closing] }),
    })
}

/// Qwen's class has a `pattern` of its own, and normalises.
fn byte_level(files: &Files, config: &mut Json, pattern: Option<&str>) -> Result<TokenizerFile> {
    set_defaults(config, &[("unk_token", "<|endoftext|>"), ("eos_token", "<|endoftext|>")]);
    set_defaults(config, &[(if pattern.is_some() { "pad_token" } else { "bos_token" }, "<|endoftext|>")]);
    let split =
        pattern.map(|pattern| json!({ "type": "Split", "pattern": { "Regex": pattern }, "behavior": "Isolated" }));
    // No byte-level token has a space in it, so those around a merge mean nothing.
    let lines = lines(files, "merges.txt")?;
    let merges = lines.iter().map(|line| String::from(line.trim_ascii())).filter(|line| !line.is_empty());
    let has_merges = merges.clone().any(|line| !line.starts_with("#version"));
    ensure!(has_merges, InvalidModel, "merges.txt has no merges; each must be on a line that ends in a line feed");
    Ok(TokenizerFile {
        model: TokenizerModel {
            vocab: parse("vocab.json", files.require("vocab.json")?, MAX_TOKENIZER_VALUES)?,
            merges: Some(merges.map(MergeLine).collect()),
            ..TokenizerModel::default()
        },
        added_tokens: Vec::new(),
        normalizer: pattern.map_or(Json::Null, |_| json!({ "type": "NFC" })),
        pre_tokenizer: json!({ "pretokenizers": [split, { "type": "ByteLevel", "use_regex": pattern.is_none() }] }),
        post_processor: Json::Null,
    })
}
