//! llguidance's Earley parser, fed with tokens.
//!
//! llguidance has such a type too, but it links in a compiler of JSON Schemas that Weft never calls.

use crate::limits::{MAX_SEQUENCE_ITEMS, too_complex};
use crate::rules::{RuleSet, Symbol};
use llguidance::ParserFactory;
use llguidance::earley::{BiasComputer, Parser, SlicedBiasComputer};
use llguidance::toktrie::{SimpleVob as TokenSet, TokTrie};
use std::sync::Arc;
use weft_core::error::Result;

/// The fuel for finding the bytes that can begin a lexeme. It must last for the longest sequence of optional items.
const FIRST_BYTES_FUEL: u64 = (MAX_SEQUENCE_ITEMS * MAX_SEQUENCE_ITEMS) as u64 + 1_000_000;

pub struct TokenParser {
    pub earley: Parser,
    slicer: Arc<SlicedBiasComputer>,
}

impl TokenParser {
    pub fn new(factory: &ParserFactory, rules: RuleSet, start: Symbol) -> Result<Self> {
        let (limits, has_bare_patterns) = (factory.limits(), rules.regexes.has_bare_patterns);
        let (grammar, mut lexemes) = rules.finish(start)?;
        // llguidance tries each lexeme's first byte before it starts to count fuel, so that is tried here under a limit.
        if has_bare_patterns {
            let mut lexer = lexemes.to_regex_vec(&mut limits.clone()).map_err(too_complex)?;
            lexer.set_fuel(FIRST_BYTES_FUEL);
            let start = lexer.initial_state(&lexemes.all_lexemes());
            (0..=u8::MAX).for_each(|byte| _ = lexer.transition(start, byte));
            lexer.get_error().map_or(Ok(()), |cause| Err(too_complex(cause)))?;
        }
        lexemes.add_extra_lexemes(&factory.extra_lexemes());
        let grammar = grammar.optimize().compile(lexemes, limits).map_err(too_complex)?;
        let earley = Parser::new(factory.tok_env().clone(), grammar.into(), limits.clone(), factory.perf_counters());
        Ok(Self { earley: earley.map_err(too_complex)?, slicer: factory.slicer() })
    }

    pub fn trie(&self) -> &TokTrie {
        self.slicer.trie()
    }

    /// Those of `text_tokens` that may come next, and `end_tokens` if the text may end here.
    pub fn allowed(&mut self, text_tokens: &TokenSet, end_tokens: &[u32]) -> Result<TokenSet> {
        let mut allowed = self.earley.compute_bias(&*self.slicer, &[]);
        self.check()?;
        allowed.and(text_tokens);
        if self.earley.is_accepting() {
            end_tokens.iter().for_each(|&token| allowed.allow_token(token));
        }
        Ok(allowed)
    }

    pub fn accepts(&mut self, token: u32) -> bool {
        self.earley.validate_tokens(&[token]) == 1
    }

    pub fn consume(&mut self, token: u32) -> Result<()> {
        self.check()?;
        self.earley.apply_token(self.slicer.trie().token(token), token).map(drop).map_err(too_complex)
    }

    /// Takes back `tokens`, which are the last that were consumed.
    pub fn roll_back(&mut self, tokens: &[u32]) -> Result<()> {
        let bytes = tokens.iter().map(|&token| self.trie().token(token).len()).sum();
        // That cache is keyed by the number of an Earley row, which after a rollback can stand for another row.
        self.earley.invalidate_bias_cache();
        self.earley.rollback(bytes).map_err(too_complex)
    }

    /// Fails if the parser has run into one of its limits.
    pub fn check(&self) -> Result<()> {
        self.earley.get_error().map_or(Ok(()), |error| Err(too_complex(error.message())))
    }
}

impl Clone for TokenParser {
    /// Each copy has a lexer of its own, so that one that runs into a limit leaves the others whole.
    fn clone(&self) -> Self {
        Self { earley: self.earley.deep_clone(), slicer: self.slicer.clone() }
    }
}
