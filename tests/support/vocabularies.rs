//! Small vocabularies, and ways to try a grammar on them.

use std::ops::Deref;
use weft_chat::{Budget, ChatRequest, ChatTemplates, ReplyFormat, ReplyOptions, prepare_chat};
use weft_core::error::Result;
use weft_core::pause::finish;
use weft_formats::Metadata;
use weft_grammar::{Grammar, GrammarCompiler, Language, Matcher};
use weft_tokenizer::{EncodeOptions, Tokenizer};

/// Bytes in the alphabet of byte-level vocabularies.
pub fn spell(bytes: &[u8]) -> String {
    let letter = |byte: u32| match byte {
        0..=32 => 0x100 + byte,
        127..=160 => 0x121 + byte - 127,
        173 => 0x143,
        _ => byte,
    };
    bytes.iter().map(|&byte| char::from_u32(letter(byte.into())).unwrap()).collect()
}

pub fn byte_level(pre: &str, tokens: Vec<String>, merges: Vec<String>) -> Metadata {
    let mut metadata = Metadata::default();
    metadata.set("tokenizer.ggml.model", "gpt2");
    metadata.set("tokenizer.ggml.pre", pre);
    metadata.set("tokenizer.ggml.tokens", tokens);
    metadata.set("tokenizer.ggml.merges", merges);
    metadata
}

pub fn load(metadata: &Metadata) -> Tokenizer {
    Tokenizer::new(metadata).unwrap()
}

/// A tokenizer together with its compiler of grammars.
pub struct Vocabulary {
    pub compiler: GrammarCompiler,
}

impl Vocabulary {
    pub fn new(metadata: &Metadata) -> Self {
        Self { compiler: GrammarCompiler::new(load(metadata).into()) }
    }

    pub fn compile(&self, language: Language<'_>) -> Result<Grammar> {
        finish(self.compiler.compile(language))
    }

    /// A chat's prompt, and the format of its reply.
    pub fn prepare(
        &self,
        templates: &ChatTemplates,
        chat: &ChatRequest,
        options: &ReplyOptions,
    ) -> Result<(Vec<u32>, ReplyFormat)> {
        let (tokens, spec) = prepare_chat(self, templates, chat, options, &Budget::default())?;
        Ok((tokens, finish(ReplyFormat::new(&self.compiler, spec))?))
    }
}

impl Deref for Vocabulary {
    type Target = Tokenizer;

    fn deref(&self) -> &Tokenizer {
        self.compiler.tokenizer()
    }
}

/// Tokens that cross the boundaries between a grammar's parts.
const PIECES: &str = "\": |\",|\"}|{\"|\"]|},|, |true|null|ab|abc|é|日本|12|\n\n|>\n|\n</|</|tool|_call|>{|(a|)]";

/// Every byte, the pieces, an end token, an unrelated control token, and `markers` as control tokens.
pub fn vocabulary(markers: &[&str]) -> Vocabulary {
    let mut tokens = Vec::from_iter((0..=255).map(|byte| spell(&[byte])));
    tokens.extend(PIECES.split('|').map(|piece| spell(piece.as_bytes())));
    let plain = tokens.len();
    tokens.extend(["<|stop|>", "<|other|>"].iter().chain(markers).map(|&control| control.into()));
    let types = Vec::from_iter((0..tokens.len()).map(|token| if token < plain { 1 } else { 3 }));
    let mut metadata = byte_level("smollm", tokens, vec!["a b".into()]);
    metadata.set("tokenizer.ggml.token_type", types);
    metadata.set("tokenizer.ggml.eos_token_id", plain as u32);
    Vocabulary::new(&metadata)
}

pub fn tokenize_chat(tokenizer: &Tokenizer, templates: &ChatTemplates, chat: &ChatRequest) -> Result<Vec<u32>> {
    weft_chat::tokenize_chat(tokenizer, templates, chat, &Budget::default())
}

pub fn encode(tokenizer: &Tokenizer, text: &str) -> Vec<u32> {
    tokenizer.encode(text, EncodeOptions { add_special: false, parse_special: true })
}

/// Whether each token is in the mask before it, and the end token in the last.
pub fn accepts(tokenizer: &Tokenizer, grammar: &Grammar, text: &str) -> bool {
    let (mut matcher, mut tokens) = (Matcher::new(grammar), encode(tokenizer, text));
    tokens.extend(tokenizer.eos());
    (0..tokens.len()).all(|len| matcher.allowed_after(&tokens[..len]).unwrap().unwrap().is_allowed(tokens[len]))
}

/// A random walk through the masks that leans towards closing what is open. `None` if it does not end in time.
pub fn wander(tokenizer: &Tokenizer, grammar: &Grammar, random: &mut fastrand::Rng) -> Option<Vec<u32>> {
    let (mut matcher, mut tokens) = (Matcher::new(grammar), Vec::new());
    while tokens.len() < 600 {
        let allowed = matcher.allowed_after(&tokens).unwrap().unwrap();
        assert!(!allowed.is_zero(), "a dead end after {:?}", tokenizer.decode(&tokens, true).unwrap());
        let closers =
            ["<|stop|>", "\"", "]", "}", ")", ":", "=", "<|\"|>", "\n</parameter>", "</function>", "</think>"];
        let closer = encode(tokenizer, random.choice(closers).unwrap());
        let before = tokens.len();
        tokens.extend(closer);
        if random.bool() || matcher.allowed_after(&tokens).unwrap().is_err() {
            tokens.truncate(before);
            tokens.extend(random.choice(allowed.to_list()));
        }
        if tokens.pop_if(|last| Some(*last) == tokenizer.eos()).is_some() {
            return Some(tokens);
        }
    }
    None
}
