//! Text to tokens and back, with the ids of llama.cpp or of the `tokenizers` library, and chat templates.

mod algorithm;
mod byte_level;
mod chat;
mod form;
mod frame;
mod merge;
mod merge_list;
mod normalizer;
mod sentencepiece;
mod special;
mod split;
mod strings;
mod tokenizer;
mod trie;
mod unicode;
mod vocabulary;
mod wordpiece;

pub use chat::{ChatRequest, Ending, tokenize_chat};
pub use tokenizer::{EncodeOptions, Tokenizer};
