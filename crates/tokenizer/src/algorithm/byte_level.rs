//! Byte-level BPE, GGUF's tokenizer model "gpt2".

use super::bpe::{MergeList, Merger};
use super::output::Output;
use crate::pre_tokenizer;
use crate::pre_tokenizer::Scanner;
use crate::vocabulary::Vocabulary;
use weft_core::error::{Result, error};
use weft_formats::Metadata;
use weft_formats::keys::tokenizer::{IGNORES_MERGES, SPACES_BYTES};

/// Each pre-tokenizer: its scanners, and its names in `tokenizer.ggml.pre`.
const PRE_TOKENIZERS: &[(&[Scanner], &str)] = &[
    (
        pre_tokenizer::GPT2,
        "gpt-2 phi-2 mpt olmo jais exaone4 granite-docling trillion gigachat a.x-4.0 mellum roberta-bpe jina-es jina-de \
        jina-v1-en jina-v2-es jina-v2-de jina-v2-code modern-bert",
    ),
    (pre_tokenizer::STARCODER, "smollm starcoder refact command-r codeshell exaone minerva-7b mellum2"),
    (pre_tokenizer::LLAMA3, LLAMA3_NAMES),
    (pre_tokenizer::LLAMA3, "smaug-bpe dbrx glm4 chatglm-bpe"),
    (pre_tokenizer::QWEN2, "qwen2 deepseek-r1-qwen stablelm2 megrez hunyuan kormo f2llmv2 solar-open grok-2"),
    (pre_tokenizer::QWEN2, "bailingmoe bailingmoe2 llada-moe"),
    (pre_tokenizer::SEED_CODER, "seed-coder"),
    (pre_tokenizer::QWEN35, "qwen35"),
    (pre_tokenizer::GPT4O, "gpt-4o llama4 kanana2 talkie minimax-m2 granite-embed-multi-97m"),
    (pre_tokenizer::TINY_AYA, "tiny_aya cohere2moe"),
    (pre_tokenizer::TEKKEN, "tekken"),
    (pre_tokenizer::MINICPM5, "minicpm5"),
    (pre_tokenizer::DEEPSEEK_CODER, "deepseek-coder"),
    (pre_tokenizer::DEEPSEEK_LLM, "deepseek-llm"),
    (pre_tokenizer::DEEPSEEK_V3, "deepseek-v3 hunyuan-dense joyai-llm"),
    (pre_tokenizer::BLOOM, "bloom poro-chat gpt3-finnish"),
    (pre_tokenizer::VIKING, "viking"),
    (pre_tokenizer::FALCON, "falcon"),
    (pre_tokenizer::GENERIC, "default"),
];
const LLAMA3_NAMES: &str = "llama-bpe llama3 llama-v3 falcon3 falcon-h1 lfm2 pixtral midm-2.0 jina-v5-nano";

pub struct ByteLevel {
    scanners: &'static [Scanner],
    /// Whether BOS is added where the file does not say.
    pub adds_bos: bool,
    /// Whether a space is put before each run of text that starts with none.
    pub adds_space: bool,
    /// Whether a word that is a token skips merging.
    ignores_merges: bool,
    /// The symbol that each byte starts as, or `None` for a byte that is dropped before merging.
    byte_symbols: Vec<Option<u32>>,
    merges: MergeList,
}

/// The file's `tokenizer.ggml.pre`, or else the one that its family uses. Files from before April 2024 state none, and
/// llama.cpp then takes a generic one that is no publisher's.
pub fn pre_tokenizer_name<'m>(metadata: &'m Metadata, vocabulary: &Vocabulary) -> Result<&'m str> {
    let stated = metadata.get("tokenizer.ggml.pre")?.filter(|name: &&str| !name.is_empty());
    let of_family = match metadata.get("general.architecture")? {
        Some("gpt2") => Some("gpt-2"),
        Some("gptneox") => Some("olmo"),
        Some("qwen2" | "qwen3") => Some("qwen2"),
        Some("llama") => vocabulary.find("<|begin_of_text|>").map(|_| "llama-bpe"),
        _ => None,
    };
    stated.filter(|&name| name != "default").or(of_family).or(stated).ok_or_else(|| {
        error!(Unsupported, "the file has no tokenizer.ggml.pre to say how text is split; take a newer conversion")
    })
}

impl ByteLevel {
    pub fn new(name: &str, metadata: &Metadata, vocabulary: &Vocabulary) -> Result<Self> {
        let rule = PRE_TOKENIZERS.iter().copied().find(|(_, names)| names.split(' ').any(|known| known == name));
        let (scanners, names) =
            rule.ok_or_else(|| error!(Unsupported, "the pre-tokenizer \"{name}\" is not supported"))?;
        let adds_bos = matches!(names, LLAMA3_NAMES | "tekken");
        let ignores_merges =
            metadata.get(IGNORES_MERGES)?.unwrap_or(adds_bos || matches!(name, "minicpm5" | "granite-embed-multi-97m"));
        let adds_space = metadata.get(SPACES_BYTES)?.unwrap_or(false);
        let merges = MergeList::new(metadata, vocabulary)?;
        // A GGUF file may name an unknown token that its publisher's BPE never gives.
        let unknown = vocabulary.named(metadata, "unknown")?.filter(|_| vocabulary.is_from_json);
        let byte_symbol = |letter: &char| match merges.symbol(vocabulary, letter.encode_utf8(&mut [0; 4])) {
            symbol if symbol >= vocabulary.size() => unknown,
            symbol => Some(symbol),
        };
        Ok(Self {
            scanners,
            adds_bos,
            adds_space,
            ignores_merges,
            byte_symbols: LETTERS.iter().map(byte_symbol).collect(),
            merges,
        })
    }

    pub fn encode(&self, vocabulary: &Vocabulary, text: &str, merger: &mut Merger, out: &mut Output) {
        let spaced = (self.adds_space && !text.starts_with(' ')).then(|| format!(" {text}"));
        let mut added = usize::from(spaced.is_some());
        pre_tokenizer::for_each_word(spaced.as_deref().unwrap_or(text), self.scanners, &mut |word| {
            out.start_word(word.len() - std::mem::take(&mut added), word.len());
            out.cached(word, |out| self.encode_word(vocabulary, word, merger, out));
        });
    }

    fn encode_word(&self, vocabulary: &Vocabulary, word: &str, merger: &mut Merger, out: &mut Output) {
        if self.ignores_merges {
            // A letter takes at most two bytes.
            let mut spelling = String::with_capacity(2 * word.len());
            spelling.extend(word.bytes().map(|byte| LETTERS[usize::from(byte)]));
            if let Some(token) = vocabulary.find(spelling) {
                return out.push(token, 0..word.len());
            }
        }
        let byte_symbol = |byte: u8| self.byte_symbols[usize::from(byte)];
        // Each byte that is not dropped, with its offset.
        let mut kept = word.bytes().enumerate().filter_map(|(at, byte)| Some((at, byte_symbol(byte)?)));
        let initial = kept.clone().map(|(_, symbol)| (symbol, 1));
        for (symbol, span) in merger.run(initial, |left, right, _| self.merges.get(left, right)) {
            let own = kept.by_ref().take(span.len());
            if symbol < vocabulary.size() {
                out.push(symbol, own.map(|(at, _)| at..at + 1).reduce(|a, b| a.start..b.end).unwrap_or_default());
            } else {
                // Of a symbol that is no token, llama.cpp keeps the bytes that spell themselves and drops the rest.
                let salvaged = own.filter(|&(at, _)| word.as_bytes()[at].is_ascii_graphic());
                salvaged.for_each(|(at, token)| out.push(token, at..at + 1));
            }
        }
    }
}

/// Appends the bytes that a normal token stands for.
pub fn decode(spelling: &str, bytes: &mut Vec<u8>) {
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
