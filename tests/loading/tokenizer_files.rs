//! From `tokenizer.json` and its companions to GGUF's keys. The stages are written as each family's files have them.

use crate::support::{ADD, assert_fails, load};
use serde_json::{Value as Json, json};
use weft_core::error::{Code, Result};
use weft_formats::Metadata;
use weft_formats::checkpoint::{Files, manifest, read_vocabulary};

fn gpt2() -> Json {
    json!({
        "added_tokens": [
            { "id": 3, "content": "<s>", "special": true },
            { "id": 4, "content": "<think>", "special": false },
            { "id": 6, "content": "<|fim|>", "special": false },
            { "id": 8, "content": "<image>", "special": true },
        ],
        "normalizer": null,
        "pre_tokenizer": { "type": "ByteLevel", "add_prefix_space": false },
        "model": { "vocab": { "b": 1, "a": 0, "ab": 2 }, "merges": ["a b"] },
    })
}

fn changed(mut file: Json, path: &str, value: Json) -> Json {
    *path.split('.').fold(&mut file, |parent, key| &mut parent[key]) = value;
    file
}

fn read(file: &Json, config: Option<Json>) -> Result<Metadata> {
    let files = [("config.json", json!({ "bos_token_id": 4 })), ("tokenizer.json", file.clone())];
    let files = files.into_iter().chain(config.map(|config| ("tokenizer_config.json", config)));
    let mut metadata = Metadata::default();
    read_vocabulary(&files.map(|(path, json)| (path, json.to_string())).collect(), 8, &mut metadata)?;
    Ok(metadata)
}

fn split_by(pattern: &str) -> Json {
    let split = json!({ "type": "Split", "pattern": { "Regex": pattern }, "behavior": "Isolated", "invert": false });
    let bytes = json!({ "type": "ByteLevel", "add_prefix_space": false, "use_regex": false });
    changed(gpt2(), "pre_tokenizer", json!({ "type": "Sequence", "pretokenizers": [split, bytes] }))
}

#[test]
fn tokens_are_ordered_typed_and_padded() {
    let metadata = read(&gpt2(), None).unwrap();
    let tokens: &[String] = metadata.require("tokenizer.ggml.tokens").unwrap();
    assert_eq!(tokens, ["a", "b", "ab", "<s>", "<think>", "[PAD5]", "<|fim|>", "[PAD7]"]);
    assert_eq!(metadata.require::<&[i32]>("tokenizer.ggml.token_type").unwrap(), [1, 1, 1, 3, 4, 5, 3, 5]);
    assert_eq!(load(&metadata).encode("abb", ADD), [2, 1]);
    assert_eq!(read(&changed(gpt2(), "model.merges", json!([["a", "b"]])), None).unwrap(), metadata);
}

#[test]
fn splitting_rules_get_their_gguf_names() {
    let llama3 = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
    let digits = json!([{ "type": "Digits", "individual_digits": true }, gpt2()["pre_tokenizer"]]);
    for (file, name) in [
        (gpt2(), "gpt-2"),
        (changed(gpt2(), "pre_tokenizer", json!({ "type": "Sequence", "pretokenizers": digits })), "smollm"),
        (split_by(llama3), "llama-bpe"),
        (changed(split_by(&llama3.replace("{1,3}", "")), "normalizer", json!({ "type": "NFC" })), "qwen2"),
    ] {
        assert_eq!(read(&file, None).unwrap().require::<&str>("tokenizer.ggml.pre").unwrap(), name);
    }
}

#[test]
fn sentencepiece_merges_in_the_order_of_the_list() {
    let replace = json!({ "type": "Replace", "pattern": { "String": " " }, "content": "▁" });
    let added = json!([{ "id": 0, "content": "<unk>", "special": true }]);
    let gemma = json!({ "added_tokens": added, "normalizer": replace, "model": {
        "type": "BPE", "byte_fallback": true, "unk_token": "<unk>", "merges": ["a b", "▁ a"],
        "vocab": { "<unk>": 0, "<0x0A>": 1, "▁": 2, "a": 3, "b": 4, "▁a": 5, "ab": 6 },
    } });
    let steps = json!({ "type": "Sequence", "normalizers": [{ "type": "Prepend", "prepend": "▁" }, replace] });
    let metaspace = json!({ "type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": false });
    let llama = changed(gemma.clone(), "normalizer", steps);
    let mistral = changed(changed(gemma.clone(), "normalizer", Json::Null), "pre_tokenizer", metaspace);
    for (file, first) in [(gemma, 3), (llama, 5), (mistral, 5)] {
        let tokenizer = load(&read(&file, None).unwrap());
        assert_eq!(tokenizer.encode("a ab\nz", ADD), [first, 2, 6, 1, 0]);
        assert_eq!(tokenizer.decode(&[6, 1, 0], false).unwrap(), "ab\n");
    }
}

#[test]
fn bos_and_eos_come_from_the_configs_or_the_post_processor() {
    assert_eq!(load(&read(&gpt2(), None).unwrap()).bos(), Some(4));

    let config = json!({ "bos_token": { "content": "<s>" }, "eos_token": "<|fim|>", "add_bos_token": true });
    let tokenizer = load(&read(&gpt2(), Some(config)).unwrap());
    assert_eq!((tokenizer.encode("a", ADD), tokenizer.end_tokens()), (vec![3, 0], &[6][..]));

    let single = json!([{ "SpecialToken": { "id": "<s>" } }, { "Sequence": { "id": "A" } }]);
    let processors = json!([{ "type": "ByteLevel" }, { "type": "TemplateProcessing", "single": single }]);
    let file = changed(gpt2(), "post_processor", json!({ "type": "Sequence", "processors": processors }));
    assert_eq!(load(&read(&file, None).unwrap()).encode("a", ADD), [3, 0]);
}

#[test]
fn an_end_token_that_is_no_integer_is_refused() {
    let tokenizer = gpt2().to_string();
    let end_tokens = |ids: Json| {
        let config = json!({ "model_type": "gpt2", "vocab_size": 8, "eos_token_id": ids }).to_string();
        let files = Files::from_iter([("config.json", &*config), ("tokenizer.json", &*tokenizer)]);
        manifest("", &files, Vec::new(), weft::models::find_converter)
            .map(|manifest| load(&manifest.metadata).end_tokens().to_vec())
    };
    for (ids, expected) in [(json!(2), &[2][..]), (json!([2, 1.0]), &[1, 2]), (json!(-1), &[]), (Json::Null, &[])] {
        assert_eq!(end_tokens(ids).unwrap(), expected);
    }
    for ids in [json!("2"), json!(2.5), json!([1, "2"])] {
        assert_fails(end_tokens(ids), Code::InvalidModel, "eos_token_id");
    }
}

#[test]
fn the_default_chat_template_is_found() {
    let list = json!([{ "name": "default", "template": "plain" }, { "name": "tool_use", "template": "tools" }]);
    for templates in [json!("plain"), list] {
        let metadata = read(&gpt2(), Some(json!({ "chat_template": templates }))).unwrap();
        assert_eq!(metadata.require::<&str>("tokenizer.chat_template").unwrap(), "plain");
    }
}

#[test]
fn other_tokenizers_are_refused_by_name() {
    let (bos, text) = (json!({ "SpecialToken": { "id": "<s>" } }), json!({ "Sequence": { "id": "A" } }));
    for (path, value, name) in [
        ("model", json!({ "type": "WordLevel", "vocab": { "a": 0 } }), "WordLevel"),
        ("model", json!({ "continuing_subword_prefix": "##", "vocab": { "a": 0 } }), "without the normalizer"),
        ("model.dropout", json!(0.1), "dropout"),
        ("added_tokens", json!([{ "id": 3, "content": "cat", "single_word": true }]), "single_word"),
        ("post_processor", json!({ "type": "TemplateProcessing", "single": [bos, bos, text] }), "TemplateProcessing"),
        ("model.end_of_word_suffix", json!("</w>"), "</w>"),
        ("normalizer", json!({ "type": "Lowercase" }), "Lowercase"),
        ("pre_tokenizer", json!({ "type": "Whitespace" }), "Whitespace"),
    ] {
        assert_fails(read(&changed(gpt2(), path, value), None), Code::Unsupported, name);
    }
    assert_fails(read(&split_by(r"\w+"), None), Code::Unsupported, r"\w+");
}

#[test]
fn broken_files_are_explained() {
    for (path, value, words) in [
        ("model.vocab.c", json!(8), "vocab_size is 8"),
        ("model.vocab.c", json!(1), "two tokens"),
        ("model.vocab", json!({}), "no vocabulary"),
        ("model.merges", json!([["a"]]), "pair of strings"),
        ("model.merges", Json::Null, "no merges"),
    ] {
        assert_fails(read(&changed(gpt2(), path, value), None), Code::InvalidModel, words);
    }
    assert_fails(read(&gpt2(), Some(json!({ "chat_template": 1 }))), Code::InvalidModel, "chat_template");
}
