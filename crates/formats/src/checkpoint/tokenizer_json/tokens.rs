//! The list of tokens and their types.

use super::algorithm::AlgorithmKind;
use super::file::{AddedToken, TokenizerFile};
use crate::Metadata;
use crate::keys::{token_type as kind, tokenizer as keys};
use weft_core::error::{Result, ensure};

/// Returns the tokens' spellings, `size` in all, and writes their types and flags.
pub fn convert(
    file: TokenizerFile,
    algorithm: AlgorithmKind,
    size: usize,
    metadata: &mut Metadata,
) -> Result<Vec<String>> {
    ensure!(!file.model.vocab.tokens.is_empty(), InvalidModel, "tokenizer.json has no vocabulary");
    let (mut tokens, mut kinds) = (vec![String::new(); size], vec![kind::UNUSED; size]);
    let falls_back =
        file.model.byte_fallback && matches!(algorithm, AlgorithmKind::SentencePiece | AlgorithmKind::Unigram);
    for (spelling, id) in file.model.vocab.tokens {
        let id = id as usize;
        ensure!(id < size, InvalidModel, "tokenizer.json has a token {id}, but the model's vocab_size is {size}");
        ensure!(kinds[id] == kind::UNUSED, InvalidModel, "tokenizer.json gives the id {id} to two tokens");
        kinds[id] = if falls_back && is_byte_token(&spelling) { kind::BYTE } else { kind::NORMAL };
        tokens[id] = spelling;
    }

    // Text-only models share a tokenizer with their multimodal kin, but have no rows for its last additions.
    let added: Vec<_> = file.added_tokens.into_iter().filter(|token| (token.id as usize) < size).collect();
    let ids = |has: &dyn Fn(&AddedToken) -> bool| -> Vec<i32> {
        added.iter().filter(|token| has(token)).map(|token| token.id.cast_signed()).collect()
    };
    metadata.set(keys::STRIP_LEFT, ids(&|token| token.lstrip));
    metadata.set(keys::STRIP_RIGHT, ids(&|token| token.rstrip));
    metadata.set(keys::NORMALIZED, ids(&|token| token.normalized && !file.normalizer.is_null()));
    for AddedToken { id, content, special, single_word, .. } in added {
        ensure!(!single_word, Unsupported, "the added token \"{content}\" sets single_word, which is not supported");
        let kind = if special || looks_like_control(&content) { kind::CONTROL } else { kind::USER_DEFINED };
        (tokens[id as usize], kinds[id as usize]) = (content, kind);
    }

    for id in (0..size).filter(|&id| kinds[id] == kind::UNUSED) {
        tokens[id] = format!("[PAD{id}]");
    }
    let spelt = tokens.iter().rposition(|token| Some(token) == file.model.unk_token.as_ref());
    if let Some(id) = spelt.map(|id| id as u32).or(file.model.unk_id) {
        metadata.set("tokenizer.ggml.unknown_token_id", id);
    }
    if algorithm == AlgorithmKind::Unigram {
        let mut scores = file.model.vocab.scores;
        // A token that was only added is found before Unigram runs, or not at all.
        scores.resize(size, f32::MIN);
        metadata.set("tokenizer.ggml.scores", scores);
    }
    metadata.set("tokenizer.ggml.token_type", kinds);
    Ok(tokens)
}

/// Whether an added token is a control token though it is not marked `special`. Publishers forget that flag, and
/// llama.cpp's converter makes up for it in the same way.
fn looks_like_control(spelling: &str) -> bool {
    let enclosed = |(open, close)| spelling.starts_with(open) && spelling.ends_with(close);
    let enclosures = [("<|", "|>"), ("<｜", "｜>"), ("<unused", ">")];
    matches!(spelling, "<pad>" | "<mask>") || enclosures.into_iter().any(enclosed)
}

fn is_byte_token(spelling: &str) -> bool {
    let digits = spelling.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'));
    digits.is_some_and(|digits| digits.len() == 2 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()))
}
