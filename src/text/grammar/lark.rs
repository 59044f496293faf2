//! Writes a grammar in llguidance's dialect of Lark.
//!
//! Terminals are regular, and cheap to match. They are also greedy: one ends only where no terminal that began with it
//! can take the next byte. So a terminal should run up to and including whatever delimits it.

use crate::error::{Result, ensure};
use serde_json::Value as Json;

const MAX_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Lark {
    text: String,
    names: usize,
}

impl Lark {
    /// For a rule that is needed before it can be defined.
    pub fn new_name(&mut self) -> String {
        self.names += 1;
        format!("r{}", self.names)
    }

    pub fn define(&mut self, name: &str, body: &str) -> Result<()> {
        self.text.extend([name, ": ", if body.is_empty() { "\"\"" } else { body }, "\n"]);
        ensure!(self.text.len() <= MAX_BYTES, InvalidArgument, "the grammar is too complex: it expands to over 4 MiB");
        Ok(())
    }

    pub fn rule(&mut self, body: &str) -> Result<String> {
        let name = self.new_name();
        self.define(&name, body).map(|()| name)
    }

    /// Its body may use `&` and `~`, but no rules.
    pub fn terminal(&mut self, body: &str) -> Result<String> {
        let name = self.new_name().to_uppercase();
        self.define(&name, body).map(|()| name)
    }

    /// Any text in which none of these occurs.
    pub fn text_without(&mut self, markers: &[&str]) -> Result<String> {
        let markers = Vec::from_iter(markers.iter().copied().map(literal)).join(" | ");
        self.terminal(&format!("/(?s:.*)/ & ~(/(?s:.*)/ ({markers}) /(?s:.*)/)"))
    }
}

impl From<Lark> for String {
    fn from(lark: Lark) -> Self {
        lark.text
    }
}

pub fn literal(text: &str) -> String {
    Json::from(text).to_string().replace('\x7f', "\\u007f")
}
