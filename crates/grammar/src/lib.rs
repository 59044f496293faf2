//! Which tokens may come next under a JSON Schema, a regular expression or a GBNF grammar.
//!
//! `schema`, `regex` and `gbnf` each read one of these, and check it. It then becomes a [`RuleSet`], for which a schema
//! goes through `values`. `matching` compiles the rules for a vocabulary and runs them on llguidance's Earley parser.
//!
//! llguidance leaves its panics to `catch_unwind`, which wasm does not have, so it is only given what is known to be
//! safe.

mod gbnf;
mod language;
mod limits;
mod matching;
mod regex;
mod rules;
mod schema;
mod values;

pub use language::Language;
pub use limits::parse_schema;
pub use matching::{CompileOptions, Grammar, GrammarCompiler, JsonExtractor, Matcher, TokenSet};
pub use regex::{Escaping, Regex, UNBOUNDED, name_matcher};
pub use rules::{RuleSet, Symbol};
pub use schema::{LeftOut, Schema};
pub use values::notation;
