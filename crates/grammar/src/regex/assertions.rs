//! Builds a pattern's expression, assertions included: `^`, `$`, `\b` and lookaround. The lexer knows none of these, but
//! it can intersect and subtract.
//!
//! So a pattern is built from its end. Each part gets the expression for all the text that follows it, and returns that
//! for the text from its own start on. `a(?!b)[a-z]` thus becomes `a` followed by (`[a-z]` without `b.*`).

use super::arena::{Regex, RegexArena, UNBOUNDED};
use super::escaping::Escaping;
use regex_syntax::hir::{Class, Hir, HirKind, Look, Repetition};
use weft_core::error::{Error, Result, ensure, error};

/// A repeated group whose assertions look beyond it is written out, at most so many times.
const MAX_UNROLLED: u32 = 64;
/// Such groups multiply where they are nested.
const MAX_VISITS: usize = 100_000;

const WORD: &[(u32, u32)] = &[(0x30, 0x39), (0x41, 0x5A), (0x5F, 0x5F), (0x61, 0x7A)];

/// The texts that may follow a position: if it is the start, if a word character is before it, and otherwise.
type Rest = [Regex; 3];

/// Rust's parser has no lookaround, so `dialect.rs` writes each as a group whose name starts with one of these.
pub const LOOKAROUNDS: [(&str, &str); 4] =
    [("?=", "ahead"), ("?!", "not_ahead"), ("?<=", "behind"), ("?<!", "not_behind")];

struct Lookaround<'h> {
    is_behind: bool,
    is_negated: bool,
    sub: &'h Hir,
}

pub struct PatternBuilder<'a> {
    arena: &'a mut RegexArena,
    escaping: Escaping,
    /// Whether groups stand for lookaround. In Rust's own syntax they are only groups.
    has_lookaround: bool,
    what: &'a str,
    visits: usize,
}

impl<'a> PatternBuilder<'a> {
    /// The expression for the texts that `hir` matches from end to end.
    pub fn build(
        hir: &Hir,
        has_lookaround: bool,
        what: &'a str,
        arena: &'a mut RegexArena,
        escaping: Escaping,
    ) -> Result<Regex> {
        let properties = hir.properties();
        let subtracts =
            has_lookaround && properties.explicit_captures_len() > 0 || properties.look_set().contains_word();
        let escaping = if subtracts { escaping.for_subtracting() } else { escaping };
        Self { arena, escaping, has_lookaround, what, visits: 0 }.alone(hir)
    }

    /// The expression for a part that is the whole text.
    fn alone(&mut self, hir: &Hir) -> Result<Regex> {
        Ok(self.before(hir, [Regex::EMPTY_STRING; 3])?[0])
    }

    fn before(&mut self, hir: &Hir, rest: Rest) -> Result<Rest> {
        self.arena.check_size()?;
        self.visits += 1;
        ensure!(self.visits <= MAX_VISITS, InvalidArgument, "{} repeats its assertions too often", self.what);
        let regex = match hir.kind() {
            HirKind::Empty => Regex::EMPTY_STRING,
            HirKind::Literal(literal) => self.arena.escaped_text(&String::from_utf8_lossy(&literal.0), self.escaping),
            HirKind::Class(class) => self.arena.class(&ranges(class), self.escaping),
            HirKind::Look(look) => return self.look(*look, rest),
            HirKind::Capture(capture) => {
                let Some(Lookaround { is_behind, is_negated, sub }) = self.lookaround(hir) else {
                    return self.before(&capture.sub, rest);
                };
                if is_behind {
                    return Err(self.unsupported("a lookbehind at the start of a group"));
                }
                let any = self.arena.any_text(self.escaping);
                let ahead = self.before(sub, [any; 3])?;
                return Ok([0, 1, 2].map(|side| self.narrow(rest[side], ahead[side], is_negated)));
            }
            HirKind::Repetition(Repetition { min, max, sub, .. }) if self.is_self_contained(sub) => {
                let once = self.alone(sub)?;
                self.arena.repeat(once, *min, max.unwrap_or(UNBOUNDED))
            }
            HirKind::Repetition(repetition) => return self.repetition(repetition, rest),
            HirKind::Concat(parts) => return self.sequence(parts, rest),
            HirKind::Alternation(options) if options.iter().all(|option| self.is_self_contained(option)) => {
                let options = options.iter().map(|option| self.alone(option)).collect::<Result<Vec<_>>>()?;
                self.arena.any_of(&options)
            }
            HirKind::Alternation(options) => {
                let options = options.iter().map(|option| self.before(option, rest)).collect::<Result<Vec<_>>>()?;
                return Ok(self.any_of(&options));
            }
        };
        Ok(self.prepend(regex, rest))
    }

    fn look(&mut self, look: Look, rest: Rest) -> Result<Rest> {
        let is_boundary = match look {
            Look::Start => return Ok([rest[0], Regex::NO_MATCH, Regex::NO_MATCH]),
            Look::End => return Ok(rest.map(|rest| self.arena.all_of(&[rest, Regex::EMPTY_STRING]))),
            Look::WordAscii | Look::WordUnicode => true,
            Look::WordAsciiNegate | Look::WordUnicodeNegate => false,
            _ => return Err(self.unsupported("an anchor for lines or for one side of a word")),
        };
        let parts = [self.arena.class(WORD, self.escaping), self.arena.any_text(self.escaping)];
        let word_next = self.arena.sequence(&parts);
        Ok([0, 1, 2].map(|side| self.narrow(rest[side], word_next, (side == 1) == is_boundary)))
    }

    /// A lookbehind narrows the parts before it, which must be long enough to hold all that it looks at.
    fn sequence(&mut self, mut parts: &[Hir], mut rest: Rest) -> Result<Rest> {
        while let [earlier @ .., last] = parts {
            let behind =
                Vec::from_iter(parts.iter().rev().map_while(|part| self.lookaround(part).filter(|it| it.is_behind)));
            if behind.is_empty() {
                (parts, rest) = (earlier, self.before(last, rest)?);
                continue;
            }
            parts = &parts[..parts.len() - behind.len()];
            let seen;
            (parts, seen) = parts.split_at(parts.iter().rposition(|part| !self.is_plain(part)).map_or(0, |at| at + 1));
            let is_from_start = parts.last().is_some_and(|part| *part.kind() == HirKind::Look(Look::Start));
            let mut regex = self.sequence(seen, [Regex::EMPTY_STRING; 3])?[0];
            for Lookaround { is_negated, sub, .. } in behind {
                if !self.is_plain(sub) || !is_from_start && !self.reaches_over(seen, sub) {
                    return Err(self.unsupported("a lookbehind that reaches past another assertion"));
                }
                let ending = [self.arena.any_text(self.escaping), self.alone(sub)?];
                let ending = self.arena.sequence(&ending);
                regex = self.narrow(regex, ending, is_negated);
            }
            rest = self.prepend(regex, rest);
        }
        Ok(rest)
    }

    /// A repeated group with assertions that look beyond it.
    fn repetition(&mut self, &Repetition { min, max, ref sub, .. }: &Repetition, mut rest: Rest) -> Result<Rest> {
        // `((?!word).)*$` is the usual way to say that a word does not occur.
        if let HirKind::Concat(parts) = sub.kind()
            && let [guard, character] = &parts[..]
            && let Some(Lookaround { is_behind: false, is_negated: true, sub: word }) = self.lookaround(guard)
            && matches!(character.kind(), HirKind::Class(_))
            && self.is_plain(word)
            && word.properties().minimum_len() != Some(0)
            && rest == [Regex::EMPTY_STRING; 3]
        {
            let (any, character, word) =
                (self.arena.any_text(self.escaping), self.alone(character)?, self.alone(word)?);
            let all = self.arena.repeat(character, min, max.unwrap_or(UNBOUNDED));
            let with_word = self.arena.sequence(&[any, word, any]);
            return Ok([self.arena.except(all, with_word); 3]);
        }
        let max = max.filter(|&max| max <= MAX_UNROLLED);
        let max =
            max.ok_or_else(|| self.unsupported("an assertion that looks beyond the repeated group that it is in"))?;
        let after = rest;
        for count in (0..max).rev() {
            rest = self.before(sub, rest)?;
            if count >= min {
                rest = self.any_of(&[after, rest]);
            }
        }
        Ok(rest)
    }

    /// Puts an expression before the rest. Its own last character then decides which of the three follows.
    fn prepend(&mut self, regex: Regex, rest: Rest) -> Rest {
        let may_be_empty = self.arena.is_nullable(regex);
        if rest[1] == rest[2] && (rest[0] == rest[1] || !may_be_empty) {
            return [self.arena.sequence(&[regex, rest[1]]); 3];
        }
        let not_empty = self.arena.except(regex, Regex::EMPTY_STRING);
        let mut options = vec![self.arena.sequence(&[not_empty, rest[1]])];
        if rest[1] != rest[2] {
            let parts = [self.arena.any_text(self.escaping), self.arena.class(WORD, self.escaping)];
            let word_last = self.arena.sequence(&parts);
            options = Vec::from_iter([1, 2].map(|side| {
                let ending_so = self.narrow(not_empty, word_last, side == 2);
                self.arena.sequence(&[ending_so, rest[side]])
            }));
        }
        rest.map(|rest| {
            self.arena.any_of(&[&options[..], &[if may_be_empty { rest } else { Regex::NO_MATCH }]].concat())
        })
    }

    fn any_of(&mut self, options: &[Rest]) -> Rest {
        [0, 1, 2].map(|side| self.arena.any_of(&Vec::from_iter(options.iter().map(|option| option[side]))))
    }

    fn narrow(&mut self, regex: Regex, condition: Regex, is_negated: bool) -> Regex {
        if is_negated { self.arena.except(regex, condition) } else { self.arena.all_of(&[regex, condition]) }
    }

    fn lookaround<'h>(&self, hir: &'h Hir) -> Option<Lookaround<'h>> {
        let HirKind::Capture(capture) = hir.kind() else { return None };
        let name = capture.name.as_ref().filter(|_| self.has_lookaround)?;
        Some(Lookaround { is_behind: name.contains("behind"), is_negated: name.starts_with("not"), sub: &capture.sub })
    }

    /// Whether a part has no assertions.
    fn is_plain(&self, hir: &Hir) -> bool {
        hir.properties().look_set().is_empty() && !(self.has_lookaround && hir.properties().explicit_captures_len() > 0)
    }

    /// Whether a part's assertions see only what the part itself matches, as in `(?!-)[a-z-]+`.
    fn is_self_contained(&self, hir: &Hir) -> bool {
        let fits = |parts: &[Hir], index: usize| match self.lookaround(&parts[index]) {
            Some(Lookaround { is_behind, sub, .. }) => {
                self.is_plain(sub) && (is_behind || self.reaches_over(&parts[index + 1..], sub))
            }
            None => self.is_self_contained(&parts[index]),
        };
        match hir.kind() {
            _ if self.is_plain(hir) => true,
            HirKind::Concat(parts) => (0..parts.len()).all(|index| fits(parts, index)),
            HirKind::Alternation(options) => options.iter().all(|option| self.is_self_contained(option)),
            HirKind::Repetition(repetition) => self.is_self_contained(&repetition.sub),
            _ => false,
        }
    }

    /// Whether these parts always match at least as many bytes as `sub` can.
    fn reaches_over(&self, parts: &[Hir], sub: &Hir) -> bool {
        let lengths =
            parts.iter().filter(|part| self.is_plain(part)).filter_map(|part| part.properties().minimum_len());
        sub.properties().maximum_len().is_some_and(|longest| longest <= lengths.fold(0, usize::saturating_add))
    }

    fn unsupported(&self, what: &str) -> Error {
        error!(Unsupported, "{} has {what}, which cannot be enforced", self.what)
    }
}

fn ranges(class: &Class) -> Vec<(u32, u32)> {
    match class {
        Class::Unicode(class) => class.iter().map(|range| (range.start().into(), range.end().into())).collect(),
        Class::Bytes(class) => class.iter().map(|range| (range.start().into(), range.end().into())).collect(),
    }
}
