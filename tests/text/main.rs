//! Tokenizers, chat templates and `tokenizer.json`, on vocabularies that are built here.

mod chat;
mod checkpoint;
mod grammar;
mod replies;
mod reply;
mod support;
mod tokenizer;
mod tokenizer_json;
mod wordpiece;

use weft::error::{Code, Result};
use weft::format::{Metadata, Value};
use weft::text::{EncodeOptions, Tokenizer};

const PLAIN: EncodeOptions = EncodeOptions { add_special: false, parse_special: false };
const ADD: EncodeOptions = EncodeOptions { add_special: true, ..PLAIN };
const PARSE: EncodeOptions = EncodeOptions { parse_special: true, ..PLAIN };

fn strings(items: &[&str]) -> Vec<String> {
    items.iter().map(|&item| item.into()).collect()
}

/// Bytes in the alphabet of byte-level vocabularies.
fn spell(bytes: &[u8]) -> String {
    let letter = |byte: u32| match byte {
        0..=32 => 0x100 + byte,
        127..=160 => 0x121 + byte - 127,
        173 => 0x143,
        _ => byte,
    };
    bytes.iter().map(|&byte| char::from_u32(letter(byte.into())).unwrap()).collect()
}

fn byte_level(pre: &str, tokens: Vec<String>, merges: Vec<String>) -> Metadata {
    let mut metadata = Metadata::default();
    metadata.set("tokenizer.ggml.model", "gpt2");
    metadata.set("tokenizer.ggml.pre", pre);
    metadata.set("tokenizer.ggml.tokens", tokens);
    metadata.set("tokenizer.ggml.merges", merges);
    metadata
}

fn with(mut metadata: Metadata, key: &str, value: impl Into<Value>) -> Metadata {
    metadata.set(key, value);
    metadata
}

fn load(metadata: &Metadata) -> Tokenizer {
    Tokenizer::new(metadata).unwrap()
}

#[track_caller]
fn assert_fails<T>(result: Result<T>, code: Code, words: &str) {
    let Err(error) = result else { panic!("no error about {words}") };
    assert!(error.code == code && error.message.contains(words), "{error}");
}
