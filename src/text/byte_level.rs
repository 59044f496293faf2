//! Byte-level BPE, GGUF's tokenizer model "gpt2".

use super::merge::{Merge, Merger};
use super::split::{self, Scanner};
use super::vocabulary::Vocabulary;
use crate::error::{Result, bail};
use crate::format::Metadata;
use rustc_hash::{FxBuildHasher, FxHashMap};

pub struct ByteLevel {
    scanners: &'static [Scanner],
    /// A word that is a token skips merging, and BOS is the default.
    pub is_llama3: bool,
    /// Symbols are tokens, or ids past the vocabulary for the bytes and merge results that it lacks.
    byte_symbols: Vec<u32>,
    merges: FxHashMap<(u32, u32), Merge>,
}

impl ByteLevel {
    pub fn new(metadata: &Metadata, vocabulary: &Vocabulary) -> Result<Self> {
        let (scanners, is_llama3) = match metadata.get("tokenizer.ggml.pre")?.unwrap_or_default() {
            "gpt-2" | "phi-2" | "mpt" | "olmo" | "jais" | "exaone4" | "granite-docling" => (split::GPT2, false),
            "smollm" | "starcoder" | "refact" | "command-r" | "codeshell" | "exaone" => (split::STARCODER, false),
            "llama-bpe" | "llama3" | "llama-v3" | "falcon3" | "lfm2" => (split::LLAMA3, true),
            "smaug-bpe" | "dbrx" => (split::LLAMA3, false),
            "qwen2" | "deepseek-r1-qwen" | "stablelm2" => (split::QWEN2, false),
            "qwen35" => (split::QWEN35, false),
            "default" | "" => (split::GENERIC, false),
            name => bail!(Unsupported, "the pre-tokenizer \"{name}\" is not supported"),
        };

        let mut missing = FxHashMap::<String, u32>::default();
        let mut symbol = |spelling: &str| {
            let next = vocabulary.size() + missing.len() as u32;
            vocabulary.find(spelling).unwrap_or_else(|| *missing.entry(spelling.into()).or_insert(next))
        };
        let byte_symbols = LETTERS.iter().map(|letter| symbol(letter.encode_utf8(&mut [0; 4]))).collect();

        let lines: &[String] = metadata.require("tokenizer.ggml.merges")?;
        let mut merges = FxHashMap::with_capacity_and_hasher(lines.len(), FxBuildHasher);
        let mut joined = String::new();
        for (rank, line) in (0..).zip(lines) {
            let Some((left, right)) = line.split_once(' ') else { continue };
            joined.clear();
            joined.extend([left, right]);
            merges.entry((symbol(left), symbol(right))).or_insert(Merge { rank, result: symbol(&joined) });
        }
        Ok(Self { scanners, is_llama3, byte_symbols, merges })
    }

    pub fn encode(&self, vocabulary: &Vocabulary, text: &str, tokens: &mut Vec<u32>) {
        let mut merger = Merger::default();
        let mut spelling = String::new();
        let byte_symbol = |byte: u8| self.byte_symbols[usize::from(byte)];
        split::for_each_word(text, self.scanners, &mut |word| {
            if self.is_llama3 {
                spelling.clear();
                spelling.extend(word.bytes().map(|byte| LETTERS[usize::from(byte)]));
                if let Some(token) = vocabulary.find(&spelling) {
                    return tokens.push(token);
                }
            }
            let initial = word.bytes().map(|byte| (byte_symbol(byte), 1));
            for (symbol, span) in merger.run(initial, |left, right, _| self.merges.get(&(left, right)).copied()) {
                if symbol < vocabulary.size() {
                    tokens.push(symbol);
                } else {
                    // llama.cpp salvages the bytes that spell themselves and drops the rest.
                    let salvaged = word.as_bytes()[span].iter().copied().filter(u8::is_ascii_graphic);
                    tokens.extend(salvaged.map(byte_symbol).filter(|&symbol| symbol < vocabulary.size()));
                }
            }
        });
    }
}

/// Appends the bytes that a normal token stands for.
pub fn unspell(spelling: &str, bytes: &mut Vec<u8>) {
    for letter in spelling.chars() {
        match BYTES.get(letter as usize) {
            Some(&Some(byte)) => bytes.push(byte),
            _ => bytes.extend(letter.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
}

/// How each byte is spelt: as itself if it is visible in Latin-1, or else as the next letter from U+0100 on.
static LETTERS: [char; 256] = {
    let mut letters = ['\0'; 256];
    let (mut byte, mut spare) = (0, 0x100);
    while byte < 256 {
        if matches!(byte, 0x21..=0x7E | 0xA1..=0xAC | 0xAE..=0xFF) {
            letters[byte] = byte as u8 as char;
        } else {
            letters[byte] = char::from_u32(spare).unwrap();
            spare += 1;
        }
        byte += 1;
    }
    letters
};

/// The inverse of [`LETTERS`].
static BYTES: [Option<u8>; 0x144] = {
    let mut bytes = [None; 0x144];
    let mut byte = 0;
    while byte < 256 {
        bytes[LETTERS[byte] as usize] = Some(byte as u8);
        byte += 1;
    }
    bytes
};
