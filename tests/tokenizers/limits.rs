//! The refusals of `docs/limits.md` that are about tokenizers.

use crate::support::{Vocabulary, assert_fails, byte_level, load, spell, strings, with};
use weft_core::error::Code::{InvalidArgument, InvalidModel, Unsupported};
use weft_formats::Metadata;
use weft_grammar::Language;
use weft_tokenizer::{Tokenizer, check_placeholders};

/// Tokens that differ from their first bytes on.
fn long_tokens(count: usize, bytes: usize) -> Metadata {
    let token = |number: usize| format!("{number:05}") + &"a".repeat(bytes - 5);
    byte_level("gpt-2", (0..count).map(token).collect(), Vec::new())
}

#[test]
fn a_vocabulary_is_refused_by_its_size() {
    for (metadata, words) in [
        (byte_level("gpt-2", vec![String::new(); (1 << 20) + 1], Vec::new()), "1048577 tokens"),
        (long_tokens(1, 4097), "4097 bytes"),
        (long_tokens(4097, 4096), "the limit is 16777216"),
        (with(long_tokens(800, 4096), "tokenizer.ggml.token_type", vec![3; 800]), "over 3000000 bytes"),
    ] {
        assert_fails(Tokenizer::new(&metadata), InvalidModel, words);
    }
    assert_fails(Vocabulary::new(&long_tokens(4001, 1000)).compile(Language::Regex("a")), Unsupported, "4001000 bytes");
}

#[test]
fn tokens_that_print_as_more_than_a_string_holds_are_refused() {
    let tokenizer = load(&byte_level("gpt-2", vec![spell(&[b'a'; 4096])], strings(&[])));
    assert_fails(tokenizer.decode(&[0; (1 << 16) + 1], false), InvalidArgument, "256 MiB");
}

#[test]
fn a_rerank_template_cannot_multiply_its_texts() {
    assert!(check_placeholders(&"{query}".repeat(8), &["{query}"]).is_ok());
    assert_fails(check_placeholders(&"{query}".repeat(9), &["{query}"]), InvalidModel, "9 placeholders");
    assert_fails(check_placeholders(&" ".repeat(65537), &["{query}"]), InvalidModel, "65537 bytes");
}
