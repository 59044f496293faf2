//! SentencePiece's normalisation, a variant of NFKC, from the table that a model brings.

use std::ops::Range;
use unicode_segmentation::UnicodeSegmentation;
use weft_core::error::{Result, error};

/// The `tokenizers` library looks a grapheme up as a whole only if it is shorter than this.
const WHOLE_GRAPHEME_BYTES: usize = 6;
/// NFKC's longest replacement has 33 bytes.
const MAX_REPLACEMENT_BYTES: usize = 64;

pub struct Charsmap {
    /// A double-array trie, as the library Darts-clone lays it out. Its values are offsets into `replacements`.
    units: Vec<u32>,
    /// Each ends in a NUL.
    replacements: String,
}

impl Charsmap {
    /// The table is the trie's length in bytes, the trie, and the replacements.
    pub fn new(table: &[u8]) -> Result<Self> {
        let read = || {
            let (&len, rest) = table.split_first_chunk()?;
            let (trie, replacements) = rest.split_at_checked(u32::from_le_bytes(len) as usize)?;
            let replacements = String::from_utf8(replacements.into()).ok()?;
            let units = trie.as_chunks().0.iter().map(|&unit| u32::from_le_bytes(unit)).collect();
            let is_sound = replacements.split('\0').all(|text| text.len() <= MAX_REPLACEMENT_BYTES);
            is_sound.then_some(Self { units, replacements })
        };
        read().ok_or_else(|| error!(InvalidModel, "the tokenizer's precompiled_charsmap is damaged"))
    }

    /// Gives `emit` each part of the text, and what it becomes.
    pub fn rewrite(&self, text: &str, emit: &mut dyn FnMut(Range<usize>, &str)) {
        for (start, grapheme) in text.grapheme_indices(true) {
            if let Some(replacement) = (grapheme.len() < WHOLE_GRAPHEME_BYTES).then(|| self.look_up(grapheme)).flatten()
            {
                emit(start..start + grapheme.len(), replacement);
                continue;
            }
            for (at, letter) in grapheme.match_indices(|_| true) {
                emit(start + at..start + at + letter.len(), self.look_up(letter).unwrap_or(letter));
            }
        }
    }

    /// The replacement for the shortest key that the text starts with.
    fn look_up(&self, text: &str) -> Option<&str> {
        const IS_VALUE: u32 = 1 << 31;
        const HAS_VALUE: u32 = 1 << 8;
        let unit_at = |node: u32| self.units.get(node as usize).copied();
        // A node's children lie at its own index, XOR this offset, XOR their bytes. Bit 9 scales the offset by 256.
        let offset = |unit: u32| (unit >> 10) << (unit >> 6 & 8);
        let mut children = offset(unit_at(0)?);
        for byte in text.bytes().take_while(|&byte| byte != 0).map(u32::from) {
            let unit = unit_at(children ^ byte).filter(|unit| unit & (IS_VALUE | 0xff) == byte)?;
            children ^= byte ^ offset(unit);
            if unit & HAS_VALUE != 0 {
                return self.replacements.get((unit_at(children)? & !IS_VALUE) as usize..)?.split('\0').next();
            }
        }
        None
    }
}
