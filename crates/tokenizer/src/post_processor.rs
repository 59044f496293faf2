//! The special tokens that go around a text and between a pair of texts: BOS and EOS, or CLS and SEP.

use crate::algorithm::Algorithm;
use crate::vocabulary::Vocabulary;
use weft_core::error::{Result, ensure};
use weft_formats::Metadata;
use weft_formats::keys::tokenizer as keys;

pub struct PostProcessor {
    pub bos: Option<u32>,
    pub eos: Option<u32>,
    pub separator: Option<u32>,
    /// The token that is added before a text.
    pub opening: Option<u32>,
    /// The token that is added after a text.
    pub closing: Option<u32>,
    /// The tokens that are added between the two texts of a pair.
    pub between_pair: Vec<u32>,
    /// Whether the second text of a pair has a token type of its own.
    pub has_types: bool,
}

impl PostProcessor {
    pub fn new(metadata: &Metadata, vocabulary: &Vocabulary, algorithm: &Algorithm) -> Result<Self> {
        let named = |role| vocabulary.named(metadata, role);
        // GGUF's key is misspelt "seperator".
        let (mut bos, mut eos, mut separator) = (named("bos")?, named("eos")?, named("seperator")?);
        let mut adds_bos = metadata.get("tokenizer.ggml.add_bos_token")?;
        let mut adds_eos = metadata.get("tokenizer.ggml.add_eos_token")?;
        let existing = |token| (token < vocabulary.size()).then_some(token);
        let mut wordpiece_end = None;
        match (metadata.require("tokenizer.ggml.model")?, algorithm) {
            _ if vocabulary.is_from_json => {}
            (_, Algorithm::ByteLevel(byte_level)) => adds_bos = adds_bos.or(Some(byte_level.adds_bos)),
            // Early files of Gemma 4 say that BOS is not added, and the model fails without it.
            ("gemma4", _) => adds_bos = Some(true),
            (_, Algorithm::SentencePiece(_)) => {
                (bos, eos, adds_bos) = (bos.or(existing(1)), eos.or(existing(2)), adds_bos.or(Some(true)));
            }
            (_, Algorithm::Unigram(_)) => {
                (bos, eos) = (bos.or_else(|| vocabulary.find("<s>")), eos.or_else(|| vocabulary.find("</s>")));
                (adds_bos, adds_eos) = (adds_bos.or(Some(true)), adds_eos.or(Some(true)));
            }
            (_, Algorithm::WordPiece(_)) => {
                bos = bos.or(named("cls")?).or_else(|| vocabulary.find("[CLS]"));
                separator = separator.or_else(|| vocabulary.find("[SEP]"));
                ensure!(bos.and(separator).is_some(), InvalidModel, "the WordPiece vocabulary lacks CLS or SEP");
                (adds_bos, wordpiece_end) = (Some(true), separator);
            }
        }
        let opening = bos.filter(|_| adds_bos == Some(true));
        let closing = wordpiece_end.or(eos.filter(|_| adds_eos == Some(true)));

        let between_pair = match metadata.get::<&[i32]>(keys::BETWEEN_PAIR)? {
            Some(tokens) => tokens.iter().take(2).filter_map(|token| existing(token.cast_unsigned())).collect(),
            // GGUF files do not agree on how to say this. RoBERTa and its kin, which end in </s>, have that twice.
            None => closing.into_iter().chain(closing.filter(|&token| vocabulary.spelling(token) == b"</s>")).collect(),
        };
        let has_types = metadata.get(keys::HAS_TYPES)?.unwrap_or(wordpiece_end.is_some());
        Ok(Self { bos, eos, separator, opening, closing, between_pair, has_types })
    }
}
