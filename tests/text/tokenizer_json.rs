//! Where the `tokenizers` library and llama.cpp disagree. The expected ids are what the library's 0.22.2 gives.

use crate::{ADD, PARSE, PLAIN, load};
use serde_json::{Map, Value as Json, json};
use weft::format::Metadata;
use weft::format::checkpoint::{Documents, read_vocabulary};
use weft::text::Tokenizer;

/// `tokens` are numbered in their order. Each of `added` is one of them, with the flags that are set.
fn tokenizer(mut file: Json, tokens: &str, added: &[(&str, &str)]) -> Tokenizer {
    let vocab: Map<_, _> = tokens.split(' ').zip(0..).map(|(token, id)| (token.into(), id.into())).collect();
    let describe = |&(content, flags): &(&str, &str)| {
        let mut token = json!({ "id": vocab[content], "content": content });
        for flag in ["special", "normalized", "lstrip", "rstrip", "single_word"] {
            token[flag] = flags.contains(flag).into();
        }
        token
    };
    file["added_tokens"] = added.iter().map(describe).collect();
    file["model"]["vocab"] = vocab.into();
    let (mut metadata, file) = (Metadata::default(), file.to_string());
    let documents = Documents { config: b"{}", tokenizer: file.as_bytes(), ..Documents::default() };
    read_vocabulary(documents, 20, &mut metadata).unwrap();
    load(&metadata)
}

fn byte_level(normalizer: Json, merges: Json) -> Json {
    let bytes = json!({ "type": "ByteLevel", "add_prefix_space": false, "trim_offsets": true });
    json!({ "normalizer": normalizer, "pre_tokenizer": bytes, "model": { "type": "BPE", "merges": merges } })
}

fn sentencepiece(prepend_scheme: &str, merges: Json) -> Json {
    json!({
        "pre_tokenizer": { "type": "Metaspace", "replacement": "▁", "prepend_scheme": prepend_scheme, "split": false },
        "model": { "type": "BPE", "byte_fallback": true, "fuse_unk": true, "unk_token": "<unk>", "merges": merges },
    })
}

fn bert(lowercase: bool) -> Tokenizer {
    let file = json!({
        "truncation": { "max_length": 3, "strategy": "LongestFirst", "stride": 0 },
        "normalizer": { "type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "lowercase": lowercase },
        "pre_tokenizer": { "type": "BertPreTokenizer" },
        "post_processor": { "type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2] },
        "model": { "unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 4 },
    });
    let added = [("[UNK]", "special"), ("[CLS]", "special"), ("[SEP]", "special"), ("Covid", "normalized")];
    tokenizer(file, "[UNK] [CLS] [SEP] e ##e É ᄒ ##ᅡ ##ᆫ Covid", &added)
}

#[test]
fn wordpiece_decomposes_in_full_and_limits_words() {
    let uncased = bert(true);
    assert_eq!(uncased.encode("É e\u{301} 한", ADD), [1, 3, 3, 6, 7, 8, 2]);
    assert_eq!(uncased.encode("eee\x0Be eeeee", PLAIN), [3, 4, 4, 4, 0]);
    assert_eq!(uncased.encode("eCOVIDe", PLAIN), [3, 9, 3]);
    assert_eq!(uncased.encode_pair("e", "ee"), [1, 3, 2, 3, 4, 2]);
    assert_eq!(uncased.decode(&[1, 3, 4, 3], false).unwrap(), " ee e");
    assert_eq!(bert(false).encode("Ée E COVID", PLAIN), [5, 4, 0, 0]);
}

#[test]
fn nfc_composes_accents() {
    let encode = |normalizer| tokenizer(byte_level(normalizer, json!([])), "e Ã © Ì ģ", &[]).encode("e\u{301}", PLAIN);
    assert_eq!(encode(json!({ "type": "NFC" })), [1, 2]);
    assert_eq!(encode(Json::Null), [0, 3, 4]);
}

#[test]
fn a_byte_without_a_token_is_dropped_before_merging() {
    assert_eq!(tokenizer(byte_level(Json::Null, json!(["a b"])), "a b ab", &[]).encode("azb", PLAIN), [2]);
}

#[test]
fn added_tokens_are_found_from_the_left_and_may_strip_spaces() {
    let added = [("<x>", "special"), ("x>aa", ""), ("<l>", "lstrip"), ("<r>", "rstrip")];
    let tokenizer = tokenizer(byte_level(Json::Null, json!([])), "a Ġ < x > <x> x>aa <l> <r>", &added);
    assert_eq!(tokenizer.encode("<x>aa", PARSE), [5, 0, 0]);
    assert_eq!(tokenizer.encode("<x>aa x>aa", PLAIN), [2, 3, 4, 0, 0, 1, 6]);
    assert_eq!(tokenizer.encode("a  <l> a <r>\u{a0} a", PLAIN), [0, 7, 1, 0, 1, 8, 0]);
}

#[test]
fn only_a_control_token_ends_generation_by_its_spelling() {
    let tokenizer = tokenizer(byte_level(Json::Null, json!([])), "< / s > </s> <eos>", &[("<eos>", "special")]);
    assert_eq!(tokenizer.encode("</s>", PARSE), [0, 1, 2, 3]);
    assert_eq!(tokenizer.end_tokens(), [5]);
}

#[test]
fn metaspace_adds_a_space_only_where_none_is() {
    for (scheme, expected) in [("always", &[2, 3, 1, 2, 3][..]), ("first", &[2, 3, 1, 3]), ("never", &[3, 1, 3])] {
        let tokenizer = tokenizer(sentencepiece(scheme, json!([])), "<unk> <s> ▁ a", &[("<s>", "special")]);
        assert_eq!(tokenizer.encode("a<s>a", PARSE), expected, "{scheme}");
        assert_eq!(tokenizer.encode(" azza", PLAIN), [2, 3, 0, 3], "{scheme}");
    }
}

#[test]
fn sentencepiece_merges_only_the_listed_pairs() {
    let file = sentencepiece("never", json!(["a b", "b c", "a bc", "▁ ▁"]));
    let tokenizer = tokenizer(file, "<unk> a b c ab bc abc ▁ ▁▁", &[("▁▁", "")]);
    assert_eq!(tokenizer.encode("abc  ", PLAIN), [4, 3, 8]);
    assert_eq!(tokenizer.decode(&[3, 8], false).unwrap(), "c  ");
}
