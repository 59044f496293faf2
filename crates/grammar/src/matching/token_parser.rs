//! llguidance's Earley parser, fed with tokens.
//!
//! llguidance has such a type too, but it links in a compiler of JSON Schemas that Weft never calls, and cannot pause.

use super::token_trie::{SLICES, TokenTrie, Walk};
use crate::limits::{MAX_ROW_ITEMS, STEP_FUEL, next_step, require_step, too_complex};
use crate::rules::{RuleSet, Symbol};
use llguidance::api::ParserLimits;
use llguidance::earley::{BiasComputer, Parser, ParserRecognizer};
use llguidance::toktrie::{
    ApproximateTokEnv, INVALID_TOKEN, Recognizer, SimpleVob as TokenSet, TokEnv, TokRxInfo, TokTrie,
};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use weft_core::error::{Result, ensure};

/// The most work for one token's mask, over all its steps: Earley items, and fuel for the lexer.
const MAX_MASK_ITEMS: usize = 2_000_000;
const MAX_MASK_FUEL: usize = 2_000_000;

/// Without ambiguity or right recursion, a row has at most a few items for each symbol. Rows beyond that grow with the
/// text, and their time with its cube.
const ROW_ITEMS_PER_SYMBOL: usize = 4;
const ROW_ITEMS_FOR_AMBIGUITY: usize = 800;

/// The work of one step, in units of the time that a node of the trie takes. That comes to some five milliseconds.
const STEP_WORK: usize = 100_000;
/// How many nodes are tried between two looks at the work so far.
const NODES_PER_STRETCH: usize = 512;
/// How much of a given text is read from one pause to the next.
const BYTES_PER_STEP: usize = 64;

/// Counts a step's work.
pub struct Step {
    work: usize,
    /// The parser's own counts at the last look.
    items: usize,
    fuel: usize,
}

/// The mask for the next token, while it is being found and once it is.
struct Mask {
    walk: Walk,
    /// The parser's counts when the walk began, and its fuel when it was last refuelled.
    first_item: usize,
    first_fuel: usize,
    refuelled_at: usize,
}

impl Step {
    /// Adds `nodes`, and what the parser has done since the last call. Returns whether the step may go on.
    pub fn count(&mut self, parser: &Parser, nodes: usize) -> bool {
        let (items, fuel) = (parser.stats().all_items, parser.lexer_stats().total_fuel_spent);
        let (new_items, new_fuel) = (items.wrapping_sub(self.items), fuel.wrapping_sub(self.fuel));
        // Each item of a row is compared with the others.
        let work = new_items.saturating_mul(4 + new_items / 16).saturating_add(nodes + 2 * new_fuel);
        *self = Self { work: self.work.saturating_add(work), items, fuel };
        self.work < STEP_WORK
    }
}

pub struct TokenParser {
    pub earley: Parser,
    pub trie: Rc<TokenTrie>,
    /// llguidance wants a vocabulary, though it is only given bytes.
    no_vocabulary: TokEnv,
    /// While its walk is unfinished, the parser is in the middle of trying some token, and can do nothing else.
    mask: Option<Mask>,
    /// The size of the compiled rules, and how many items the parser keeps for the text so far.
    rule_bytes: usize,
    kept_items: usize,
}

impl TokenParser {
    pub async fn new(trie: Rc<TokenTrie>, rules: RuleSet, start: Symbol) -> Result<Self> {
        let (has_bare_patterns, rule_bytes) = (rules.regexes.has_bare_patterns, rules.heap_bytes());
        let (grammar, mut lexemes) = rules.finish(start).await?;
        let limits = ParserLimits {
            initial_lexer_fuel: STEP_FUEL,
            step_lexer_fuel: STEP_FUEL,
            max_items_in_row: MAX_ROW_ITEMS.min(ROW_ITEMS_PER_SYMBOL * grammar.num_symbols() + ROW_ITEMS_FOR_AMBIGUITY),
            precompute_large_lexemes: false,
            ..ParserLimits::default()
        };
        // llguidance tries each lexeme's first byte before it starts to count fuel, so that is tried here under a limit.
        if has_bare_patterns {
            let mut lexer = lexemes.to_regex_vec(&mut limits.clone()).map_err(too_complex)?;
            next_step(lexer.num_bytes()).await?;
            lexer.set_fuel(STEP_FUEL);
            let start = lexer.initial_state(&lexemes.all_lexemes());
            (0..=u8::MAX).for_each(|byte| _ = lexer.transition(start, byte));
            lexer.get_error().map_or(Ok(()), |cause| Err(too_complex(cause)))?;
        }
        lexemes.add_extra_lexemes(&SLICES.map(String::from));
        next_step(rule_bytes).await?;
        let grammar = grammar.optimize();
        next_step(rule_bytes).await?;
        let grammar = grammar.compile(lexemes, &limits).map_err(too_complex)?;
        next_step(rule_bytes).await?;
        let tokens = TokTrie::from(&TokRxInfo::new(1, INVALID_TOKEN), &[vec![0]]);
        let no_vocabulary: TokEnv = Arc::new(ApproximateTokEnv::new(tokens));
        let earley = Parser::new(no_vocabulary.clone(), grammar.into(), limits, Arc::default()).map_err(too_complex)?;
        Ok(Self { earley, trie, no_vocabulary, mask: None, rule_bytes, kept_items: 0 })
    }

    /// A copy with a lexer of its own, so that one that runs into a limit leaves the others whole.
    pub fn try_clone(&self) -> Result<Self> {
        require_step(self.rule_bytes + self.heap_bytes())?;
        let (trie, no_vocabulary) = (self.trie.clone(), self.no_vocabulary.clone());
        Ok(Self { earley: self.earley.deep_clone(), trie, no_vocabulary, mask: None, ..*self })
    }

    /// Call this before any other work of the parser, and again after each pause.
    pub fn begin_step(&self) -> Result<Step> {
        require_step(self.heap_bytes())?;
        Ok(Step { work: 0, items: self.earley.stats().all_items, fuel: self.earley.lexer_stats().total_fuel_spent })
    }

    fn heap_bytes(&self) -> usize {
        const BYTES_PER_ITEM: usize = 32;
        self.earley.lexer_stats().num_bytes + BYTES_PER_ITEM * self.kept_items
    }

    /// Those of `text_tokens` that may come next, and `end_tokens` if the text may end here. Returns `None` if the step ends
    /// first, and goes on from there at the next call.
    pub fn allowed(&mut self, step: &mut Step, text_tokens: &TokenSet, end_tokens: &[u32]) -> Result<Option<TokenSet>> {
        if self.unfinished_mask().is_none() && self.refuel() {
            let walk = self.earley.with_recognizer(|parser| Walk::new(&self.trie, parser));
            self.mask = Some(Mask { walk, first_item: step.items, first_fuel: step.fuel, refuelled_at: step.fuel });
            self.enter_walk()?;
        }
        while let Some(mask) = self.mask.as_mut().filter(|mask| !mask.walk.is_done(&self.trie)) {
            let nodes = self.earley.with_recognizer(|parser| mask.walk.advance(&self.trie, parser, NODES_PER_STRETCH));
            let goes_on = step.count(&self.earley, nodes);
            let fits = step.items.wrapping_sub(mask.first_item) <= MAX_MASK_ITEMS
                && step.fuel.wrapping_sub(mask.first_fuel) <= MAX_MASK_FUEL;
            ensure!(fits, InvalidArgument, "the grammar is too complex: it takes too much work for one token");
            if mask.walk.is_done(&self.trie) {
                self.leave_walk();
            } else if step.fuel.wrapping_sub(mask.refuelled_at) > STEP_WORK {
                mask.refuelled_at = step.fuel;
                self.leave_walk();
                self.earley.invalidate_bias_cache();
                self.refuel();
                self.enter_walk()?;
            }
            if !goes_on {
                return self.check().map(|()| None);
            }
        }
        let mut allowed = self.mask.as_ref().expect("there is a mask if the last one holds").walk.allowed.clone();
        allowed.and(text_tokens);
        let ends = if self.earley.is_accepting() { end_tokens } else { &[] };
        ends.iter().for_each(|&token| allowed.allow_token(token));
        self.check().map(|()| Some(allowed))
    }

    /// Gives the lexer new fuel and returns true, unless the last mask still holds, as in the middle of a long string.
    fn refuel(&mut self) -> bool {
        if self.mask.is_none() {
            self.earley.invalidate_bias_cache();
        }
        let probe = CacheProbe { vocabulary: &self.no_vocabulary, is_miss: false.into() };
        self.earley.compute_bias(&probe, &[]);
        probe.is_miss.into_inner()
    }

    fn unfinished_mask(&self) -> Option<&Mask> {
        self.mask.as_ref().filter(|mask| !mask.walk.is_done(&self.trie))
    }

    fn enter_walk(&mut self) -> Result<()> {
        if let Some(mask) = self.mask.as_ref().filter(|mask| !mask.walk.is_done(&self.trie)) {
            self.earley.with_recognizer(|parser| mask.walk.enter(parser));
        }
        self.check()
    }

    fn leave_walk(&mut self) {
        self.earley.with_recognizer(|parser| parser.trie_finished());
    }

    /// Gives up a mask that is unfinished. Call this before the parser is to do anything else.
    pub fn abandon_mask(&mut self) {
        if self.unfinished_mask().is_some() {
            self.leave_walk();
            self.mask = None;
        }
    }

    /// Like [`Self::allowed`], with pauses between its steps.
    pub async fn wait_for_allowed(&mut self, text_tokens: &TokenSet, end_tokens: &[u32]) -> Result<TokenSet> {
        loop {
            next_step(0).await?;
            if let Some(allowed) = self.allowed(&mut self.begin_step()?, text_tokens, end_tokens)? {
                return Ok(allowed);
            }
        }
    }

    pub fn accepts(&mut self, bytes: &[u8]) -> bool {
        self.earley.with_recognizer(|parser| {
            parser.trie_started("token");
            let fits = bytes.iter().all(|&byte| parser.try_push_byte(byte));
            parser.trie_finished();
            fits
        })
    }

    pub fn consume(&mut self, bytes: &[u8]) -> Result<()> {
        self.check()?;
        let items = self.earley.stats().all_items;
        self.earley.apply_token(bytes, INVALID_TOKEN).map_err(too_complex)?;
        self.kept_items += bytes.len() + self.earley.stats().all_items.wrapping_sub(items);
        Ok(())
    }

    /// Consumes a text of any length, with pauses. Returns whether all of it fits.
    pub async fn consume_text(&mut self, text: &str) -> Result<bool> {
        for bytes in text.as_bytes().chunks(BYTES_PER_STEP) {
            next_step(self.heap_bytes()).await?;
            self.refuel();
            if !self.accepts(bytes) {
                return self.check().map(|()| false);
            }
            self.consume(bytes)?;
        }
        Ok(true)
    }

    /// Takes back `tokens`, which are the last that were consumed.
    pub fn roll_back(&mut self, tokens: &[u32]) -> Result<()> {
        let bytes = tokens.iter().map(|&token| self.trie.token(token).len()).sum();
        // llguidance knows the last mask by the number of an Earley row, which after a rollback can stand for another row.
        self.mask = None;
        self.earley.rollback(bytes).map_err(too_complex)
    }

    /// Fails if the parser has run into one of its limits.
    pub fn check(&self) -> Result<()> {
        self.earley.get_error().map_or(Ok(()), |error| Err(too_complex(error.message())))
    }
}

/// Stands in for llguidance's own walk, to learn whether the parser wants one.
struct CacheProbe<'a> {
    vocabulary: &'a TokEnv,
    is_miss: AtomicBool,
}

impl BiasComputer for CacheProbe<'_> {
    fn compute_bias(&self, _: &mut ParserRecognizer<'_>, _: &[u8]) -> TokenSet {
        self.is_miss.store(true, Relaxed);
        self.trie().alloc_token_set()
    }

    fn trie(&self) -> &TokTrie {
        self.vocabulary.tok_trie()
    }
}
