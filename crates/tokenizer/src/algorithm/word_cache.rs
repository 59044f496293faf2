//! Encodes each word of a text only once. In prose, nine words in ten have come before.

use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use std::ops::Range;

/// Longer words are rare, and this makes an entry 32 bytes.
const MAX_WORD_BYTES: usize = 24;
const MAX_ENTRIES: usize = 1 << 15;
/// A short text gets a small cache, since clearing a large one would cost more than it saves.
const TEXT_BYTES_PER_ENTRY: usize = 8;

#[derive(Clone, Copy, Default)]
struct CachedWord {
    word: [u8; MAX_WORD_BYTES],
    word_len: u8,
    token_count: u8,
    /// Where the word's tokens start in the output.
    first_token: u32,
}

/// Serves one text and one list of output tokens, which it points into. It is direct-mapped: a word replaces any other
/// with the same hash, so no text can make it slow or large.
pub struct WordCache {
    entries: Vec<CachedWord>,
}

impl WordCache {
    pub fn new(text_bytes: usize) -> Self {
        let len = (text_bytes / TEXT_BYTES_PER_ENTRY).next_power_of_two().min(MAX_ENTRIES);
        Self { entries: vec![CachedWord::default(); len] }
    }

    /// Appends a copy of the tokens that a word had before. If it is not known, returns its place for [`Self::keep`].
    #[inline]
    pub fn repeat(&self, word: &str, tokens: &mut Vec<u32>) -> Option<usize> {
        let index = FxBuildHasher.hash_one(word) as usize & (self.entries.len() - 1);
        let entry = &self.entries[index];
        if entry.word[..entry.word_len.into()] != *word.as_bytes() {
            return Some(index);
        }
        let first = entry.first_token as usize;
        // Most words are one token, for which a loop is quicker than a call of `memcpy`.
        (first..first + usize::from(entry.token_count)).for_each(|at| tokens.push(tokens[at]));
        None
    }

    /// Notes where a word's tokens lie in the output.
    pub fn keep(&mut self, index: usize, word: &str, tokens: Range<usize>) {
        let entry = &mut self.entries[index];
        let Some(start) = entry.word.get_mut(..word.len()) else { return };
        start.copy_from_slice(word.as_bytes());
        // A word has hardly more tokens than bytes.
        (entry.word_len, entry.token_count) = (word.len() as u8, tokens.len() as u8);
        entry.first_token = tokens.start as u32;
    }
}
