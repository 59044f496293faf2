//! Chat templates, and the replies that models write.

use super::{Target, documents, pass_over};
use crate::support::{Vocabulary, tokenize_chat};
use serde_json::{Value as Json, json};
use weft_chat::{ChatRequest, ChatTemplates, ReplyFormat, ReplyPart};
use weft_core::error::Result;

/// For each format of tool calls, a template with just the text by which Weft recognises that format.
pub const DIALECTS: [&str; 9] = [
    r#"{# <tool_call>{"name" </think> #}"#,
    "{# <tool_call><function=<parameter= </think> #}",
    r#"{# <|start_header_id|> "parameters":  #}"#,
    "{# <|tool_call_start|> [/THINK] #}",
    r#"{# <|tool_call> <|"|> <channel|> #}"#,
    "{# [TOOL_CALLS] [ARGS] #}",
    "{# <|tool_call|> #}",
    "{# <｜tool▁calls▁begin｜> ```json </think> #}",
    "{# <function name= <param name= #}",
];

/// The input has two documents: a template, and a request as JSON.
pub fn template(tokenizer: &Vocabulary, input: &[u8]) -> Result<()> {
    let [template, request] = documents(input);
    let request: ChatRequest = serde_json::from_slice(request).map_err(pass_over)?;
    tokenize_chat(tokenizer, &templates(&String::from_utf8_lossy(template)), &request).map(drop)
}

/// An input has a digit for the format, a letter for the `tool_choice`, and the reply.
pub fn reply_target(tokenizer: &Vocabulary) -> Target {
    let parameters = json!({ "properties": {
        "city": { "type": "string" }, "days": { "type": "integer" }, "note": true, "stops": { "type": "array" },
    } });
    let formats = DIALECTS.map(|dialect| {
        ["auto", "required", "none"].map(|choice| with_tool(tokenizer, dialect, &parameters, choice).unwrap())
    });
    Box::new(move |input| {
        let (&[dialect, choice], reply) = input.split_first_chunk().ok_or_else(|| pass_over("too short"))?;
        let format = &formats[usize::from(dialect) % formats.len()][usize::from(choice) % 3];
        let whole = read(format, reply, usize::MAX);
        [1, 3].into_iter().for_each(|piece| assert_eq!(read(format, reply, piece), whole));
        Ok(())
    })
}

pub fn with_tool(tokenizer: &Vocabulary, dialect: &str, parameters: &Json, choice: &str) -> Result<ReplyFormat> {
    let request = ChatRequest {
        messages: vec![json!({ "role": "user", "content": "" })],
        tools: Some(vec![json!({ "type": "function", "function": { "name": "plan", "parameters": parameters } })]),
        ..ChatRequest::default()
    };
    let options = serde_json::from_value(json!({ "tool_choice": choice })).unwrap();
    tokenizer.prepare(&templates(&format!("{dialect}{{{{ tools }}}}")), &request, &options).map(|(_, format)| format)
}

fn templates(template: &str) -> ChatTemplates {
    ChatTemplates { default: Some(template.into()), tool_use: None }
}

/// Parses a reply in pieces of `piece` bytes. Neighbouring parts of one kind are joined.
fn read(format: &ReplyFormat, reply: &[u8], piece: usize) -> Vec<ReplyPart> {
    use ReplyPart::{Arguments, Content, Reasoning};
    let mut parser = format.parser();
    let mut parts = Vec::from_iter(reply.chunks(piece).flat_map(|bytes| parser.push(bytes)));
    parts.extend(parser.finish());
    parts.dedup_by(|next, last| match (last, next) {
        (Reasoning(text), Reasoning(more)) | (Content(text), Content(more)) | (Arguments(text), Arguments(more)) => {
            text.push_str(more);
            true
        }
        _ => false,
    });
    parts
}
