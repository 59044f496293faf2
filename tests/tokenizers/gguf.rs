//! GGUF vocabularies. The expected words and ids are what llama.cpp b9222 gives on them, unless a test says that it
//! follows the `tokenizers` library.

use crate::support::{ADD, PARSE, PLAIN, assert_fails, byte_level, load, spell, strings, with};
use std::collections::BTreeSet;
use weft_core::error::Code;
use weft_formats::keys::tokenizer::{FROM_JSON, NORMALIZED, STRIP_LEFT, STRIP_RIGHT};
use weft_formats::{Metadata, Value};
use weft_tokenizer::{EncodeOptions, Tokenizer};

const BOTH: EncodeOptions = EncodeOptions { add_special: true, parse_special: true };

/// This vocabulary lacks most bytes, and the result of its last merge.
fn small_byte_level(pre: &str) -> Metadata {
    let tokens = "a b c d Ġ ab bc aa abc cd Ġa <s> <|im_end|> <x> x>yy <reponame> [PAD16] Ċ <";
    let merges = strings(&["b c", "a b", "a a", "ab c", "Ġ a", "d d"]);
    let mut metadata = byte_level(pre, tokens.split(' ').map(String::from).collect(), merges);
    metadata.set("tokenizer.ggml.token_type", [&[1; 11][..], &[3, 1, 4, 4, 1, 5, 1, 1]].concat());
    metadata.set("tokenizer.ggml.bos_token_id", 11);
    metadata.set("tokenizer.ggml.eos_token_id", 12);
    metadata
}

fn small_sentencepiece() -> Metadata {
    let tokens = "<unk> <s> </s> ▁ a b c ab bc ▁a aa <0xC3> <0xA9> <0x0A> <|end|> <|endoftext|>";
    let mut metadata = Metadata::default();
    metadata.set("tokenizer.ggml.model", "llama");
    metadata.set("tokenizer.ggml.tokens", tokens.split(' ').map(String::from).collect::<Vec<_>>());
    metadata.set("tokenizer.ggml.token_type", vec![2, 3, 3, 1, 1, 1, 1, 1, 1, 1, 1, 6, 6, 6, 3, 3]);
    metadata.set("tokenizer.ggml.scores", [&[0.0; 3][..], &[-9.0; 4], &[-2.0, -1.0, -3.0, 0.5], &[0.0; 5]].concat());
    metadata
}

fn small_gemma4() -> Metadata {
    let tokens = ["<pad>", "<eos>", "<bos>", "▁", "a", "b", "▁a", "ab", "b▁", "\n", "\n\n", "b\n", "<0xC3>", "<0xA9>"];
    let mut metadata = Metadata::default();
    metadata.set("tokenizer.ggml.model", "gemma4");
    metadata.set("tokenizer.ggml.tokens", strings(&tokens));
    metadata.set("tokenizer.ggml.token_type", [&[3; 3][..], &[1; 9], &[6; 2]].concat());
    metadata.set("tokenizer.ggml.merges", strings(&["b \n", "b ▁", "a b", "▁ a"]));
    metadata.set("tokenizer.ggml.bos_token_id", 2);
    metadata.set("tokenizer.ggml.add_bos_token", false);
    metadata
}

/// In a vocabulary where any two parts of the text merge, each word is one token.
fn words(pre: &str, text: &str) -> String {
    let parts: BTreeSet<_> = (1..=text.len()).flat_map(|len| text.as_bytes().windows(len)).collect();
    let halves = parts.iter().flat_map(|part| (1..part.len()).map(|middle| part.split_at(middle)));
    let merges = halves.map(|(left, right)| format!("{} {}", spell(left), spell(right))).collect();
    let tokenizer = load(&byte_level(pre, parts.iter().map(|part| spell(part)).collect(), merges));
    let words = tokenizer.encode(text, PLAIN).into_iter().map(|token| tokenizer.decode(&[token], false).unwrap());
    words.collect::<Vec<_>>().join("|")
}

#[test]
fn ascii_splits_by_each_rule() {
    for (pre, expected) in [
        ("gpt-2", "I|'ll| | pay| $|12345|.|\r\n\n | WE|'|RE| (|ok|)?!|\n"),
        ("smollm", "I|'ll| | pay| $|1|2|3|4|5|.|\r\n\n | WE|'|RE| (|ok|)?!|\n"),
        ("llama-bpe", "I|'ll| | pay| $|123|45|.\r\n\n| | WE|'RE| (|ok|)?!\n"),
        ("qwen2", "I|'ll| | pay| $|1|2|3|4|5|.\r\n\n| | WE|'RE| (|ok|)?!\n"),
        ("falcon", "I|'|ll| | pay| |$|123|45|.|\r\n\n | WE|'|RE| |(|ok|)?!|\n"),
        ("default", "I|'|ll| | pay| |$|123|45|.|\r\n\n | WE|'|RE| |(|ok|)?!|\n"),
    ] {
        assert_eq!(words(pre, &expected.replace('|', "")), expected, "{pre}");
    }
}

#[test]
fn unicode_splits_by_each_rule() {
    for (pre, expected) in [
        ("gpt-2", "cafe|\u{301}| ½٣| | 7|\u{a0}|\u{a0}|中文|\t|😀|x|  "),
        ("smollm", "cafe|\u{301}| |½|٣|  |7|\u{a0}|\u{a0}|中文|\t|😀|x|  "),
        ("llama-bpe", "cafe|\u{301}| |½٣| | |7|\u{a0}|\u{a0}中文|\t|😀x|  "),
        ("qwen2", "cafx|\u{301}| |½|٣| | |7|\u{a0}|\u{a0}中文|\t|😀x|  "),
        ("qwen35", "cafx\u{301}| |½|٣| | |7|\u{a0}|\u{a0}中文|\t|😀x|  "),
        // To the library, letters of Unicode 15.1 and of 16 are letters, and one of 17 is none.
        ("smollm", "a\u{2EBF0}\u{10D4A}|\u{10940}"),
    ] {
        assert_eq!(words(pre, &expected.replace('|', "")), expected, "{pre}");
    }
}

/// These are the `tokenizers` library's ids, under the `NFC` of these publishers' `tokenizer.json`.
#[test]
fn qwen_composes_accents() {
    let encode = |pre| load(&byte_level(pre, strings(&["e", "Ã", "©", "Ì", "ģ"]), vec![])).encode("e\u{301}", PLAIN);
    assert_eq!(["qwen2", "qwen35", "llama-bpe"].map(encode), [vec![1, 2], vec![1, 2], vec![0, 3, 4]]);
}

#[test]
fn a_file_without_a_rule_takes_that_of_its_family_or_is_refused() {
    let metadata =
        |family| with(byte_level("", strings(&["1", "11"]), strings(&["1 1"])), "general.architecture", family);
    assert_eq!(load(&metadata("gpt2")).encode("1111", PLAIN), [1, 1]);
    assert_eq!(load(&metadata("qwen2")).encode("1111", PLAIN), [0; 4]);
    assert_fails(Tokenizer::new(&metadata("llama")), Code::Unsupported, "tokenizer.ggml.pre");
}

/// SentencePiece itself never merges into a control token.
#[test]
fn text_does_not_merge_into_a_control_token() {
    let mut metadata = with(small_sentencepiece(), "tokenizer.ggml.add_space_prefix", false);
    metadata.set("tokenizer.ggml.tokens", strings(&["<", "s", ">", "<s", "<s>"]));
    metadata.set("tokenizer.ggml.token_type", vec![1, 1, 1, 1, 3]);
    assert_eq!(load(&metadata).encode("<s>", PLAIN), [3, 2]);
}

#[test]
fn merges_go_by_rank_and_then_from_the_left() {
    let tokenizer = load(&small_byte_level("smollm"));
    assert_eq!(tokenizer.encode("abc", PLAIN), [0, 6]);
    assert_eq!(tokenizer.encode("aaa aa", PLAIN), [7, 0, 4, 7]);
    assert_eq!(tokenizer.encode("cd", PLAIN), [2, 3]);
    assert!(tokenizer.encode("", ADD).is_empty());
}

#[test]
fn llama3_takes_whole_words_and_adds_bos() {
    let tokenizer = load(&small_byte_level("llama-bpe"));
    assert_eq!(tokenizer.encode("abc", PLAIN), [8]);
    assert_eq!(tokenizer.encode("cd", PLAIN), [9]);
    assert_eq!(tokenizer.encode("a<s>b", BOTH), [11, 0, 11, 1]);
}

#[test]
fn the_file_overrides_what_is_added() {
    let metadata = with(small_byte_level("llama-bpe"), "tokenizer.ggml.add_bos_token", false);
    let tokenizer = load(&with(metadata, "tokenizer.ggml.add_eos_token", true));
    assert_eq!((tokenizer.encode("a", ADD), tokenizer.encode("a", PLAIN)), (vec![0, 12], vec![0]));
    let tokenizer = load(&with(small_sentencepiece(), "tokenizer.ggml.add_space_prefix", false));
    assert_eq!(tokenizer.encode("a", PLAIN), [4]);
}

#[test]
fn what_the_vocabulary_lacks_is_spelt_out_or_dropped() {
    let tokenizer = load(&small_byte_level("smollm"));
    assert_eq!(tokenizer.encode("add", PLAIN), [0, 3, 3]);
    assert_eq!(tokenizer.encode("a\x04zéb", PLAIN), [0, 1]);
}

#[test]
fn special_tokens_are_cut_out_from_the_left_as_in_the_library() {
    let tokenizer = load(&small_byte_level("smollm"));
    assert_eq!(tokenizer.encode("a<s>b", PARSE), [0, 11, 1]);
    assert_eq!(tokenizer.encode("a<s>b", PLAIN), [0, 18, 1]);
    assert_eq!(tokenizer.encode("<x>a<x>yy", PLAIN), [13, 0, 13]);
    assert_eq!(tokenizer.encode("<|im_end|>", PARSE), [12]);
}

#[test]
fn sentencepiece_merges_by_score_and_falls_back_to_bytes() {
    let tokenizer = load(&small_sentencepiece());
    assert_eq!(tokenizer.encode("abc", ADD), [1, 9, 8]);
    assert_eq!(tokenizer.encode("aaa ab", PLAIN), [3, 10, 4, 3, 7]);
    assert_eq!(tokenizer.encode("é\n", PLAIN), [3, 11, 12, 13]);
    assert_eq!(tokenizer.encode("", ADD), [1]);
    assert_eq!(tokenizer.encode("a</s>a", PARSE), [9, 2, 9]);
}

#[test]
fn gemma4_merges_across_spaces_but_not_newlines() {
    let tokenizer = load(&small_gemma4());
    assert_eq!(tokenizer.encode("a ab a", ADD), [2, 4, 6, 8, 4]);
    assert_eq!(tokenizer.encode("b\n\nb\n\n\n", PLAIN), [5, 10, 5, 9, 9, 9]);
    assert_eq!(tokenizer.encode("éz", PLAIN), [12, 13]);
    assert_eq!(tokenizer.decode(&[2, 6, 8, 10, 12, 13], false).unwrap(), " ab \n\né");
}

#[test]
fn phi3_tokens_swallow_whitespace() {
    let text = "<|end|> \na<s> a";
    assert_eq!(load(&small_sentencepiece()).encode(text, PARSE), [14, 3, 3, 13, 4, 1, 3, 9]);
    assert_eq!(load(&with(small_sentencepiece(), "general.name", "Phi-3 mini")).encode(text, PARSE), [14, 9, 1, 3, 9]);
}

#[test]
fn control_tokens_print_on_request() {
    let tokenizer = load(&small_byte_level("smollm"));
    let tokens = [11, 10, 17, 13, 16, 12];
    assert_eq!(tokenizer.decode(&tokens, false).unwrap(), " a\n<x>");
    assert_eq!(tokenizer.decode(&tokens, true).unwrap(), "<s> a\n<x><|im_end|>");
    assert_eq!(tokens.map(|token| tokenizer.is_control(token)), [true, false, false, false, true, true]);
    assert_fails(tokenizer.decode(&[0, 19], false), Code::InvalidArgument, "token 19");
    assert_eq!(load(&small_sentencepiece()).decode(&[1, 9, 11, 12, 11], false).unwrap(), " aé\u{FFFD}");
}

#[test]
fn end_tokens_come_from_ids_and_spellings() {
    assert_eq!(load(&small_byte_level("smollm")).end_tokens(), [12, 15]);
    assert_eq!(load(&small_sentencepiece()).end_tokens(), [2, 14, 15]);
    let configured = with(small_byte_level("smollm"), "weft.end_token_ids", vec![15, 3, -1, 19]);
    assert_eq!(load(&configured).end_tokens(), [3, 12, 15]);

    let ends = |tokens| load(&byte_level("gpt-2", strings(tokens), Vec::new())).end_tokens().to_vec();
    // Qwen has the last as an ordinary token, with which its publisher ends nothing.
    assert_eq!(ends(&["<|end|>", "<|call|>", "</s>"]), [0, 1]);
    assert_eq!(ends(&["<|end|>", "<|call|>", "<|return|>"]), [1, 2]);
}

#[test]
fn unusable_metadata_is_explained() {
    let bpe = |key, value| Tokenizer::new(&with(small_byte_level("smollm"), key, value));
    assert_fails(bpe("tokenizer.ggml.model", Value::from("rwkv")), Code::Unsupported, "rwkv");
    assert_fails(bpe("tokenizer.ggml.model", "t5".into()), Code::InvalidModel, "no unknown token");
    assert_fails(bpe("tokenizer.ggml.pre", "chameleon".into()), Code::Unsupported, "chameleon");
    assert_fails(bpe("tokenizer.ggml.token_type", vec![1].into()), Code::InvalidModel, "1 token types");
    assert_fails(bpe("tokenizer.ggml.tokens", strings(&[]).into()), Code::InvalidModel, "empty");
    let few_scores = with(small_sentencepiece(), "tokenizer.ggml.scores", vec![0.0]);
    assert_fails(Tokenizer::new(&few_scores), Code::InvalidModel, "1 token scores");
}

#[test]
fn random_vocabularies_give_only_their_own_tokens() {
    let mut rng = fastrand::Rng::with_seed(1);
    let text = |rng: &mut fastrand::Rng, len| -> String {
        (0..rng.usize(..len)).map(|_| rng.choice("aa<'1 \nĠ▁é😀".chars().collect::<Vec<_>>()).unwrap()).collect()
    };
    for round in 0..2000 {
        let size = rng.usize(1..20);
        let pre = ["smollm", "llama-bpe", "qwen35", "default"][round % 4];
        let [tokens, merges] = [4, 6].map(|len| (0..size).map(|_| text(&mut rng, len)).collect());
        let mut metadata = byte_level(pre, tokens, merges);
        metadata.set("tokenizer.ggml.model", ["gpt2", "gpt2", "llama", "gemma4", "bert"][round % 5]);
        metadata.set(FROM_JSON, rng.bool());
        for key in [STRIP_LEFT, STRIP_RIGHT, NORMALIZED] {
            metadata.set(key, vec![rng.i32(-1..20), rng.i32(-1..20)]);
        }
        for role in ["unknown", "seperator", "cls"] {
            metadata.set(format!("tokenizer.ggml.{role}_token_id"), rng.u32(..size as u32));
        }
        metadata.set("tokenizer.ggml.token_type", (0..size).map(|_| rng.i32(-1..8)).collect::<Vec<_>>());
        metadata.set("tokenizer.ggml.scores", (0..size).map(|_| f32::from_bits(rng.u32(..))).collect::<Vec<_>>());
        metadata.set("tokenizer.ggml.bos_token_id", rng.u32(..30));
        let tokenizer = load(&metadata);
        let tokens = tokenizer.encode(&text(&mut rng, 40), BOTH);
        assert!(tokens.iter().chain(tokenizer.end_tokens()).all(|&token| (token as usize) < size), "{metadata:?}");
    }
}

/// Words recur, share entries of the cache, and some are too long for it.
#[test]
fn a_word_has_the_same_tokens_whatever_came_before_it() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut word = || String::from(" ") + &String::from_iter((0..1 << rng.usize(..6)).map(|_| rng.char('a'..='d')));
    let words = Vec::from_iter((0..2000).map(|_| word()));
    let sentencepiece = with(small_sentencepiece(), "tokenizer.ggml.add_space_prefix", false);
    for tokenizer in [small_byte_level("smollm"), small_byte_level("llama-bpe"), sentencepiece].iter().map(load) {
        let one_by_one = Vec::from_iter(words.iter().flat_map(|word| tokenizer.encode(word, PLAIN)));
        assert!(tokenizer.encode(&words.concat(), PLAIN) == one_by_one);
    }
}

#[test]
fn one_enormous_word() {
    let text = "a".repeat(1 << 18);
    assert!(load(&small_byte_level("smollm")).encode(&text, PLAIN) == vec![7; 1 << 17]);
    assert!(load(&small_sentencepiece()).encode(&text, PLAIN)[1..] == vec![10; 1 << 17]);
    assert!(load(&small_gemma4()).encode(&"ab".repeat(1 << 17), PLAIN) == vec![7; 1 << 17]);
}

#[test]
fn a_word_past_the_limit_loses_nothing() {
    let text = "é".repeat((2 << 20) + 5);
    let tokenizer = load(&small_sentencepiece());
    assert!(tokenizer.decode(&tokenizer.encode(&text, PLAIN), false).unwrap()[1..] == text);
}
