//! Collects the tokens of a text and, if they are wanted, the bytes that each stands for.

use super::word_cache::WordCache;
use std::ops::Range;

pub struct Output<'a> {
    pub tokens: &'a mut Vec<u32>,
    /// One for each token that has been added since they were last taken. They index the text that the algorithm got.
    pub spans: Option<Vec<Range<usize>>>,
    cache: WordCache,
    /// The bytes of the text that the current word takes, and the length of the word as it is encoded.
    word: Range<usize>,
    encoded_len: usize,
}

impl<'a> Output<'a> {
    pub fn new(tokens: &'a mut Vec<u32>, text_bytes: usize) -> Self {
        Self { tokens, spans: None, cache: WordCache::new(text_bytes), word: 0..0, encoded_len: 0 }
    }

    pub fn with_spans(tokens: &'a mut Vec<u32>) -> Self {
        Self { spans: Some(Vec::new()), ..Self::new(tokens, 0) }
    }

    pub fn start_text(&mut self) {
        self.word = 0..0;
    }

    /// Moves on to a word that takes the text's next `len` bytes. It is encoded as `encoded_len` bytes, which are more
    /// where a space is put before it.
    pub fn start_word(&mut self, len: usize, encoded_len: usize) {
        (self.word, self.encoded_len) = (self.word.end..self.word.end + len, encoded_len);
    }

    /// Adds the current word's tokens: those that it had before, or else what `encode` adds.
    #[inline]
    pub fn cached(&mut self, word: &str, encode: impl FnOnce(&mut Self)) {
        if self.spans.is_some() {
            return encode(self);
        }
        if let Some(vacancy) = self.cache.repeat(word, self.tokens) {
            let first = self.tokens.len();
            encode(self);
            self.cache.keep(vacancy, word, first..self.tokens.len());
        }
    }

    /// Adds a token that stands for these bytes of the encoded word.
    #[inline]
    pub fn push(&mut self, token: u32, bytes: Range<usize>) {
        self.tokens.push(token);
        let span = self.spans.is_some().then(|| self.in_text(bytes.start)..self.in_text(bytes.end));
        self.spans.iter_mut().for_each(|spans| spans.extend(span.clone()));
    }

    /// Lets the last token stand for the encoded word's bytes up to `end` too.
    pub fn extend_last(&mut self, end: usize) {
        let end = self.in_text(end);
        self.spans.iter_mut().filter_map(|spans| spans.last_mut()).for_each(|span| span.end = end);
    }

    /// Takes back the last `count` tokens.
    pub fn pop(&mut self, count: usize) {
        self.tokens.truncate(self.tokens.len() - count);
        self.spans.iter_mut().for_each(|spans| spans.truncate(spans.len() - count));
    }

    /// The two forms of a word differ only at their starts, so this counts from their ends.
    fn in_text(&self, offset: usize) -> usize {
        (self.word.end + offset).saturating_sub(self.encoded_len).max(self.word.start)
    }
}
