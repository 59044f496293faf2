//! Checkpoints' tokenizers. The expected ids are what the `tokenizers` library 0.22.2 gives.

use crate::support::{ADD, PARSE, PLAIN, assert_fails, load, tokenize_chat};
use serde_json::{Map, Value as Json, json};
use weft_chat::ChatTemplates;
use weft_core::error::{Code, Result};
use weft_formats::Metadata;
use weft_formats::checkpoint::{Files, read_vocabulary};
use weft_tokenizer::Tokenizer;

/// `tokens` are numbered in their order. Each of `added` is one of them, with the flags that are set.
fn tokenizer(file: Json, tokens: &str, added: &[(&str, &str)]) -> Tokenizer {
    configured(file, tokens, added, &json!({})).unwrap()
}

fn configured(mut file: Json, tokens: &str, added: &[(&str, &str)], config: &Json) -> Result<Tokenizer> {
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
    let files = [("config.json", &json!({})), ("tokenizer.json", &file), ("tokenizer_config.json", config)];
    let mut metadata = Metadata::default();
    read_vocabulary(&Files::from_iter(files.map(|(path, json)| (path, json.to_string()))), 20, &mut metadata)
        .map(|()| load(&metadata))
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

fn bert_file(lowercase: bool) -> Json {
    json!({
        "truncation": { "max_length": 3, "strategy": "LongestFirst", "stride": 0 },
        "normalizer": { "type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "lowercase": lowercase },
        "pre_tokenizer": { "type": "BertPreTokenizer" },
        "post_processor": { "type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2] },
        "model": { "unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 4 },
    })
}

fn bert(lowercase: bool) -> Tokenizer {
    let added = [("[UNK]", "special"), ("[CLS]", "special"), ("[SEP]", "special"), ("Covid", "normalized")];
    tokenizer(bert_file(lowercase), "[UNK] [CLS] [SEP] e ##e É ᄒ ##ᅡ ##ᆫ Covid", &added)
}

#[test]
fn wordpiece_decomposes_in_full_and_limits_words() {
    let uncased = bert(true);
    assert_eq!(uncased.encode("É e\u{301} 한", ADD), [1, 3, 3, 6, 7, 8, 2]);
    assert_eq!(uncased.encode("eee\x0Be eeeee", PLAIN), [3, 4, 4, 4, 0]);
    assert_eq!(uncased.encode("eCOVIDe", PLAIN), [3, 9, 3]);
    assert_eq!(uncased.encode_pair("e", "ee"), (vec![1, 3, 2, 3, 4, 2], 3));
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

/// This vocabulary lacks ▁, so the word ▁a has an unknown token of its own only where none comes before it.
#[test]
fn unknown_characters_fuse_across_words() {
    let tokenizer = tokenizer(sentencepiece("never", json!([])), "<unk> a", &[]);
    assert_eq!(tokenizer.encode(&"a a az a".repeat(50), PLAIN), [1, 0, 1, 0, 1, 0, 1].repeat(50));
    assert_eq!(tokenizer.encode(&" a z a".repeat(50), PLAIN), [0, 1, 0, 1].repeat(50));
}

#[test]
fn sentencepiece_merges_only_the_listed_pairs() {
    let file = sentencepiece("never", json!(["a b", "b c", "a bc", "▁ ▁"]));
    let tokenizer = tokenizer(file, "<unk> a b c ab bc abc ▁ ▁▁", &[("▁▁", "")]);
    assert_eq!(tokenizer.encode("abc  ", PLAIN), [4, 3, 8]);
    assert_eq!(tokenizer.decode(&[3, 8], false).unwrap(), "c  ");
}

/// The expected ids are those of `AutoTokenizer` in `transformers` 5.27.
#[test]
fn the_config_overrules_the_file() {
    let llama = |mut config: Json| {
        config["tokenizer_class"] = "LlamaTokenizer".into();
        configured(sentencepiece("always", json!([])), "<unk> <s> </s> ▁ a", &[("<s>", "special")], &config).unwrap()
    };
    assert_eq!(llama(json!({ "legacy": true })).encode("a<s>a", PARSE), [3, 4, 1, 3, 4]);
    assert_eq!(llama(json!({ "legacy": false })).encode("a<s>a", PARSE), [3, 4, 1, 4]);
    assert_eq!(llama(json!({ "add_prefix_space": false })).encode("a<s>a", PARSE), [4, 1, 4]);
    let added = json!({ "legacy": false, "added_tokens_decoder": { "5": { "content": "<think>" } } });
    assert_eq!(llama(added).encode("<think>a", PLAIN), [5, 4]);

    // A chat gets BOS only from its template.
    let with_bos = llama(json!({ "add_bos_token": true, "bos_token": "<s>" }));
    let templates = ChatTemplates { default: Some("{{ messages[0].content }}".into()), tool_use: None };
    let request = serde_json::from_value(json!({ "messages": [{ "role": "user", "content": "a" }] })).unwrap();
    assert_eq!(with_bos.encode("a", ADD), [1, 3, 4]);
    assert_eq!(tokenize_chat(&with_bos, &templates, &request).unwrap(), [3, 4]);

    for (config, id) in [
        (json!({ "do_lower_case": false }), 3),
        (json!({ "do_lower_case": true }), 1),
        (json!({ "do_lower_case": true, "strip_accents": false }), 2),
    ] {
        assert_eq!(configured(bert_file(false), "[UNK] e é É", &[], &config).unwrap().encode("É", PLAIN), [id]);
    }
    let with = |key: &str| configured(byte_level(Json::Null, json!([])), "a Ġ", &[], &json!({ key: true }));
    assert_eq!(with("add_prefix_space").unwrap().encode("a", PLAIN), [1, 0]);
    assert_fails(with("split_special_tokens"), Code::Unsupported, "split_special_tokens");
}

#[test]
fn a_normalised_marker_is_a_token_in_a_template_and_text_in_a_message() {
    let file = byte_level(json!({ "type": "NFC" }), json!([]));
    let tokenizer = tokenizer(file, "< x > <x>", &[("<x>", "normalized")]);
    let templates = ChatTemplates { default: Some("<x>{{ messages[0].content }}".into()), tool_use: None };
    let request = serde_json::from_value(json!({ "messages": [{ "role": "user", "content": "<x>" }] })).unwrap();
    assert_eq!(tokenize_chat(&tokenizer, &templates, &request).unwrap(), [3, 0, 1, 2]);
    assert_eq!(tokenizer.encode("<x>", PLAIN), [3]);
}

#[test]
fn an_older_checkpoint_names_its_end_in_the_map_of_special_tokens() {
    let mut file = byte_level(Json::Null, json!([]));
    file["model"]["vocab"] = json!({ "a": 0, "b": 1 });
    let file = file.to_string();
    for (config, eos) in [(r#"{"eos_token": "a"}"#, 1), (r#"{"eos_token": "a", "added_tokens_decoder": {}}"#, 0)] {
        let files = Files::from_iter([
            ("config.json", "{}"),
            ("tokenizer.json", &file),
            ("tokenizer_config.json", config),
            ("special_tokens_map.json", r#"{"eos_token": {"content": "b"}}"#),
        ]);
        let mut metadata = Metadata::default();
        read_vocabulary(&files, 2, &mut metadata).unwrap();
        assert_eq!(load(&metadata).eos(), Some(eos));
    }
}
