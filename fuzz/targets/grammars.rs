//! The three ways to constrain a reply: GBNF, regular expressions and JSON schemas.

use super::chat::{DIALECTS, with_tool};
use super::pass_over;
use crate::support::Vocabulary;
use serde_json::{Value as Json, json};
use weft_core::error::Result;
use weft_grammar::{Grammar, Language, Matcher};

pub fn gbnf(tokenizer: &Vocabulary, input: &[u8]) -> Result<()> {
    walk(&tokenizer.compile(Language::Gbnf(&String::from_utf8_lossy(input)))?)
}

/// Tries the expression by itself, and as the `pattern` of a string in a tool call.
pub fn regex(tokenizer: &Vocabulary, input: &[u8]) -> Result<()> {
    let regex = String::from_utf8_lossy(input);
    walk(&tokenizer.compile(Language::Regex(&regex))?)?;
    as_argument(tokenizer, json!({ "type": "string", "pattern": regex }), input.len())
}

/// Tries the schema by itself, and as an argument of a tool.
pub fn schema(tokenizer: &Vocabulary, input: &[u8]) -> Result<()> {
    let schema = serde_json::from_slice(input).map_err(pass_over)?;
    walk(&tokenizer.compile(Language::JsonSchema(&schema))?)?;
    as_argument(tokenizer, schema, input.len())
}

fn as_argument(tokenizer: &Vocabulary, schema: Json, dialect: usize) -> Result<()> {
    let parameters = json!({ "properties": { "a": schema }, "required": ["a"], "$defs": schema["$defs"] });
    // What one format cannot enforce is no fault of the input.
    match with_tool(tokenizer, DIALECTS[dialect % DIALECTS.len()], &parameters, "required") {
        Ok(format) => walk(format.grammar().unwrap()),
        Err(_) => Ok(()),
    }
}

/// Draws some tokens that the grammar allows, and then rewinds by half of them.
fn walk(grammar: &Grammar) -> Result<()> {
    let (mut matcher, mut tokens, mut random) = (Matcher::new(grammar), Vec::new(), fastrand::Rng::with_seed(0));
    for _ in 0..24 {
        let allowed = matcher.allowed_after(&tokens)?.expect("each token was in its mask");
        tokens.extend(random.choice(allowed.to_list()));
    }
    matcher.allowed_after(&tokens[..tokens.len() / 2]).map(drop)
}
