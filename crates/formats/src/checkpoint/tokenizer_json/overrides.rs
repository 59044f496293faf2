//! The settings of `tokenizer_config.json` that `transformers` puts in the place of those in `tokenizer.json`.

use super::algorithm::stages;
use super::file::{AddedToken, TokenizerFile};
use serde_json::{Value as Json, json};
use weft_core::error::{Result, ensure, error};

/// Each key of the config, with its name in a `BertNormalizer`.
const BERT_SETTINGS: [(&str, &str); 3] = [
    ("do_lower_case", "lowercase"),
    ("strip_accents", "strip_accents"),
    ("tokenize_chinese_chars", "handle_chinese_chars"),
];

/// Gemma 4 names about twenty.
const MAX_NAMED_TOKENS: usize = 256;

pub fn apply(config: &Json, file: &mut TokenizerFile) -> Result<()> {
    ensure!(
        config["split_special_tokens"] != true,
        Unsupported,
        "split_special_tokens in tokenizer_config.json is not supported"
    );
    if file.normalizer["type"] == "BertNormalizer" {
        for (key, name) in BERT_SETTINGS.into_iter().filter(|(key, _)| config[key].is_boolean()) {
            file.normalizer[name] = config[key].clone();
        }
    }
    set_prefix_space(config, file)?;
    add_tokens(config, file)
}

/// Older checkpoints name BOS and EOS in `special_tokens_map.json`. It counts unless the config lists the added tokens.
pub fn name_tokens(map: Json, config: &mut Json) {
    if let (Json::Object(map), Json::Object(config)) = (map, config)
        && !config.contains_key("added_tokens_decoder")
    {
        config.extend(map);
    }
}

/// A token in the config is its spelling, or an object that has it.
pub fn spelling(token: &Json) -> Option<&str> {
    token.as_str().or(token["content"].as_str())
}

/// The name and spelling of each token that the config names: "pad" for its `pad_token`.
pub fn named_tokens(config: &Json) -> impl Iterator<Item = (&str, &str)> {
    let entries = [config, &config["extra_special_tokens"]].into_iter().filter_map(Json::as_object).flatten();
    entries.filter_map(|(key, token)| key.strip_suffix("_token").zip(spelling(token))).take(MAX_NAMED_TOKENS)
}

fn set_prefix_space(config: &Json, file: &mut TokenizerFile) -> Result<()> {
    let adds_space = config["add_prefix_space"].as_bool();
    let pre_tokenizers = stages(&file.pre_tokenizer, "pretokenizers");
    if pre_tokenizers.iter().any(|stage| stage["type"] == "ByteLevel") {
        // Llama's class has this key too, and some byte-level tokenizers name that class by mistake.
        if adds_space == Some(true) && !is_llama(config) {
            ensure!(
                pre_tokenizers.len() == 1,
                Unsupported,
                "add_prefix_space in tokenizer_config.json is not supported with a splitting rule"
            );
            file.pre_tokenizer = pre_tokenizers[0].clone();
            file.pre_tokenizer["add_prefix_space"] = true.into();
        }
        return Ok(());
    }
    let scheme = match (adds_space, config["legacy"].as_bool()) {
        _ if !is_llama(config) => return Ok(()),
        (Some(false), _) => "never",
        (_, Some(false)) => "first",
        _ => return Ok(()),
    };
    file.normalizer = Json::Null;
    file.pre_tokenizer = json!({ "type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": false });
    Ok(())
}

fn is_llama(config: &Json) -> bool {
    config["tokenizer_class"].as_str().is_some_and(|class| class.starts_with("LlamaTokenizer"))
}

/// Fine-tuners often add a token to the config alone. Where both files have an id, the config's entry counts.
fn add_tokens(config: &Json, file: &mut TokenizerFile) -> Result<()> {
    let Some(listed) = config["added_tokens_decoder"].as_object() else { return Ok(()) };
    file.added_tokens.retain(|token| !listed.contains_key(&token.id.to_string()));
    for (id, token) in listed {
        let flag = |name: &str| token[name] == true;
        let (id, content) = id.parse().ok().zip(token["content"].as_str()).ok_or_else(|| {
            error!(InvalidModel, "added_tokens_decoder in tokenizer_config.json has no id and content under \"{id}\"")
        })?;
        file.added_tokens.push(AddedToken {
            id,
            content: content.into(),
            special: flag("special"),
            normalized: flag("normalized"),
            lstrip: flag("lstrip"),
            rstrip: flag("rstrip"),
            single_word: flag("single_word"),
        });
    }
    Ok(())
}
