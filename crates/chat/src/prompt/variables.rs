//! From a request in OpenAI's shape to the variables that a template expects.

use super::repairs::{Repair, Repairs};
use super::{arguments, content};
use crate::jinja;
use crate::request::{ChatRequest, Ending};
use serde_json::{Value as Json, json};
use weft_core::error::{Result, bail, ensure, error};

/// Clients and templates have three names for one field.
const REASONING_KEYS: [&str; 3] = ["reasoning_content", "reasoning", "thinking"];
/// Each is looked for in the whole template.
const MAX_PART_KEYS: usize = 64;

/// The names for a role and a field that a template knows, where messages may use others.
struct TemplateNames {
    has_developer: bool,
    reasoning: Option<&'static str>,
}

impl TemplateNames {
    fn of(template: &str) -> Self {
        let reasoning = REASONING_KEYS.into_iter().find(|key| reads(template, key));
        Self { has_developer: quotes(template, "developer"), reasoning }
    }
}

fn quotes(template: &str, name: &str) -> bool {
    template.contains(&format!("'{name}'")) || template.contains(&format!("\"{name}\""))
}

/// Whether a template seems to look up this key in anything.
pub fn reads(template: &str, key: &str) -> bool {
    quotes(template, key) || template.contains(&format!(".{key}"))
}

/// Whether a part of some content has a further key that the template reads, such as a language to translate from.
pub fn wants_parts(request: &ChatRequest, template: &str) -> bool {
    let parts = request.messages.iter().filter_map(|message| message["content"].as_array()).flatten();
    let keys = rustc_hash::FxHashSet::from_iter(parts.filter_map(Json::as_object).flat_map(|part| part.keys()));
    let mut further =
        keys.into_iter().filter(|key| !["type", "text", "refusal"].contains(&key.as_str())).take(MAX_PART_KEYS);
    further.any(|key| reads(template, key)) && reads(template, "text")
}

/// The variables that a template is rendered with.
pub fn template_variables(request: &ChatRequest, template: &str, repairs: Repairs) -> Result<Json> {
    if request.messages.is_empty() {
        return Err(error!(InvalidArgument, "messages is empty").at("messages"));
    }
    let names = TemplateNames::of(template);
    let messages = request.messages.iter().enumerate().map(|(index, message)| {
        let path = format!("messages[{index}]");
        normalize(message, &path, &names, repairs, request.pictures.is_some()).map_err(|error| error.at(&path))
    });
    let mut variables = request.variables.clone().unwrap_or_default();
    for name in ["messages", "add_generation_prompt"] {
        ensure!(
            !variables.contains_key(name),
            InvalidArgument,
            "the template's variable \"{name}\" comes from the request and cannot be set"
        );
    }
    variables.insert("messages".into(), messages.collect::<Result<_>>()?);
    variables.insert("add_generation_prompt".into(), (request.ending == Ending::NewTurn).into());
    // Templates take an empty list as a reason to explain tool calls.
    if let Some(tools) = request.tools.clone().filter(|tools| !tools.is_empty()) {
        variables.insert("tools".into(), tools.into());
    }
    for name in ["tools", "documents"] {
        variables.entry(name).or_insert(Json::Null);
    }
    // Firefunction's template cannot do without these two, which llama.cpp passes. Its tools are described elsewhere.
    if repairs.has(Repair::FillTools) && template.contains("+ datetime") {
        let settings = jinja::RenderSettings { now: request.now, ..Default::default() };
        let today = jinja::render("{{ strftime_now('%b %d %Y') }}", &json!({}), settings, &jinja::Budget::default())?;
        variables.entry("datetime").or_insert(today.into());
        variables.entry("functions").or_insert("".into());
    }
    Ok(variables.into())
}

/// Turns a message as OpenAI's clients send it into one as the template expects it.
fn normalize(message: &Json, path: &str, names: &TemplateNames, repairs: Repairs, sees: bool) -> Result<Json> {
    ensure!(message["role"].is_string(), InvalidArgument, "{path} has no role");
    let mut message = message.clone();
    // Clients send null for what a message lacks, while templates test for the key.
    message
        .as_object_mut()
        .into_iter()
        .for_each(|fields| fields.retain(|key, value| !value.is_null() || key == "content"));
    // "developer" is OpenAI's newer name for the system role.
    if message["role"] == "developer" && !names.has_developer {
        message["role"] = "system".into();
    }
    message["content"] = match parts(&message, path, sees)? {
        Some(parts) if parts.iter().any(content::is_picture) => parts.into(),
        Some(parts) if repairs.has(Repair::KeepParts) && message["content"].is_array() => parts.into(),
        Some(parts) => Vec::from_iter(parts.iter().filter_map(|part| part["text"].as_str())).join("\n").into(),
        None if repairs.has(Repair::KeepNull) => Json::Null,
        None => "".into(),
    };
    if let Some(key) = names.reasoning.filter(|&key| message[key].is_null())
        && let Some(reasoning) = REASONING_KEYS.iter().find_map(|&key| message[key].as_str())
    {
        message[key] = reasoning.into();
    }

    match message.get_mut("tool_calls") {
        Some(Json::Array(calls)) if !calls.is_empty() => {
            for (index, call) in calls.iter_mut().enumerate() {
                ensure!(
                    call["type"] != "custom",
                    Unsupported,
                    "{path}.tool_calls[{index}] calls a custom tool; use a function"
                );
                let given = call.get_mut("function").and_then(|function| function.get_mut("arguments"));
                if let Some(given) = given.filter(|_| !repairs.has(Repair::KeepArguments)) {
                    arguments::parse(given, repairs.has(Repair::CloseArguments));
                }
            }
        }
        Some(Json::Array(_)) => _ = message.as_object_mut().map(|fields| fields.shift_remove("tool_calls")),
        Some(_) => bail!(InvalidArgument, "{path}.tool_calls is not an array"),
        None => {}
    }
    Ok(message)
}

/// The content as parts of text, with an assistant's `refusal`, which OpenAI gives in place of a content.
fn parts(message: &Json, path: &str, sees: bool) -> Result<Option<Vec<Json>>> {
    let mut parts = match &message["content"] {
        Json::Null => None,
        Json::String(text) => Some(vec![text_part(text)]),
        Json::Array(parts) => {
            let checked = parts.iter().enumerate().map(|(index, part)| {
                let path = format!("{path}.content[{index}]");
                checked_part(part, &path, sees).map_err(|error| error.at(&path))
            });
            Some(checked.collect::<Result<_>>()?)
        }
        _ => bail!(
            InvalidArgument,
            "{path}.content is not a string, null or an array of text parts; send data as JSON text"
        ),
    };
    if let Some(refusal) = message["refusal"].as_str() {
        parts.get_or_insert_default().push(text_part(refusal));
    }
    parts.iter_mut().for_each(|parts| parts.retain(|part| part["text"] != ""));
    Ok(parts)
}

fn text_part(text: &str) -> Json {
    json!({ "type": "text", "text": text })
}

fn checked_part(part: &Json, path: &str, sees: bool) -> Result<Json> {
    let kind = part["type"].as_str().unwrap_or_default();
    match (kind, part[kind].as_str()) {
        ("text", Some(_)) => Ok(part.clone()),
        ("image", _) if sees => Ok(part.clone()),
        ("refusal", Some(refusal)) => Ok(text_part(refusal)),
        ("text" | "refusal" | "", _) => bail!(InvalidArgument, "{path} lacks its type or its text"),
        _ => bail!(
            Unsupported,
            "{path} is of the type \"{kind}\", and the model reads only text{}; send that in its place",
            if sees { " and pictures" } else { "" }
        ),
    }
}
