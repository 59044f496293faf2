//! The regular expressions that users write: a `regex` for a whole reply, or a schema's `pattern`.

use super::arena::{Regex, RegexArena};
use super::assertions::PatternBuilder;
use super::escaping::Escaping;
use super::{case_folding, dialect};
use crate::limits::{MAX_SEQUENCE_ITEMS, STEP_FUEL, check_size, require_step};
use llguidance::derivre;
use regex_syntax::hir::{Dot, Hir, Look, Repetition};
use std::cell::RefCell;
use weft_core::error::{Result, bail, ensure};

/// Each Unicode class is built from a table of hundreds of ranges.
const MAX_UNICODE_CLASSES: usize = 2000;
/// The parser's syntax trees take this much for a byte of source, and for a Unicode class.
const HEAP_PER_BYTE: usize = 128;
const HEAP_PER_CLASS: usize = 4096;

/// Counts the Unicode classes in all the expressions of a schema.
#[derive(Default)]
pub struct ClassCounts(usize);

pub struct Pattern {
    hir: Hir,
    /// How errors name the pattern.
    what: String,
    /// Whether it came from ECMAScript's syntax, in whose translation groups stand for lookaround.
    has_lookaround: bool,
    /// Whether it is plain at once that some text matches. If not, one still may.
    pub surely_has_match: bool,
    /// The automaton is built when the pattern is first tried on a text.
    automaton: RefCell<Option<derivre::Regex>>,
}

impl Pattern {
    /// For the texts that match from end to end.
    pub fn whole(source: &str) -> Result<Self> {
        let what = "the regular expression";
        check(source, what, &mut ClassCounts::default())?;
        Self::parse(&dialect::from_rust(source), what)
    }

    /// For the texts in which a schema's `pattern` finds a match.
    pub fn search(source: &str, what: &str, classes: &mut ClassCounts) -> Result<Self> {
        check(source, what, classes)?;
        let parsed = Self::parse(&dialect::from_ecmascript(source), what)?;
        let any = Hir::repetition(Repetition { min: 0, max: None, greedy: true, sub: Hir::dot(Dot::AnyChar).into() });
        let hir = Hir::concat(vec![Hir::look(Look::Start), any.clone(), parsed.hir, any]);
        let pattern = Self { hir, has_lookaround: true, ..parsed };
        // Only building it shows whether its assertions can be enforced, and whether they leave any text.
        let mut regexes = RegexArena::default();
        let is_possible = pattern.to_regex(&mut regexes, Escaping::Raw).map(|regex| regexes.surely_has_match(regex))?;
        Ok(Self { surely_has_match: is_possible, ..pattern })
    }

    /// For the texts that match from end to end. `source` is in Rust's syntax, and within the limits.
    pub fn parse(source: &str, what: &str) -> Result<Self> {
        case_folding::check(source, what)?;
        let cause = match regex_syntax::parse(source) {
            Ok(hir) => return Ok(Self::new(hir, what)),
            Err(cause) => cause.to_string(),
        };
        let cause = cause.rsplit("\nerror: ").next().unwrap_or_default();
        ensure!(!cause.contains("not supported"), Unsupported, "{what}: {cause}");
        bail!(InvalidArgument, "{what} does not parse: {cause}")
    }

    /// For exactly these texts.
    pub fn any_text_of<'t>(texts: impl Iterator<Item = &'t str>, what: &str) -> Self {
        Self::new(Hir::alternation(texts.map(|text| Hir::literal(text.as_bytes())).collect()), what)
    }

    fn new(hir: Hir, what: &str) -> Self {
        let surely_has_match = hir.properties().look_set().is_empty() && hir.properties().minimum_len().is_some();
        Self { hir, what: what.into(), has_lookaround: false, surely_has_match, automaton: None.into() }
    }

    pub fn matches(&self, text: &str) -> Result<bool> {
        let mut automaton = self.automaton.borrow_mut();
        let automaton = match &mut *automaton {
            Some(automaton) => automaton,
            none => {
                let mut regexes = RegexArena::default();
                let regex = self.to_regex(&mut regexes, Escaping::Raw)?;
                none.insert(regexes.into_automaton(regex)?)
            }
        };
        let mut state = automaton.initial_state();
        for byte in text.bytes() {
            ensure!(automaton.cost() <= STEP_FUEL, InvalidArgument, "{} takes too much work to match", self.what);
            state = automaton.transition(state, byte);
        }
        Ok(automaton.is_accepting(state))
    }

    pub fn to_regex(&self, regexes: &mut RegexArena, escaping: Escaping) -> Result<Regex> {
        regexes.has_bare_patterns |= escaping == Escaping::Raw;
        PatternBuilder::build(&self.hir, self.has_lookaround, &self.what, regexes, escaping)
    }
}

fn check(source: &str, what: &str, classes: &mut ClassCounts) -> Result<()> {
    check_size(what, source.len())?;
    let unicode = source.matches("\\p").count() + source.matches("\\P").count();
    classes.0 += unicode;
    let fits = classes.0 <= MAX_UNICODE_CLASSES;
    ensure!(fits, InvalidArgument, "{what} goes over the limit of {MAX_UNICODE_CLASSES} Unicode classes");
    let fits = source.matches(['(', '?', '*', '{']).count() <= MAX_SEQUENCE_ITEMS;
    ensure!(fits, InvalidArgument, "{what} has over {MAX_SEQUENCE_ITEMS} groups and repetitions");
    require_step(HEAP_PER_BYTE * source.len() + HEAP_PER_CLASS * unicode)
}
