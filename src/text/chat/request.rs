//! A chat request in OpenAI's shape, and the variables that a template expects for it.

use crate::error::{Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value as Json};

#[derive(Clone, Debug, Default, Deserialize)]
pub struct ChatRequest {
    pub messages: Vec<Json>,
    pub tools: Option<Vec<Json>>,
    #[serde(default)]
    pub ending: Ending,
    /// Replaces the model's template.
    pub template: Option<String>,
    pub variables: Option<Map<String, Json>>,
    /// Local time in seconds since the epoch, for `strftime_now`: wasm has no clock.
    #[serde(default)]
    pub now: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// Open the assistant's turn.
    #[default]
    NewTurn,
    /// Leave the last message open.
    Continue,
    None,
}

/// Where templates differ in what they expect of a message.
#[derive(Clone, Copy)]
pub struct Form {
    /// OpenAI sends the arguments of a tool call as a string of JSON.
    pub parses_arguments: bool,
    /// Otherwise a content of null becomes empty.
    pub keeps_null: bool,
}

impl ChatRequest {
    pub(super) fn template_variables(&self, template: &str, form: Form) -> Result<Json> {
        ensure!(!self.messages.is_empty(), InvalidArgument, "messages is empty");
        let messages = self.messages.iter().enumerate().map(|(index, message)| normalize(message, index, form));
        let mut messages = messages.collect::<Result<Vec<_>>>()?;
        // OpenAI's newer name for the system role.
        if !["'developer'", "\"developer\""].iter().any(|role| template.contains(role)) {
            let developers = messages.iter_mut().filter(|message| message["role"] == "developer");
            developers.for_each(|message| message["role"] = "system".into());
        }
        let mut variables = self.variables.clone().unwrap_or_default();
        for name in ["messages", "add_generation_prompt"] {
            ensure!(
                !variables.contains_key(name),
                InvalidArgument,
                "the template's variable \"{name}\" comes from the request and cannot be set"
            );
        }
        variables.insert("messages".into(), messages.into());
        variables.insert("add_generation_prompt".into(), (self.ending == Ending::NewTurn).into());
        // Templates take an empty list as a reason to explain tool calls.
        if let Some(tools) = self.tools.clone().filter(|tools| !tools.is_empty()) {
            variables.insert("tools".into(), tools.into());
        }
        for name in ["tools", "documents"] {
            variables.entry(name).or_insert(Json::Null);
        }
        Ok(variables.into())
    }
}

pub fn append_to_last_message(variables: &mut Json, text: &str) {
    let last = variables["messages"].as_array_mut().and_then(|messages| messages.last_mut());
    if let Some(Json::String(content)) = last.map(|message| &mut message["content"]) {
        content.push_str(text);
    }
}

fn normalize(message: &Json, index: usize, form: Form) -> Result<Json> {
    ensure!(message["role"].is_string(), InvalidArgument, "messages[{index}] has no role");
    let mut message = message.clone();
    message["content"] = match message["content"].take() {
        Json::Null if !form.keeps_null => "".into(),
        content @ (Json::Null | Json::String(_)) => content,
        Json::Array(parts) => parts.iter().map(|part| text_of(part, index)).collect::<Result<String>>()?.into(),
        _ => bail!(InvalidArgument, "messages[{index}].content is not a string, null or an array of text parts"),
    };

    // Clients send null or an empty list for no calls, while templates test for the key.
    if message["tool_calls"].as_array().is_none_or(Vec::is_empty)
        && let Some(fields) = message.as_object_mut()
    {
        fields.shift_remove("tool_calls");
    }
    if let (true, Some(Json::Array(calls))) = (form.parses_arguments, message.get_mut("tool_calls")) {
        for given in calls.iter_mut().filter_map(|call| call.get_mut("function")?.get_mut("arguments")) {
            if let Some(Ok(parsed @ Json::Object(_))) =
                given.as_str().map(|text| serde_json::from_str(if text.trim().is_empty() { "{}" } else { text }))
            {
                *given = parsed;
            }
        }
    }
    Ok(message)
}

fn text_of(part: &Json, index: usize) -> Result<&str> {
    match (part["type"].as_str(), part["text"].as_str()) {
        (Some("text"), Some(text)) => Ok(text),
        (Some("text") | None, _) => bail!(InvalidArgument, "messages[{index}] has a part without a type or a text"),
        (Some(kind), _) => {
            bail!(Unsupported, "messages[{index}] has a part of type \"{kind}\"; only text is supported")
        }
    }
}
