//! Text to tokens and back, with the ids of llama.cpp, and chat templates.

mod byte_level;
mod chat;
mod merge;
mod sentencepiece;
mod special;
mod split;
mod strings;
mod tokenizer;
mod vocabulary;

pub use chat::{ChatRequest, Ending, tokenize_chat};
pub use tokenizer::{EncodeOptions, Tokenizer};
