//! Turns a call's arguments into JSON as they arrive. The grammar has seen to it that they are well formed.

use super::literals::LiteralParser;
use super::pending::PendingText;
use super::xml::XmlParser;
use serde_json::Value as Json;
use std::rc::Rc;
use weft_grammar::Schema;
use weft_grammar::notation::{Notation, XmlTags};

#[derive(Clone)]
pub enum ArgumentsParser {
    Literal(LiteralParser),
    Xml(XmlParser),
    /// XML for a tool whose schema has several kinds of object. Only all the arguments together show which it is, and
    /// so whether `12` is a number. Until then `skimmer` only looks for their end.
    Undecided {
        skimmer: XmlParser,
        text: String,
        tags: &'static XmlTags,
        schema: Rc<Schema>,
    },
}

impl ArgumentsParser {
    /// Starts the arguments. Only in JSON is their opening bracket still to come, so for the other notations it is
    /// written here.
    pub fn new(notation: Notation, schema: Option<Rc<Schema>>, json: &mut String) -> Self {
        json.extend((notation != Notation::Json).then_some('{'));
        let Notation::Xml(tags) = notation else { return Self::Literal(LiteralParser::arguments(notation)) };
        match (&schema.as_ref().map(|schema| schema.xml_variants()).unwrap_or_default()[..], schema) {
            ([_, _, ..], Some(schema)) => {
                Self::Undecided { skimmer: XmlParser::new(tags, None), text: String::new(), tags, schema }
            }
            (variants, schema) => Self::Xml(XmlParser::new(tags, schema.zip(variants.first().copied()))),
        }
    }

    /// Reads as far as it can, and tells whether that was the end.
    pub fn read(&mut self, pending: &mut PendingText, json: &mut String) -> bool {
        match self {
            Self::Literal(parser) => parser.read(pending, json),
            Self::Xml(parser) => parser.read(pending, json),
            Self::Undecided { skimmer, text, tags, schema } => {
                let len = pending.text().len();
                let is_done = skimmer.read(pending, &mut String::new());
                *text += pending.taken(len - pending.text().len());
                if is_done || pending.is_finished {
                    *json += &decide(&std::mem::take(text), tags, schema);
                }
                is_done
            }
        }
    }
}

/// Reads whole arguments as each variant in turn, until they fit the schema.
fn decide(text: &str, tags: &'static XmlTags, schema: &Rc<Schema>) -> String {
    let read = |variant: Option<usize>| {
        let mut json = String::new();
        XmlParser::new(tags, variant.map(|variant| (schema.clone(), variant)))
            .read(&mut PendingText::whole(text), &mut json);
        json
    };
    let fitting = schema.xml_variants().into_iter().find_map(|variant| {
        let value: Json = serde_json::from_str(&format!("{{{}", read(Some(variant)))).ok()?;
        schema.accepts(&value).then(|| value.to_string()[1..].into())
    });
    // Arguments that were cut short fit none, and stay strings.
    fitting.unwrap_or_else(|| read(None))
}
