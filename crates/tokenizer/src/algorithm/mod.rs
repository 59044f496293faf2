//! The algorithms that encode the text between special tokens, and that turn a token's spelling back into its piece.

mod bpe;
mod byte_level;
mod output;
mod sentencepiece;
mod unigram;
mod word_cache;
mod wordpiece;

use crate::normalizer::{Normalizer, SpacePrefix};
use crate::string_table::StringTable;
use crate::vocabulary::{TokenKind, Vocabulary};
use byte_level::ByteLevel;
use sentencepiece::SentencePiece;
use unigram::Unigram;
use weft_core::error::{Result, bail};
use weft_formats::Metadata;
use wordpiece::WordPiece;

pub use bpe::Merger;
pub use output::Output;

pub enum Algorithm {
    ByteLevel(ByteLevel),
    SentencePiece(SentencePiece),
    Unigram(Unigram),
    WordPiece(Box<WordPiece>),
}

impl Algorithm {
    /// The algorithm that `tokenizer.ggml.model` names, and the normalizer that goes with it.
    pub fn new(metadata: &Metadata, vocabulary: &Vocabulary) -> Result<(Self, Normalizer)> {
        Ok(match metadata.require("tokenizer.ggml.model")? {
            "gpt2" => {
                let name = byte_level::pre_tokenizer_name(metadata, vocabulary)?;
                let algorithm = ByteLevel::new(name, metadata, vocabulary)?;
                (Self::ByteLevel(algorithm), Normalizer::for_byte_level(name, metadata)?)
            }
            "llama" => {
                let new = if vocabulary.is_from_json { SentencePiece::by_merges } else { SentencePiece::by_scores };
                (Self::SentencePiece(new(metadata, vocabulary)?), Normalizer::for_sentencepiece(metadata)?)
            }
            "gemma4" => (
                Self::SentencePiece(SentencePiece::gemma4(metadata, vocabulary)?),
                Normalizer::Metaspace(SpacePrefix::None),
            ),
            "t5" => (Self::Unigram(Unigram::new(metadata, vocabulary)?), Normalizer::for_unigram(metadata)?),
            "bert" => (
                Self::WordPiece(WordPiece::new(metadata, vocabulary)?.into()),
                Normalizer::for_wordpiece(metadata, vocabulary)?,
            ),
            model => bail!(Unsupported, "the tokenizer model \"{model}\" is not supported"),
        })
    }

    pub fn encode(&self, vocabulary: &Vocabulary, text: &str, merger: &mut Merger, out: &mut Output) {
        match self {
            Self::ByteLevel(algorithm) => algorithm.encode(vocabulary, text, merger, out),
            Self::SentencePiece(algorithm) => algorithm.encode(vocabulary, text, merger, out),
            Self::Unigram(algorithm) => algorithm.encode(vocabulary, text, out),
            Self::WordPiece(algorithm) => algorithm.encode(text, out),
        }
    }

    /// Whether it puts a space before a text.
    pub fn adds_space(&self) -> bool {
        matches!(
            self,
            Self::ByteLevel(ByteLevel { adds_space: true, .. }) | Self::Unigram(Unigram { adds_space: true, .. })
        )
    }

    /// The bytes that each token prints as.
    pub fn pieces(&self, vocabulary: &Vocabulary) -> StringTable {
        // Merging can yield an added token such as Gemma's ▁▁, which a GGUF file would spell with spaces.
        let decodes_added = vocabulary.is_from_json && matches!(self, Self::SentencePiece(_));
        let mut pieces = StringTable::default();
        for token in 0..vocabulary.size() {
            let spelling = String::from_utf8_lossy(vocabulary.spelling(token));
            pieces.push_with(|bytes| match (vocabulary.kind(token), parse_byte(&spelling)) {
                (TokenKind::Byte, Some(byte)) => bytes.push(byte),
                (TokenKind::Normal | TokenKind::Byte, _) => self.decode(&spelling, bytes),
                (TokenKind::UserDefined, _) if decodes_added => self.decode(&spelling, bytes),
                // To WordPiece, an added token is a word of its own.
                (TokenKind::UserDefined | TokenKind::Marker, _) if matches!(self, Self::WordPiece(_)) => {
                    bytes.extend(b" ".iter().chain(spelling.as_bytes()))
                }
                (TokenKind::Control | TokenKind::UserDefined | TokenKind::Marker, _) => {
                    bytes.extend(spelling.as_bytes())
                }
                (TokenKind::Unused, _) => {}
            });
        }
        pieces
    }

    fn decode(&self, spelling: &str, bytes: &mut Vec<u8>) {
        match self {
            Self::ByteLevel(_) => byte_level::decode(spelling, bytes),
            Self::SentencePiece(_) | Self::Unigram(_) => sentencepiece::decode(spelling, bytes),
            Self::WordPiece(algorithm) => algorithm.decode(spelling, bytes),
        }
    }
}

/// The byte that a spelling such as `<0x0A>` stands for.
fn parse_byte(spelling: &str) -> Option<u8> {
    u8::from_str_radix(spelling.strip_prefix("<0x")?.strip_suffix('>')?, 16).ok()
}
