//! Finds a template's format by having it write a call. Its source would mislead: many templates mention the tags of
//! formats that are not theirs.

use super::table::{PLAIN, TOOL_FORMATS, ToolFormat};
use crate::jinja;
use serde_json::{Value as Json, json};

const NAME: &str = "probe_tool";
const VALUE: &str = "probe_value";
/// Mistral's templates insist on nine characters.
const ID: &str = "probe0001";

/// How a model is to call tools under one template.
#[derive(Clone, Copy)]
pub struct TemplateTools {
    pub format: &'static ToolFormat,
    /// Whether that is the template's own format. If not, Weft has to describe it to the model, and write its calls.
    pub is_native: bool,
}

impl TemplateTools {
    pub const PLAIN: Self = Self { format: &PLAIN, is_native: false };

    pub fn of(template: &str, budget: &jinja::Budget) -> Self {
        let is_signed = |format: &ToolFormat| {
            format.signatures.iter().any(|parts| parts.iter().all(|part| template.contains(part)))
        };
        let arguments = json!({ "probe_key": VALUE });
        // Most templates expect the arguments as an object, but some concatenate them.
        let written = [arguments.clone(), arguments.to_string().into()]
            .into_iter()
            .find_map(|given| write_call(template, given, budget));
        let is_written = |format: &ToolFormat, written: &str| {
            // An id may stand between the name and the arguments.
            let head = squeeze(&[format.openers[0], format.firsts[0], format.before_name, NAME].concat());
            let tail = squeeze(&[format.after_name, &format.arguments(&arguments)].concat());
            written.split_once(&head).is_some_and(|(_, rest)| rest.contains(&tail))
                && (!format.opens_only_answers || is_signed(format))
        };
        let format = TOOL_FORMATS
            .iter()
            .find(|format| written.as_ref().map_or_else(|| is_signed(format), |text| is_written(format, text)));
        format.map_or(Self::PLAIN, |format| Self { format, is_native: true })
    }
}

/// What a template makes of a conversation with one call, unless it fails or leaves that call out.
fn write_call(template: &str, arguments: Json, budget: &jinja::Budget) -> Option<String> {
    let properties = json!({ "probe_key": { "type": "string", "description": "A key" } });
    let parameters = json!({ "type": "object", "properties": properties, "required": ["probe_key"] });
    let call = json!({ "id": ID, "type": "function", "function": { "name": NAME, "arguments": arguments } });
    let variables = json!({
        "messages": [
            { "role": "user", "content": "Go" },
            { "role": "assistant", "content": "", "tool_calls": [call] },
            { "role": "tool", "tool_call_id": ID, "name": NAME, "content": "Done" },
        ],
        "tools": [{ "type": "function", "function": { "name": NAME, "description": "A tool", "parameters": parameters } }],
        "add_generation_prompt": true,
        "bos_token": "",
        "eos_token": "",
    });
    let text = jinja::render(template, &variables, jinja::RenderSettings::default(), budget).ok()?;
    text.contains(VALUE).then(|| squeeze(&text))
}

/// Templates of one format differ in their whitespace and their quotes.
fn squeeze(text: &str) -> String {
    text.replace(char::is_whitespace, "").replace('\'', "\"")
}
