//! The expressions for strings, numbers, booleans and null, in each notation.

use super::notation::{GEMMA_QUOTE, Notation, WORDS, follows_apostrophe};
use super::numbers;
use super::writer::ValueWriter;
use crate::regex::{Escaping, Regex, UNBOUNDED};
use crate::schema::numbers::Numbers;
use crate::schema::shapes::Shape;
use serde_json::Value as Json;
use weft_core::error::{Result, ensure};

/// With more values than this, the lexer could not follow every mixture of escapes in each of them.
const LONG_ENUM: usize = 500;

/// One way to write a string.
#[derive(Clone, Copy)]
pub struct Quoting {
    pub open: &'static str,
    pub close: &'static str,
    pub escaping: Escaping,
}

impl Quoting {
    pub const JSON: Self = Self { open: "\"", close: "\"", escaping: Escaping::JsonValue };
    pub const SINGLE: Self = Self { open: "'", close: "'", escaping: Escaping::SingleQuoted };
    pub const GEMMA: Self = Self::raw([GEMMA_QUOTE; 2]);

    pub const fn raw([open, close]: [&'static str; 2]) -> Self {
        Self { open, close, escaping: Escaping::Raw }
    }

    /// What a string cannot hold, where there are no escapes.
    pub fn delimiter(self) -> Option<&'static str> {
        (self.escaping == Escaping::Raw).then(|| self.close.trim_start())
    }

    pub fn can_write(self, text: &str) -> bool {
        self.delimiter().is_none_or(|end| !text.contains(end))
    }
}

impl ValueWriter<'_> {
    /// The ways to write a string within an array or an object, or as an argument outside XML.
    pub fn quotings(&self) -> &'static [Quoting] {
        match self.notation {
            Notation::Gemma => &[Quoting::GEMMA],
            notation if notation.has_python_values() => &[Quoting::JSON, Quoting::SINGLE],
            _ => &[Quoting::JSON],
        }
    }

    /// The expression for the strings of a shape, in any of these quotings.
    pub async fn strings(&mut self, shape: &Shape, quotings: &[Quoting]) -> Result<Regex> {
        let mut options = Vec::new();
        for quoting @ &Quoting { escaping, .. } in quotings {
            let mut texts = Vec::new();
            if let Shape::Strings(strings) = shape {
                let text = strings.to_regex(&mut self.rules.regexes, escaping)?;
                let plain = quoting.delimiter().map(|delimiter| self.rules.regexes.text_without(&[delimiter]));
                texts.push(self.rules.regexes.all_of(&Vec::from_iter(plain.into_iter().chain([text]))));
            }
            let values = if let Shape::Scalars(values) = shape { &values[..] } else { &[] };
            for text in values.iter().filter_map(Json::as_str) {
                let arena = &mut self.rules.regexes;
                match escaping {
                    _ if !quotings.iter().any(|quoting| quoting.can_write(text)) => {
                        return Err(self.unsupported(&format!("the value {}", Json::from(text))));
                    }
                    _ if !quoting.can_write(text) => {}
                    Escaping::JsonValue if values.len() > LONG_ENUM => texts.extend(arena.as_serialized(text)),
                    Escaping::SingleQuoted if values.len() > LONG_ENUM => {
                        texts.push(arena.text(&text.replace('\\', r"\\").replace('\'', r"\'")));
                    }
                    _ => texts.push(arena.escaped_text(text, escaping)),
                }
                self.rules.next_step_if_due().await?;
            }
            let text = self.any_of_many(&texts).await?;
            options.push(self.quoted(text, *quoting, true));
        }
        Ok(self.rules.regexes.any_of(&options))
    }

    /// Between single quotes, a value `may_have_apostrophes` that are not escaped. A key must end at its first, since
    /// it has to be known at once if it is repeated.
    pub fn quoted(&mut self, mut text: Regex, quoting: Quoting, may_have_apostrophes: bool) -> Regex {
        let arena = &mut self.rules.regexes;
        if quoting.escaping == Escaping::SingleQuoted {
            let mut bytes = |is_wanted: &dyn Fn(u8) -> bool| {
                arena.byte(&Vec::from_iter((0..=u8::MAX).filter(|&byte| is_wanted(byte))))
            };
            let plain = bytes(&|byte| !b"'\\".contains(&byte));
            let escape = [bytes(&|byte| byte == b'\\'), bytes(&|_| true)];
            let apostrophe =
                [bytes(&|byte| may_have_apostrophes && byte == b'\''), bytes(&|byte| follows_apostrophe(byte.into()))];
            let steps = [plain, arena.sequence(&escape), arena.sequence(&apostrophe)];
            let step = arena.any_of(&steps);
            let unambiguous = arena.repeat(step, 0, UNBOUNDED);
            text = arena.all_of(&[text, unambiguous]);
        }
        let parts = [arena.text(quoting.open), text, arena.text(quoting.close)];
        arena.sequence(&parts)
    }

    /// The expression for the numbers, booleans and null of a shape. Templates print the last two as Python does,
    /// wherever they do not write JSON.
    pub async fn unquoted(&mut self, shape: &Shape, is_json: bool) -> Result<Regex> {
        let mut options = Vec::new();
        if let Shape::Numbers(numbers) = shape {
            options.push(self.number(*numbers)?);
        }
        let values = if let Shape::Scalars(values) = shape { &values[..] } else { &[] };
        for value in values.iter().filter(|value| !value.is_string()) {
            let (arena, json) = (&mut self.rules.regexes, value.to_string());
            let python =
                WORDS.into_iter().find(|&(word, _)| word == json && !is_json).map_or(&*json, |(_, python)| python);
            options.push(match value.as_f64() {
                Some(number) => numbers::constant(arena, &mut self.number_fragments, number),
                None => arena.any_text_of(&[&json, python]),
            });
            self.rules.next_step_if_due().await?;
        }
        self.any_of_many(&options).await
    }

    /// Joining options builds a trie of them, which cannot be paused. So a long list joins it a part at a time.
    async fn any_of_many(&mut self, options: &[Regex]) -> Result<Regex> {
        let mut joined = Regex::NO_MATCH;
        for part in options.chunks(2048) {
            joined = self.rules.regexes.any_of(&[part, &[joined]].concat());
            self.rules.next_step_if_due().await?;
        }
        Ok(joined)
    }

    fn number(&mut self, numbers: Numbers) -> Result<Regex> {
        if let Some(&(_, regex)) = self.numbers.iter().find(|(known, _)| *known == numbers) {
            return Ok(regex);
        }
        let (regex, what) =
            (numbers::to_regex(&mut self.rules.regexes, &mut self.number_fragments, &numbers), &self.schema.what);
        ensure!(regex != Regex::NO_MATCH, Unsupported, "{what} has a multipleOf among numbers of over 15 digits");
        self.numbers.push((numbers, regex));
        Ok(regex)
    }
}
