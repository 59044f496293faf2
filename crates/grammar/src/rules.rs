//! Builds a context-free grammar for llguidance's parser.
//!
//! Terminals are regular, and cheap to match. They are also greedy: one ends only where no terminal that began with it
//! can take the next byte. So a terminal should run up to and including whatever delimits it.

use crate::limits::{MAX_ROW_ITEMS, next_step, too_complex};
use crate::regex::{Regex, RegexArena, UNBOUNDED};
use llguidance::derivre::RegexAst;
use llguidance::earley::lexerspec::LexerSpec;
use llguidance::earley::{Grammar, ParamCond, ParamExpr, SymIdx, SymbolProps};
use rustc_hash::FxHashMap;
use weft_core::error::{Result, ensure};

pub type Symbol = SymIdx;

/// llguidance numbers symbols in 16 bits, and adds one for each terminal that may be empty.
const MAX_SYMBOLS: usize = 60_000;
/// What llguidance keeps for a symbol and its rules.
const BYTES_PER_SYMBOL: usize = 400;

/// Whether a grammar has object keys that its rules cannot keep from repeating, so that the matcher must.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum UncountedKeys {
    None,
    /// Any key can go on to become a new one.
    Endless,
    /// An object's keys may run out, so the model must not come to where only a repeated one could follow.
    Limited,
}

/// A grammar while it is being built.
pub struct RuleSet {
    pub regexes: RegexArena,
    /// The symbol that derives the empty text.
    pub empty: Symbol,
    pub(super) uncounted_keys: UncountedKeys,
    grammar: Grammar,
    terminals: Vec<(Regex, Symbol)>,
    known_terminals: FxHashMap<Regex, Symbol>,
    /// The most options that the parser may have to list at one place of a text.
    most_options: usize,
}

impl Default for RuleSet {
    fn default() -> Self {
        let mut grammar = Grammar::new(None);
        grammar.fresh_symbol_ext("start", SymbolProps { is_start: true, ..Default::default() });
        let empty = grammar.fresh_symbol_ext("empty", Default::default());
        let mut rules = Self {
            regexes: Default::default(),
            empty,
            uncounted_keys: UncountedKeys::None,
            grammar,
            terminals: Vec::new(),
            known_terminals: FxHashMap::from_iter([(Regex::EMPTY_STRING, empty)]),
            most_options: 0,
        };
        rules.define(empty, &[]);
        rules
    }
}

impl RuleSet {
    /// A new symbol, which derives nothing until it is defined.
    pub fn symbol(&mut self) -> Symbol {
        self.grammar.fresh_symbol_ext("r", Default::default())
    }

    /// Adds one more way to derive the symbol.
    pub fn define(&mut self, symbol: Symbol, parts: &[Symbol]) {
        self.define_if(symbol, ParamCond::True, parts, None);
    }

    /// A symbol that carries 64 bits of state, which its rules can test and change.
    pub(super) fn symbol_with_state(&mut self) -> Symbol {
        self.grammar.fresh_symbol_ext("s", SymbolProps { parametric: true, ..Default::default() })
    }

    /// Like [`Self::define`], where the symbol's state meets a condition. `last` ends the rule with a symbol that has
    /// state, and says what that state is to be.
    pub(super) fn define_if(
        &mut self,
        symbol: Symbol,
        condition: ParamCond,
        parts: &[Symbol],
        last: Option<(Symbol, ParamExpr)>,
    ) {
        let parts = parts.iter().filter(|&&part| part != self.empty).map(|&part| (part, ParamExpr::Null));
        self.grammar.add_rule_ext(symbol, condition, parts.chain(last).collect()).expect("the states match");
    }

    pub(super) fn note_uncounted(&mut self, keys: UncountedKeys) {
        self.uncounted_keys = self.uncounted_keys.max(keys);
    }

    pub fn terminal(&mut self, regex: Regex) -> Symbol {
        *self.known_terminals.entry(regex).or_insert_with(|| {
            let symbol = self.grammar.fresh_symbol_ext("t", Default::default());
            self.terminals.push((regex, symbol));
            symbol
        })
    }

    /// One terminal that matches these expressions in a row.
    pub fn terminal_of(&mut self, parts: &[Regex]) -> Symbol {
        let regex = self.regexes.sequence(parts);
        self.terminal(regex)
    }

    pub fn literal(&mut self, text: &str) -> Symbol {
        let regex = self.regexes.text(text);
        self.terminal(regex)
    }

    pub fn sequence(&mut self, parts: &[Symbol]) -> Symbol {
        let symbol = self.symbol();
        self.define(symbol, parts);
        symbol
    }

    pub fn any_of(&mut self, options: &[Symbol]) -> Symbol {
        let symbol = self.symbol();
        self.note_options(options.len());
        options.iter().for_each(|&option| self.define(symbol, &[option]));
        symbol
    }

    pub(super) fn note_options(&mut self, count: usize) {
        self.most_options = self.most_options.max(count);
    }

    /// From `min` to `max` items. Counts are built from pairs, pairs of pairs and so on, so a million takes only some
    /// dozens of rules.
    pub fn repeat(&mut self, item: Symbol, min: u32, max: u32) -> Symbol {
        if max == 0 {
            return self.empty;
        }
        let symbol = self.symbol();
        if min == 0 && max == UNBOUNDED {
            self.define(symbol, &[]);
            self.define(symbol, &[symbol, item]);
        } else if min != 0 && min != max {
            let more = if max == UNBOUNDED { max } else { max - min };
            let parts = [self.repeat(item, min, min), self.repeat(item, 0, more)];
            self.define(symbol, &parts);
        } else if max.is_multiple_of(2) {
            let rest = self.repeat(item, min.saturating_sub(1), max - 1);
            self.define(symbol, &[item, rest]);
            if min == 0 {
                self.define(symbol, &[]);
            }
        } else {
            let pair = if max > 1 { self.sequence(&[item, item]) } else { self.empty };
            let pairs = self.repeat(pair, min / 2, max / 2);
            self.define(symbol, &[pairs, item]);
            if min == 0 {
                self.define(symbol, &[pairs]);
            }
        }
        symbol
    }

    /// Refuses a grammar that has grown too large. Each loop whose length the user decides must call this.
    pub fn check_size(&self) -> Result<()> {
        let fits = self.grammar.num_symbols() <= MAX_SYMBOLS;
        ensure!(fits, InvalidArgument, "the grammar is too complex: it has over {MAX_SYMBOLS} rules");
        let fits = self.most_options <= MAX_ROW_ITEMS;
        ensure!(fits, InvalidArgument, "the grammar is too complex: it has over {MAX_ROW_ITEMS} options");
        self.regexes.check_size()
    }

    /// Checks the grammar's size, and ends the current step.
    pub async fn next_step(&mut self) -> Result<()> {
        self.check_size()?;
        self.regexes.begin_step();
        next_step(self.heap_bytes()).await
    }

    /// Like [`Self::next_step`], for a loop whose turns are too short to be a step each.
    pub(super) async fn next_step_if_due(&mut self) -> Result<()> {
        if self.regexes.step_cost() > 1000 { self.next_step().await } else { self.check_size() }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        self.regexes.heap_bytes() + BYTES_PER_SYMBOL * self.grammar.num_symbols()
    }

    pub(super) async fn finish(mut self, start: Symbol) -> Result<(Grammar, LexerSpec)> {
        self.define(self.grammar.start(), &[start]);
        self.next_step().await?;
        let (mut lexer, bytes) = (LexerSpec::new().map_err(too_complex)?, self.heap_bytes());
        lexer.regex_builder = std::mem::take(&mut self.regexes).builder;
        lexer.setup_lexeme_class(RegexAst::NoMatch).map_err(too_complex)?;
        // llguidance compares each lexeme with all before it.
        for terminals in std::mem::take(&mut self.terminals).chunks(256) {
            for &(regex, symbol) in terminals {
                let lexeme = lexer.add_greedy_lexeme(String::new(), RegexAst::ExprRef(regex), false, None, usize::MAX);
                self.grammar.make_terminal(symbol, lexeme.map_err(too_complex)?, &lexer).map_err(too_complex)?;
            }
            self.check_size()?;
            next_step(bytes).await?;
        }
        Ok((self.grammar, lexer))
    }
}
