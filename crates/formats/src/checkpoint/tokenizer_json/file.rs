//! The shape of `tokenizer.json`. Its two big lists go straight into their final strings, without a JSON tree.

use serde::Deserialize;
use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;
use std::fmt;

/// The most values in `tokenizer.json`. Gemma's has 1.9 million.
pub const MAX_TOKENIZER_VALUES: usize = 1 << 22;

#[derive(Deserialize)]
pub struct TokenizerFile {
    pub model: TokenizerModel,
    #[serde(default)]
    pub added_tokens: Vec<AddedToken>,
    #[serde(default)]
    pub normalizer: Json,
    #[serde(default)]
    pub pre_tokenizer: Json,
    #[serde(default)]
    pub post_processor: Json,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct TokenizerModel {
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub vocab: Vocab,
    pub merges: Option<Vec<MergeLine>>,
    pub unk_token: Option<String>,
    pub unk_id: Option<u32>,
    pub continuing_subword_prefix: Option<String>,
    pub end_of_word_suffix: Option<String>,
    pub max_input_chars_per_word: Option<u32>,
    pub dropout: Option<f32>,
    pub fuse_unk: bool,
    pub byte_fallback: bool,
    pub ignore_merges: bool,
}

#[derive(Default, Deserialize)]
pub struct AddedToken {
    pub id: u32,
    pub content: String,
    #[serde(default)]
    pub special: bool,
    #[serde(default)]
    pub normalized: bool,
    #[serde(default)]
    pub lstrip: bool,
    #[serde(default)]
    pub rstrip: bool,
    #[serde(default)]
    pub single_word: bool,
}

#[derive(Default)]
pub struct Vocab {
    /// Spellings and their ids.
    pub tokens: Vec<(String, u32)>,
    /// Unigram's, by id.
    pub scores: Vec<f32>,
}

impl FromIterator<(String, u32)> for Vocab {
    fn from_iter<I: IntoIterator<Item = (String, u32)>>(tokens: I) -> Self {
        Self { tokens: tokens.into_iter().collect(), scores: Vec::new() }
    }
}

impl<'de> Deserialize<'de> for Vocab {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(VocabVisitor)
    }
}

struct VocabVisitor;

impl<'de> Visitor<'de> for VocabVisitor {
    type Value = Vocab;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map from tokens to ids, or a list of tokens with their scores")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Vocab, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vocab, A::Error> {
        let mut vocab = Vocab::default();
        while let Some((spelling, score)) = list.next_element()? {
            vocab.tokens.push((spelling, vocab.scores.len() as u32));
            vocab.scores.push(score);
        }
        Ok(vocab)
    }
}

/// A merge as GGUF stores it: both halves with a space between them.
pub struct MergeLine(pub String);

impl<'de> Deserialize<'de> for MergeLine {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(MergeVisitor)
    }
}

struct MergeVisitor;

impl<'de> Visitor<'de> for MergeVisitor {
    type Value = MergeLine;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a merge as a string or a pair of strings")
    }

    fn visit_str<E: Error>(self, merge: &str) -> Result<MergeLine, E> {
        Ok(MergeLine(merge.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut pair: A) -> Result<MergeLine, A::Error> {
        let mut half = |index| pair.next_element::<String>()?.ok_or_else(|| Error::invalid_length(index, &self));
        Ok(MergeLine([half(0)?, half(1)?].join(" ")))
    }
}
