//! Unigram, GGUF's tokenizer model "t5": of all ways to cut a word into tokens, the one with the highest sum of scores.

use super::output::Output;
use crate::pre_tokenizer;
use crate::pre_tokenizer::METASPACE;
use crate::vocabulary::{TokenKind, Vocabulary};
use std::ops::Range;
use weft_core::error::{Result, ensure, error};
use weft_formats::Metadata;

/// An unknown character scores so much less than the rarest token.
const UNKNOWN_PENALTY: f64 = 10.0;
/// Each character costs a look-up for each length that a token may have. SentencePiece's have up to 16 characters.
const MAX_TOKEN_BYTES: usize = 256;

pub struct Unigram {
    scores: Vec<f32>,
    /// The most characters in a token.
    longest: usize,
    unknown: u32,
    unknown_score: f64,
    /// The token of each byte, if unknown characters are spelt with those.
    byte_tokens: Option<Vec<Option<u32>>>,
    /// Whether a word that starts with no space gets one.
    pub adds_space: bool,
    /// Whether all whitespace only separates words. Otherwise each space starts one.
    drops_whitespace: bool,
}

/// The best way to cut a word's first bytes, by its last token.
#[derive(Clone, Copy)]
struct Path {
    score: f64,
    token: u32,
    start: u32,
}

impl Unigram {
    pub fn new(metadata: &Metadata, vocabulary: &Vocabulary) -> Result<Self> {
        let scores = vocabulary.scores(metadata)?;
        let (mut longest, mut lowest) = (1, 0f32);
        for token in (0..vocabulary.size()).filter(|&token| vocabulary.kind(token) == TokenKind::Normal) {
            let (spelling, score) = (String::from_utf8_lossy(vocabulary.spelling(token)), scores[token as usize]);
            let len = spelling.len();
            ensure!(
                len <= MAX_TOKEN_BYTES,
                InvalidModel,
                "a token has {len} bytes; Unigram's limit is {MAX_TOKEN_BYTES}"
            );
            ensure!(score.is_finite(), InvalidModel, "token {token} has the score {score}");
            (longest, lowest) = (spelling.chars().count().max(longest), score.min(lowest));
        }
        let unknown = vocabulary.named(metadata, "unknown")?.or_else(|| vocabulary.find("<unk>"));
        let has_bytes = (0..vocabulary.size()).any(|token| vocabulary.kind(token) == TokenKind::Byte);
        Ok(Self {
            scores,
            longest,
            unknown: unknown.ok_or_else(|| error!(InvalidModel, "the Unigram vocabulary has no unknown token"))?,
            unknown_score: f64::from(lowest) - UNKNOWN_PENALTY,
            byte_tokens: has_bytes.then(|| vocabulary.byte_tokens()),
            adds_space: metadata.get("tokenizer.ggml.add_space_prefix")?.unwrap_or(true),
            drops_whitespace: metadata.get("tokenizer.ggml.remove_extra_whitespaces")?.unwrap_or(false),
        })
    }

    pub fn encode(&self, vocabulary: &Vocabulary, text: &str, out: &mut Output) {
        let (mut spelling, mut paths) = (String::new(), Vec::new());
        for run in pre_tokenizer::words(text, if self.drops_whitespace { pre_tokenizer::WHITESPACE } else { str::len })
        {
            if self.drops_whitespace && run.starts_with(char::is_whitespace) {
                out.start_word(run.len(), 0);
                continue;
            }
            for word in pre_tokenizer::words(run, pre_tokenizer::METASPACE_WORD) {
                let letters = word.strip_prefix([' ', METASPACE]);
                spelling.clear();
                spelling.extend((letters.is_some() || self.adds_space).then_some(METASPACE));
                spelling += letters.unwrap_or(word);
                out.start_word(word.len(), spelling.len());
                out.cached(word, |out| {
                    self.find_paths(vocabulary, &spelling, &mut paths);
                    self.write_tokens(&spelling, &paths, out);
                });
            }
        }
    }

    /// The Viterbi algorithm: `paths` gets the best path to the end of each character. The earliest wins a tie.
    fn find_paths(&self, vocabulary: &Vocabulary, word: &str, paths: &mut Vec<Path>) {
        paths.clear();
        paths.resize(word.len() + 1, Path { score: f64::NEG_INFINITY, token: 0, start: 0 });
        paths[0].score = 0.0;
        for (start, _) in word.char_indices() {
            for (at, letter) in word[start..].char_indices().take(self.longest) {
                let end = start + at + letter.len_utf8();
                // Text that was kept from spelling a control token must not be cut into one either.
                let found = vocabulary.find(&word[start..end]).filter(|&token| !vocabulary.is_control(token));
                let (token, score) = match found {
                    Some(token) => (token, self.scores[token as usize].into()),
                    None if at == 0 => (self.unknown, self.unknown_score),
                    None => continue,
                };
                let score = paths[start].score + score;
                if score > paths[end].score {
                    paths[end] = Path { score, token, start: start as u32 };
                }
            }
        }
    }

    fn write_tokens(&self, word: &str, paths: &[Path], out: &mut Output) {
        let (mut backwards, mut end) = (Vec::<(u32, Range<usize>)>::new(), word.len());
        while end > 0 {
            let (token, start) = (paths[end].token, paths[end].start as usize);
            match backwards.last_mut() {
                // A run of unknown characters is one token.
                Some((next, bytes)) if token == self.unknown && *next == token => bytes.start = start,
                _ => backwards.push((token, start..end)),
            }
            end = start;
        }
        for (token, bytes) in backwards.into_iter().rev() {
            let table = self.byte_tokens.as_ref().filter(|_| token == self.unknown);
            let spelt =
                table.and_then(|table| word[bytes.clone()].bytes().map(|byte| table[usize::from(byte)]).collect());
            match spelt {
                Some::<Vec<u32>>(tokens) => {
                    tokens.into_iter().zip(bytes).for_each(|(token, at)| out.push(token, at..at + 1))
                }
                None => out.push(token, bytes),
            }
        }
    }
}
