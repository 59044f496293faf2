//! A vocabulary as a trie of its tokens' bytes, which llguidance walks to find the tokens that fit.

use llguidance::ParserFactory;
use llguidance::toktrie::{ApproximateTokEnv, INVALID_TOKEN, SimpleVob, TokEnv, TokRxInfo, TokTrie};
use std::sync::Arc;
use weft_core::error::{Result, ensure, error};
use weft_core::heap::can_allocate;
use weft_tokenizer::Tokenizer;

/// llguidance's "slices". Inside a JSON string it allows each of these sets of tokens at once, which leaves few to try
/// one by one. The first is for strings with a `maxLength`. Each costs three more copies of the trie.
const SLICES: [&str; 2] = [r#"[^"\\\x00-\x1F\x7F\x{2028}\x{2029}]{1,10}"#, r#"[^"\\\x00-\x1F\x7F\x{2028}\x{2029}]+"#];

/// The trie cannot be deeper than 1,024, or have 2²² nodes.
const MAX_TOKEN_BYTES: usize = 1000;
const MAX_TOTAL_BYTES: usize = 4_000_000;

/// Building the trie takes many small allocations, none of which may fail. Gemma 3's needs 383 bytes for each token.
const HEAP_PER_TOKEN: u64 = 512;
const HEAP_PER_BYTE: u64 = 64;

pub struct TokenTrie {
    pub factory: ParserFactory,
    /// The tokens in the trie that are not control tokens.
    pub plain_tokens: SimpleVob,
}

impl TokenTrie {
    pub fn new(tokenizer: &Tokenizer) -> Result<Self> {
        let (size, end_tokens) = (tokenizer.vocab_size() as u32, tokenizer.end_tokens());
        let word = |token| {
            let piece = tokenizer.piece(token, true);
            // This byte is in no UTF-8 text, and to llguidance it marks a special token.
            let fits = piece.len() <= MAX_TOKEN_BYTES && !piece.contains(&TokTrie::SPECIAL_TOKEN_MARKER);
            if fits && end_tokens.binary_search(&token).is_err() { piece } else { &[] }
        };
        let total: usize = (0..size).map(|token| word(token).len()).sum();
        ensure!(
            total <= MAX_TOTAL_BYTES,
            Unsupported,
            "the tokens print as {total} bytes; for grammars the limit is {MAX_TOTAL_BYTES}"
        );
        let heap = (HEAP_PER_TOKEN * u64::from(size)).max(HEAP_PER_BYTE * total as u64);
        ensure!(
            can_allocate(heap),
            OutOfMemory,
            "cannot allocate {} MB for a model's first grammar",
            heap.div_ceil(1_000_000)
        );

        let words = (0..size).map(|token| word(token).to_vec());
        let trie = TokTrie::from(&TokRxInfo::new(size, INVALID_TOKEN), &Vec::from_iter(words));
        let mut plain_tokens = trie.alloc_token_set();
        for token in (0..size).filter(|&token| !trie.token(token).is_empty() && !tokenizer.is_control(token)) {
            plain_tokens.allow_token(token);
        }

        let environment: TokEnv = Arc::new(ApproximateTokEnv::new(trie));
        let mut factory = ParserFactory::new(&environment, Default::default(), &SLICES.map(String::from))
            .map_err(|cause| error!(InvalidModel, "grammars cannot use this vocabulary: {cause}"))?;
        // The defaults are meant for a millisecond on a shared server. Here a slow token is better than a failure.
        let limits = factory.limits_mut();
        limits.step_max_items = 2_000_000;
        limits.step_lexer_fuel = 2_000_000;
        limits.max_items_in_row = 20_000;
        // By default the whole vocabulary is tried on each large lexeme, though a reply may never come to that one.
        limits.precompute_large_lexemes = false;
        Ok(Self { factory, plain_tokens })
    }
}
