//! Applies a grammar to a vocabulary: compiles its rules, and finds the tokens that it allows at each position.

mod compiler;
mod distinct_keys;
mod matcher;
mod token_parser;
mod token_trie;

pub use compiler::{CompileOptions, GrammarCompiler};
pub use distinct_keys::JsonExtractor;
pub use llguidance::toktrie::SimpleVob as TokenSet;
pub use matcher::{Grammar, Matcher};
