//! Schemas, regular expressions and GBNF, as masks of tokens.

mod generators;
mod languages;
mod limits;
mod values;
