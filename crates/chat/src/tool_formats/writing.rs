//! Writes calls as a model would, for templates that cannot.

use super::table::ToolFormat;
use serde_json::Value as Json;
use weft_grammar::notation::{GEMMA_QUOTE, Notation, XmlTags};

impl ToolFormat {
    /// The text of a turn's calls, each of which has a `name` and `arguments`.
    pub fn write(&self, calls: &[Json]) -> String {
        let start = [self.openers[0], self.firsts[0]].concat();
        let between = self.between.map_or_else(|| format!("{}\n{start}", self.last), String::from);
        let written = calls.iter().map(function_of).map(|call| {
            let name = call["name"].as_str().unwrap_or_default();
            [self.before_name, name, self.after_name, &self.arguments(&call["arguments"])].concat()
        });
        [&start, &Vec::from_iter(written).join(&between), self.last].concat()
    }

    pub(super) fn arguments(&self, arguments: &Json) -> String {
        let each = |separator: &str, write: &dyn Fn(&str, &Json) -> String| match arguments {
            Json::Object(fields) => Vec::from_iter(fields.iter().map(|(key, value)| write(key, value))).join(separator),
            // What was not JSON stays as it came.
            _ => arguments.as_str().unwrap_or_default().into(),
        };
        match self.notation {
            Notation::Json => arguments.as_str().map_or_else(|| to_json(arguments), String::from),
            Notation::Python => each(", ", &|key, value| format!("{key}={}", literal(value, Notation::Python))) + ")",
            Notation::Gemma => each(",", &|key, value| format!("{key}:{}", literal(value, Notation::Gemma))) + "}",
            Notation::Xml(tags) => each("", &|key, value| xml_argument(key, value, tags)) + tags.end,
        }
    }
}

/// The `function` of a tool or a call. `transformers` also takes them without that wrapper.
pub fn function_of(wrapper: &Json) -> &Json {
    wrapper.get("function").unwrap_or(wrapper)
}

/// JSON with the spaces that Python writes, which is how models have seen it.
pub fn to_json(value: &Json) -> String {
    literal(value, Notation::Json)
}

fn xml_argument(key: &str, value: &Json, tags: &XmlTags) -> String {
    let text = value.as_str().map_or_else(|| to_json(value), String::from);
    let cdata = tags.cdata.filter(|_| value.is_string() && text.contains(['<', '&', '\n']));
    let [open, close] = cdata.unwrap_or(["", tags.value_end]);
    [tags.key[0], key, tags.key[1], open, &text, close, tags.gap].concat()
}

fn literal(value: &Json, notation: Notation) -> String {
    let is_gemma = notation == Notation::Gemma;
    let join = |items: Vec<String>| items.join(if is_gemma { "," } else { ", " });
    match value {
        Json::Null if notation == Notation::Python => "None".into(),
        Json::Bool(flag) if notation == Notation::Python => if *flag { "True" } else { "False" }.into(),
        Json::String(text) if is_gemma => [GEMMA_QUOTE, text, GEMMA_QUOTE].concat(),
        Json::Array(items) => format!("[{}]", join(items.iter().map(|item| literal(item, notation)).collect())),
        Json::Object(fields) => {
            let key = |key: &str| if is_gemma { format!("{key}:") } else { format!("{}: ", Json::from(key)) };
            format!("{{{}}}", join(fields.iter().map(|(name, item)| key(name) + &literal(item, notation)).collect()))
        }
        _ => value.to_string(),
    }
}
