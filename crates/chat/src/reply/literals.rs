//! Reads a value in JSON, in Python's notation or in Gemma's, and writes it as JSON.

use super::pending::PendingText;
use serde_json::Value as Json;
use weft_grammar::notation::{GEMMA_QUOTE, Notation, follows_apostrophe, json_word};

const WHITESPACE: [char; 4] = [' ', '\t', '\r', '\n'];

#[derive(Clone)]
pub struct LiteralParser {
    notation: Notation,
    state: State,
    /// The open brackets. The one around arguments is a `(`, whatever the notation has there.
    open: Vec<char>,
    /// Whether a key is due, or is being read.
    is_at_key: bool,
}

#[derive(Clone, Copy)]
enum State {
    /// Between the brackets, commas, words and strings of a value.
    Between,
    /// Where a key without quotes may begin.
    BeforeKey,
    /// A key without quotes, up to this delimiter.
    BareKey(&'static str),
    /// A string with escapes, up to this quote.
    Quoted(char),
    /// A string between Gemma's quotes, which has no escapes.
    Raw,
    Done,
}

impl LiteralParser {
    /// For a value that starts with a bracket or a quote.
    pub fn value(notation: Notation) -> Self {
        Self { notation, state: State::Between, open: Vec::new(), is_at_key: false }
    }

    /// For a call's arguments, which outside JSON start after their opening bracket.
    pub fn arguments(notation: Notation) -> Self {
        match notation {
            Notation::Json => Self::value(notation),
            _ => Self { notation, state: State::BeforeKey, open: vec!['('], is_at_key: true },
        }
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
        if matches!(self.state, State::Between | State::BeforeKey) {
            skip_whitespace(pending);
        }
        match self.state {
            State::Between => self.between(pending, json),
            State::BeforeKey if "})<".contains(pending.text().chars().next()?) => Some(State::Between),
            State::BeforeKey => {
                json.push('"');
                Some(State::BareKey(if self.notation == Notation::Python { "=" } else { ":" }))
            }
            State::BareKey(delimiter) => raw_text(pending, delimiter, json).1.then(|| {
                json.push(':');
                self.is_at_key = false;
                State::Between
            }),
            State::Quoted(quote) => self.quoted(quote, pending, json),
            State::Raw => raw_text(pending, GEMMA_QUOTE, json).1.then(|| self.after_value()),
            State::Done => None,
        }
    }

    fn after_value(&self) -> State {
        if self.open.is_empty() { State::Done } else { State::Between }
    }

    fn between(&mut self, pending: &mut PendingText, json: &mut String) -> Option<State> {
        if pending.accept(0, &[GEMMA_QUOTE])? {
            json.push('"');
            return Some(State::Raw);
        }
        let word = pending.text().find(|c| "\"'{}[]),:".contains(c))?;
        if word > 0 {
            *json += json_word(pending.take(word).trim_end());
            return Some(State::Between);
        }
        let sign = pending.take(1).chars().next()?;
        json.push(match sign {
            ')' => '}',
            '\'' => '"',
            _ => sign,
        });
        match sign {
            '"' | '\'' => return Some(State::Quoted(sign)),
            '{' | '[' => self.open.push(sign),
            '}' | ']' | ')' => _ = self.open.pop(),
            _ => {}
        }
        self.is_at_key = matches!(sign, '{' | ',') && matches!(self.open.last(), Some('{' | '('));
        let may_be_bare = self.notation == Notation::Gemma || self.open.last() == Some(&'(');
        Some(if self.is_at_key && may_be_bare { State::BeforeKey } else { self.after_value() })
    }

    /// Both kinds of quotes have JSON's escapes. Between single ones, `"` and line breaks need none, and `'` has one.
    fn quoted(&mut self, quote: char, pending: &mut PendingText, json: &mut String) -> Option<State> {
        let special = pending.text().find([quote, '\\']);
        *json += &escaped(pending.take(special.unwrap_or(pending.text().len())));
        let mut next = pending.text().chars();
        match (next.next()?, next.next()) {
            ('\\', None) => return None,
            ('\\', Some(letter)) => *json += &pending.take(1 + letter.len_utf8()).replace("\\'", "'"),
            ('\'', None) if !self.is_at_key && !pending.is_finished => return None,
            ('\'', Some(after)) if !self.is_at_key && follows_apostrophe(after) => *json += pending.take(1),
            _ => {
                pending.take(1);
                json.push('"');
                return Some(self.after_value());
            }
        }
        Some(State::Quoted(quote))
    }
}

pub fn skip_whitespace(pending: &mut PendingText) {
    pending.take(pending.text().len() - pending.text().trim_start_matches(WHITESPACE).len());
}

/// A text as it stands within a JSON string.
fn escaped(text: &str) -> String {
    let quoted = Json::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

/// Adds the text before the delimiter to a JSON string, and closes that if the delimiter has come.
pub fn raw_text(pending: &mut PendingText, delimiter: &str, json: &mut String) -> (String, bool) {
    let (len, is_end) = pending.before(delimiter);
    let text = String::from(pending.take(len));
    *json += &escaped(&text);
    json.extend(is_end.then_some('"'));
    pending.take(if is_end { delimiter.len() } else { 0 });
    (text, is_end)
}
