//! Prepares the format of a reply, and reads whole replies with it.

use super::vocabularies::{Vocabulary, accepts, encode};
use serde_json::{Value as Json, json};
use weft_chat::{ChatTemplates, ReplyFormat, ReplyPart};
use weft_core::error::Result;
use weft_tokenizer::Tokenizer;

// These templates only have what each tool format is recognised by.
pub const QWEN: &str = r#"{# <tool_call>{"name" </think> #}"#;
pub const QWEN_XML: &str = "{# <tool_call><function=<parameter= </think> #}";
pub const LLAMA: &str = r#"{# <|start_header_id|> "parameters":  #}"#;
pub const LFM: &str = "{# <|tool_call_start|> #}";
pub const GEMMA: &str = r#"{# <|tool_call> <|"|> <channel|> #}"#;
pub const MINISTRAL: &str = "{# [TOOL_CALLS] [ARGS] #}";
pub const MINICPM: &str = "{# <function name= <param name= #}";
pub const FORMATS: [(&str, &str); 7] = [
    ("Qwen", QWEN),
    ("Qwen3.5", QWEN_XML),
    ("Llama 3", LLAMA),
    ("LFM2", LFM),
    ("Gemma 4", GEMMA),
    ("Ministral", MINISTRAL),
    ("MiniCPM5", MINICPM),
];

pub fn format(tokenizer: &Vocabulary, template: &str, mut request: Json) -> Result<ReplyFormat> {
    request.as_object_mut().unwrap().entry("messages").or_insert(json!([{ "role": "user", "content": "<think>" }]));
    // A template must print the whole request.
    let template = "{{ tools }}{{ messages | map(attribute='content') | first }}:".to_owned() + template;
    let templates = ChatTemplates { default: Some(template), tool_use: None };
    let (chat, options) = (serde_json::from_value(request.clone()).unwrap(), serde_json::from_value(request).unwrap());
    tokenizer.prepare(&templates, &chat, &options).map(|(_, format)| format)
}

#[derive(Debug, Default, PartialEq)]
pub struct Reply {
    pub reasoning: String,
    pub content: String,
    pub calls: Vec<(String, Json)>,
}

pub fn parts<'a>(format: &ReplyFormat, pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<ReplyPart> {
    let mut parser = format.parser();
    let parts = Vec::from_iter(pieces.into_iter().flat_map(|piece| parser.push(piece)));
    [parts, parser.finish()].concat()
}

pub fn read<'a>(format: &ReplyFormat, pieces: impl IntoIterator<Item = &'a [u8]>) -> Reply {
    let (mut reply, mut calls) = (Reply::default(), Vec::<(String, String)>::new());
    for part in parts(format, pieces) {
        match part {
            ReplyPart::Reasoning(text) => reply.reasoning += &text,
            ReplyPart::Content(text) => reply.content += &text,
            ReplyPart::Call { name } => calls.push((name, String::new())),
            ReplyPart::Arguments(json) => calls.last_mut().unwrap().1 += &json,
        }
    }
    let parsed = |json: String| serde_json::from_str(&json).unwrap_or_else(|error| panic!("{json}: {error}"));
    Reply { calls: calls.into_iter().map(|(name, json)| (name, parsed(json))).collect(), ..reply }
}

/// The grammar must allow the text, and the parser must read it alike token by token, byte by byte and cut in two anywhere.
#[track_caller]
pub fn check_reply(tokenizer: &Tokenizer, format: &ReplyFormat, text: &str, expected: &Reply) {
    assert!(format.grammar().is_none_or(|grammar| accepts(tokenizer, grammar, text)), "{text:?} is not allowed");
    assert_eq!(
        read(format, encode(tokenizer, text).into_iter().map(|token| format.piece(tokenizer, token))),
        *expected
    );
    assert_eq!(read(format, text.as_bytes().chunks(1)), *expected);
    for cut in 0..=text.len() {
        assert_eq!(read(format, <[_; 2]>::from(text.as_bytes().split_at(cut))), *expected, "cut at {cut}");
    }
}
