//! One target for each parser. A target takes any bytes, and goes on to use whatever the parser makes of them.

mod chat;
mod grammars;
mod models;
mod state;

use crate::support::vocabulary;
use std::path::Path;
use weft_core::error::Result;

pub type Target = Box<dyn Fn(&[u8]) -> Result<()>>;

/// `seeds` is the folder that `seeds.mjs` has filled.
pub fn named(name: &str, seeds: &Path) -> Target {
    let tokenizer = vocabulary(&["<think>", "</think>", "<tool_call>", "</tool_call>", "<|\"|>"]);
    match name {
        "gguf" => Box::new(models::gguf),
        "checkpoint" => Box::new(models::checkpoint),
        "tokenizer" => Box::new(models::tokenizer),
        "state" => state::target(seeds),
        "template" => Box::new(move |input| chat::template(&tokenizer, input)),
        "reply" => chat::reply_target(&tokenizer),
        "gbnf" => Box::new(move |input| grammars::gbnf(&tokenizer, input)),
        "regex" => Box::new(move |input| grammars::regex(&tokenizer, input)),
        "schema" => Box::new(move |input| grammars::schema(&tokenizer, input)),
        _ => panic!("there is no target {name}"),
    }
}

/// An input of several documents has zero bytes between them.
fn documents<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let mut parts = input.splitn(N, |&byte| byte == 0);
    [(); N].map(|()| parts.next().unwrap_or_default())
}

/// The error for an input that the target drops before Weft sees it.
fn pass_over(cause: impl ToString) -> weft_core::error::Error {
    weft_core::error::error!(InvalidArgument, "{}", cause.to_string())
}
