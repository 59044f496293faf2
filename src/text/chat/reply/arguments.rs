//! Turns a call's arguments into JSON as they arrive. The grammar has seen to it that they are well formed.

use super::dialect::{GEMMA_QUOTE, Notation, XML_END, XML_KEY, XML_VALUE_END};
use super::options::Tool;
use super::pending::Pending;
use super::values;
use crate::text::grammar::Types;
use serde_json::Value as Json;

pub struct Arguments {
    notation: Notation,
    state: State,
    /// Open brackets.
    depth: usize,
    has_members: bool,
}

#[derive(Clone, Copy)]
enum State {
    /// Between the tokens of a literal.
    Literal,
    JsonString,
    /// A string without escapes, up to this delimiter.
    RawString(&'static str),
    /// Where XML has its next parameter or its end.
    Parameter,
    /// Where XML has a value of one of these types.
    Value(Types),
    Done,
}

impl Arguments {
    /// Only in JSON is the opening bracket still to come.
    pub fn new(notation: Notation, json: &mut String) -> Self {
        json.extend((notation != Notation::Json).then_some('{'));
        let state = if notation == Notation::Xml { State::Parameter } else { State::Literal };
        Self {
            notation,
            state,
            depth: usize::from(matches!(notation, Notation::Python | Notation::Gemma)),
            has_members: false,
        }
    }

    /// Reads as far as it can, and tells whether that was the end.
    pub fn read(&mut self, pending: &mut Pending, tool: Option<&Tool>, json: &mut String) -> bool {
        while let Some(state) = self.step(pending, tool, json) {
            self.state = state;
        }
        matches!(self.state, State::Done)
    }

    fn step(&mut self, pending: &mut Pending, tool: Option<&Tool>, json: &mut String) -> Option<State> {
        match self.state {
            State::Literal => self.literal(pending, json),
            State::JsonString => {
                let Some(special) = pending.text().find(['"', '\\']) else {
                    *json += pending.take(pending.text().len());
                    return None;
                };
                *json += pending.take(special);
                let is_end = pending.text().starts_with('"');
                let len = if is_end { 1 } else { 1 + pending.text()[1..].chars().next()?.len_utf8() };
                *json += pending.take(len);
                Some(if is_end { State::Literal } else { State::JsonString })
            }
            State::RawString(delimiter) => {
                let (len, is_end) = pending.before(delimiter);
                let quoted = Json::from(pending.take(len)).to_string();
                *json += &quoted[1..quoted.len() - usize::from(!is_end)];
                is_end.then(|| pending.take(delimiter.len())).map(|_| self.after_value())
            }
            State::Parameter => self.parameter(pending, tool, json),
            State::Value(types) => self.xml_value(types, pending, json),
            State::Done => None,
        }
    }

    fn after_value(&self) -> State {
        match self.notation {
            _ if self.depth > 0 => State::Literal,
            Notation::Xml => State::Parameter,
            _ => State::Done,
        }
    }

    fn literal(&mut self, pending: &mut Pending, json: &mut String) -> Option<State> {
        if pending.accept(0, &[GEMMA_QUOTE])? {
            json.push('"');
            return Some(State::RawString(GEMMA_QUOTE));
        }
        let text = pending.text();
        let word = text.find(|c| "\"{}[](),:=".contains(c))?;
        if word > 0 {
            let is_key = text[word..].starts_with([':', '=']);
            match pending.take(word).trim() {
                key if is_key && !key.is_empty() => *json += &Json::from(key).to_string(),
                word => *json += json_word(word),
            }
            return Some(State::Literal);
        }
        let sign = pending.take(1).replace('=', ":").replace(')', "}");
        *json += &sign;
        match &*sign {
            "\"" => return Some(State::JsonString),
            "{" | "[" => self.depth += 1,
            "}" | "]" => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        Some(self.after_value())
    }

    fn parameter(&mut self, pending: &mut Pending, tool: Option<&Tool>, json: &mut String) -> Option<State> {
        let [before, after] = XML_KEY;
        let find = |marker: &str| pending.text().find(marker).unwrap_or(usize::MAX);
        if find(XML_END) < find(before) {
            pending.through(XML_END);
            json.push('}');
            return Some(State::Done);
        }
        let start = pending.text().find(before).filter(|&start| pending.text()[start..].contains(after))?;
        pending.take(start + before.len());
        let name = pending.through(after)?;
        json.extend(std::mem::replace(&mut self.has_members, true).then_some(','));
        *json += &format!("{}:", Json::from(name));
        Some(State::Value(tool.map_or(Types::ANY, |tool| {
            let root = values::root(tool);
            tool.parameters.types(root["properties"].get(name).unwrap_or(&root["additionalProperties"]))
        })))
    }

    /// Nothing marks a string. It is one unless it looks like something else that the schema allows.
    fn xml_value(&mut self, types: Types, pending: &mut Pending, json: &mut String) -> Option<State> {
        let text = pending.text();
        let first = text.chars().next()?;
        if first == '[' && types.has_any(Types::ARRAY) || first == '{' && types.has_any(Types::OBJECT) {
            return Some(State::Literal);
        }
        if types.has_any(Types::NULL | Types::BOOLEAN | Types::NUMBER) {
            let end = text.find(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c))?;
            let word = json_word(&text[..end]);
            let kind = match word {
                "null" => Types::NULL,
                "true" | "false" => Types::BOOLEAN,
                _ if serde_json::from_str::<serde::de::IgnoredAny>(word).is_ok() => Types::NUMBER,
                _ => Types::NONE,
            };
            if types.has_any(kind) && text[end..].starts_with('\n') {
                *json += word;
                pending.take(end);
                return Some(State::Parameter);
            }
        }
        json.push('"');
        Some(State::RawString(XML_VALUE_END))
    }
}

fn json_word(word: &str) -> &str {
    match word {
        "None" => "null",
        "True" => "true",
        "False" => "false",
        word => word,
    }
}
