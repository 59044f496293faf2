//! The tokens that a model's files name, under the names that `transformers` has for them.

use crate::post_processor::PostProcessor;
use crate::vocabulary::Vocabulary;
use std::collections::BTreeMap;
use weft_formats::keys::tokenizer::NAMED;
use weft_formats::{Metadata, Value};

pub fn named_tokens(metadata: &Metadata, vocabulary: &Vocabulary, ends: &PostProcessor) -> BTreeMap<String, u32> {
    let mut named = BTreeMap::new();
    named.extend(vocabulary.infill_tokens().map(|(role, token)| (name(role), token)));
    for (key, value) in metadata.iter() {
        let in_gguf = key.strip_prefix("tokenizer.ggml.").and_then(|rest| rest.strip_suffix("_token_id"));
        let role = if vocabulary.is_from_json { key.strip_prefix(NAMED) } else { in_gguf };
        if let (Some(role), Value::Int(token)) = (role, value)
            && (0..vocabulary.size().into()).contains(token)
        {
            named.insert(name(role), *token as u32);
        }
    }
    if !vocabulary.is_from_json {
        // A GGUF file may leave these to their defaults.
        let implied = [("bos", ends.bos), ("eos", ends.eos), ("sep", ends.separator)];
        named.extend(implied.into_iter().filter_map(|(name, token)| Some((name.into(), token?))));
    }
    named
}

fn name(role: &str) -> String {
    String::from(match role {
        "unknown" => "unk",
        "seperator" => "sep",
        "padding" => "pad",
        "fim_pre" | "prefix" => "fim_prefix",
        "fim_suf" | "suffix" => "fim_suffix",
        "fim_mid" | "middle" => "fim_middle",
        "fim_rep" => "fim_repo",
        "fim_sep" => "fim_separator",
        _ => role,
    })
}
