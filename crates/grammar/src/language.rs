//! The ways in which a user states which texts are allowed.

use crate::gbnf;
use crate::limits::check_size;
use crate::regex::{ClassCounts, Escaping, Pattern};
use crate::rules::{RuleSet, Symbol};
use crate::schema::Schema;
use crate::values::notation::{KeyOrder, Notation};
use serde_json::Value as Json;
use weft_core::error::Result;

/// A set of texts, as users state it.
#[derive(Clone, Copy)]
pub enum Language<'a> {
    JsonSchema(&'a Json),
    /// Matches from end to end, in Rust's syntax.
    Regex(&'a str),
    /// Finds a match, in JavaScript's syntax.
    Pattern(&'a str),
    Gbnf(&'a str),
}

impl Language<'_> {
    /// Refuses a source that is too long to be worth reading.
    pub fn check_size(self) -> Result<()> {
        match self {
            Self::JsonSchema(json) => check_size("the schema", json.to_string().len()),
            Self::Regex(source) | Self::Pattern(source) => check_size("the regular expression", source.len()),
            Self::Gbnf(source) => check_size("the GBNF grammar", source.len()),
        }
    }

    /// Adds the language's rules, and returns the symbol that derives its texts.
    pub async fn add_to(self, rules: &mut RuleSet) -> Result<Symbol> {
        rules.next_step().await?;
        match self {
            Self::JsonSchema(json) => {
                Schema::new(json, "the schema").await?.whole("")?.add_to(rules, Notation::Json, KeyOrder::Listed).await
            }
            Self::Regex(source) | Self::Pattern(source) => {
                let pattern = match self {
                    Self::Regex(_) => Pattern::whole(source)?,
                    _ => Pattern::search(source, "the pattern", &mut ClassCounts::default())?,
                };
                rules.next_step().await?;
                let regex = pattern.to_regex(&mut rules.regexes, Escaping::Raw)?;
                Ok(rules.terminal(regex))
            }
            Self::Gbnf(source) => gbnf::add_to(rules, source).await,
        }
    }
}
