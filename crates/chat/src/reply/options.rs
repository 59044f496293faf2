//! What a request in OpenAI's shape asks of its reply.

use serde::Deserialize;
use serde_json::{Value as Json, json};
use std::sync::LazyLock;
use weft_core::error::{Result, bail, error};
use weft_grammar::Language;

#[derive(Clone, Debug, Default, Deserialize)]
pub struct ReplyOptions {
    pub response_format: Option<Json>,
    pub tool_choice: Option<Json>,
    pub parallel_tool_calls: Option<bool>,
    /// Whether reasoning keeps its markers and its whitespace.
    #[serde(default)]
    pub raw_reasoning: bool,
}

/// The language that a `response_format` asks for, or `None` for free text.
pub fn response_language(format: Option<&Json>) -> Result<Option<Language<'_>>> {
    format.map_or(Ok(None), language).map_err(|error| error.at("response_format"))
}

fn language(format: &Json) -> Result<Option<Language<'_>>> {
    static ANY_OBJECT: LazyLock<Json> = LazyLock::new(|| json!({ "type": "object" }));
    let kind = format["type"].as_str().unwrap_or_default();
    let text =
        || format[kind].as_str().ok_or_else(|| error!(InvalidArgument, "response_format.{kind} must be a string"));
    let language = match kind {
        "text" => None,
        "json_object" | "json_schema" => {
            only_fields("response_format", format, &["type", "json_schema", "schema"])?;
            only_fields(
                "response_format.json_schema",
                &format["json_schema"],
                &["name", "description", "schema", "strict"],
            )?;
            // llama.cpp's server has the schema beside the type.
            let schema =
                [&format["json_schema"]["schema"], &format["schema"]].into_iter().find(|schema| !schema.is_null());
            return Ok(Some(Language::JsonSchema(schema.unwrap_or(&ANY_OBJECT))));
        }
        "regex" => Some(Language::Regex(text()?)),
        "pattern" => Some(Language::Pattern(text()?)),
        "gbnf" => Some(Language::Gbnf(text()?)),
        _ => bail!(
            InvalidArgument,
            "response_format.type must be text, json_object, json_schema, regex, pattern or gbnf"
        ),
    };
    only_fields("response_format", format, &["type", kind]).map(|()| language)
}

/// Refuses anything but an object with these fields. As for OpenAI, null is absence.
pub fn only_fields(path: &str, object: &Json, known: &[&str]) -> Result<()> {
    let unknown = object
        .as_object()
        .into_iter()
        .flatten()
        .find(|(key, value)| !value.is_null() && !known.contains(&key.as_str()));
    let error = match unknown {
        Some((key, _)) => error!(InvalidArgument, "{path} has no field \"{key}\", only {}", known.join(", ")),
        None if object.is_object() || object.is_null() => return Ok(()),
        None => error!(InvalidArgument, "{path} must be an object"),
    };
    Err(error.at(path))
}
