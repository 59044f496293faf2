//! WordPiece, GGUF's tokenizer model "bert".

use super::output::Output;
use crate::pre_tokenizer;
use crate::trie::Trie;
use crate::vocabulary::Vocabulary;
use weft_core::error::{Result, error};
use weft_formats::Metadata;
use weft_formats::keys::tokenizer as keys;

/// To the publishers' tokenizers a longer word is unknown. GGUF has no key for it.
const MAX_WORD_LENGTH: usize = 100;

/// In the trie, this byte comes before each token that continues a word. No UTF-8 text has it.
const CONTINUES: u8 = 0xFF;

pub struct WordPiece {
    pieces: Trie<u32>,
    /// The prefix, mostly `##`, that `tokenizer.json` gives to tokens that continue a word. `None` for GGUF, which puts
    /// ▁ before those that start one instead.
    continuation: Option<String>,
    max_word_length: usize,
    unknown: u32,
}

impl WordPiece {
    pub fn new(metadata: &Metadata, vocabulary: &Vocabulary) -> Result<Self> {
        let continuation: Option<&str> = metadata.get(keys::CONTINUATION)?;
        let mut pieces = Trie::new();
        for token in 0..vocabulary.size() {
            let spelling = String::from_utf8_lossy(vocabulary.spelling(token));
            let (starts_word, letters) = read_spelling(&spelling, continuation);
            pieces.insert(&Vec::from_iter(key(starts_word, letters)), token)?;
        }
        let unknown = vocabulary.named(metadata, "unknown")?.or_else(|| vocabulary.find("[UNK]"));
        Ok(Self {
            pieces,
            continuation: continuation.map(String::from),
            max_word_length: metadata.get(keys::MAX_WORD_LENGTH)?.unwrap_or(MAX_WORD_LENGTH),
            unknown: unknown.ok_or_else(|| error!(InvalidModel, "the WordPiece vocabulary has no unknown token"))?,
        })
    }

    pub fn encode(&self, text: &str, out: &mut Output) {
        for word in pre_tokenizer::words(text, pre_tokenizer::BERT) {
            out.start_word(word.len(), word.len());
            if word == " " {
                continue;
            }
            out.cached(word, |out| {
                let before = out.tokens.len();
                if self.encode_word(word, out).is_none() {
                    out.pop(out.tokens.len() - before);
                    out.push(self.unknown, 0..word.len());
                }
            });
        }
    }

    /// Appends the longest token that matches, again and again. Returns `None` where no token does.
    fn encode_word(&self, word: &str, out: &mut Output) -> Option<()> {
        if word.chars().count() > self.max_word_length {
            return None;
        }
        let mut start = 0;
        while start < word.len() {
            let (len, token) = self.pieces.prefixes(key(start == 0, &word[start..])).last()?;
            let end = start + len - usize::from(start > 0);
            out.push(token, start..end);
            start = end;
        }
        Some(())
    }

    /// Appends the bytes that a normal token stands for. A word starts with a space.
    pub fn decode(&self, spelling: &str, bytes: &mut Vec<u8>) {
        let (starts_word, letters) = read_spelling(spelling, self.continuation.as_deref());
        bytes.extend(starts_word.then_some(b' ').into_iter().chain(letters.bytes()));
    }
}

/// Whether a token starts a word, and its letters.
fn read_spelling<'s>(spelling: &'s str, continuation: Option<&str>) -> (bool, &'s str) {
    let unmarked = spelling.strip_prefix(continuation.unwrap_or("▁")).filter(|letters| !letters.is_empty());
    (unmarked.is_some() == continuation.is_none(), unmarked.unwrap_or(spelling))
}

/// The bytes under which the trie holds these letters.
fn key(starts_word: bool, letters: &str) -> impl Iterator<Item = u8> {
    (!starts_word && !letters.is_empty()).then_some(CONTINUES).into_iter().chain(letters.bytes())
}
