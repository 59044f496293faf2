//! The special tokens that go around a text and between a pair of texts: BOS and EOS, or CLS and SEP.

use crate::algorithm::Algorithm;
use crate::vocabulary::Vocabulary;
use weft_core::error::{Result, ensure};
use weft_formats::Metadata;

pub struct PostProcessor {
    pub bos: Option<u32>,
    pub eos: Option<u32>,
    pub separator: Option<u32>,
    /// The token that is added before a text.
    pub opening: Option<u32>,
    /// The token that is added after a text.
    pub closing: Option<u32>,
    /// The tokens that are added between the two texts of a pair.
    pub between_pair: [Option<u32>; 2],
}

impl PostProcessor {
    pub fn new(metadata: &Metadata, vocabulary: &Vocabulary, algorithm: &Algorithm) -> Result<Self> {
        let named = |role| vocabulary.named(metadata, role);
        // GGUF's key is misspelt "seperator".
        let (mut bos, mut eos, mut separator) = (named("bos")?, named("eos")?, named("seperator")?);
        let mut adds_bos = metadata.get("tokenizer.ggml.add_bos_token")?;
        let adds_eos = metadata.get("tokenizer.ggml.add_eos_token")?.unwrap_or(false);
        let existing = |token| (token < vocabulary.size()).then_some(token);
        match (metadata.require("tokenizer.ggml.model")?, algorithm) {
            _ if vocabulary.is_from_json => {}
            (_, Algorithm::ByteLevel(byte_level)) => adds_bos = adds_bos.or(Some(byte_level.adds_bos)),
            // Early files of Gemma 4 say that BOS is not added, and the model fails without it.
            ("gemma4", _) => adds_bos = Some(true),
            (_, Algorithm::SentencePiece(_)) => {
                (bos, eos, adds_bos) = (bos.or(existing(1)), eos.or(existing(2)), adds_bos.or(Some(true)));
            }
            (_, Algorithm::WordPiece(_)) => {
                bos = bos.or(named("cls")?).or_else(|| vocabulary.find("[CLS]"));
                separator = separator.or_else(|| vocabulary.find("[SEP]"));
                ensure!(bos.and(separator).is_some(), InvalidModel, "the WordPiece vocabulary lacks CLS or SEP");
                return Ok(Self {
                    bos,
                    eos,
                    separator,
                    opening: bos,
                    closing: separator,
                    between_pair: [None, separator],
                });
            }
        }
        let (opening, closing) = (bos.filter(|_| adds_bos == Some(true)), eos.filter(|_| adds_eos));
        // RoBERTa closes the first text, and then separates it too.
        let adds_separator = metadata.get("tokenizer.ggml.add_sep_token")? == Some(true);
        let between_pair = match algorithm {
            Algorithm::WordPiece(_) => [None, separator],
            _ => [closing, separator.filter(|_| adds_separator)],
        };
        Ok(Self { bos, eos, separator, opening, closing, between_pair })
    }
}
