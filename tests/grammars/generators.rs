//! Schemas as zod, pydantic, TypeBox, OpenAPI and MCP servers write them. `tests/reference/schemas.rs` runs the real
//! generators.

use super::languages::check_schema;
use serde_json::{Value as Json, json};

#[track_caller]
fn check_strings(schema: Json, fitting: &[&str], others: &[&str]) {
    let [fitting, others] = [fitting, others].map(|texts| Vec::from_iter(texts.iter().map(|it| json!(it).to_string())));
    let [fitting, others] = [&fitting, &others].map(|texts| Vec::from_iter(texts.iter().map(String::as_str)));
    check_schema(schema, &fitting, &others);
}

#[test]
fn the_words_of_openapi_and_of_zod_3_are_enforced() {
    check_schema(json!({ "type": "string", "nullable": true }), &["\"a\"", "null"], &["1"]);
    check_schema(json!({ "anyOf": [{ "not": {} }, { "type": "integer" }] }), &["1"], &["null", "1.5"]);
    check_schema(json!({ "type": "integer", "format": "uint32" }), &["0", "4294967295"], &["-1", "4294967296"]);
    check_schema(json!({ "enum": [1, 2], "enumNames": ["one", "two"], "example": 1 }), &["2"], &["\"one\""]);
    check_schema(json!({ "type": "integer", "maximum": null, "x-order": 3, "Kind": "Integer" }), &["2"], &["2.5"]);
}

#[test]
fn a_record_is_held_to_its_keys() {
    let record = |keys| json!({ "type": "object", "propertyNames": keys, "additionalProperties": { "const": 1 } });
    check_schema(record(json!({ "enum": ["a", "b"] })), &["{}", r#"{"b":1,"a":1}"#], &[r#"{"c":1}"#, r#"{"a":2}"#]);
    check_schema(record(json!({ "pattern": "^x", "maxLength": 2 })), &[r#"{"xy":1}"#], &[r#"{"y":1}"#, r#"{"xyz":1}"#]);
}

#[test]
fn a_format_with_its_own_pattern_is_held_to_that() {
    check_strings(json!({ "format": "e164", "pattern": r"^\+[1-9]\d{6,14}$" }), &["+4712345678"], &["4712345678"]);
    check_strings(json!({ "format": "starts_with", "pattern": "^ab.*" }), &["abc"], &["cab"]);
    check_strings(json!({ "format": "lowercase", "pattern": "^[^A-Z]*$" }), &["é1a"], &["aA"]);
    check_strings(json!({ "format": "base64" }), &["", "YQ==", "YWJj"], &["YQ=", "Y Q=="]);
    check_strings(json!({ "format": "path" }), &["../a b", "C:\\a"], &["a\0"]);
}

#[test]
fn an_unknown_format_only_labels_a_number_or_listed_values() {
    check_schema(json!({ "type": "number", "format": "decimal" }), &["1.5"], &[r#""1.5""#]);
    check_strings(json!({ "format": "enum", "enum": ["a"] }), &["a"], &["b"]);
}

#[test]
fn patterns_have_the_odd_corners_of_ecmascript() {
    check_strings(json!({ "pattern": "^a{b}$" }), &["a{b}"], &["a", "ab"]);
    check_strings(json!({ "pattern": r"^[^\0]+$" }), &["0", "a"], &["", "a\0"]);
    check_strings(json!({ "pattern": r"^\cJ[^]\/\_$" }), &["\n\n/_"], &["cJa/_"]);
}

#[test]
fn patterns_may_look_ahead_and_behind() {
    let mail = r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$";
    check_strings(json!({ "pattern": mail }), &["a.b@c.de"], &[".a@c.de", "a..b@c.de", "a@c"]);
    let host = r"^(?=.{1,9}\.?$)[a-z]+(?:\.[a-z]+)*\.?$";
    check_strings(json!({ "pattern": host }), &["abcd.efgh", "abcd.efgh."], &["abcde.fghi", "a..b"]);
    let duration = r"^P(?:(\d+W)|(?!.*W)(?=\d|T\d)(\d+Y)?(\d+M)?(\d+D)?(T(?=\d)(\d+H)?(\d+M)?(\d+([.,]\d+)?S)?)?)$";
    check_strings(json!({ "pattern": duration }), &["P2W", "P1DT2.5S"], &["P", "P1DT", "P1Y2W"]);
    check_strings(json!({ "pattern": r"^(?=.*\d)(?=.*[A-Z]).{4,}$" }), &["a1Bc"], &["a1bc", "aBcd", "1B"]);
    check_strings(json!({ "pattern": r"^[a-z-]+(?<!-)$" }), &["a-b"], &["ab-"]);
    check_strings(json!({ "pattern": r"\bcat\b" }), &["a cat.", "cat"], &["cats", "bobcat"]);
}

#[test]
fn conditions_and_exclusions_are_enforced() {
    check_schema(json!({ "type": "integer", "not": { "const": 1 } }), &["0", "2"], &["1", "1.0"]);
    check_schema(json!({ "oneOf": [{ "maximum": 3 }, { "minimum": 2 }] }), &["1", "3.5"], &["2", "null"]);
    let paid = json!({ "if": { "properties": { "by": { "const": "card" } } }, "then": { "required": ["number"] } });
    check_schema(paid, &[r#"{"by":"cash"}"#, r#"{"by":"card","number":1}"#], &[r#"{"by":"card"}"#]);
    check_schema(json!({ "dependentRequired": { "a": ["b"] } }), &[r#"{"b":1}"#, r#"{"a":1,"b":1}"#], &[r#"{"a":1}"#]);
    let closed = json!({ "allOf": [{ "properties": { "a": true } }], "unevaluatedProperties": false });
    check_schema(closed, &[r#"{"a":1}"#], &[r#"{"b":1}"#]);
    let tags = json!({ "items": { "enum": ["a", "b"] }, "uniqueItems": true });
    check_schema(tags, &["[]", r#"["b","a"]"#], &[r#"["a","a"]"#, r#"["a","b","\u0061"]"#]);
}
