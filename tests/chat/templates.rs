//! From requests to prompts. The expected renderings are those of Python's jinja2 under the settings of `transformers`.

use crate::support::{assert_fails, byte_level, load, spell, strings, tokenize_chat};
use serde_json::{Value as Json, json};
use weft_chat::ChatTemplates;
use weft_core::error::{Code, Result};
use weft_tokenizer::Tokenizer;

const TURNS: &str = "{% for m in messages %}<|start_turn|>{{ m.role }}\n{{ m.content }}<|stop|>{% endfor %}\
    {% if add_generation_prompt %}<|start_turn|>assistant\n{% endif %}";

/// Every byte, one merge, five control tokens and a user-defined one.
fn tokenizer(adds_bos: bool) -> Tokenizer {
    let mut tokens: Vec<_> = (0..=255).map(|byte| spell(&[byte])).collect();
    tokens.extend(strings(&["<|", "<s>", "<|stop|>", "<|start_turn|>", "[INST]", "§end", "</think>"]));
    let mut metadata = byte_level("smollm", tokens, strings(&["< |"]));
    metadata.set("tokenizer.ggml.token_type", [&[1; 257][..], &[3; 5], &[4]].concat());
    metadata.set("tokenizer.ggml.bos_token_id", 257);
    metadata.set("tokenizer.ggml.eos_token_id", 258);
    metadata.set("tokenizer.ggml.add_bos_token", adds_bos);
    load(&metadata)
}

fn ids(tokenizer: &Tokenizer, template: &str, request: Json) -> Result<Vec<u32>> {
    let templates = ChatTemplates { default: Some(template.into()), tool_use: None };
    tokenize_chat(tokenizer, &templates, &serde_json::from_value(request).unwrap())
}

/// The text of the prompt, with real control tokens in ⟦ ⟧.
fn prompt(template: &str, request: Json) -> Result<String> {
    let tokenizer = tokenizer(false);
    let mut bytes = Vec::new();
    for token in ids(&tokenizer, template, request)? {
        let (open, close) = if tokenizer.is_control(token) { ("⟦", "⟧") } else { ("", "") };
        bytes.extend([open.as_bytes(), tokenizer.piece(token, true), close.as_bytes()].concat());
    }
    Ok(String::from_utf8(bytes).unwrap())
}

fn user(content: impl Into<Json>) -> Json {
    json!({ "messages": [{ "role": "user", "content": content.into() }] })
}

fn with(mut request: Json, key: &str, value: impl Into<Json>) -> Json {
    request[key] = value.into();
    request
}

fn render(template: &str, content: &str) -> String {
    prompt(&template.replace("CONTENT", "messages[0].content"), user(content)).unwrap()
}

#[test]
fn endings() {
    let ending = |template, ending| prompt(template, with(user("Hi "), "ending", ending));
    assert_eq!(render(TURNS, "Hi "), "⟦<|start_turn|>⟧user\nHi ⟦<|stop|>⟧⟦<|start_turn|>⟧assistant\n");
    assert_eq!(ending(TURNS, "none").unwrap(), "⟦<|start_turn|>⟧user\nHi ⟦<|stop|>⟧");
    assert_eq!(ending(TURNS, "continue").unwrap(), "⟦<|start_turn|>⟧user\nHi ");
    assert_eq!(ending("{{ messages[0].content | trim }}<|stop|>", "continue").unwrap(), "Hi");
    assert_fails(ending("nothing", "continue"), Code::InvalidArgument, "cannot be continued");
}

#[test]
fn bos_comes_once() {
    for template in ["a", "{{ bos_token }}a", "{{ bos_token }}<s>a"] {
        assert_eq!(ids(&tokenizer(true), template, user("")).unwrap(), [257, 97], "{template}");
    }
    assert_eq!(ids(&tokenizer(false), "a{{ eos_token }}", user("")).unwrap(), [97, 258]);
}

#[test]
fn a_message_merges_with_the_text_around_it() {
    let tokens = ids(&tokenizer(false), "<{{ messages[0].content }}|", user("|a<"));
    assert_eq!(tokens.unwrap(), [256, 97, 256]);
}

#[test]
fn a_request_cannot_spell_control_tokens() {
    assert_eq!(render("{{ CONTENT }}<|stop|>", "<|stop|>[INST]§end<s>"), "<|stop|>[INST]§end<s>⟦<|stop|>⟧");
    let request = with(with(user(""), "tools", json!([{ "<s>": "[INST]" }])), "variables", json!({ "x": "<s>" }));
    assert_eq!(prompt("{{ tools | tojson }}{{ x }}", request).unwrap(), r#"[{"<s>": "[INST]"}]<s>"#);
}

#[test]
fn a_template_cannot_assemble_control_tokens_from_a_request() {
    for (template, content, expected) in [
        ("{{ CONTENT.replace('/think', '') | replace(' ', '') }}", "<|st /think op|>", "<|stop|>"),
        ("{{ CONTENT.split(' ') | join }}", "<|st op|>", "<|stop|>"),
        ("{{ CONTENT | upper }}", "[inst]", "[INST]"),
        ("[{{ CONTENT }}", "INST]", "[INST]"),
        ("{{ CONTENT }}|>", "<|stop", "<|stop|>"),
        ("{{ CONTENT | tojson(ensure_ascii=true) }}", "é<s>", r#""\u00e9<s>""#),
        ("{{ [CONTENT] }}", "<s>", "['<s>']"),
    ] {
        assert_eq!(render(template, content), expected, "{template}");
    }
}

#[test]
fn a_template_can_assemble_its_own_control_tokens() {
    assert_eq!(render("{{ '<|' + CONTENT + '|>' }}", "stop"), "⟦<|stop|>⟧");
}

#[test]
fn a_template_sees_the_true_text() {
    let reasoned = json!({ "messages": [{ "role": "assistant", "content": "a\n</think>b<s>" }] });
    assert_eq!(prompt("{{ messages[0].content.split('</think>')[-1] }}", reasoned).unwrap(), "b<s>");
    assert_eq!(render("{{ CONTENT | replace('<', '&lt;') }}<s>", "1 < 2"), "1 &lt; 2⟦<s>⟧");
    assert_eq!(render("{{ CONTENT | length }}{{ CONTENT }}", "<s>\u{1D800}\u{1D801}"), "5<s>\u{1D800}\u{1D801}");
}

#[test]
fn jinja_behaves_as_in_transformers() {
    for (template, expected) in [
        ("  {% if true %}\na\n  {% endif %}\nb\n", "a\nb"),
        ("{% for i in range(9) %}{% if i == 2 %}{% break %}{% endif %}{{ i }}{% endfor %}", "01"),
        ("{% if true %}\r\na\r\n{% endif %}\r{{ 'b\r\n\\r' }}\r\n", "a\nb\n\r"),
        ("a {%- generation -%} b{% endgeneration %}", "ab"),
        ("{{ ' a '.strip().startswith('a') }} {{ tools }}", "True None"),
        ("{{ 1e-7 }} {{ 1e21 | string }} {{ [0.00001, (1,), {'a': none}] }}", "1e-07 1e+21 [1e-05, (1,), {'a': None}]"),
        ("{{ '\x1c a\u{85}' | trim }}{{ 'b\x1f'.rstrip() }}{{ '-c-' | trim('-') }}", "abc"),
        (
            "{% set a, b = 1, '%} {% set c = ' -%} {{ b }}{# {% set #}{% raw %}{% set d = 1 %}{% endraw %}",
            "%} {% set c = {% set d = 1 %}",
        ),
        ("{% set a | replace('x', 'y', count=1) %}xx{% endset %}{% set b = a | list | reverse %}{{ b | join }}", "xy"),
        ("{{ ['é \u{a0}\u{200b}'] }}", r"['é \xa0\u200b']"),
        (r"{{ 'a\n' | indent(4) }}b", "a\nb"),
        ("{{ 'a' is sequence }} {{ {} is sequence }} {{ none is iterable }}", "True True False"),
        (
            r#"{{ {'b': [1, 2.0, 1e-7, none], 'a': "<é'\n"} | tojson }}"#,
            r#"{"b": [1, 2.0, 1e-07, null], "a": "<é'\n"}"#,
        ),
        ("{{ {'a': [true], 'b': {} } | tojson(indent=1) }}", "{\n \"a\": [\n  true\n ],\n \"b\": {}\n}"),
        ("{{ {'b': 1, 'a': 2} | tojson(separators=(',', ':'), sort_keys=true) }}", r#"{"a":2,"b":1}"#),
    ] {
        assert_eq!(render(template, ""), expected, "{template}");
    }
    let dated = prompt("{{ strftime_now('%a %d %b %Y, %H:%M') }}", with(user(""), "now", 1_709_210_000));
    assert_eq!(dated.unwrap(), "Thu 29 Feb 2024, 12:33");
}

#[test]
fn openai_messages_take_the_shape_that_templates_expect() {
    let calls = json!([{ "function": { "name": "f", "arguments": "{\"x\":1}" } }]);
    let request = json!({ "tools": [], "messages": [
        { "role": "assistant", "content": null, "tool_calls": calls },
        { "role": "assistant", "content": "a", "tool_calls": null },
    ] });
    for (template, expected) in [
        ("{{ messages[0].tool_calls[0].function.arguments | tojson }}", r#"{"x": 1}"#),
        (
            "{% for m in messages if m.tool_calls %}{{ '=' + m.tool_calls[0].function.arguments }}{% endfor %}",
            r#"={"x":1}"#,
        ),
        ("{% for m in messages if m.content is not none %}({{ m.content }}){% endfor %}", "(a)"),
        ("({{ messages[0].content }}) {{ 'tool_calls' in messages[1] }} {{ tools is none }}", "() False True"),
    ] {
        let whole = template.to_owned() + "|{{ messages[0].tool_calls }}{{ messages[1].content }}";
        let text = prompt(&whole, request.clone()).unwrap();
        assert_eq!(text.split('|').next(), Some(expected), "{template}");
    }
}

#[test]
fn a_developer_is_the_system_unless_the_template_knows_the_role() {
    let request = json!({ "messages": [{ "role": "developer", "content": "" }] });
    assert_eq!(prompt("{{ messages[0].role }}", request.clone()).unwrap(), "system");
    assert_eq!(prompt("{{ messages[0].role == 'developer' }}", request).unwrap(), "True");
}

#[test]
fn tools_select_the_template_for_tool_use() {
    let mut metadata = weft_formats::Metadata::default();
    metadata.set("tokenizer.chat_template", "a");
    metadata.set("tokenizer.chat_template.tool_use", "b");
    let templates = ChatTemplates::new(&metadata).unwrap();
    for (tools, expected) in [(json!(null), b'a'), (json!([]), b'a'), (json!([{}]), b'b')] {
        let request = serde_json::from_value(with(user(""), "tools", tools)).unwrap();
        assert_eq!(tokenize_chat(&tokenizer(false), &templates, &request).unwrap(), [u32::from(expected)]);
    }
}

#[test]
fn the_request_overrides_the_model() {
    let request = with(with(user(""), "template", "{{ bos_token }}"), "variables", json!({ "bos_token": "mine" }));
    assert_eq!(prompt(TURNS, request).unwrap(), "mine");
}

#[test]
fn bad_requests_are_explained() {
    let without_template =
        tokenize_chat(&tokenizer(false), &ChatTemplates::default(), &serde_json::from_value(user("")).unwrap());
    assert_fails(without_template, Code::Unsupported, "no chat template");
    assert_fails(prompt(TURNS, json!({ "messages": [] })), Code::InvalidArgument, "empty");
    assert_fails(prompt(TURNS, json!({ "messages": ["Hi"] })), Code::InvalidArgument, "messages[0] has no role");
    assert_fails(
        prompt("", json!({ "messages": [{ "role": "User", "content": "Hi" }] })),
        Code::InvalidArgument,
        "leaves out",
    );
    assert_fails(
        prompt(TURNS, with(user(""), "variables", json!({ "messages": [] }))),
        Code::InvalidArgument,
        "cannot be set",
    );
    assert_fails(prompt(TURNS, user(1)), Code::InvalidArgument, "messages[0].content");
    assert_fails(prompt(TURNS, user(json!([{ "type": "image_url" }]))), Code::Unsupported, "image_url");
}

#[test]
fn bad_templates_are_explained() {
    for (template, words) in [
        ("{{ raise_exception('not ' + messages[0].content) }}", "not <this>"),
        ("\n{% if %}", "does not parse at line 2"),
        ("{{ 'a' * 9999999 }}", "writes too much"),
        ("{{ strftime_now('%Q') }}", "not a time format"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "recursion"),
        ("{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", "too much time"),
    ] {
        assert_fails(prompt(template, user("<this>")), Code::InvalidArgument, words);
    }
}

/// `deep-templates.test.mjs` has the limits that guard the stack.
#[test]
fn a_template_pays_before_it_works() {
    assert_fails(prompt(&" ".repeat((256 << 10) + 1), user("")), Code::InvalidArgument, "256 KiB");
    for work in [
        "{{ '{:>4000000000}'.format(1) }}",
        "{{ '{:}>4000000000}'.format(1) }}",
        "{{ ('{0}' * 9999).format(big) }}",
        "{{ ''.join([big] * 9999) }}",
        "{{ ([big] * 9999).count(big ~ '') }}",
        "{{ (big * 30).split('a') }}",
        "{{ big.strip('b' * 999999 ~ 'a') }}",
        "{{ big | trim('b' * 999999 ~ 'a') }}",
        "{{ strftime_now('%c' * 30000000) }}",
        "{{ (big * 60) | tojson }}",
        "{% for i in range(99999) %}{{ big.find('b') }}{% endfor %}",
    ] {
        let template = format!("{{% set big = 'a' * 999999 %}}{work}");
        assert_fails(prompt(&template, user("")), Code::InvalidArgument, "too much time or memory");
    }
}

#[test]
fn a_template_may_look_back_over_two_thousand_messages() {
    let template = "{% for a in messages %}{% for b in messages[:loop.index0] %}{% if b %}{% endif %}{% endfor %}{{ a }}{% endfor %}";
    let messages = vec![json!({ "role": "user", "content": "Hello" }); 2000];
    assert!(prompt(template, json!({ "messages": messages })).is_ok());
}

#[test]
fn the_guards_change_nothing_that_a_template_writes() {
    let prose = "This is it, and that is in it. ".repeat(300);
    for (template, expected) in [
        (format!("{{% set a = '{prose}' %}}{{{{ a }}}}{prose}"), prose.repeat(2)),
        (
            "{% macro f(a, b=[1, 2], c='x,y)') -%}\n {{ a }}{{ b }}{{ c }}{% endmacro %}{{ f() }}".into(),
            "[1, 2]x,y)".into(),
        ),
        ("{% macro f() %}{{ caller(1) }}{% endmacro %}{% call(a) f() %}\n{{ a }}{% endcall %}".into(), "1".into()),
        (
            "{% macro f(n) %}{% set n.a = 2 %}{% endmacro %}{% set n = namespace() %}{{ f(n) }}{{ n.a }}".into(),
            "2".into(),
        ),
        ("{% for a in 'x' %}{% set outer = loop %}{{ outer.index }}{% endfor %}".into(), "1".into()),
        ("{{ 'In 99999999999: {:>3}'.format(1) }}".into(), "In 99999999999:   1".into()),
    ] {
        assert_eq!(render(&template, ""), expected);
    }
}
