//! Which calls a request allows: its tools' schemas, their order of arguments, and its `tool_choice`.

use crate::support::replies::{FORMATS, LFM, QWEN, QWEN_XML, Reply, check_reply, format};
use crate::support::{accepts, assert_fails, vocabulary};
use serde_json::{Value as Json, json};
use weft_core::error::Code::Unsupported;

fn tool(name: &str, parameters: Json, strict: bool) -> Json {
    json!({ "type": "function", "function": { "name": name, "parameters": parameters, "strict": strict } })
}

fn called(name: &str, arguments: Json) -> Reply {
    Reply { calls: vec![(name.into(), arguments)], ..Reply::default() }
}

fn qwen_call(name: &str, arguments: &str) -> String {
    format!("<tool_call>\n{{\"name\": \"{name}\", \"arguments\": {arguments}}}\n</tool_call>")
}

fn clock_and_mail(strict: bool) -> Json {
    let to = json!({ "type": "array", "items": { "type": "string", "pattern": r"^(.)\1" }, "uniqueItems": true });
    json!([tool("clock", Json::Null, true), tool("mail", json!({ "properties": { "to": to } }), strict)])
}

#[test]
fn a_tool_that_cannot_be_called_never_fails_a_request() {
    let tokenizer = vocabulary(&[]);
    let clock = json!({ "type": "function", "function": { "name": "clock" } });
    let allowed = json!({ "type": "allowed_tools", "allowed_tools": { "mode": "required", "tools": [clock] } });
    for choice in [clock, allowed] {
        let format = format(&tokenizer, QWEN, json!({ "tools": clock_and_mail(true), "tool_choice": choice })).unwrap();
        check_reply(&tokenizer, &format, &qwen_call("clock", "{}"), &called("clock", json!({})));
        assert!(!accepts(&tokenizer, format.grammar().unwrap(), &qwen_call("mail", "{}")));
        assert!(format.unenforced().is_empty());
    }
    format(&tokenizer, QWEN, json!({ "tools": clock_and_mail(true), "tool_choice": "none" })).unwrap();
    assert_fails(
        format(&tokenizer, QWEN, json!({ "tools": clock_and_mail(true) })),
        Unsupported,
        "set strict to false",
    );
}

#[test]
fn a_loose_tool_is_held_to_all_that_can_be_enforced_and_the_rest_is_reported() {
    let tokenizer = vocabulary(&[]);
    let format = format(&tokenizer, QWEN, json!({ "tools": clock_and_mail(false) })).unwrap();
    let allows = |arguments| accepts(&tokenizer, format.grammar().unwrap(), &qwen_call("mail", arguments));
    assert!(allows(r#"{"to": ["ab", "ab"]}"#) && !allows(r#"{"to": [1]}"#));
    let mut reported =
        Vec::from_iter(format.unenforced().into_iter().map(|part| format!("{} {}", part.tool, part.path)));
    reported.sort();
    assert_eq!(reported, ["mail #/properties/to/items/pattern", "mail #/properties/to/uniqueItems"]);
}

#[test]
fn a_loose_tool_takes_any_arguments_if_its_schema_is_broken() {
    for (name, template) in FORMATS {
        for broken in [json!({ "type": "string" }), json!({ "not": {} }), json!({ "$ref": "#/nowhere" }), json!(3)] {
            let format = format(&vocabulary(&[]), template, json!({ "tools": [tool("f", broken.clone(), false)] }));
            assert_eq!(format.unwrap().unenforced().len(), 1, "{name}, {broken}");
        }
    }
}

#[test]
fn arguments_come_in_any_order_unless_the_tool_is_strict() {
    let tokenizer = vocabulary(&[]);
    let page = json!({ "properties": { "offset": true, "limit": true, "path": true }, "required": ["offset", "path"] });
    let (listed, reversed) = (r#"{"offset": 40, "limit": 5, "path": 1}"#, r#"{"path": 1, "limit": 5, "offset": 40}"#);
    for strict in [false, true] {
        let format = format(&tokenizer, QWEN, json!({ "tools": [tool("f", page.clone(), strict)] })).unwrap();
        let allows = |arguments| accepts(&tokenizer, format.grammar().unwrap(), &qwen_call("f", arguments));
        assert!(allows(listed) && allows(r#"{"limit": 5, "offset": 40, "path": 1}"#));
        assert!(!allows(r#"{"path": 1, "limit": 5}"#) && !allows(r#"{"path": 1, "offset": 4, "path": 1}"#));
        assert_eq!(allows(reversed), !strict);
    }
}

#[test]
fn a_call_ends_the_reasoning_that_was_left_open() {
    for tokenizer in [vocabulary(&["<think>", "</think>", "<tool_call>", "</tool_call>"]), vocabulary(&[])] {
        let format = format(&tokenizer, QWEN, json!({ "tools": [tool("clock", Json::Null, false)] })).unwrap();
        let expected = Reply { reasoning: "Ask.".into(), ..called("clock", json!({})) };
        check_reply(&tokenizer, &format, &format!("<think>\nAsk.\n{}", qwen_call("clock", "{}")), &expected);
    }
}

#[test]
fn a_python_call_has_either_quote() {
    let tokenizer = vocabulary(&[]);
    let tools = [tool("f", json!({ "properties": { "a": { "type": "string" }, "b": { "enum": ["x"] } } }), false)];
    let format = format(&tokenizer, LFM, json!({ "tools": tools })).unwrap();
    for arguments in [r#"a='"é\'', b='x'"#, r#"a="\"é'", b="x""#] {
        let text = format!("<|tool_call_start|>[f({arguments})]<|tool_call_end|>");
        check_reply(&tokenizer, &format, &text, &called("f", json!({ "a": "\"é'", "b": "x" })));
    }
}

#[test]
fn a_call_in_xml_may_have_a_choice_of_required_arguments() {
    let tokenizer = vocabulary(&[]);
    let properties = json!({ "hours": { "type": "integer" }, "minutes": { "type": "integer" } });
    let either = json!({ "properties": properties, "anyOf": [{ "required": ["hours"] }, { "required": ["minutes"] }] });
    let format = format(&tokenizer, QWEN_XML, json!({ "tools": [tool("wait", either, true)] })).unwrap();
    let call = |arguments: &str| format!("<tool_call>\n<function=wait>\n{arguments}</function>\n</tool_call>");
    for name in ["hours", "minutes"] {
        let text = call(&format!("<parameter={name}>\n2\n</parameter>\n"));
        check_reply(&tokenizer, &format, &text, &called("wait", json!({ name: 2 })));
    }
    assert!(!accepts(&tokenizer, format.grammar().unwrap(), &call("")));
}

#[test]
fn a_template_that_only_mentions_a_known_format_is_not_taken_for_it() {
    // As Apriel's does, it writes its calls as a list in another tag. The model is then shown the plain format.
    let template = "<tool_call><function=<parameter={% for m in messages %}{{ m.content }}\
        {% if m.tool_calls %}<tool_calls>{{ m.tool_calls | tojson }}</tool_calls>{% endif %}{% endfor %}";
    let tokenizer = vocabulary(&[]);
    let request = json!({ "tools": [tool("clock", Json::Null, false)], "tool_choice": "required" });
    let format = format(&tokenizer, template, request).unwrap();
    check_reply(&tokenizer, &format, &qwen_call("clock", "{}"), &called("clock", json!({})));
}
