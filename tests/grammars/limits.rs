//! The refusals of `docs/limits.md` that are about grammars.

use crate::support::{assert_fails, vocabulary};
use serde_json::json;
use weft_core::error::Code::InvalidArgument;
use weft_grammar::Language;

/// `tests/sampling/grammar.test.mjs` has the limits that guard the stack.
#[test]
fn a_grammar_is_refused_by_its_counts() {
    let tokenizer = vocabulary(&[]);
    let patterns = serde_json::Map::from_iter((0..17).map(|number| (format!("^{number}$"), true.into())));
    for (schema, words) in [
        (json!({ "anyOf": vec![true; 257] }), "1 to 256 schemas"),
        (json!({ "patternProperties": patterns }), "16 patterns or fewer"),
        (json!({ "anyOf": vec![json!({ "anyOf": vec![true; 100] }); 200] }), "20000 parts"),
        (json!({ "allOf": vec![json!({ "anyOf": [{ "minimum": 1 }, { "minimum": 2 }] }); 30] }), "too many ways"),
        (json!({ "minItems": 1_000_001 }), "a million"),
        (json!({ "multipleOf": 123_456_789 }), "8 digits"),
        (json!({ "pattern": r"\pL".repeat(2001) }), "2000 Unicode classes"),
        (json!({ "pattern": format!("(?si:{})", r"[\S]".repeat(9)) }), "flag i, and over 8 classes"),
        (json!({ "pattern": format!("(?x)( ?i){}", r"\pL".repeat(9)) }), "flag i, and over 8 classes"),
    ] {
        assert_fails(tokenizer.compile(Language::JsonSchema(&schema)), InvalidArgument, words);
    }
    assert_fails(tokenizer.compile(Language::Gbnf("root ::= .{1000001}")), InvalidArgument, "to 1000000");
    let recursive = format!("root ::={}", " root?".repeat(2001));
    assert_fails(tokenizer.compile(Language::Gbnf(&recursive)), InvalidArgument, "2000 parts in a row");
    let options = format!("root ::= {}", vec!["\"a\" root? \"b\""; 8001].join("|"));
    assert_fails(tokenizer.compile(Language::Gbnf(&options)), InvalidArgument, "8000 options");
    assert_fails(tokenizer.compile(Language::Regex(&"a?".repeat(2000))), InvalidArgument, "too complex");
    tokenizer.compile(Language::Regex(&format!("(?i){}{}", "[a-z]".repeat(500), r"\pL".repeat(7)))).unwrap();
}
