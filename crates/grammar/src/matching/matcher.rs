//! A compiled grammar, and the matcher that finds which tokens it allows after some others.

use super::distinct_keys::DistinctKeys;
use super::token_parser::TokenParser;
use llguidance::toktrie::SimpleVob as TokenSet;
use std::fmt;
use std::rc::Rc;
use weft_core::error::Result;

/// What it costs to read or try a whole token, in the units of a step.
const WORK_PER_TOKEN: usize = 100;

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

/// The tokens that may come next, or else the index of the first given token that does not fit.
pub type Verdict = Result<TokenSet, usize>;

/// A grammar's state after some tokens. That state is only a cache: any tokens may be given next.
pub struct Matcher {
    grammar: Grammar,
    /// Absent until it is needed, and after an error, since a parser that has run into a limit stays broken.
    reading: Option<Box<Reading>>,
}

struct Reading {
    parser: TokenParser,
    /// Whether `parser` is a copy of the grammar's `after_space`.
    is_after_space: bool,
    /// The tokens that the parser has read.
    tokens: Vec<u32>,
    distinct_keys: Option<DistinctKeys>,
    /// What the parser allows after `tokens`, once that is known, and those of them that may yet repeat a key.
    allowed: Option<(TokenSet, Vec<u32>)>,
}

impl Matcher {
    pub fn new(grammar: &Grammar) -> Self {
        Self { grammar: grammar.clone(), reading: None }
    }

    /// Takes as many steps as it needs, without a pause.
    pub fn allowed_after(&mut self, tokens: &[u32]) -> Result<Verdict> {
        loop {
            if let Some(verdict) = self.step_towards(tokens)? {
                return Ok(verdict);
            }
        }
    }

    /// Takes one step towards [`Self::allowed_after`], and returns its verdict if that was the last.
    pub fn step_towards(&mut self, tokens: &[u32]) -> Result<Option<Verdict>> {
        let grammar = &*self.grammar.0;
        let Some(&first) = tokens.first() else { return Ok(Some(Ok(grammar.first_tokens.clone()))) };
        let after_space = grammar.after_space.as_ref().filter(|parser| !parser.trie.token(first).starts_with(b" "));
        let mut reading = match self.reading.take().filter(|reading| reading.is_after_space == after_space.is_some()) {
            Some(reading) => reading,
            None => Box::new(Reading {
                parser: after_space.unwrap_or(&grammar.parser).try_clone()?,
                is_after_space: after_space.is_some(),
                tokens: Vec::new(),
                distinct_keys: grammar.distinct_keys.clone(),
                allowed: None,
            }),
        };
        let verdict = reading.step_towards(grammar, tokens)?;
        reading.parser.check()?;
        self.reading = Some(reading);
        Ok(verdict)
    }
}

impl Reading {
    fn step_towards(&mut self, grammar: &Compiled, tokens: &[u32]) -> Result<Option<Verdict>> {
        let mut step = self.parser.begin_step()?;
        if self.tokens != tokens {
            self.parser.abandon_mask();
            self.roll_back_to(grammar, tokens)?;
        }
        while let Some(&token) = tokens.get(self.tokens.len()) {
            if !self.read(grammar, token)? {
                return Ok(Some(self.verdict_on_rest(grammar, &tokens[self.tokens.len()..])));
            } else if !step.count(&self.parser.earley, WORK_PER_TOKEN) {
                return Ok(None);
            }
        }

        if self.allowed.is_none() {
            let Some(allowed) = self.parser.allowed(&mut step, &grammar.text_tokens, &grammar.end_tokens)? else {
                return Ok(None);
            };
            let doubtful = self.distinct_keys.as_ref().map_or(Vec::new(), |keys| keys.doubtful(&allowed));
            self.allowed = Some((allowed, doubtful));
        }
        let (allowed, doubtful) = self.allowed.as_mut().expect("it was just found");
        while let Some((keys, token)) = self.distinct_keys.as_ref().zip(doubtful.pop()) {
            allowed.set(token as usize, allowed.is_allowed(token) && keys.allows(&mut self.parser.earley, token));
            if !step.count(&self.parser.earley, WORK_PER_TOKEN) {
                return Ok(None);
            }
        }
        Ok(Some(Ok(allowed.clone())))
    }

    /// Goes back to where `tokens` differ from those read before.
    fn roll_back_to(&mut self, grammar: &Compiled, tokens: &[u32]) -> Result<()> {
        let common = self.tokens.iter().zip(tokens).take_while(|(read, given)| read == given).count();
        if common < self.tokens.len() {
            self.parser.roll_back(&self.tokens[common..])?;
            self.tokens.truncate(common);
            (self.distinct_keys, self.allowed) = (grammar.distinct_keys.clone(), None);
            if let Some(keys) = &mut self.distinct_keys {
                self.tokens.iter().for_each(|&token| keys.consume(token));
            }
        }
        Ok(())
    }

    /// Reads a token if it fits, and returns whether it did.
    fn read(&mut self, grammar: &Compiled, token: u32) -> Result<bool> {
        let fits = grammar.text_tokens.is_allowed(token)
            && self.parser.accepts(grammar.parser.trie.token(token))
            && self.distinct_keys.as_ref().is_none_or(|keys| keys.allows(&mut self.parser.earley, token));
        if fits {
            self.distinct_keys.iter_mut().for_each(|keys| keys.consume(token));
            self.parser.consume(grammar.parser.trie.token(token))?;
            self.tokens.push(token);
            self.allowed = None;
        }
        Ok(fits)
    }

    /// After a whole text, only end tokens may follow.
    fn verdict_on_rest(&mut self, grammar: &Compiled, rest: &[u32]) -> Verdict {
        let is_complete = self.parser.earley.is_accepting();
        if let Some(misfit) = rest.iter().position(|token| !is_complete || !grammar.end_tokens.contains(token)) {
            return Err(self.tokens.len() + misfit);
        }
        let mut ends = TokenSet::alloc(grammar.text_tokens.len());
        grammar.end_tokens.iter().for_each(|&token| ends.allow_token(token));
        Ok(ends)
    }
}
