//! Text to tokens and back, with the ids of the publisher's tokenizer.
//!
//! The stages are those of the `tokenizers` library. `special_tokens` are cut out of a text, the `normalizer` rewrites
//! the rest, the `pre_tokenizer` splits it into words, an `algorithm` encodes each word, and the `post_processor` adds
//! BOS and EOS.
//!
//! A token has two texts. Its *spelling* is what the model's file stores, such as `Ġcat` or `▁cat`. Its *piece* is the
//! bytes that it prints as, such as ` cat`.

mod algorithm;
mod alignment;
mod charsmap;
mod named_tokens;
mod normalizer;
mod post_processor;
mod pre_tokenizer;
mod special_tokens;
mod string_table;
mod tokenizer;
mod trie;
mod unicode;
mod vocabulary;

pub use special_tokens::ParseSpecial;
pub use string_table::StringTable;
pub use tokenizer::{EncodeOptions, Tokenizer, check_placeholders};
pub use unicode::CharClass;
