//! Follows a request's text through a template, so that it stays text.
//!
//! Characters are swapped for stand-ins before rendering, and swapped back afterwards, when their places are noted. The
//! template then cannot take the text for a tag of its own, and the tokenizer makes no control token or marker of it.

use super::rendered::RenderedPrompt;
use super::signals::{BRACKETS, TemplateSignals, reasoning_len};
use crate::markers::REASONING_MARKERS;
use rustc_hash::FxHashSet;
use serde_json::{Map, Value as Json};
use std::ops::RangeInclusive;
use weft_core::error::{Result, error};
use weft_tokenizer::Tokenizer;

/// Stand-ins are drawn from this range. It begins with SignWriting symbols, which like brackets are printable and
/// neither letters nor spaces.
const STAND_INS: RangeInclusive<char> = '\u{1D800}'..=char::MAX;

/// Gemma 4's template takes a parameter with one of these names for a part of the schema, and leaves it out.
const KEYWORDS: [&str; 5] = ["description", "nullable", "properties", "required", "type"];

/// How much of a text is swapped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hiding {
    /// The first character of each tag that the text's author may not write.
    Tags,
    /// All other brackets too, since a template that trims, cuts or joins text can assemble a tag from harmless halves.
    Brackets,
}

/// Who wrote a text. Nobody may write a control token.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Author {
    /// The author of system messages and variables, who may write markers and the template's tags.
    Developer,
    /// The assistant may write them too, but the markers of reasoning only around the reasoning that starts its
    /// message.
    Model,
    /// A user or a tool, who may write neither markers nor the template's tags.
    Outsider,
}

pub struct StandIns<'a> {
    tokenizer: &'a Tokenizer,
    signals: &'a TemplateSignals<'a>,
    /// The characters in the range that the template or the request has itself.
    in_use: FxHashSet<char>,
    candidates: RangeInclusive<char>,
    /// Each swapped character with its stand-in.
    swaps: Vec<(char, char)>,
}

impl<'a> StandIns<'a> {
    /// `texts` hold every character of the template and of the request.
    pub fn new(tokenizer: &'a Tokenizer, signals: &'a TemplateSignals, texts: [&str; 2]) -> Self {
        let in_use = texts.into_iter().flat_map(str::chars).filter(|c| STAND_INS.contains(c)).collect();
        Self { tokenizer, signals, in_use, candidates: STAND_INS, swaps: Vec::new() }
    }

    pub fn unused_character(&mut self) -> Result<char> {
        let unused = self.candidates.find(|c| !self.in_use.contains(c));
        unused.ok_or_else(|| error!(InvalidArgument, "the conversation uses too many different characters"))
    }

    /// The stand-ins that have been given out.
    pub fn characters(&self) -> impl Iterator<Item = char> {
        self.swaps.iter().map(|&(_, stand_in)| stand_in)
    }

    /// A copy of all of a template's variables, with stand-ins in their texts.
    pub fn apply(&mut self, variables: &Json, hiding: Hiding) -> Result<Json> {
        self.fields(variables, hiding, &mut |stand_ins, name, value| match (name, value) {
            ("messages", Json::Array(messages)) => messages.iter().map(|one| stand_ins.message(one, hiding)).collect(),
            ("tools", _) => {
                let mut tools = stand_ins.value(value, Author::Outsider, hiding)?;
                stand_ins.hide_keywords(&mut tools).map(|()| tools)
            }
            ("documents", _) => stand_ins.value(value, Author::Outsider, hiding),
            _ => stand_ins.value(value, Author::Developer, hiding),
        })
    }

    /// Swaps the stand-ins in a rendered text back, and notes where they were.
    pub fn restore(&self, rendered: &str) -> RenderedPrompt {
        let mut prompt = RenderedPrompt { text: String::with_capacity(rendered.len()), ..RenderedPrompt::default() };
        for c in rendered.chars() {
            let original = self.swaps.iter().find(|&&(_, stand_in)| stand_in == c).map(|&(original, _)| original);
            prompt.quoted.extend(original.map(|_| prompt.text.len()));
            prompt.text.push(original.unwrap_or(c));
        }
        prompt
    }

    fn message(&mut self, message: &Json, hiding: Hiding) -> Result<Json> {
        let author = match message["role"].as_str() {
            Some("system" | "developer") => Author::Developer,
            Some("assistant") => Author::Model,
            _ => Author::Outsider,
        };
        // The arguments of a call often quote a user.
        self.fields(message, hiding, &mut |stand_ins, name, value| {
            stand_ins.value(value, if name == "content" { author } else { Author::Outsider }, hiding)
        })
    }

    fn value(&mut self, value: &Json, author: Author, hiding: Hiding) -> Result<Json> {
        match value {
            Json::String(text) => self.text(text, author, hiding).map(Json::from),
            Json::Array(items) => items.iter().map(|item| self.value(item, author, hiding)).collect(),
            Json::Object(_) => {
                self.fields(value, hiding, &mut |stand_ins, _, item| stand_ins.value(item, author, hiding))
            }
            _ => Ok(value.clone()),
        }
    }

    /// Puts stand-ins into an object's keys, and has `convert` do the same for its values.
    fn fields(
        &mut self,
        object: &Json,
        hiding: Hiding,
        convert: &mut dyn FnMut(&mut Self, &str, &Json) -> Result<Json>,
    ) -> Result<Json> {
        let mut fields = Map::new();
        for (key, value) in object.as_object().into_iter().flatten() {
            fields.insert(self.text(key, Author::Outsider, hiding)?, convert(self, key, value)?);
        }
        Ok(fields.into())
    }

    /// Renames the properties that are named like keywords, in all schemas within `json`.
    fn hide_keywords(&mut self, json: &mut Json) -> Result<()> {
        if let Some(Json::Object(properties)) = json.get_mut("properties") {
            for (name, schema) in std::mem::take(properties) {
                properties.insert(self.unlike_keywords(name)?, schema);
            }
        }
        for name in json.get_mut("required").and_then(Json::as_array_mut).into_iter().flatten() {
            if let Json::String(name) = name {
                *name = self.unlike_keywords(std::mem::take(name))?;
            }
        }
        match json {
            Json::Array(items) => items.iter_mut().try_for_each(|item| self.hide_keywords(item)),
            Json::Object(fields) => fields.values_mut().try_for_each(|item| self.hide_keywords(item)),
            _ => Ok(()),
        }
    }

    /// The last letter is swapped, so that a template that sorts the names keeps their order.
    fn unlike_keywords(&mut self, mut name: String) -> Result<String> {
        if let Some(last) = KEYWORDS.contains(&name.as_str()).then(|| name.pop()).flatten() {
            name.push(self.stand_in(last)?);
        }
        Ok(name)
    }

    fn text(&mut self, text: &str, author: Author, hiding: Hiding) -> Result<String> {
        let answer_start = if author == Author::Model { reasoning_len(text) } else { 0 };
        let may_write = |tag: &str, offset| match author {
            Author::Developer => true,
            Author::Model => {
                offset < answer_start || !REASONING_MARKERS.iter().any(|markers| markers.tokens.contains(&tag))
            }
            Author::Outsider => false,
        };
        let mut tokens = self.tokenizer.find_reserved(text, &[]).into_iter().peekable();
        let mut substituted = String::with_capacity(text.len());
        // The end of the last tag that was allowed, whose brackets stay as they are.
        let mut shown_until = 0;
        for (offset, c) in text.char_indices() {
            // A token's span takes in the whitespace that it swallows.
            let token = tokens.next_if(|(span, _)| span.start <= offset && !c.is_whitespace());
            let is_control = token.as_ref().is_some_and(|&(_, token)| self.tokenizer.is_control(token));
            let tag = token.map(|(span, _)| text[span].trim()).or_else(|| self.signals.tag(&text[offset..]));
            let hides = match tag {
                Some(tag) if !is_control && may_write(tag, offset) => {
                    shown_until = offset + tag.len();
                    false
                }
                Some(_) => true,
                None if BRACKETS.contains(&c) => hiding == Hiding::Brackets && offset >= shown_until,
                None => author != Author::Model && self.signals.is_false_switch(text, offset),
            };
            substituted.push(if hides { self.stand_in(c)? } else { c });
        }
        Ok(substituted)
    }

    fn stand_in(&mut self, c: char) -> Result<char> {
        if let Some(&(_, stand_in)) = self.swaps.iter().find(|&&(original, _)| original == c) {
            return Ok(stand_in);
        }
        self.unused_character().inspect(|&stand_in| self.swaps.push((c, stand_in)))
    }
}
