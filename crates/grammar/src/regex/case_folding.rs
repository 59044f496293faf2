//! Bounds the work of the flag `i`. To ignore case in a class, the parser goes through all of its characters, which can
//! be a million, and does so again for each bracket or operator around it.

use regex_syntax::ast::parse::Parser;
use regex_syntax::ast::{Ast, ClassSetBinaryOp, ClassSetItem, Flag, Visitor, visit};
use weft_core::error::{Result, ensure};

const ALL_CHARACTERS: u64 = char::MAX as u64 + 1;
const MAX_WIDE_CLASSES: u64 = 8;

/// Refuses an expression in Rust's syntax that ignores case in too many characters.
pub fn check(source: &str, what: &str) -> Result<()> {
    // The caller's own parse will explain a mistake in the syntax.
    let Some(ast) = source.contains("(?").then(|| Parser::new().parse(source).ok()).flatten() else { return Ok(()) };
    let fits = visit(&ast, Counter::default()).is_ok_and(|folded| folded <= MAX_WIDE_CLASSES * ALL_CHARACTERS);
    ensure!(
        fits,
        InvalidArgument,
        "{what} has the flag i, and over {MAX_WIDE_CLASSES} classes as wide as \\p{{L}} or [\\s\\S]; write both cases out"
    );
    Ok(())
}

#[derive(Default)]
struct Counter {
    /// Whether the flag has been set anywhere so far.
    ignores_case: bool,
    /// How many brackets and operators are around the current item, within its outermost bracket.
    depth: u64,
    folded: u64,
}

impl Counter {
    fn count(&mut self, characters: u64) {
        self.folded += if self.ignores_case { characters * (1 + self.depth) } else { 0 };
    }
}

impl Visitor for Counter {
    type Output = u64;
    type Err = ();

    fn finish(self) -> Result<u64, ()> {
        Ok(self.folded)
    }

    fn visit_pre(&mut self, ast: &Ast) -> Result<(), ()> {
        let flags = match ast {
            Ast::Flags(set) => Some(&set.flags),
            Ast::Group(group) => group.flags(),
            _ => None,
        };
        self.ignores_case |= flags.is_some_and(|flags| flags.flag_state(Flag::CaseInsensitive) == Some(true));
        self.count(if let Ast::ClassUnicode(_) = ast { ALL_CHARACTERS } else { 0 });
        Ok(())
    }

    fn visit_class_set_item_pre(&mut self, item: &ClassSetItem) -> Result<(), ()> {
        self.count(match item {
            ClassSetItem::Range(range) => u64::from(range.end.c) - u64::from(range.start.c),
            ClassSetItem::Unicode(_) => ALL_CHARACTERS,
            ClassSetItem::Perl(class) if class.negated => ALL_CHARACTERS,
            ClassSetItem::Ascii(class) if class.negated => ALL_CHARACTERS,
            ClassSetItem::Bracketed(class) if class.negated => ALL_CHARACTERS,
            _ => 0,
        });
        self.depth += u64::from(matches!(item, ClassSetItem::Bracketed(_)));
        Ok(())
    }

    fn visit_class_set_item_post(&mut self, item: &ClassSetItem) -> Result<(), ()> {
        self.depth -= u64::from(matches!(item, ClassSetItem::Bracketed(_)));
        Ok(())
    }

    fn visit_class_set_binary_op_pre(&mut self, _: &ClassSetBinaryOp) -> Result<(), ()> {
        self.depth += 1;
        Ok(())
    }

    fn visit_class_set_binary_op_post(&mut self, _: &ClassSetBinaryOp) -> Result<(), ()> {
        self.depth -= 1;
        Ok(())
    }
}
