//! WordPiece. The expected ids of single texts are what the `tokenizers` library gives on the same vocabulary.

use crate::support::{ADD, PARSE, PLAIN, assert_fails, load, with};
use weft_core::error::Code;
use weft_formats::Metadata;
use weft_tokenizer::Tokenizer;

const TOKENS: &str = "[PAD] [UNK] [CLS] [SEP] ▁a ▁ab ▁abc b c cd ▁, ▁$ ▁中 ▁e ▁ᄒ ▁A ᅡ ᆫ";

fn bert(tokens: &str) -> Metadata {
    let tokens: Vec<_> = tokens.split(' ').map(String::from).collect();
    let mut metadata = Metadata::default();
    metadata.set("tokenizer.ggml.model", "bert");
    let kinds: Vec<_> = tokens.iter().map(|token| if token.starts_with('[') { 3 } else { 1 }).collect();
    metadata.set("tokenizer.ggml.token_type", kinds);
    metadata.set("tokenizer.ggml.tokens", tokens);
    metadata
}

#[test]
fn words_are_spelt_with_the_longest_pieces() {
    let tokenizer = load(&bert(TOKENS));
    assert_eq!(tokenizer.encode("abb acd", PLAIN), [5, 7, 4, 9]);
    // There is no going back to ab + cd, and what had matched is dropped.
    assert_eq!(tokenizer.encode("abcd b a", PLAIN), [1, 1, 4]);
    assert_eq!(tokenizer.encode(&format!("a{}", "b".repeat(99)), PLAIN).len(), 99);
    assert_eq!(tokenizer.encode(&format!("a{} a▁a", "b".repeat(100)), PLAIN), [1, 1]);
}

#[test]
fn text_is_lowered_stripped_and_split() {
    let tokenizer = load(&bert(TOKENS));
    assert_eq!(tokenizer.encode("ÀB,a$\u{a0}É中a\u{ad}b\x0B a", PLAIN), [5, 10, 4, 11, 13, 12, 5, 4]);
    assert_eq!(tokenizer.encode("한 e\u{301}", PLAIN), [14, 16, 17, 13]);
}

#[test]
fn a_vocabulary_with_all_capitals_is_cased() {
    let capitals = String::from_iter(('B'..='Z').map(|capital| format!(" ▁{capital}")));
    assert_eq!(load(&bert(&format!("{TOKENS}{capitals}"))).encode("A a", PLAIN), [15, 4]);
}

#[test]
fn a_file_can_keep_case_and_accents() {
    let cased = with(bert(TOKENS), "tokenizer.ggml.normalizer.lowercase", false);
    assert_eq!(load(&cased).encode("A À", PLAIN), [15, 1]);
    assert_eq!(load(&with(cased, "tokenizer.ggml.normalizer.strip_accents", true)).encode("A À", PLAIN), [15, 15]);
}

#[test]
fn cls_and_sep_frame_a_text_or_a_pair() {
    let tokenizer = load(&with(bert(TOKENS), "tokenizer.ggml.add_bos_token", false));
    assert_eq!(tokenizer.encode("a", ADD), [2, 4, 3]);
    assert_eq!(tokenizer.encode("a[SEP]a", PARSE), [4, 3, 4]);
    assert_eq!(tokenizer.encode_pair("a [SEP]", "ab"), (vec![2, 4, 1, 1, 1, 3, 5, 3], 2));
}

#[test]
fn words_print_with_a_space_before_them() {
    assert_eq!(load(&bert(TOKENS)).decode(&[2, 5, 7, 4, 3], false).unwrap(), " abb a");
}

#[test]
fn a_vocabulary_without_its_special_tokens_is_refused() {
    assert_fails(Tokenizer::new(&bert("[CLS] [SEP] ▁a")), Code::InvalidModel, "no unknown token");
    assert_fails(Tokenizer::new(&bert("[UNK] [CLS] ▁a")), Code::InvalidModel, "CLS or SEP");
}
