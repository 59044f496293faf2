//! Makes the repairs that move text between messages. They come after `loss` has labelled that text, so it is still
//! followed.

use super::repairs::{Repair, Repairs};
use super::variables::reads;
use super::{content, definitions};
use crate::tool_formats::{ToolFormat, function_of, to_json};
use serde_json::{Value as Json, json};

/// Without this, a model whose template has no tool results repeats its call, or copies the tags.
const AFTER_RESULTS: &str = "Tell me this result in plain words, unless you need another tool first.";

pub fn apply(variables: &mut Json, repairs: Repairs, template: &str, format: &ToolFormat) {
    let Json::Array(mut messages) = variables["messages"].take() else { return };
    order_results(&mut messages);
    if repairs.has(Repair::ShortenIds) {
        shorten_ids(&mut messages);
    }
    if repairs.has(Repair::WriteNames) {
        messages.iter_mut().filter(|message| message["role"] != "tool").for_each(write_name);
    }
    if repairs.has(Repair::WriteCalls) {
        messages.iter_mut().for_each(|message| write_calls(message, format));
    }
    if repairs.has(Repair::QuoteResults) {
        quote_results(&mut messages);
    }
    if repairs.has(Repair::SplitCalls) {
        messages = messages.into_iter().flat_map(split_calls).flatten().collect();
    }
    if repairs.has(Repair::DescribeTools) {
        describe_tools(variables["tools"].take(), &mut messages, template, format);
    }
    if repairs.has(Repair::InlineDefinitions) {
        definitions::inline(&mut variables["tools"]);
    }
    if repairs.has(Repair::FillTools) && template.contains("tools") {
        fill_tools(&mut variables["tools"]);
    }
    if repairs.has(Repair::MergeSystem) || repairs.has(Repair::FoldSystem) {
        merge_system(&mut messages, repairs.has(Repair::FoldSystem));
    }
    if repairs.has(Repair::Alternate) {
        alternate(&mut messages);
    }
    // Any other template would print the list itself.
    if repairs.has(Repair::WrapParts) && reads(template, "text") {
        messages
            .iter_mut()
            .for_each(|message| message["content"] = content::into_parts(message["content"].take()).into());
    }
    variables["messages"] = messages.into();
}

fn is_system(message: &Json) -> bool {
    message["role"] == "system" || message["role"] == "developer"
}

fn prepend(message: &mut Json, text: Json, gap: &str) {
    message["content"] = content::join(text, gap, message["content"].take());
}

fn append(message: &mut Json, gap: &str, text: Json) {
    message["content"] = content::join(message["content"].take(), gap, text);
}

/// Sorts tool results into the order of their calls. Clients send results as they finish, and most templates print no
/// ids, not even all that read them. Their models can only pair results and calls by order.
fn order_results(messages: &mut [Json]) {
    for turn in messages.chunk_by_mut(|_, next| next["role"] == "tool") {
        let [asking, results @ ..] = turn else { continue };
        let Some(calls) = asking["tool_calls"].as_array() else { continue };
        let call_index = |result: &Json| calls.iter().position(|call| call["id"] == result["tool_call_id"]);
        if results.iter().all(|result| call_index(result).is_some()) {
            results.sort_by_cached_key(call_index);
        }
    }
}

/// Numbers the ids as they first occur, so that a longer conversation keeps those of its start.
fn shorten_ids(messages: &mut [Json]) {
    let mut numbers = serde_json::Map::new();
    let mut shorten = |id: &mut Json| {
        let next = format!("call{:05}", numbers.len());
        *id = numbers.entry(id.as_str().unwrap_or_default()).or_insert(next.into()).clone();
    };
    for message in messages {
        if message["role"] == "tool" {
            shorten(&mut message["tool_call_id"]);
        }
        let calls = message.get_mut("tool_calls").and_then(Json::as_array_mut).into_iter().flatten();
        calls.filter(|call| call.is_object()).for_each(|call| shorten(&mut call["id"]));
    }
}

fn write_name(message: &mut Json) {
    if let Some(name) = message["name"].as_str() {
        prepend(message, format!("{name}: ").into(), "");
    }
}

fn write_calls(message: &mut Json, format: &ToolFormat) {
    if let Some(Json::Array(calls)) = message.as_object_mut().and_then(|fields| fields.shift_remove("tool_calls")) {
        // A format that has its calls on lines of their own starts the first on a new line too.
        let gap = if format.between.is_none_or(|between| between.contains('\n')) { "\n" } else { "" };
        append(message, gap, format.write(&calls).into());
    }
}

/// The results of one turn become one message, each between the tags that Qwen and Hermes have for it.
fn quote_results(messages: &mut Vec<Json>) {
    let mut given = std::mem::take(messages).into_iter().peekable();
    while let Some(mut message) = given.next() {
        if message["role"] == "tool" {
            let mut results = json!({ "role": "user", "content": "" });
            for mut result in std::iter::successors(Some(message), |_| given.next_if(|next| next["role"] == "tool")) {
                prepend(&mut result, "<tool_response>".into(), "\n");
                append(&mut result, "\n", "</tool_response>".into());
                append(&mut results, "\n", result["content"].take());
            }
            append(&mut results, "\n", AFTER_RESULTS.into());
            message = results;
        }
        messages.push(message);
    }
}

fn split_calls(mut message: Json) -> [Option<Json>; 2] {
    let has_both = message["tool_calls"].is_array() && !content::is_empty(&message["content"]);
    let text = has_both.then(|| std::mem::replace(&mut message["content"], "".into()));
    [text.map(|text| json!({ "role": message["role"], "content": text })), Some(message)]
}

fn describe_tools(tools: Json, messages: &mut Vec<Json>, template: &str, format: &ToolFormat) {
    let Json::Array(tools) = tools else { return };
    if !is_system(&messages[0]) {
        messages.insert(0, json!({ "role": "system", "content": "" }));
    }
    // Phi-4-mini has a place for them in its system message.
    if template.contains("<|tool|>") && reads(template, "tools") {
        messages[0]["tools"] = to_json(&tools.iter().map(function_of).cloned().collect()).into();
        return;
    }
    let list = Vec::from_iter(tools.iter().map(to_json)).join("\n");
    let example = format.write(&[json!({ "name": "tool_name", "arguments": { "argument_name": "value" } })]);
    let text = format!(
        "You can call these tools:\n{list}\n\nTo call one, write its name and its arguments in this form. You will then be \
         given its result. If you need no tool, just answer.\n{example}"
    );
    append(&mut messages[0], "\n\n", text.into());
}

fn fill_tools(tools: &mut Json) {
    if tools.is_null() {
        *tools = json!([]);
    }
    let fill = |object: &mut Json, key: &str, value: Json| {
        if object.is_object() && object[key].is_null() {
            object[key] = value;
        }
    };
    for function in tools.as_array_mut().into_iter().flatten().filter_map(|tool| tool.get_mut("function")) {
        fill(function, "description", "".into());
        fill(function, "parameters", json!({ "type": "object" }));
        if let Some(parameters) = function.get_mut("parameters") {
            fill(parameters, "properties", json!({}));
            fill(parameters, "required", json!([]));
        }
    }
}

fn merge_system(messages: &mut Vec<Json>, folds: bool) {
    let mut all = Vec::from_iter(messages.extract_if(.., |message| is_system(message))).into_iter();
    let Some(mut system) = all.next() else { return };
    all.for_each(|mut later| append(&mut system, "\n\n", later["content"].take()));
    match messages.iter_mut().find(|message| folds && message["role"] == "user") {
        Some(user) => prepend(user, system["content"].take(), "\n\n"),
        None => {
            system["role"] = "system".into();
            messages.insert(0, system);
        }
    }
}

/// A reply that was cut short may be empty, and some templates take neither that nor two turns of one role in a row.
fn alternate(messages: &mut Vec<Json>) {
    let is_plain =
        |message: &Json| message["role"] == "user" || message["role"] == "assistant" && message["tool_calls"].is_null();
    messages
        .retain(|message| message["role"] == "user" || !is_plain(message) || !content::is_empty(&message["content"]));
    messages.dedup_by(|next, last| {
        let joins = is_plain(last) && next["role"] == last["role"];
        if joins {
            prepend(next, last["content"].take(), "\n\n");
            std::mem::swap(next, last);
        }
        joins
    });
    let first = messages.iter().take_while(|message| is_system(message)).count();
    if messages.get(first).is_none_or(|message| message["role"] == "assistant") {
        messages.insert(first, json!({ "role": "user", "content": "" }));
    }
}
