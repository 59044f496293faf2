//! A compiled grammar, and the matcher that finds which tokens it allows after some others.

use super::distinct_keys::DistinctKeys;
use super::token_parser::TokenParser;
use llguidance::toktrie::SimpleVob as TokenSet;
use std::fmt;
use std::rc::Rc;
use weft_core::error::Result;

/// A grammar that is compiled for one vocabulary. Clones are cheap.
#[derive(Clone)]
pub struct Grammar(pub(super) Rc<Compiled>);

pub(super) struct Compiled {
    /// The parser before it has read a token.
    pub parser: TokenParser,
    /// Where a first space is dropped, `parser` demands one. This copy has read it, for a text that begins without a
    /// space.
    pub after_space: Option<TokenParser>,
    pub first_tokens: TokenSet,
    /// The tokens that the grammar reads as their bytes: all but control tokens, and the markers among those.
    pub text_tokens: TokenSet,
    pub end_tokens: Vec<u32>,
    /// The check for repeated keys before it has read a token, if the grammar needs one.
    pub distinct_keys: Option<DistinctKeys>,
}

impl fmt::Debug for Grammar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Grammar")
    }
}

/// A grammar's state after some tokens. That state is only a cache: any tokens may be given next.
pub struct Matcher {
    grammar: Grammar,
    parser: TokenParser,
    /// Whether `parser` is a copy of the grammar's `after_space`.
    is_after_space: bool,
    /// The tokens that the parser has read.
    tokens: Vec<u32>,
    distinct_keys: Option<DistinctKeys>,
}

impl Matcher {
    pub fn new(grammar: &Grammar) -> Self {
        Self::starting_with(grammar, None)
    }

    fn starting_with(grammar: &Grammar, after_space: Option<&TokenParser>) -> Self {
        Self {
            grammar: grammar.clone(),
            parser: after_space.unwrap_or(&grammar.0.parser).clone(),
            is_after_space: after_space.is_some(),
            tokens: Vec::new(),
            distinct_keys: grammar.0.distinct_keys.clone(),
        }
    }

    /// The tokens that may follow `tokens`, or else the index of the first of `tokens` that does not fit.
    pub fn allowed_after(&mut self, tokens: &[u32]) -> Result<Result<TokenSet, usize>> {
        // A parser that has run into a limit stays broken.
        self.try_allowed_after(tokens).inspect_err(|_| *self = Self::new(&self.grammar))
    }

    fn try_allowed_after(&mut self, tokens: &[u32]) -> Result<Result<TokenSet, usize>> {
        let Some(&first) = tokens.first() else { return Ok(Ok(self.grammar.0.first_tokens.clone())) };
        let is_unspaced = !self.parser.trie().token(first).starts_with(b" ");
        let after_space = self.grammar.0.after_space.as_ref().filter(|_| is_unspaced);
        if after_space.is_some() != self.is_after_space {
            *self = Self::starting_with(&self.grammar, after_space);
        }
        self.read(tokens)?;
        let (grammar, rest) = (&self.grammar.0, &tokens[self.tokens.len()..]);
        if rest.is_empty() {
            let mut allowed = self.parser.allowed(&grammar.text_tokens, &grammar.end_tokens)?;
            if let Some(keys) = &self.distinct_keys {
                keys.restrict(&mut self.parser.earley, &mut allowed);
            }
            return self.parser.check().map(|()| Ok(allowed));
        }
        let is_complete = self.parser.earley.is_accepting();
        if let Some(misfit) = rest.iter().position(|token| !is_complete || !grammar.end_tokens.contains(token)) {
            return Ok(Err(self.tokens.len() + misfit));
        }
        let mut ends = TokenSet::alloc(grammar.text_tokens.len());
        grammar.end_tokens.iter().for_each(|&token| ends.allow_token(token));
        Ok(Ok(ends))
    }

    /// Rolls back to where `tokens` differ from those read before, and reads on for as long as they fit.
    fn read(&mut self, tokens: &[u32]) -> Result<()> {
        let common = self.tokens.iter().zip(tokens).take_while(|(read, given)| read == given).count();
        if common < self.tokens.len() {
            self.parser.roll_back(&self.tokens[common..])?;
            self.tokens.truncate(common);
            self.distinct_keys = self.grammar.0.distinct_keys.clone();
            if let Some(keys) = &mut self.distinct_keys {
                self.tokens.iter().for_each(|&token| keys.consume(token));
            }
        }
        for &token in &tokens[common..] {
            if !self.grammar.0.text_tokens.is_allowed(token) || !self.parser.accepts(token) {
                break;
            }
            if let Some(keys) = &mut self.distinct_keys {
                if !keys.allows(&mut self.parser.earley, token) {
                    break;
                }
                keys.consume(token);
            }
            self.parser.consume(token)?;
            self.tokens.push(token);
        }
        self.parser.check()
    }
}
