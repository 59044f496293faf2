//! A vocabulary as tries of its tokens' bytes, and the walk that finds the tokens which a parser takes.
//!
//! llguidance has such a trie too, but neither its making nor its walk can pause.

use crate::limits::{next_step, too_complex};
use llguidance::derivre::Regex;
use llguidance::earley::ParserRecognizer;
use llguidance::toktrie::{Recognizer, SimpleVob as TokenSet, TokTrie};
use std::ops::Range;
use std::rc::Rc;
use weft_core::error::{Result, ensure};
use weft_core::heap;
use weft_core::pause::pause;
use weft_tokenizer::{StringTable, Tokenizer};

/// llguidance's "slices". Inside a JSON string each of these sets of tokens is allowed at once, which leaves few to try
/// one by one. The first is for strings with a `maxLength`, and the second includes it.
pub const SLICES: [&str; 2] =
    [r#"[^"\\\x00-\x1F\x7F\x{2028}\x{2029}]{1,10}"#, r#"[^"\\\x00-\x1F\x7F\x{2028}\x{2029}]+"#];
/// The fuel for proving that a lexeme takes all tokens of a slice.
const SLICE_FUEL: u64 = 1000;

const MAX_TOKEN_BYTES: usize = 1000;
const MAX_TOTAL_BYTES: usize = 4_000_000;

/// How many tokens are looked at from one pause to the next.
const TOKENS_PER_STEP: usize = 1 << 14;
const NO_TOKEN: u32 = u32::MAX;

/// Nodes lie in depth-first order, so a walk only goes forward.
#[derive(Clone, Copy)]
struct Node {
    byte: u8,
    /// How many bytes come before this one.
    depth: u16,
    /// The token that ends here, or [`NO_TOKEN`]. Of tokens with the same bytes, each has a node of its own.
    token: u32,
    /// The index of the first node that is not below this one.
    end: u32,
}

pub struct TokenTrie {
    pieces: Rc<StringTable>,
    /// One trie after the other: for the tokens of each slice that are in no earlier one, and then for all the rest.
    nodes: Vec<Node>,
    /// For each slice, its tokens and the index at which their nodes end.
    slices: [(TokenSet, usize); SLICES.len()],
    /// The tokens in the trie that are not control tokens.
    pub plain_tokens: TokenSet,
}

impl TokenTrie {
    pub async fn new(tokenizer: &Tokenizer) -> Result<Self> {
        let (size, pieces) = (tokenizer.vocab_size(), tokenizer.pieces());
        let total: usize =
            (0..size as u32).map(|token| pieces.get(token).len()).filter(|&len| len <= MAX_TOKEN_BYTES).sum();
        ensure!(
            total <= MAX_TOTAL_BYTES,
            Unsupported,
            "the tokens print as {total} bytes; for grammars the limit is {MAX_TOTAL_BYTES}"
        );
        next_step(size).await?;
        let slices = SLICES.map(|_| (TokenSet::alloc(size), 0));
        let mut trie = Self { pieces, nodes: Vec::new(), slices, plain_tokens: TokenSet::alloc(size) };
        for (index, mut tokens) in trie.sort_into_slices(tokenizer).await?.into_iter().enumerate() {
            trie.add_nodes(&mut tokens).await?;
            trie.slices.iter_mut().skip(index).for_each(|(_, end)| *end = trie.nodes.len());
        }
        trie.nodes.shrink_to_fit();
        Ok(trie)
    }

    pub fn vocab_size(&self) -> usize {
        self.plain_tokens.len()
    }

    /// The token's bytes. They are in the trie unless it ends a reply, is too long, or cannot be part of a text.
    pub fn token(&self, token: u32) -> &[u8] {
        self.pieces.get(token)
    }

    /// Returns the tokens for each of the tries.
    async fn sort_into_slices(&mut self, tokenizer: &Tokenizer) -> Result<[Vec<u32>; SLICES.len() + 1]> {
        let mut slices =
            SLICES.iter().map(|source| Regex::new(source)).collect::<Result<Vec<_>, _>>().map_err(too_complex)?;
        let mut lists = <[Vec<u32>; SLICES.len() + 1]>::default();
        for token in 0..self.vocab_size() as u32 {
            if (token as usize).is_multiple_of(TOKENS_PER_STEP) {
                next_step(self.vocab_size()).await?;
            }
            let piece = self.pieces.get(token);
            // This byte is in no UTF-8 text, and to llguidance it marks a special token.
            let fits = (1..=MAX_TOKEN_BYTES).contains(&piece.len()) && !piece.contains(&TokTrie::SPECIAL_TOKEN_MARKER);
            if fits && tokenizer.end_tokens().binary_search(&token).is_err() {
                let first = slices.iter_mut().position(|slice| slice.is_match_bytes(piece)).unwrap_or(SLICES.len());
                lists[first].push(token);
                self.slices.iter_mut().skip(first).for_each(|(tokens, _)| tokens.allow_token(token));
                self.plain_tokens.set(token as usize, !tokenizer.is_control(token));
            }
        }
        Ok(lists)
    }

    /// Appends the trie of these tokens.
    async fn add_nodes(&mut self, tokens: &mut [u32]) -> Result<()> {
        // For each node on the way to the current one: its index, and the tokens below it that have no nodes yet.
        let (mut open, mut work) = (vec![(None::<usize>, 0..tokens.len())], TOKENS_PER_STEP);
        self.sort_by_byte(tokens, 0);
        while let (depth, Some((index, rest))) = (open.len().wrapping_sub(1), open.last_mut()) {
            if Range::is_empty(rest) {
                let end = self.nodes.len() as u32;
                index.iter().for_each(|&index| self.nodes[index].end = end);
                open.pop();
                continue;
            }
            if work >= TOKENS_PER_STEP {
                pause().await;
                heap::require(heap::growth(&self.nodes, TOKENS_PER_STEP), "a model's first grammar")?;
                work = 0;
            }
            let (start, byte) = (rest.start, self.token(tokens[rest.start])[depth]);
            let ends_here = |at: usize| self.token(tokens[at]).len() == depth + 1;
            let mut end = start + tokens[rest.clone()].partition_point(|&token| self.token(token)[depth] == byte);
            if start + 1 < end && ends_here(start + 1) {
                end = start + 1;
            }
            let (token, below) =
                if ends_here(start) { (tokens[start], start + 1..end) } else { (NO_TOKEN, start..end) };
            (rest.start, work) = (end, work + end - start);
            self.sort_by_byte(&mut tokens[below.clone()], depth + 1);
            open.push((Some(self.nodes.len()), below));
            self.nodes.push(Node { byte, depth: depth as u16, token, end: 0 });
        }
        Ok(())
    }

    /// Sorts tokens by their byte at `depth`. Among equals, those that end with it come first.
    fn sort_by_byte(&self, tokens: &mut [u32], depth: usize) {
        // There are at most 2²⁰ tokens, so the order fits in their upper bits.
        const ID_BITS: u32 = 20;
        for token in &mut *tokens {
            let piece = self.token(*token);
            *token |= (u32::from(piece[depth]) << 1 | u32::from(piece.len() > depth + 1)) << ID_BITS;
        }
        tokens.sort_unstable();
        tokens.iter_mut().for_each(|token| *token &= (1 << ID_BITS) - 1);
    }
}

/// A walk through the tries, which can stop at any node and go on later.
pub struct Walk {
    /// The tokens that the parser has taken so far.
    pub allowed: TokenSet,
    next_node: usize,
    /// The bytes that lead to the latest node that the parser took.
    path: Vec<u8>,
}

impl Walk {
    /// Starts after the largest slice of which the parser takes all tokens.
    pub fn new(trie: &TokenTrie, parser: &mut ParserRecognizer<'_>) -> Self {
        let (state, lexer) = (parser.lexer_state(), parser.lexer_mut());
        let mut takes_all = |&index: &usize| {
            lexer.subsume_possible(state) && lexer.check_subsume(state, index, SLICE_FUEL, None).unwrap_or(false)
        };
        let slice = (0..SLICES.len()).rev().find(&mut takes_all).map(|index| trie.slices[index].clone());
        let (allowed, next_node) = slice.unwrap_or_else(|| (TokenSet::alloc(trie.vocab_size()), 0));
        Self { allowed, next_node, path: Vec::new() }
    }

    pub fn is_done(&self, trie: &TokenTrie) -> bool {
        self.next_node == trie.nodes.len()
    }

    /// Has the parser try bytes from here on, and gives it those that lead to the current node.
    pub fn enter(&self, parser: &mut ParserRecognizer<'_>) {
        parser.trie_started("mask");
        // It has taken them before. Only a lexer that has failed refuses them now, which the caller finds out.
        self.path.iter().all(|&byte| parser.try_push_byte(byte));
    }

    /// Tries up to `most` nodes, and stops sooner once the parser has made that many items. Returns how many it tried.
    pub fn advance(&mut self, trie: &TokenTrie, parser: &mut ParserRecognizer<'_>, most: usize) -> usize {
        let Self { allowed, next_node, path } = self;
        let (first_item, mut tried) = (parser.stats_mut().all_items, 0);
        while let Some(&Node { byte, depth, token, end }) = trie.nodes.get(*next_node)
            && tried < most
            && parser.stats_mut().all_items.wrapping_sub(first_item) <= most
        {
            parser.pop_bytes(path.len() - usize::from(depth));
            path.truncate(depth.into());
            tried += 1;
            if !parser.try_push_byte(byte) {
                *next_node = end as usize;
                continue;
            }
            path.push(byte);
            *next_node += 1;
            if token != NO_TOKEN {
                allowed.allow_token(token);
            }
        }
        tried
    }
}
