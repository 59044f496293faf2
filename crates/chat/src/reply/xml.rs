//! Reads arguments between XML tags, and writes them as JSON. Nothing marks a string there, so the schema must tell.

use super::literals::{LiteralParser, raw_text, skip_whitespace};
use super::pending::PendingText;
use std::rc::Rc;
use weft_grammar::Schema;
use weft_grammar::notation::{Notation, XmlTags, XmlValues};

#[derive(Clone)]
pub struct XmlParser {
    tags: &'static XmlTags,
    /// The tool's schema, and which of its variants this call has. Without them, all values are strings.
    types: Option<(Rc<Schema>, usize)>,
    state: State,
    /// The name of the latest argument.
    key: Option<String>,
}

#[derive(Clone)]
enum State {
    /// Where the next argument starts, or they all end.
    Between,
    /// Within the tag of an argument, before its name.
    BeforeKey,
    Key,
    BeforeValue,
    /// A string, up to this delimiter.
    String(&'static str),
    /// An array or an object.
    Nested(LiteralParser),
    Done,
}

impl XmlParser {
    pub fn new(tags: &'static XmlTags, types: Option<(Rc<Schema>, usize)>) -> Self {
        Self { tags, types, state: State::Between, key: None }
    }

    /// Reads as far as it can, and tells whether that was the end.
    pub fn read(&mut self, pending: &mut PendingText, json: &mut String) -> bool {
        while let Some(state) = self.advance(pending, json) {
            self.state = state;
        }
        matches!(self.state, State::Done)
    }

    /// Returns the next state, or `None` if more text is needed.
    fn advance(&mut self, pending: &mut PendingText, json: &mut String) -> Option<State> {
        let tags = self.tags;
        match &mut self.state {
            State::Between => {
                skip_whitespace(pending);
                if pending.accept(0, &[tags.value_end.trim_start()])? {
                    Some(State::Between)
                } else if pending.accept(0, &[tags.end])? {
                    json.push('}');
                    Some(State::Done)
                } else {
                    (!pending.is_finished).then(|| {
                        json.extend(self.key.replace(String::new()).map(|_| ','));
                        State::BeforeKey
                    })
                }
            }
            State::BeforeKey => {
                pending.through(tags.key[0])?;
                json.push('"');
                Some(State::Key)
            }
            State::Key => {
                let (text, is_end) = raw_text(pending, tags.key[1], json);
                self.key.iter_mut().for_each(|key| *key += &text);
                json.extend(is_end.then_some(':'));
                is_end.then_some(State::BeforeValue)
            }
            State::BeforeValue => self.value(pending, json),
            State::String(delimiter) => raw_text(pending, delimiter, json).1.then_some(State::Between),
            State::Nested(parser) => parser.read(pending, json).then_some(State::Between),
            State::Done => None,
        }
    }

    /// Starts a value. It is held back only for as long as it could be a string as well as something else.
    fn value(&self, pending: &mut PendingText, json: &mut String) -> Option<State> {
        let tags = self.tags;
        if let Some([open, close]) = tags.cdata
            && pending.accept(0, &[open])?
        {
            json.push('"');
            return Some(State::String(close));
        }
        let values =
            self.types.as_ref().and_then(|(schema, variant)| XmlValues::of(schema, *variant, self.key.as_ref()?));
        if let Some(values) = values.filter(|values| !values.are_strings()) {
            let text = pending.text();
            let opens = values.may_open_with(text.matches(|_| true).next()?);
            if opens && !values.include_all_strings() {
                return Some(State::Nested(LiteralParser::value(Notation::Xml(tags))));
            }
            let (len, is_end) = pending.before(tags.value_end);
            let is_word = text[..len].chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c));
            if opens || is_word {
                let text = &text[..is_end.then_some(len)?];
                let converted = (opens && tags.has_python_values).then(|| from_python(text)).flatten();
                if let Some(value) = values.read(converted.as_deref().unwrap_or(text)) {
                    *json += &value;
                    pending.take(len);
                    return Some(State::Between);
                }
            }
        }
        json.push('"');
        Some(State::String(tags.value_end))
    }
}

/// The JSON for a text that may be a list or a dictionary as Python prints it.
fn from_python(text: &str) -> Option<String> {
    let (mut pending, mut json) = (PendingText::whole(text), String::new());
    (LiteralParser::value(Notation::Python).read(&mut pending, &mut json) && pending.text().is_empty()).then_some(json)
}
