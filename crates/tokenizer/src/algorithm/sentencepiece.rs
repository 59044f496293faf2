//! BPE on characters, with ▁ for a space and byte tokens for the rest: GGUF's tokenizer models "llama" and "gemma4".

use super::bpe::{Merge, MergeList, Merger, NO_SYMBOL};
use super::output::Output;
use crate::pre_tokenizer;
use crate::pre_tokenizer::METASPACE;
use crate::vocabulary::Vocabulary;
use rustc_hash::FxHashSet;
use weft_core::error::Result;
use weft_formats::Metadata;
use weft_formats::keys::tokenizer as keys;

/// How the order of merges is decided.
enum Ranking {
    /// Neighbours merge if together they are a token. This holds each token's rank, from its score.
    Scores(Vec<u32>),
    /// Neighbours merge only if the pair is listed.
    List(MergeList),
}

pub struct SentencePiece {
    ranking: Ranking,
    /// Gemma 4 merges nothing with a run of newlines, and takes the run whole if it can.
    splits_lines: bool,
    /// The characters that come right before a ▁ within some token. After any other character no merge crosses a ▁, so
    /// the text can be cut there and merged a word at a time.
    joins_space: FxHashSet<char>,
    /// The token `<0xNN>` of each byte, for characters that are not in the vocabulary.
    byte_tokens: Vec<Option<u32>>,
    /// The token for a character that not even byte tokens can spell.
    unknown: Option<u32>,
    /// Whether a run of such characters is one unknown token.
    fuses_unknown: bool,
}

impl SentencePiece {
    /// For a GGUF file, which ranks tokens by SentencePiece's scores.
    pub fn by_scores(metadata: &Metadata, vocabulary: &Vocabulary) -> Result<Self> {
        let ranks = vocabulary.scores(metadata)?.into_iter().map(rank).collect();
        let unknown = vocabulary.named(metadata, "unknown")?.or_else(|| vocabulary.find("<unk>"));
        Ok(Self { unknown, ..Self::new(Ranking::Scores(ranks), vocabulary) })
    }

    /// For a `tokenizer.json`, which lists merges instead.
    pub fn by_merges(metadata: &Metadata, vocabulary: &Vocabulary) -> Result<Self> {
        Ok(Self {
            unknown: vocabulary.named(metadata, "unknown")?,
            fuses_unknown: metadata.get(keys::FUSES_UNKNOWN)?.unwrap_or(false),
            ..Self::new(Ranking::List(MergeList::new(metadata, vocabulary)?), vocabulary)
        })
    }

    pub fn gemma4(metadata: &Metadata, vocabulary: &Vocabulary) -> Result<Self> {
        Ok(Self { splits_lines: true, ..Self::new(Ranking::List(MergeList::new(metadata, vocabulary)?), vocabulary) })
    }

    fn new(ranking: Ranking, vocabulary: &Vocabulary) -> Self {
        let mut joins_space = FxHashSet::default();
        let mut note = |spelling: &str| {
            joins_space
                .extend(spelling.match_indices(METASPACE).filter_map(|(at, _)| spelling[..at].chars().next_back()));
        };
        (0..vocabulary.size()).for_each(|token| note(&String::from_utf8_lossy(vocabulary.spelling(token))));
        if let Ranking::List(list) = &ranking {
            list.extra_symbols().for_each(note);
        }
        let byte_tokens = vocabulary.byte_tokens();
        Self { ranking, splits_lines: false, joins_space, byte_tokens, unknown: None, fuses_unknown: false }
    }

    /// The normalizer has replaced the text's spaces by ▁ already.
    pub fn encode(&self, vocabulary: &Vocabulary, text: &str, merger: &mut Merger, out: &mut Output) {
        for line in pre_tokenizer::words(text, if self.splits_lines { pre_tokenizer::LINE } else { str::len }) {
            if self.splits_lines
                && line.starts_with('\n')
                && let Some(token) = vocabulary.find(line)
            {
                out.start_word(line.len(), line.len());
                out.push(token, 0..line.len());
                continue;
            }
            let first = out.tokens.len();
            for word in pre_tokenizer::words(line, |rest| self.word_length(&rest[..pre_tokenizer::part_length(rest)])) {
                out.start_word(word.len(), word.len());
                let mut encode = |out: &mut Output| self.encode_word(vocabulary, word, merger, first, out);
                // Here the word's tokens depend on the word before, so the cache must neither give nor keep them.
                if self.would_fuse(&out.tokens[first..]) { encode(out) } else { out.cached(word, encode) }
            }
        }
    }

    /// The tokens of the word's line start at the index `first`.
    fn encode_word(&self, vocabulary: &Vocabulary, word: &str, merger: &mut Merger, first: usize, out: &mut Output) {
        let initial = word.matches(|_| true).map(|letter| (self.symbol(vocabulary, letter), letter.len()));
        let rule = |left, right, span| match &self.ranking {
            Ranking::List(list) => list.get(left, right),
            Ranking::Scores(ranks) => {
                let result = vocabulary.find(&word.as_bytes()[span])?;
                Some(Merge { rank: ranks[result as usize], result })
            }
        };
        // Text that was kept from spelling a control token or a marker must not merge into it either.
        let is_text = |merge: &Merge| merge.result >= vocabulary.size() || !vocabulary.is_reserved(merge.result);
        for (symbol, span) in merger.run(initial, |left, right, span| rule(left, right, span).filter(is_text)) {
            if symbol < vocabulary.size() {
                out.push(symbol, span);
                continue;
            }
            let bytes = word[span.clone()].bytes().map(|byte| self.byte_tokens[usize::from(byte)]);
            match self.unknown.filter(|_| bytes.clone().any(|token| token.is_none())) {
                None => bytes
                    .zip(span)
                    .for_each(|(token, at)| token.into_iter().for_each(|token| out.push(token, at..at + 1))),
                Some(_) if self.would_fuse(&out.tokens[first..]) => out.extend_last(span.end),
                Some(unknown) => out.push(unknown, span),
            }
        }
    }

    /// Whether an unknown character after these tokens would add no token of its own.
    fn would_fuse(&self, tokens: &[u32]) -> bool {
        self.fuses_unknown && tokens.last().copied() == self.unknown
    }

    /// The length of the first word: up to the first ▁ that no merge can cross.
    fn word_length(&self, text: &str) -> usize {
        let is_joined = |at: usize| text[..at].chars().next_back().is_none_or(|c| self.joins_space.contains(&c));
        text.match_indices(METASPACE).map(|(at, _)| at).find(|&at| !is_joined(at)).unwrap_or(text.len())
    }

    fn symbol(&self, vocabulary: &Vocabulary, letter: &str) -> u32 {
        match &self.ranking {
            Ranking::Scores(_) => vocabulary.find(letter).unwrap_or(NO_SYMBOL),
            Ranking::List(list) => list.symbol(vocabulary, letter),
        }
    }
}

/// Appends the bytes that a normal token stands for.
pub fn decode(spelling: &str, bytes: &mut Vec<u8>) {
    bytes.extend(spelling.replace(METASPACE, " ").as_bytes());
}

/// An integer that falls as the score rises.
fn rank(score: f32) -> u32 {
    // Adding zero turns -0 into 0, so that they tie.
    let bits = (score + 0.0).to_bits();
    if bits >> 31 == 1 { bits } else { i32::MAX as u32 - bits }
}
