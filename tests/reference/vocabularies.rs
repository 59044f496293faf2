//! llama.cpp's published tokenizer cases, on its own vocabularies.

use std::path::Path;
use weft_core::error::Result;
use weft_formats::{Header, gguf};
use weft_tokenizer::{EncodeOptions, Tokenizer};

fn read(name: &str, extension: &str) -> Vec<u8> {
    let path =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../shared/data/vocab/ggml-vocab-{name}.{extension}"));
    std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn load(name: &str) -> Result<Tokenizer> {
    let Header::Complete(manifest) = gguf::read_header(&read(name, "gguf"))? else { panic!("{name} is cut short") };
    Tokenizer::new(&manifest.metadata)
}

fn cases(name: &str) -> Vec<(String, Vec<u32>)> {
    let [texts, ids] = ["gguf.inp", "gguf.out"].map(|extension| String::from_utf8(read(name, extension)).unwrap());
    let texts: Vec<_> = texts.split_terminator("\n__ggml_vocab_test__\n").map(String::from).collect();
    let ids: Vec<_> = ids.lines().map(|line| line.split_whitespace().map(|id| id.parse().unwrap()).collect()).collect();
    assert!(texts.len() > 40 && texts.len() == ids.len(), "{name}: {} texts, {} answers", texts.len(), ids.len());
    texts.into_iter().zip(ids).collect()
}

#[test]
fn ids_equal_the_published_ones() {
    for name in "bert-bge deepseek-coder deepseek-llm falcon gpt-2 mpt refact starcoder llama-spm phi-3".split(' ') {
        let tokenizer = load(name).unwrap();
        for (text, ids) in cases(name) {
            assert_eq!(tokenizer.encode(&text, EncodeOptions::default()), ids, "{name}: {text:?}");
        }
    }
}

#[test]
fn published_ids_decode_to_their_text() {
    for (name, prefix) in [("gpt-2", ""), ("refact", ""), ("starcoder", ""), ("llama-spm", " "), ("phi-3", " ")] {
        let tokenizer = load(name).unwrap();
        for (text, ids) in cases(name).into_iter().filter(|(text, _)| !text.is_empty()) {
            assert_eq!(tokenizer.decode(&ids, false).unwrap(), format!("{prefix}{text}"), "{name}");
        }
    }
}
