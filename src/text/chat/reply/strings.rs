//! The grammar of strings in the notations that have no escapes.

use super::dialect::{GEMMA_QUOTE, Notation, XML_VALUE_END};
use super::values::Writer;
use crate::error::Result;
use crate::text::grammar::{Types, literal, searching};
use serde_json::Value as Json;

impl Writer<'_> {
    /// `text` is the body of a terminal. No string can hold its own delimiter.
    pub fn string(&mut self, text: &str) -> Result<String> {
        if self.notation == Notation::Gemma {
            let (quote, plain) = (literal(GEMMA_QUOTE), self.lark.text_without(&[GEMMA_QUOTE])?);
            return self.lark.terminal(&format!("{quote} ({text} & {plain}) {quote}"));
        }
        let plain = self.lark.text_without(&[XML_VALUE_END.trim_start()])?;
        let mut string = self.closed(format!("({text} & {plain})"));
        for (types, start) in [
            (Types::NULL, r"(null|None)\n"),
            (Types::BOOLEAN, r"(true|True|false|False)\n"),
            (Types::NUMBER, r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?\n"),
            (Types::ARRAY, r"\["),
            (Types::OBJECT, r"\{"),
        ] {
            string.extend(self.others.has_any(types).then(|| format!(" & ~/{start}(?s:.*)/")));
        }
        self.lark.terminal(&string)
    }
}

/// The strings that a schema allows.
pub fn text_of(schema: &Json) -> String {
    let longest = schema["maxLength"].as_u64().map_or(String::new(), |length| length.to_string());
    let lengths = format!("/(?s:.{{{},{longest}}})/", schema["minLength"].as_u64().unwrap_or(0));
    let parts = [schema].into_iter().chain(schema["allOf"].as_array().into_iter().flatten());
    parts
        .filter_map(|part| part["pattern"].as_str())
        .fold(lengths, |text, pattern| format!("{text} & {}", searching(pattern)))
}
