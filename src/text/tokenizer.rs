//! The tokenizer that a model's metadata describes.

use super::byte_level::{self, ByteLevel};
use super::sentencepiece::{self, SentencePiece};
use super::special::{Controls, SpecialTokens};
use super::strings::Strings;
use super::vocabulary::{Kind, Vocabulary};
use crate::error::{Result, bail, ensure};
use crate::format::Metadata;
use std::ops::Range;

#[derive(Clone, Copy, Debug, Default)]
pub struct EncodeOptions {
    /// Add BOS and EOS where the vocabulary asks for them.
    pub add_special: bool,
    /// Turn the spellings of control tokens into those tokens.
    pub parse_special: bool,
}

/// Encodes the text between special tokens.
enum Algorithm {
    ByteLevel(ByteLevel),
    SentencePiece(SentencePiece),
}

pub struct Tokenizer {
    vocabulary: Vocabulary,
    algorithm: Algorithm,
    specials: SpecialTokens,
    pieces: Strings,
    bos: Option<u32>,
    eos: Option<u32>,
    adds_bos: bool,
    adds_eos: bool,
    end_tokens: Vec<u32>,
}

impl Tokenizer {
    pub fn new(metadata: &Metadata) -> Result<Self> {
        let model: &str = metadata.require("tokenizer.ggml.model")?;
        let mut vocabulary = Vocabulary::new(metadata)?;
        let algorithm = match model {
            "gpt2" => Algorithm::ByteLevel(ByteLevel::new(metadata, &vocabulary)?),
            "llama" => Algorithm::SentencePiece(SentencePiece::new(metadata, &vocabulary)?),
            _ => bail!(Unsupported, "the tokenizer model \"{model}\" is not supported"),
        };
        let (default_bos, default_eos, bos_by_default) = match &algorithm {
            Algorithm::ByteLevel(byte_level) => (None, None, byte_level.is_llama3),
            Algorithm::SentencePiece(_) => (Some(1), Some(2), true),
        };
        let exists = |&token: &u32| token < vocabulary.size();
        let bos = vocabulary.named(metadata, "bos")?.or(default_bos.filter(exists));
        let eos = vocabulary.named(metadata, "eos")?.or(default_eos.filter(exists));
        let end_tokens = vocabulary.mark_end_tokens(metadata, eos)?;
        Ok(Self {
            specials: SpecialTokens::new(&vocabulary, metadata.get("general.name")?.unwrap_or_default()),
            pieces: pieces(&vocabulary, &algorithm),
            adds_bos: metadata.get("tokenizer.ggml.add_bos_token")?.unwrap_or(bos_by_default) && bos.is_some(),
            adds_eos: metadata.get("tokenizer.ggml.add_eos_token")?.unwrap_or(false),
            vocabulary,
            algorithm,
            bos,
            eos,
            end_tokens,
        })
    }

    pub fn vocab_size(&self) -> usize {
        self.vocabulary.size() as usize
    }

    pub fn bos(&self) -> Option<u32> {
        self.bos
    }

    pub fn eos(&self) -> Option<u32> {
        self.eos
    }

    pub fn adds_bos(&self) -> bool {
        self.adds_bos
    }

    /// The tokens that end a generation, ascending.
    pub fn end_tokens(&self) -> &[u32] {
        &self.end_tokens
    }

    pub fn encode(&self, text: &str, options: EncodeOptions) -> Vec<u32> {
        let mut tokens = Vec::from_iter(self.bos.filter(|_| options.add_special && self.adds_bos));
        self.append(text, if options.parse_special { Controls::EVERYWHERE } else { Controls::Nowhere }, &mut tokens);
        tokens.extend(self.eos.filter(|_| options.add_special && self.adds_eos));
        tokens
    }

    pub(super) fn append(&self, text: &str, controls: Controls, tokens: &mut Vec<u32>) {
        let mut done = 0;
        for (span, token) in self.specials.find(text, controls) {
            self.append_plain(&text[done..span.start], tokens);
            tokens.push(token);
            done = span.end;
        }
        self.append_plain(&text[done..], tokens);
    }

    fn append_plain(&self, text: &str, tokens: &mut Vec<u32>) {
        match &self.algorithm {
            _ if text.is_empty() => {}
            Algorithm::ByteLevel(algorithm) => algorithm.encode(&self.vocabulary, text, tokens),
            Algorithm::SentencePiece(algorithm) => algorithm.encode(&self.vocabulary, text, tokens),
        }
    }

    /// The control tokens that a text spells, from left to right.
    pub(super) fn find_controls(&self, text: &str, controls: Controls) -> Vec<(Range<usize>, u32)> {
        let mut found = self.specials.find(text, controls);
        found.retain(|&(_, token)| self.is_control(token));
        found
    }

    /// The bytes of a token, which must be in range. They need not be whole characters.
    pub fn piece(&self, token: u32, special: bool) -> &[u8] {
        if special || !self.is_control(token) { self.pieces.get(token) } else { &[] }
    }

    /// Whether the token prints nothing in plain text.
    pub fn is_control(&self, token: u32) -> bool {
        matches!(self.vocabulary.kind(token), Kind::Control | Kind::Unused)
    }

    /// Joins the pieces, and neither adds nor removes a space.
    pub fn decode(&self, tokens: &[u32], special: bool) -> Result<String> {
        let size = self.vocabulary.size();
        let mut bytes = Vec::new();
        for &token in tokens {
            ensure!(token < size, InvalidArgument, "token {token} is outside the vocabulary of {size} tokens");
            bytes.extend(self.piece(token, special));
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

fn pieces(vocabulary: &Vocabulary, algorithm: &Algorithm) -> Strings {
    let unspell = match algorithm {
        Algorithm::ByteLevel(_) => byte_level::unspell,
        Algorithm::SentencePiece(_) => sentencepiece::unspell,
    };
    let mut pieces = Strings::default();
    for token in 0..vocabulary.size() {
        let spelling = String::from_utf8_lossy(vocabulary.spelling(token));
        pieces.push_with(|bytes| match (vocabulary.kind(token), parse_byte(&spelling)) {
            (Kind::Byte, Some(byte)) => bytes.push(byte),
            (Kind::Normal | Kind::Byte, _) => unspell(&spelling, bytes),
            (Kind::Control | Kind::UserDefined, _) => bytes.extend(spelling.as_bytes()),
            (Kind::Unused, _) => {}
        });
    }
    pieces
}

fn parse_byte(spelling: &str) -> Option<u8> {
    u8::from_str_radix(spelling.strip_prefix("<0x")?.strip_suffix('>')?, 16).ok()
}
