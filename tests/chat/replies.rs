//! Reasoning and tool calls. The templates here only have what each format is recognised by, and the replies are
//! written as the real templates write them, which `tests/reference/tool_formats.rs` checks.

use crate::support::replies::{GEMMA, LFM, LLAMA, QWEN, QWEN_XML, Reply, check_reply, format, read};
use crate::support::{Vocabulary, accepts, assert_fails, vocabulary};
use serde_json::{Value as Json, json};
use weft_chat::{ReplyFormat, ReplySpec};
use weft_core::error::Code::{InvalidArgument, Unsupported};
use weft_core::pause::finish;
use weft_formats::Metadata;
use weft_grammar::Matcher;

const MARKERS: &str = "<think> </think> [THINK] [/THINK] <|channel> <channel|> <tool_call> </tool_call> <|python_tag|> \
    <|tool_call_start|> <|tool_call_end|> <|tool_call> <tool_call|> <|\"|>";

/// A vocabulary in which the markers are control tokens, and one in which they are text.
fn vocabularies() -> [Vocabulary; 2] {
    [vocabulary(&Vec::from_iter(MARKERS.split(' '))), vocabulary(&[])]
}

fn tool(name: &str, parameters: Json) -> Json {
    json!({ "type": "function", "function": { "name": name, "parameters": parameters } })
}

fn tools() -> Json {
    let properties = json!({
        "city": { "type": "string" },
        "days": { "type": "integer", "maximum": 9 },
        "note": { "type": ["string", "null", "boolean"] },
        "stops": { "type": "array", "items": { "type": "object", "properties": { "at": { "type": "string" } } } },
    });
    json!([tool("plan", json!({ "properties": properties, "required": ["city"] })), tool("now", Json::Null)])
}

fn reply(reasoning: &str, content: &str, calls: &[(&str, Json)]) -> Reply {
    let calls = calls.iter().map(|(name, arguments)| (name.to_string(), arguments.clone())).collect();
    Reply { reasoning: reasoning.into(), content: content.into(), calls }
}

#[test]
fn reasoning_comes_apart_from_the_answer() {
    for (template, text, reasoning, content) in [
        (
            "{# </think> #}",
            "\n<think>\nIs 1 < 2?\n\né </th\n</think>\n\nYes <think> ",
            "Is 1 < 2?\n\né </th",
            "Yes <think> ",
        ),
        ("{# </think> #}", " <thinker>", "", " <thinker>"),
        ("{# </think> #}", "<thi", "", "<thi"),
        ("{# </think> #}", "<think>cut </thi", "cut </thi", ""),
        ("{# </think> #}<think>\n", "Well.\n</think>\n\nNo", "Well.", "No"),
        ("<think>", "Well.</think>No", "Well.", "No"),
        ("<think>\n\n</think>\n\n", "No", "", "No"),
        ("{# </think> #}", "No", "", "No"),
        ("{# [/THINK] #}", "[THINK]a[/THINK]b", "a", "b"),
        ("{# <channel|> #}", "<|channel>thought\na\n<channel|>b", "a", "b"),
    ] {
        for tokenizer in vocabularies() {
            let format = format(&tokenizer, template, json!({})).unwrap();
            assert!(format.grammar().is_none());
            check_reply(&tokenizer, &format, text, &reply(reasoning, content, &[]));
        }
    }
}

#[test]
fn a_continued_message_goes_on_where_it_was() {
    let tokenizer = vocabulary(&[]);
    for (begun, expected) in [("<think>So", reply("far", "b", &[])), ("So", reply("", "far</think>b", &[]))] {
        let request = json!({ "messages": [{ "role": "assistant", "content": begun }], "ending": "continue" });
        let format = format(&tokenizer, "{# </think> #}", request).unwrap();
        check_reply(&tokenizer, &format, "far</think>b", &expected);
    }
}

/// The publisher's decoder strips one space from the start of a text, as the tokenizer puts one there.
#[test]
fn a_sentencepiece_reply_does_not_begin_with_the_tokenizers_space() {
    let pieces = ["<unk>", "<s>", "</s>", "▁", "▁Hello", "Hello", "▁{", "{", "}"];
    let mut metadata = Metadata::default();
    metadata.set("tokenizer.ggml.model", "llama");
    metadata.set("tokenizer.ggml.tokens", crate::support::strings(&pieces));
    metadata.set("tokenizer.ggml.token_type", vec![2, 3, 3, 1, 1, 1, 1, 1, 1]);
    metadata.set("tokenizer.ggml.scores", vec![0.0f32; pieces.len()]);
    let tokenizer = Vocabulary::new(&metadata);

    let regex = |regex: &str| json!({ "response_format": { "type": "regex", "regex": regex } });
    let object = || json!({ "response_format": { "type": "json_object" } });
    let continued = json!({ "messages": [{ "role": "assistant", "content": "Hello" }], "ending": "continue" });
    for (request, written, content) in [
        (json!({}), "▁Hello ▁Hello", Some("Hello Hello")),
        (json!({}), "▁ ▁Hello", Some(" Hello")),
        (continued, "▁Hello", Some(" Hello")),
        (object(), "▁{ }", Some("{}")),
        (object(), "{ }", Some("{}")),
        (object(), "▁ ▁{ }", None),
        (regex(" Hello"), "▁ ▁Hello", Some(" Hello")),
        (regex(" Hello"), "▁Hello", None),
    ] {
        let format = format(&tokenizer, "", request).unwrap();
        let id = |piece| pieces.iter().position(|&other| other == piece).unwrap() as u32;
        let tokens = Vec::from_iter(written.split(' ').chain(["</s>"]).map(id));
        let is_allowed = format.grammar().map(Matcher::new).is_none_or(|mut matcher| {
            (0..tokens.len()).all(|len| matcher.allowed_after(&tokens[..len]).unwrap().unwrap().is_allowed(tokens[len]))
        });
        let reply = read(&format, tokens.iter().map(|&token| format.piece(&tokenizer, token)));
        assert_eq!(is_allowed.then_some(&*reply.content), content, "{written}");
    }
}

#[test]
fn broken_utf8_is_replaced_wherever_it_is_cut() {
    let format = finish(ReplyFormat::new(&vocabulary(&[]).compiler, ReplySpec::plain(None).unwrap())).unwrap();
    let bytes = b" a\xe6\x97\xa5\xff\xe6\x97b\xf0\x9f";
    assert_eq!(read(&format, bytes.chunks(1)).content, String::from_utf8_lossy(bytes));
}

#[test]
fn reasoning_may_come_before_a_constrained_answer() {
    let request = json!({ "response_format": { "type": "regex", "regex": " ?[0-9]" } });
    let [with_tokens, without] = vocabularies();
    let optional = format(&with_tokens, "{# </think> #}", request.clone()).unwrap();
    check_reply(&with_tokens, &optional, "<think>\nabc\n</think>\n\n 1", &reply("abc", " 1", &[]));
    check_reply(&with_tokens, &optional, "1", &reply("", "1", &[]));
    assert!(!accepts(&with_tokens, optional.grammar().unwrap(), "<think>abc</think>\n\nabc"));

    let opened = format(&without, "<think>\n", request.clone()).unwrap();
    check_reply(&without, &opened, "2\n</think>\n\n1", &reply("2", "1", &[]));
    assert!(!accepts(&without, opened.grammar().unwrap(), "1"));
    let untrained = format(&without, "{# </think> #}", request).unwrap();
    assert!(!accepts(&without, untrained.grammar().unwrap(), "<think>abc</think>\n\n1"));
}

/// For each format: a call of `plan`, and what turns it into that and a call of `now`.
const CALLS: [(&str, &str, [&str; 2]); 5] = [
    (
        QWEN,
        "<tool_call>\n{\"name\": \"plan\", \"arguments\": \
         {\"city\": \"\\\"日本\\\"\\n})\", \"days\": 2, \"note\": null, \"stops\": [{\"at\": \"a\"}]}}\n</tool_call>",
        ["", "\n<tool_call>\n{\"name\": \"now\", \"arguments\": {}}\n</tool_call>"],
    ),
    (
        QWEN_XML,
        "<tool_call>\n<function=plan>\n<parameter=city>\n\"日本\"\n})\n</parameter>\n<parameter=days>\n2\n</parameter>\n\
         <parameter=note>\nNone\n</parameter>\n<parameter=stops>\n[{\"at\": \"a\"}]\n</parameter>\n</function>\n</tool_call>",
        ["", "\n<tool_call>\n<function=now>\n</function>\n</tool_call>"],
    ),
    (
        LFM,
        r#"<|tool_call_start|>[plan(city="\"日本\"\n})", days=2, note=None, stops=[{"at": "a"}])]<|tool_call_end|>"#,
        ["]<|tool_call_end|>", ", now()]<|tool_call_end|>"],
    ),
    (
        GEMMA,
        "<|tool_call>call:plan{city:<|\"|>\"日本\"\n})<|\"|>,days:2,note:None,stops:[{at:<|\"|>a<|\"|>}]}<tool_call|>",
        ["", "<|tool_call>call:now{}<tool_call|>"],
    ),
    (
        LLAMA,
        r#"{"name": "plan", "parameters": {"city": "\"日本\"\n})", "days": 2, "note": null, "stops": [{"at": "a"}]}}"#,
        ["", r#"{"name": "now", "parameters": {}}"#],
    ),
];

#[test]
fn calls_are_read_and_held_to_their_schema_in_each_format() {
    let plan = ("plan", json!({ "city": "\"日本\"\n})", "days": 2, "note": null, "stops": [{ "at": "a" }] }));
    for (tokenizer, (template, call, [end, second])) in vocabularies().iter().flat_map(|v| CALLS.map(|call| (v, call)))
    {
        let with =
            |key: &str, value: Json| format(tokenizer, template, json!({ "tools": tools(), key: value })).unwrap();
        let allows = |format: &ReplyFormat, text: &str| accepts(tokenizer, format.grammar().unwrap(), text);
        let named = |name| with("tool_choice", json!({ "type": "function", "function": { "name": name } }));
        let [auto, required, none] = ["auto", "required", "none"].map(|choice| with("tool_choice", choice.into()));
        let two = [call.strip_suffix(end).unwrap(), second].concat();

        for format in [&auto, &required, &named("plan")] {
            check_reply(tokenizer, format, call, &reply("", "", std::slice::from_ref(&plan)));
            for (right, wrong) in [("2", "12"), ("plan", "plot"), ("city", "town")] {
                assert!(!allows(format, &call.replace(right, wrong)), "{wrong} in {template}");
            }
        }
        assert_eq!(read(&required, [&call.as_bytes()[..3]]), Reply::default());
        for format in [&auto, &none] {
            check_reply(tokenizer, format, " 1 < {\"a\n", &reply("", " 1 < {\"a\n", &[]));
        }
        assert!(
            !allows(&required, "Hi") && !allows(&required, "") && !allows(&none, call) && !allows(&named("now"), call)
        );
        assert!(!allows(&with("parallel_tool_calls", false.into()), &two) && !allows(&named("plan"), &two));
        if template == LLAMA {
            check_reply(
                tokenizer,
                &auto,
                &format!("<|python_tag|>{call}"),
                &reply("", "", std::slice::from_ref(&plan)),
            );
            check_reply(tokenizer, &auto, &format!("Like {call}"), &reply("", &format!("Like {call}"), &[]));
        } else {
            check_reply(
                tokenizer,
                &auto,
                &format!("Wait.\n\n{two}"),
                &reply("", "Wait.", &[plan.clone(), ("now", json!({}))]),
            );
        }
    }
}

#[test]
fn a_marker_in_reasoning_or_in_a_constrained_answer_opens_no_call() {
    for tokenizer in vocabularies() {
        let auto = format(&tokenizer, QWEN, json!({ "tools": tools() })).unwrap();
        let (call, now) = (CALLS[0].2[1].trim_start(), [("now", json!({}))]);
        let text = format!("<think><tool_call>?</think>{call}");
        check_reply(&tokenizer, &auto, &text, &reply("<tool_call>?", "", &now));

        let request = json!({ "tools": tools(), "response_format": { "type": "json_object" } });
        let [qwen, llama] = [QWEN, LLAMA].map(|template| format(&tokenizer, template, request.clone()).unwrap());
        for (format, answer) in [(&qwen, r#"{"a": "<tool_call>"}"#), (&llama, r#"{"name": "now"}"#)] {
            check_reply(&tokenizer, format, answer, &reply("", answer, &[]));
        }
        check_reply(&tokenizer, &qwen, call, &reply("", "", &now));
    }
}

#[test]
fn xml_tells_strings_from_other_values_by_the_schema() {
    let tokenizer = vocabulary(&[]);
    let small = json!({ "anyOf": [{ "type": "string" }, { "type": "integer", "maximum": 5 }] });
    for (schema, text, value) in [
        (json!({ "type": "string" }), "12", Some(json!("12"))),
        (json!({ "type": "string" }), "", Some(json!(""))),
        (json!({ "type": "boolean" }), "True", Some(json!(true))),
        (small.clone(), "3", Some(json!(3))),
        (small.clone(), "3 days", Some(json!("3 days"))),
        (small.clone(), "None", Some(json!("None"))),
        (small, "7", Some(json!("7"))),
        (json!({ "type": ["string", "array"] }), "[draft] a", Some(json!("[draft] a"))),
        (json!({ "type": ["string", "array"], "items": false }), "[1]", Some(json!("[1]"))),
        (json!({ "type": ["string", "array"], "maxLength": 1 }), "[1, 2]", Some(json!([1, 2]))),
        (json!({ "type": ["string", "number"] }), "1e999", Some(json!("1e999"))),
        (json!({ "type": "integer", "maximum": 5 }), "7", None),
        (json!({}), "[null]", Some(json!([null]))),
        (json!({ "type": "string", "pattern": "^a|b$" }), "xb", Some(json!("xb"))),
        (json!({ "type": "string", "pattern": "^a|b$" }), "xa", None),
    ] {
        let format =
            format(&tokenizer, QWEN_XML, json!({ "tools": [tool("f", json!({ "properties": { "x": schema } }))] }))
                .unwrap();
        let call = format!("<tool_call>\n<function=f>\n<parameter=x>\n{text}\n</parameter>\n</function>\n</tool_call>");
        match value {
            Some(value) => check_reply(&tokenizer, &format, &call, &reply("", "", &[("f", json!({ "x": value }))])),
            None => assert!(!accepts(&tokenizer, format.grammar().unwrap(), &call), "{text}"),
        }
    }
}

#[test]
fn what_cannot_be_honoured_is_refused() {
    let strict = |mut tool: Json| {
        tool["function"]["strict"] = true.into();
        tool
    };
    let with = |parameters| json!({ "tools": [strict(tool("f", parameters))] });
    let slow = json!({ "type": "string", "pattern": "^(x|a{900000000})$" });
    let wordy = |number| strict(tool(&format!("f{number}"), json!({ "properties": { "a".repeat(250_000): {} } })));
    let named = json!({ "type": "function", "function": { "name": "g" } });
    let begun = json!([{ "role": "assistant", "content": "{" }]);
    let flat = json!({ "type": "function", "function": { "name": "f" }, "parameters": { "required": ["a"] } });
    let quoted = json!({ "type": "function", "function": { "name": "f", "strict": "true" } });
    for (template, request, code, words) in [
        (QWEN, json!({ "tools": [{ "type": "web_search" }] }), Unsupported, "tools[0]"),
        (QWEN, json!({ "tools": [tool("a b", Json::Null)] }), InvalidArgument, "tools[0].function.name"),
        (QWEN, json!({ "tools": [tool("f", Json::Null), tool("f", Json::Null)] }), InvalidArgument, "two tools"),
        (QWEN, json!({ "tools": [flat] }), InvalidArgument, "tools[0].parameters belongs in its function"),
        (QWEN, json!({ "tools": [quoted] }), InvalidArgument, "strict must be true or false"),
        (QWEN, json!({ "tools": vec![tool("f", Json::Null); 129] }), InvalidArgument, "129 tools"),
        (QWEN, json!({ "tools": [tool(&"f".repeat(129), Json::Null)] }), InvalidArgument, "1 to 128 letters"),
        (QWEN, json!({ "tools": Vec::from_iter((0..20).map(wordy)) }), InvalidArgument, "over 4 MiB"),
        // That "x" can be written without the closing tag is plain at once. Of the other option it is not.
        (QWEN_XML, with(json!({ "properties": { "a": slow } })), InvalidArgument, "too many expressions"),
        (QWEN, with(json!({ "type": "string" })), InvalidArgument, "must describe an object"),
        (QWEN, with(json!({ "not": {} })), InvalidArgument, "the tool \"f\""),
        (LFM, with(json!({ "properties": { "a=b": {} } })), Unsupported, "a property named \"a=b\""),
        (GEMMA, with(json!({ "properties": { "a": { "const": "<|\"|>" } } })), Unsupported, "the value"),
        (
            QWEN,
            json!({ "tools": [{ "type": "function", "function": { "input_schema": {} } }] }),
            InvalidArgument,
            "input_schema",
        ),
        (
            "{{ messages[0].content }}",
            json!({ "messages": begun, "ending": "continue", "tools": tools(), "tool_choice": "required" }),
            InvalidArgument,
            "continued",
        ),
        (QWEN, json!({ "tool_choice": "required" }), InvalidArgument, "no tools"),
        (QWEN, json!({ "tools": tools(), "tool_choice": named }), InvalidArgument, "names \"g\""),
        (QWEN, json!({ "tool_choice": "any" }), InvalidArgument, "tool_choice must be"),
        (QWEN, json!({ "response_format": "json" }), InvalidArgument, "response_format.type"),
        (QWEN, json!({ "response_format": { "type": "json_object", "shape": {} } }), InvalidArgument, "\"shape\""),
    ] {
        assert_fails(format(&vocabulary(&[]), template, request), code, words);
    }
}
