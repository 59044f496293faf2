//! Regular expressions over bytes, as llguidance's lexer runs them. Equal expressions are stored once.

use super::escaping::Digit::{Byte, Hex};
use super::escaping::{
    ALL, Digit, ESCAPED, ESCAPED_IN_PYTHON, Encoding, Escaping, Ranges, SHORT_ESCAPES, UNESCAPED, UNESCAPED_IN_PYTHON,
    UTF8, UTF16, intersection, window,
};
use crate::limits::{STEP_FUEL, too_complex};
use llguidance::derivre;
use llguidance::derivre::{ExprRef, RegexAst as Ast, RegexBuilder};
use rustc_hash::FxHashMap;
use weft_core::error::{Result, ensure};

pub type Regex = ExprRef;

/// The `max` of a repetition that has none.
pub const UNBOUNDED: u32 = u32::MAX;

/// The most work that one grammar's expressions may take, over all steps.
const FUEL: u64 = 4_000_000;
const MAX_TEXT_BYTES: usize = 4 << 20;

/// Builds expressions and owns them. A [`Regex`] is only an index into its arena.
#[derive(Default)]
pub struct RegexArena {
    pub(crate) builder: RegexBuilder,
    /// The character classes that have been built, since most grammars use the same few many times.
    classes: FxHashMap<(Ranges, Escaping), Regex>,
    /// Whether an expression that a user wrote may stand at the very start of a terminal. In JSON a quote always comes
    /// first.
    pub(crate) has_bare_patterns: bool,
    text_bytes: usize,
    /// The work that had been done when the current step began.
    cost_before_step: u64,
}

fn asts(regexes: &[Regex]) -> Vec<Ast> {
    regexes.iter().copied().map(Ast::ExprRef).collect()
}

impl RegexArena {
    fn make(&mut self, ast: Ast) -> Regex {
        self.builder.mk(&ast).expect("only parsing can fail")
    }

    pub fn text(&mut self, text: &str) -> Regex {
        self.text_bytes += text.len();
        self.make(Ast::Literal(text.into()))
    }

    pub fn any_text_of(&mut self, texts: &[&str]) -> Regex {
        let options = Vec::from_iter(texts.iter().map(|text| self.text(text)));
        self.any_of(&options)
    }

    /// Any one of these bytes.
    pub fn byte(&mut self, bytes: &[u8]) -> Regex {
        let mut set = vec![0; 8];
        bytes.iter().for_each(|&byte| set[usize::from(byte / 32)] |= 1 << (byte % 32));
        self.make(Ast::ByteSet(set))
    }

    pub fn sequence(&mut self, parts: &[Regex]) -> Regex {
        self.make(Ast::Concat(asts(parts)))
    }

    pub fn any_of(&mut self, options: &[Regex]) -> Regex {
        self.make(Ast::Or(asts(options)))
    }

    pub fn all_of(&mut self, conditions: &[Regex]) -> Regex {
        self.make(Ast::And(asts(conditions)))
    }

    pub fn except(&mut self, regex: Regex, excluded: Regex) -> Regex {
        self.make(Ast::And(vec![Ast::ExprRef(regex), Ast::Not(Ast::ExprRef(excluded).into())]))
    }

    pub fn repeat(&mut self, regex: Regex, min: u32, max: u32) -> Regex {
        self.make(if min <= max { Ast::Repeat(Ast::ExprRef(regex).into(), min, max) } else { Ast::NoMatch })
    }

    pub fn optional(&mut self, regex: Regex) -> Regex {
        self.repeat(regex, 0, 1)
    }

    pub(super) fn is_nullable(&self, regex: Regex) -> bool {
        self.builder.exprset().is_nullable(regex)
    }

    pub(super) fn surely_has_match(&self, regex: Regex) -> bool {
        self.builder.exprset().is_positive(regex)
    }

    /// The numbers with `decimals` digits after the point that are a multiple of `divisor` when read without the point.
    pub fn multiple_of(&mut self, divisor: u32, decimals: u32) -> Regex {
        self.make(Ast::MultipleOf(divisor, decimals))
    }

    /// Any text in which none of these occurs.
    pub fn text_without(&mut self, markers: &[&str]) -> Regex {
        let (any, markers) = (self.any_text(Escaping::Raw), self.any_text_of(markers));
        let marked = self.sequence(&[any, markers, any]);
        self.except(any, marked)
    }

    /// Refuses expressions that have grown too large. Each loop whose length the user decides must call this.
    pub fn check_size(&self) -> Result<()> {
        let fits = self.text_bytes <= MAX_TEXT_BYTES;
        ensure!(fits, InvalidArgument, "the grammar is too complex: it has over 4 MiB of text");
        let fits = self.builder.exprset().cost() <= FUEL.min(self.cost_before_step + STEP_FUEL);
        ensure!(fits, InvalidArgument, "the grammar is too complex: its regular expressions are too large");
        Ok(())
    }

    pub(crate) fn step_cost(&self) -> u64 {
        self.builder.exprset().cost() - self.cost_before_step
    }

    pub(crate) fn begin_step(&mut self) {
        self.cost_before_step = self.builder.exprset().cost();
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        self.builder.exprset().num_bytes()
    }

    pub(crate) fn into_automaton(self, regex: Regex) -> Result<derivre::Regex> {
        self.builder.into_regex_limited(regex, STEP_FUEL).map_err(too_complex)
    }
}

/// Characters, written in UTF-8 or with JSON's escapes.
impl RegexArena {
    /// One character out of these ranges, which ascend.
    pub fn class(&mut self, ranges: &[(u32, u32)], escaping: Escaping) -> Regex {
        let key = (intersection(ranges, ALL), escaping);
        if let Some(&regex) = self.classes.get(&key) {
            return regex;
        }
        let regex = match escaping {
            Escaping::Raw => self.encoded(&key.0, &UTF8),
            _ => self.quoted_class(&key.0, escaping),
        };
        self.classes.insert(key, regex);
        regex
    }

    fn quoted_class(&mut self, ranges: &[(u32, u32)], escaping: Escaping) -> Regex {
        let is_python = escaping == Escaping::SingleQuoted;
        let mut escaped = intersection(ranges, if is_python { ESCAPED_IN_PYTHON } else { ESCAPED });
        if escaping == Escaping::JsonValue && !escaped.is_empty() {
            escaped = ranges.into();
        }
        let has = |c: u8| escaped.iter().any(|&(start, end)| (start..=end).contains(&c.into()));
        let short = SHORT_ESCAPES.iter().chain(is_python.then_some(&(b'\'', b'\'')));
        let letters = Vec::from_iter(short.filter(|&&(c, _)| has(c)).map(|&(_, letter)| letter));
        let long = [self.text("u"), self.encoded(&escaped, &UTF16)];
        let escapes = [self.byte(&letters), self.sequence(&long)];
        let escape = [self.text("\\"), self.any_of(&escapes)];
        let plain = intersection(ranges, if is_python { UNESCAPED_IN_PYTHON } else { UNESCAPED });
        let options = [self.encoded(&plain, &UTF8), self.sequence(&escape)];
        self.any_of(&options)
    }

    /// From `min` to `max` characters of any kind.
    pub fn characters(&mut self, min: u32, max: u32, escaping: Escaping) -> Regex {
        let any = self.class(ALL, escaping);
        self.repeat(any, min, max)
    }

    pub fn any_text(&mut self, escaping: Escaping) -> Regex {
        self.characters(0, UNBOUNDED, escaping)
    }

    /// Exactly this text, with each character in any form that `escaping` allows.
    pub fn escaped_text(&mut self, text: &str, escaping: Escaping) -> Regex {
        let has_escape = |c: char| escaping != Escaping::Raw && (!(' '..='~').contains(&c) || "\"'\\".contains(c));
        let mut parts = Vec::new();
        for run in text.split_inclusive(has_escape) {
            let last = run.chars().next_back().filter(|&c| has_escape(c));
            parts.push(self.text(&run[..run.len() - last.map_or(0, char::len_utf8)]));
            parts.extend(last.map(|c| self.class(&[(c.into(), c.into())], escaping)));
        }
        self.sequence(&parts)
    }

    /// The two forms of a text that `JSON.stringify` and Python's `json.dumps` write, without the quotes.
    pub fn as_serialized(&mut self, text: &str) -> [Regex; 2] {
        let quoted = serde_json::Value::from(text).to_string();
        let plain = &quoted[1..quoted.len() - 1];
        let escaped = |unit: u16| if unit < 0x7F { char::from(unit as u8).into() } else { format!("\\u{unit:04x}") };
        [self.text(plain), self.text(&plain.encode_utf16().map(escaped).collect::<String>())]
    }

    /// One code point out of these ranges, in whichever of the encodings covers it.
    fn encoded(&mut self, ranges: &[(u32, u32)], encodings: &[Encoding]) -> Regex {
        let mut options = Vec::new();
        for &(first, last, offset, digits) in encodings {
            options.push(self.digits(&window(ranges, first, last, offset), digits));
        }
        self.any_of(&options)
    }

    /// The numbers in these ranges, written as these digits. Values of the first digit that allow the same rest share a
    /// branch.
    fn digits(&mut self, ranges: &[(u32, u32)], digits: &[Digit]) -> Regex {
        let (Some(lowest), Some(highest)) = (ranges.first(), ranges.last()) else { return Regex::NO_MATCH };
        let Some((&digit, rest)) = digits.split_first() else { return Regex::EMPTY_STRING };
        let shift: u32 = rest.iter().map(|&(Byte(bits, _) | Hex(bits, _))| bits).sum();
        let mut branches = Vec::<(Ranges, Vec<u8>)>::new();
        for value in lowest.0 >> shift..=highest.1 >> shift {
            let below = window(ranges, value << shift, ((value + 1) << shift) - 1, value << shift);
            let index = branches.iter().position(|(other, _)| *other == below).unwrap_or_else(|| {
                branches.push((below, Vec::new()));
                branches.len() - 1
            });
            branches[index].1.extend(match digit {
                Byte(_, base) => [base + value as u8; 2],
                Hex(_, base) => {
                    [b"0123456789abcdef", b"0123456789ABCDEF"].map(|hex| hex[base as usize + value as usize])
                }
            });
        }
        let mut options = Vec::new();
        for (below, bytes) in branches {
            let parts = [self.byte(&bytes), self.digits(&below, rest)];
            options.push(self.sequence(&parts));
        }
        self.any_of(&options)
    }
}
