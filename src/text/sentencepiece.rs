//! SentencePiece BPE, GGUF's tokenizer model "llama".

use super::merge::{Merge, Merger};
use super::vocabulary::Vocabulary;
use crate::error::{Result, ensure};
use crate::format::Metadata;

const SPACE: &str = "▁";
const NO_TOKEN: u32 = u32::MAX;

pub struct SentencePiece {
    ranks: Vec<u32>,
    byte_tokens: Vec<Option<u32>>,
    adds_space: bool,
}

impl SentencePiece {
    pub fn new(metadata: &Metadata, vocabulary: &Vocabulary) -> Result<Self> {
        let count = vocabulary.size() as usize;
        let scores: Option<&[f32]> = metadata.get("tokenizer.ggml.scores")?;
        let ranks = scores.map_or_else(|| vec![0; count], |scores| scores.iter().copied().map(rank).collect());
        ensure!(ranks.len() >= count, InvalidModel, "the model has {count} tokens but {} token scores", ranks.len());
        let unknown = vocabulary.named(metadata, "unknown")?.or_else(|| vocabulary.find("<unk>"));
        let byte_token = |byte: u8| vocabulary.find(format!("<0x{byte:02X}>")).or(vocabulary.find([byte])).or(unknown);
        let adds_space = metadata.get("tokenizer.ggml.add_space_prefix")?.unwrap_or(true);
        Ok(Self { ranks, byte_tokens: (0..=255).map(byte_token).collect(), adds_space })
    }

    pub fn encode(&self, vocabulary: &Vocabulary, text: &str, tokens: &mut Vec<u32>) {
        let spelt = if self.adds_space { SPACE } else { "" }.to_owned() + &text.replace(' ', SPACE);
        let initial = spelt.matches(|_| true).map(|letter| (vocabulary.find(letter).unwrap_or(NO_TOKEN), letter.len()));
        let bytes = spelt.as_bytes();
        let rule = |_, _, span| {
            vocabulary.find(&bytes[span]).map(|result| Merge { rank: self.ranks[result as usize], result })
        };
        for (token, span) in Merger::default().run(initial, rule) {
            if token == NO_TOKEN {
                tokens.extend(bytes[span].iter().filter_map(|&byte| self.byte_tokens[usize::from(byte)]));
            } else {
                tokens.push(token);
            }
        }
    }
}

/// Appends the bytes that a normal token stands for.
pub fn unspell(spelling: &str, bytes: &mut Vec<u8>) {
    bytes.extend(spelling.replace(SPACE, " ").as_bytes());
}

/// An integer that falls as the score rises.
fn rank(score: f32) -> u32 {
    // Adding zero turns -0 into 0, so that they tie.
    let bits = (score + 0.0).to_bits();
    if bits >> 31 == 1 { bits } else { i32::MAX as u32 - bits }
}
