//! Traces a normalised text back to the text that it was made from.

use std::ops::Range;

/// A text, and for each of its bytes the bytes of the original that it came from.
#[derive(Default)]
pub struct Aligned {
    pub text: String,
    sources: Vec<Range<u32>>,
}

impl Aligned {
    pub fn new(original: &str) -> Self {
        let bytes_of = |(at, letter): (usize, char)| {
            std::iter::repeat_n(at as u32..(at + letter.len_utf8()) as u32, letter.len_utf8())
        };
        Self { text: original.into(), sources: original.char_indices().flat_map(bytes_of).collect() }
    }

    /// Appends what some bytes of an earlier stage's text have become.
    pub fn push(&mut self, earlier: &Self, bytes: Range<usize>, replacement: &str) {
        self.text += replacement;
        if replacement == &earlier.text[bytes.clone()] {
            return self.sources.extend_from_slice(&earlier.sources[bytes]);
        }
        let Range { start, end } = earlier.source(bytes);
        self.sources.resize(self.text.len(), start as u32..end as u32);
    }

    /// The whole characters of the original that these bytes came from.
    pub fn source(&self, bytes: Range<usize>) -> Range<usize> {
        let end_of_all = self.sources.last().map_or(0, |last| last.end);
        let start = self.sources.get(bytes.start).map_or(end_of_all, |first| first.start);
        start as usize..self.sources[bytes].last().map_or(start, |last| last.end) as usize
    }
}
