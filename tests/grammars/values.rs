//! A schema's grammar forbids only what is invalid, and allows only what is valid after `JSON.parse`. These are the
//! cases to remember. `schemas` draws thousands more, and has ajv judge them.

use super::languages::check_schema;
use crate::support::replies::{FORMATS, GEMMA, LFM, MINICPM, MINISTRAL, QWEN_XML, format};
use crate::support::{accepts, encode, vocabulary};
use serde_json::{Map, Value as Json, json};
use weft_grammar::{Language, Matcher};

#[test]
fn a_bound_leaves_a_number_its_exponent_and_its_decimals() {
    let fitting = ["3.2e-8", "0.00000004", "6.022e23", "1e-08", "1e+21", "1.0", "-0.0", "12e3", "0.30000000000000004"];
    check_schema(json!({ "type": "number", "minimum": 0 }), &fitting, &["-3.2e-8", "1.", "01"]);
    let fitting = ["1e-7", "9.99E-1", "5e-324", "1e0", "0.0000012345678901234567"];
    check_schema(json!({ "exclusiveMinimum": 0, "maximum": 1 }), &fitting, &["0", "1e-400", "1.1e0", "1e1"]);
    check_schema(json!({ "type": "integer" }), &["1.0", "1e+21", "1.5e+22", "2.5e3"], &["1.5", "1e-1", "1.25e1"]);
    check_schema(json!({ "minimum": 1e300 }), &["1e+300", "1.7976931348623157e308"], &["9.9e299"]);
    check_schema(json!({ "enum": [1, 1e-7, 1e21] }), &["1.0", "1e-7", "1e-07", "1e+21"], &["1.1", "1e-8"]);
}

#[test]
fn a_number_still_fits_as_a_double() {
    check_schema(json!({ "exclusiveMaximum": 0.005 }), &["0.004999999999999999"], &["0.00499999999999999999999"]);
    check_schema(json!({ "exclusiveMinimum": 1 }), &["1.0000000000000002"], &["1.0000000000000001"]);
    let too_long = format!("1{}", "0".repeat(309));
    check_schema(json!({}), &["1e308", &too_long[..309]], &["1e309", "-2e308", "[1e999]", &too_long]);
    let fitting = ["2147483647", "-2147483648", "\"text\""];
    check_schema(json!({ "format": "int32" }), &fitting, &["30000000000", "2147483648", "3e10", "0.5"]);
    check_schema(json!({ "format": "int64" }), &["30000000000", "9223372036854775807"], &["1e19", "0.5"]);
    // As a double this is 9007199254740992, which is no multiple of 3.
    check_schema(json!({ "multipleOf": 3 }), &["9007199254740990", "-3.0"], &["9007199254740993"]);
}

#[test]
fn multiples_are_counted_in_decimal() {
    check_schema(json!({ "multipleOf": 0.25 }), &["0.5", "0.50", "-1.75", "3", "1234567.25"], &["0.2", "0.255"]);
    check_schema(json!({ "multipleOf": 0.01 }), &["0.07", "19.99", "1e-2"], &["0.075"]);
    check_schema(json!({ "multipleOf": 2e-7 }), &["4e-7", "1.2e-06", "0.0000004"], &["3e-7", "1.3e-06"]);
    check_schema(json!({ "type": "integer", "multipleOf": 2.5 }), &["5", "0"], &["2.5", "7"]);
    check_schema(json!({ "type": "integer", "multipleOf": 86400 }), &["0", "172800"], &["86401", "8640"]);
    check_schema(json!({ "type": "integer", "multipleOf": 4096 }), &["8192"], &["8190"]);
    check_schema(json!({ "multipleOf": 65536 }), &["131072"], &["131070"]);
    check_schema(json!({ "multipleOf": 65537, "minimum": -1e5, "maximum": 1e6 }), &["-65537", "0"], &["-131074"]);
}

#[test]
fn a_character_may_be_escaped_wherever_it_stands() {
    let fitting = [r#""café""#, r#""caf\u00e9""#, r#""caf\u00E9""#];
    for schema in [json!({ "const": "café" }), json!({ "pattern": "^caf[é-ê]$" }), json!({ "enum": ["café", 1] })] {
        check_schema(schema, &fitting, &[r#""caf\u007f""#, r#""caf\u00e8""#]);
    }
    let fitting = [r#"{"a":"caf\u00e9"}"#, r#"{"\u65e5":"\/\u003c\ud83d\ude00"}"#, "{\"a\":\"\x7f\"}"];
    check_schema(json!({ "type": "object" }), &fitting, &[r#"{"a":"\ud83d"}"#, "{\"a\":\"\n\"}"]);
    let one = json!({ "minLength": 1, "maxLength": 1 });
    check_schema(one, &[r#""\ud83d\ude00""#, "\"😀\"", r#""\n""#], &[r#""\u00e9\u00e9""#, "\"\""]);
    // An escape does not make a listed key another one.
    let schema = json!({ "properties": { "é": { "const": 1 }, "a": { "const": 1 } } });
    check_schema(schema, &[r#"{"\u00e9":1}"#, r#"{"\u00e8":2}"#], &[r#"{"\u00e9":2}"#, r#"{"\u0061":2}"#]);
}

#[test]
fn formats_have_their_rare_forms() {
    for (format, fitting, other) in [
        ("uri", "file:///tmp/a.txt", "file"),
        ("uri", "https://me:pw@[::1]:65535/a%20b?q=/#top", "https://a/b c"),
        ("date-time", "1998-12-31t15:59:60.123-08:00", "1998-12-31T23:58:60Z"),
        ("time", "23:59:60Z", "10:00:59.99999999999999999Z"),
        ("duration", "P1Y0M2DT31536000S", "P1Y2D"),
        ("email", "o'neil=x@a.b.c.d.e.f.g.xn--p1ai", "a..b@c.d"),
        ("hostname", &format!("{}.xn.example", "a".repeat(63)), &*["a"; 128].join(".")),
        ("hostname", "xn-a.example", "a.XN--a"),
        ("ipv6", "::ffff:192.0.2.1", "1::2::3"),
        ("uuid", "00000000-0000-0000-0000-000000000000", "00000000"),
    ] {
        check_schema(json!({ "format": format }), &[&json!(fitting).to_string()], &[&json!(other).to_string()]);
    }
}

#[test]
fn a_pattern_means_what_it_does_in_ecmascript() {
    for (pattern, fitting, other) in [
        ("^.$", "\u{85}", "\r"),
        (r"^\s$", "\u{feff}", "\u{85}"),
        ("^a$", "a", "a\n"),
        ("^[a&&b]$", "&", "c"),
        (r"^[\w-.]$", "-", ","),
        ("(^|,)a", "b,a", "ba"),
        // What only Rust can read keeps its meaning.
        ("(?i)^a(?s:.).$", "A\nb", "Ab\n"),
        ("^[[:alpha:]&&[^b]]$", "a", "b"),
    ] {
        check_schema(json!({ "pattern": pattern }), &[&json!(fitting).to_string()], &[&json!(other).to_string()]);
    }
}

#[test]
fn whitespace_is_bounded_beyond_any_real_indent() {
    let [wide, too_wide, deep, endless] = [20, 21, 270, 271].map(|indent| format!("[\n{}1]", " ".repeat(indent)));
    check_schema(json!({ "items": { "type": "integer" } }), &[&wide], &[&too_wide]);
    check_schema(json!({ "items": { "$ref": "#" } }), &[&deep], &[&endless]);
    let fitting = ["[1,2]", "[1, 2]", "[\r\n\t1\r\n]", "[ ]"];
    check_schema(json!({ "type": "array" }), &fitting, &["[1,  2]", "[\n\n1]", " [1]", "[1] ", "[1]\n"]);
}

#[test]
fn an_optional_property_may_come_anywhere_but_only_once() {
    let properties = json!({ "offset": true, "path": true, "limit": true, "mode": true });
    let schema = json!({ "properties": properties, "required": ["path", "mode"], "additionalProperties": false });
    let fitting = [r#"{"limit":5,"offset":40,"path":1,"mode":2}"#, r#"{"path":1,"mode":2,"offset":40}"#];
    let others = [r#"{"path":1,"limit":5,"limit":5,"mode":2}"#, r#"{"path":1}"#, r#"{"mode":2,"path":1}"#];
    check_schema(schema, &fitting, &others);

    // There are more of these than the parser has bits to remember them by.
    let properties = Map::from_iter((0..70).map(|number| (format!("p{number}"), true.into())));
    let schema = json!({ "properties": properties, "additionalProperties": false, "minProperties": 2 });
    check_schema(schema, &[r#"{"p69":1,"p0":1}"#, r#"{"p69":1,"p68":1}"#], &[r#"{"p69":1,"p69":1}"#]);
}

#[test]
fn an_object_is_open_unless_its_schema_closes_it() {
    let (listed, more) = (r#"{"a":1}"#, r#"{"a":1,"b":2}"#);
    check_schema(json!({ "properties": { "a": true }, "required": ["a"] }), &[listed, more], &[r#"{"b":2}"#]);
    check_schema(json!({ "properties": { "a": true }, "additionalProperties": false }), &[listed], &[more]);
    let parts = json!([{ "properties": { "a": true } }, { "properties": { "b": true }, "required": ["b"] }]);
    check_schema(json!({ "allOf": parts }), &[more], &[listed]);
}

#[test]
fn a_key_counts_once() {
    let fitting = [r#"{"a":1,"ab":2}"#, r#"{"a":{"a":1},"b":["a","a"]}"#];
    check_schema(json!({ "minProperties": 2 }), &fitting, &[r#"{"a":1,"a":2}"#, r#"{"é":1,"\u00e9":2}"#]);

    let repeating = [r#"{"a":1,"a":2}"#, r#"{"b":[{"ab":1, "c":2, "ab":3}]}"#, r#"{"":1,"":2}"#];
    check_schema(json!({ "type": "object" }), &fitting, &repeating);

    // Nor does the model get to where only a repeated key could follow.
    let few = json!({ "patternProperties": { "^(en|né)$": true }, "additionalProperties": false, "minProperties": 2 });
    let tokenizer = vocabulary(&[]);
    let mut matcher = Matcher::new(&tokenizer.compile(Language::JsonSchema(&few)).unwrap());
    for (text, open, barred) in [(r#"{"né":1,""#, b'e', b'n'), (r#"{"en":1,"n\u00e9":2"#, b'}', b',')] {
        let allowed = matcher.allowed_after(&encode(&tokenizer, text)).unwrap().unwrap();
        assert!(allowed.is_allowed(open.into()) && !allowed.is_allowed(barred.into()), "{text}");
    }
}

#[test]
fn a_key_counts_once_in_each_tool_format() {
    let tokenizer = vocabulary(&[]);
    let tool = json!({ "type": "function", "function": { "name": "f", "parameters": {} } });
    for (_, template) in FORMATS {
        let format = format(&tokenizer, template, json!({ "tools": [tool] })).unwrap();
        let call = match template {
            QWEN_XML => {
                "<tool_call>\n<function=f>\n<parameter=x>\n1\n</parameter>\n<parameter=Y>\n2\n</parameter>\n</function>\n</tool_call>"
            }
            LFM => "<|tool_call_start|>[f(x=1, Y=2)]<|tool_call_end|>",
            GEMMA => "<|tool_call>call:f{x:1,<|\"|>Y<|\"|>:2}<tool_call|>",
            MINISTRAL => r#"[TOOL_CALLS]f[ARGS]{"x": 1, "Y": 2}"#,
            MINICPM => r#"<function name="f"><param name="x">1</param><param name="Y">2</param></function>"#,
            _ if template.contains("header") => r#"{"name": "f", "parameters": {"x": 1, "Y": 2}}"#,
            _ => {
                "Say {\"x\":1,\"x\": <tool_call>\n{\"name\": \"f\", \"arguments\": {\"x\": 1, \"Y\": 2}}\n</tool_call>"
            }
        };
        assert!(accepts(&tokenizer, format.grammar().unwrap(), call), "{call}");
        assert!(!accepts(&tokenizer, format.grammar().unwrap(), &call.replace('Y', "x")), "{call}");
    }
}

#[test]
fn a_reference_starts_at_the_nearest_id() {
    let inner = json!({ "$id": "inner", "items": { "$ref": "#/$defs/a" }, "$defs": { "a": { "const": 2 } } });
    check_schema(json!({ "items": inner, "$defs": { "a": { "const": 1 } } }), &["[[2]]"], &["[[1]]"]);
}

#[test]
fn counts_of_items_are_exact() {
    let arrays = Vec::from_iter((0..16).map(|count| Json::from(vec![1; count]).to_string()));
    let arrays = Vec::from_iter(arrays.iter().map(String::as_str));
    for (min, max) in [(0, 0), (0, 13), (1, 1), (3, 8), (6, 7), (12, 14)] {
        let schema = json!({ "prefixItems": [true, true], "minItems": min, "maxItems": max });
        check_schema(schema, &arrays[min..=max], &arrays);
    }
}

/// `tests/reference/schemas.rs` goes on to 2,000.
#[test]
fn the_grammars_of_random_schemas_agree_with_ajv() {
    crate::support::schemas::judge("tests/support/schemas/random.mjs", &["0", "60"]);
}

/// A compiler keeps the tokens that could repeat a key, and they differ between these two kinds of object.
#[test]
fn a_grammar_does_not_depend_on_those_compiled_before_it() {
    let few = json!({ "patternProperties": { "^(en|né)$": true }, "additionalProperties": false, "minProperties": 2 });
    let tokenizer = vocabulary(&[]);
    for (schema, allows_n) in [(json!({ "type": "object" }), true), (few, false)] {
        let mut matcher = Matcher::new(&tokenizer.compile(Language::JsonSchema(&schema)).unwrap());
        let allowed = matcher.allowed_after(&encode(&tokenizer, r#"{"né":1,""#)).unwrap().unwrap();
        assert_eq!(allowed.is_allowed(b'n'.into()), allows_n, "{schema}");
    }
}
