//! Text to tokens and back, with the ids of the publisher's tokenizer, and chat templates.

mod algorithm;
mod byte_level;
mod chat;
mod form;
mod frame;
mod grammar;
mod merge;
mod merge_list;
mod normalizer;
mod sentencepiece;
mod special;
mod split;
mod strings;
mod token_trie;
mod tokenizer;
mod trie;
mod unicode;
mod vocabulary;
mod wordpiece;

pub use chat::{
    ChatRequest, ChatTemplates, Ending, ReplyFormat, ReplyOptions, ReplyParser, ReplyPart, prepare_chat, tokenize_chat,
};
pub use form::check_form;
pub use grammar::{Grammar, Language, Matcher};
pub use strings::Strings;
pub use tokenizer::{EncodeOptions, Tokenizer};
