//! Schemas, regular expressions and GBNF. `values.rs` has what a schema's keywords mean.

use crate::support::{accepts, assert_fails, encode, vocabulary, wander};
use serde_json::{Value as Json, json};
use weft_core::error::Code::{InvalidArgument, Unsupported};
use weft_grammar::{Language, Matcher};

#[track_caller]
fn check(language: Language<'_>, fitting: &[&str], others: &[&str]) {
    let tokenizer = vocabulary(&[]);
    let grammar = tokenizer.compile(language).unwrap();
    for text in fitting.iter().chain(others) {
        assert_eq!(accepts(&tokenizer, &grammar, text), fitting.contains(text), "{text:?}");
    }
}

#[track_caller]
pub fn check_schema(schema: Json, fitting: &[&str], others: &[&str]) {
    check(Language::JsonSchema(&schema), fitting, others);
}

#[test]
fn the_spellings_of_all_drafts_and_generators_are_enforced() {
    let draft7 = "http://json-schema.org/draft-07/schema#";
    check_schema(json!({ "$schema": draft7, "prefixItems": [{ "const": 1 }] }), &["[1]"], &["[2]"]);
    check_schema(json!({ "items": [{ "const": 1 }], "additionalItems": false }), &["[1]"], &["[2]", "[1,1]"]);
    check_schema(json!({ "type": "integer", "minimum": 1, "exclusiveMinimum": true }), &["2"], &["1"]);
    check_schema(json!({ "type": "number", "exclusiveMinimum": 0, "maximum": 0.5 }), &["0.1"], &["0", "0.0"]);
    check_schema(json!({ "type": "number", "minimum": -0.5, "exclusiveMaximum": 0 }), &["-0.1"], &["-0", "0"]);
    check_schema(json!({ "type": "integer", "minimum": i64::MIN, "maximum": u64::MAX }), &["-5", "5"], &["0.5"]);
    check_schema(json!({ "const": "a", "enum": ["a"], "x-note": 1 }), &["\"a\""], &["\"b\""]);
    check_schema(json!({ "$ref": "#/$defs/a~1b%20c", "$defs": { "a/b c": { "const": 1 } } }), &["1"], &["2"]);
    check_schema(
        json!({ "format": "date", "pattern": "^2" }),
        &["\"2024-02-29\""],
        &["\"2023-02-29\"", "\"1999-01-01\""],
    );
    let kind = |name| json!({ "type": "object", "properties": { "k": { "const": name } }, "required": ["k"] });
    let union = json!({
        "oneOf": [{ "$ref": "#/$defs/a" }, { "$ref": "#/$defs/b" }],
        "discriminator": { "propertyName": "k" },
        "$defs": { "a": kind("a"), "b": kind("b") },
    });
    check_schema(union, &[r#"{"k":"b"}"#], &[r#"{"k":"c"}"#]);
}

#[test]
fn bad_schemas_are_refused_with_the_cause() {
    let long = "é".repeat(80);
    for (schema, code, words) in [
        (json!({ "properties": { "a": { "maxLenght": 3 } } }), InvalidArgument, "#/properties/a has \"maxLenght\""),
        (json!({ "items": { "uniqueItems": true } }), Unsupported, "#/items uses \"uniqueItems\""),
        (json!({ "contains": { "const": 1 } }), Unsupported, "\"contains\""),
        (json!({ "type": "text" }), InvalidArgument, "#/type must be"),
        (json!({ "minimum": long }), InvalidArgument, "#/minimum must be"),
        (json!({ "minimum": 1e300, "multipleOf": 3 }), Unsupported, "over 15 digits"),
        (json!({ "multipleOf": 0 }), InvalidArgument, "positive"),
        (json!({ "allOf": [{ "multipleOf": 65536 }, { "multipleOf": 65537 }] }), Unsupported, "to combine"),
        (json!({ "required": "a" }), InvalidArgument, "list of strings"),
        (json!({ "format": "colour" }), Unsupported, "no known syntax"),
        (json!({ "pattern": r"(a)\1" }), Unsupported, "backreference"),
        (json!({ "pattern": "[a" }), InvalidArgument, "#/pattern does not parse"),
        (json!({ "$ref": "#/$defs/a" }), InvalidArgument, "does not have"),
        (json!({ "$ref": "other.json" }), Unsupported, "other.json"),
        (json!({ "properties": { "a": { "$ref": "#/properties/a" } } }), InvalidArgument, "back to itself"),
        (json!({ "type": "string", "minLength": 2, "maxLength": 1 }), InvalidArgument, "no value fits"),
        (
            json!({ "type": "object", "additionalProperties": { "$ref": "#" }, "minProperties": 1 }),
            InvalidArgument,
            "no value fits",
        ),
        (json!({ "anyOf": [{ "$ref": "#" }, true] }), InvalidArgument, "back to itself"),
        (json!(false), InvalidArgument, "no value fits"),
        (json!([]), InvalidArgument, "must be an object"),
    ] {
        assert_fails(vocabulary(&[]).compile(Language::JsonSchema(&schema)), code, words);
    }
}

#[test]
fn regular_expressions_match_from_end_to_end() {
    check(Language::Regex(r"^\d+/(é|日本)?$"), &["12/", "1/日本"], &["a1/", "1/éé", "٣/", ""]);
    check(Language::Regex(r"a\b."), &["a-"], &["ab"]);
    check(Language::Regex(""), &[""], &["a"]);
    check(Language::Regex("a(?<stop>b)c\\\n"), &["abc\n"], &["ab"]);
    check(Language::Regex("<.*"), &["<a"], &["<|other|>"]);
    for (source, code, words) in [
        ("a)(b", InvalidArgument, "does not parse: unopened group"),
        ("a\\", InvalidArgument, "incomplete escape"),
        (r"(a)\1", Unsupported, "backreferences"),
        (r"[^\s\S]", InvalidArgument, "no text fits"),
    ] {
        assert_fails(vocabulary(&[]).compile(Language::Regex(source)), code, words);
    }
}

#[test]
fn gbnf_has_the_syntax_of_llama_cpp() {
    let source = "\u{feff}# a list\r\nroot ::= item (\r\n  \",\" item # more\r\n){0,2} end-1?\r\n\
        item ::= [a-c\\]-]+ | \"\\x41\\u00e9\\\"\" |\n [^\\x00-\\x7F]{2} | \"(\" root \")\"\nend-1 ::= \"!\" . |";
    check(Language::Gbnf(source), &["ab", "]-,Aé\",日本", "((a),b)!\n"], &["", "d", "a,a,a,a", "日", "(a", "a!"]);
    check(Language::Gbnf("root ::= [a]{0} [b]"), &["b"], &["ab"]);
    for (source, code, words) in [
        ("item ::= \"a\"", InvalidArgument, "no rule \"root\""),
        ("root ::= a", InvalidArgument, "no rule \"a\""),
        ("root ::= \"a\"\nroot ::= \"b\"", InvalidArgument, "twice"),
        ("root ::= \"a\"\nb ::= (\"b\"", InvalidArgument, "line 2: expected )"),
        ("root ::= \"a", InvalidArgument, "closing quote"),
        ("root ::= \"\\q\"", InvalidArgument, "an escape"),
        ("root ::= [z-a]", InvalidArgument, "ascends"),
        ("root ::= \"a\"{3,2}", InvalidArgument, "a count from 3"),
        ("root ::= <[12]>", Unsupported, "names a token"),
        ("root ::= root", InvalidArgument, "no text fits"),
    ] {
        assert_fails(vocabulary(&[]).compile(Language::Gbnf(source)), code, words);
    }
}

/// A random expression over "a", "b" and "c" as GBNF, with its texts of up to five letters given those of `root`.
fn expression(random: &mut fastrand::Rng, depth: usize, root: &[String]) -> (String, Vec<String>) {
    let joined = |left: &[String], right: &[String]| {
        let pairs = left.iter().flat_map(|left| right.iter().map(move |right| format!("{left}{right}")));
        Vec::from_iter(pairs.filter(|text| text.len() <= 5))
    };
    let (source, mut texts) = match random.usize(if depth == 0 { 0..4 } else { 2..11 }) {
        0 => ("root".into(), root.into()),
        1 => ("[ab]".into(), vec!["a".into(), "b".into()]),
        2 | 3 => random
            .choice(["a", "b", "c", "ab", "abc", ""])
            .map(|text| (format!("\"{text}\""), vec![text.into()]))
            .unwrap(),
        4 | 5 => {
            let (source, texts) = expression(random, depth - 1, root);
            let repeated = (0..5).fold(vec![String::new()], |all, _| {
                Vec::from_iter(std::collections::BTreeSet::from_iter([joined(&all, &texts), all].concat()))
            });
            (format!("{source}*"), repeated)
        }
        10 => {
            let (source, texts) = expression(random, depth - 1, root);
            (format!("({source})?"), [texts, vec![String::new()]].concat())
        }
        kind => {
            let ((left, first), (right, second)) =
                (expression(random, depth - 1, root), expression(random, depth - 1, root));
            if kind == 6 {
                (format!("({left} | {right})"), [first, second].concat())
            } else {
                (format!("({left} {right})"), joined(&first, &second))
            }
        }
    };
    texts.sort();
    texts.dedup();
    (source, texts)
}

#[test]
fn gbnf_means_the_same_with_a_greedy_lexer() {
    let tokenizer = vocabulary(&[]);
    let all = (0..4).fold(vec![String::new()], |all, _| {
        Vec::from_iter(
            all.iter().flat_map(|text| ["a", "b", "c"].map(|letter| format!("{letter}{text}"))).chain([String::new()]),
        )
    });
    for seed in 0..150 {
        let (mut source, mut texts) = (String::new(), Vec::new());
        for _ in 0..7 {
            (source, texts) = expression(&mut fastrand::Rng::with_seed(seed), 3, &texts);
            texts.push("c".into());
        }
        let grammar = tokenizer.compile(Language::Gbnf(&format!("root ::= {source} | \"c\""))).unwrap();
        for text in &all {
            assert_eq!(accepts(&tokenizer, &grammar, text), texts.contains(text), "{text:?} in {source}");
        }
    }
}

#[test]
fn right_recursion_goes_on_for_any_length() {
    let list = ["a"; 1500].join(",");
    for source in [
        r#"root ::= "a" ("," root)?"#,
        r#"root ::= "a" "," root | "a""#,
        "root ::= item rest\nrest ::= \",\" root | \"\"\nitem ::= \"a\" | \"(\" root \")\"",
    ] {
        check(Language::Gbnf(source), &["a", "a,a", &list], &["", "a,", "aa", ",a"]);
    }
}

#[test]
fn a_matcher_gives_the_same_masks_wherever_it_has_been() {
    let (tokenizer, mut random) = (vocabulary(&[]), fastrand::Rng::with_seed(1));
    let option =
        |name, kind| json!({ "type": "array", "prefixItems": [{ "const": name }, { "type": kind }], "items": false });
    let schema = json!({ "anyOf": [option(1, "string"), option(2, "array"), option(3, "integer")] });
    let grammar = tokenizer.compile(Language::JsonSchema(&schema)).unwrap();
    let mut walks = Vec::from_iter((0..20).filter_map(|_| wander(&tokenizer, &grammar, &mut random)));
    assert!(walks.len() >= 10, "only {} walks came to an end", walks.len());
    walks.push(encode(&tokenizer, "[1]<|stop|><|stop|>a"));
    let mut matcher = Matcher::new(&grammar);
    for _ in 0..1000 {
        let walk = random.choice(&walks).unwrap();
        let tokens = &walk[..random.usize(..=walk.len().min(8))];
        assert_eq!(matcher.allowed_after(tokens), Matcher::new(&grammar).allowed_after(tokens));
    }

    // These two end in the same row and the same state of the lexer, yet differ in what may follow.
    let gbnf =
        "root ::= \"(\" [a-z]+ \")\" root? | \"[\" [a-z]+ \"]\" root?".replace("[a-z]+", "word") + " word ::= [a-z]+";
    let mut matcher = Matcher::new(&tokenizer.compile(Language::Gbnf(&gbnf)).unwrap());
    for (text, closer) in [("(a", b')'), ("[a", b']')] {
        assert!(matcher.allowed_after(&encode(&tokenizer, text)).unwrap().unwrap().is_allowed(closer.into()));
    }
}
