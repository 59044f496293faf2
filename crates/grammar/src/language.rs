//! The three ways in which a user states which texts are allowed.

use crate::gbnf;
use crate::regex::{Escaping, Pattern};
use crate::rules::{RuleSet, Symbol};
use crate::schema::Schema;
use crate::values::notation::{KeyOrder, Notation};
use serde_json::Value as Json;
use weft_core::error::Result;

/// A set of texts, as users state it.
#[derive(Clone, Copy)]
pub enum Language<'a> {
    JsonSchema(&'a Json),
    Regex(&'a str),
    Gbnf(&'a str),
}

impl Language<'_> {
    /// Adds the language's rules, and returns the symbol that derives its texts.
    pub fn add_to(self, rules: &mut RuleSet) -> Result<Symbol> {
        match self {
            Self::JsonSchema(json) => {
                Schema::new(json, "the schema")?.whole("")?.add_to(rules, Notation::Json, KeyOrder::Listed)
            }
            Self::Regex(source) => {
                let regex = Pattern::whole(source)?.to_regex(&mut rules.regexes, Escaping::Raw)?;
                Ok(rules.terminal(regex))
            }
            Self::Gbnf(source) => gbnf::add_to(rules, source),
        }
    }
}
