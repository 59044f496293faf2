//! Writes the rules for each shape of a schema.

use super::any_order::Members;
use super::notation::{KeyOrder, Notation};
use super::numbers;
use crate::regex::{Regex, RegexArena, UNBOUNDED};
use crate::rules::{RuleSet, Symbol};
use crate::schema::numbers::Numbers;
use crate::schema::shapes::{Arrays, Shape, ShapeId, UnionId};
use crate::schema::{Count, Schema};
use weft_core::error::{Error, Result, error};

/// Without a limit, a small model may never stop writing whitespace. `JSON.stringify` indents by at most this a level.
const MAX_INDENT: u32 = 10;
/// Deeper values are indented no further, which still leaves 64 levels of four spaces.
const MAX_LEVELS: u32 = 26;

impl Schema {
    /// Adds the rules for the texts that fit the schema, and returns their symbol.
    pub async fn add_to(&self, rules: &mut RuleSet, notation: Notation, order: KeyOrder) -> Result<Symbol> {
        rules.next_step().await?;
        let levels = self.levels();
        let mut writer = ValueWriter {
            space: space(&mut rules.regexes, 1),
            rules,
            schema: self,
            notation,
            order,
            shapes: vec![None; self.shapes.len()],
            unwritten: Vec::new(),
            numbers: Vec::new(),
            number_fragments: Default::default(),
        };
        let root = if notation == Notation::Json { writer.value(0) } else { writer.arguments().await? };
        // Shapes wait in a list, since a recursive schema nests them without end.
        while let Some((shape, symbol)) = writer.unwritten.pop() {
            writer.space = space(&mut writer.rules.regexes, levels[shape]);
            let body = writer.shape(&self.shapes[shape]).await?;
            writer.rules.define(symbol, &[body]);
            writer.rules.next_step().await?;
        }
        Ok(root)
    }

    /// For each shape, the most brackets that can be open around its members.
    fn levels(&self) -> Vec<u32> {
        let (mut levels, mut unions) = (vec![0; self.shapes.len()], vec![0]);
        for level in 1..=MAX_LEVELS {
            for union in std::mem::take(&mut unions) {
                for &shape in &self.unions[union] {
                    if std::mem::replace(&mut levels[shape], level) < level {
                        unions.extend(self.shapes[shape].members());
                    }
                }
            }
        }
        levels
    }
}

/// The whitespace around a bracket, comma or colon: nothing, a space, or a line break with an indent. The indent has
/// one level to spare, for the object of a tool call.
fn space(arena: &mut RegexArena, level: u32) -> Regex {
    let blank = arena.byte(b" \t");
    let line = [arena.any_text_of(&["\n", "\r\n"]), arena.repeat(blank, 0, MAX_INDENT * (level + 1))];
    let options = [Regex::EMPTY_STRING, arena.text(" "), arena.sequence(&line)];
    arena.any_of(&options)
}

pub struct ValueWriter<'a> {
    pub rules: &'a mut RuleSet,
    pub schema: &'a Schema,
    pub notation: Notation,
    pub order: KeyOrder,
    /// The whitespace within the shape that is being written.
    space: Regex,
    /// The symbol of each shape that has been asked for.
    shapes: Vec<Option<Symbol>>,
    /// The shapes whose symbols have no rules yet.
    unwritten: Vec<(ShapeId, Symbol)>,
    /// The sets of numbers whose expressions have been built. Most schemas use the same few again and again.
    pub numbers: Vec<(Numbers, Regex)>,
    pub number_fragments: numbers::FragmentCache,
}

impl ValueWriter<'_> {
    pub fn value(&mut self, union: UnionId) -> Symbol {
        let schema = self.schema;
        let options = Vec::from_iter(schema.unions[union].iter().map(|&shape| self.symbol(shape)));
        self.rules.any_of(&options)
    }

    pub fn has_values(&self, union: UnionId) -> bool {
        !self.schema.unions[union].is_empty()
    }

    pub fn symbol(&mut self, shape: ShapeId) -> Symbol {
        *self.shapes[shape].get_or_insert_with(|| {
            let symbol = self.rules.symbol();
            self.unwritten.push((shape, symbol));
            symbol
        })
    }

    async fn shape(&mut self, shape: &Shape) -> Result<Symbol> {
        match shape {
            Shape::Arrays(arrays) => self.array(arrays).await,
            Shape::Objects(objects) => self.object(objects, false).await,
            _ => self.scalar(shape).await,
        }
    }

    async fn scalar(&mut self, shape: &Shape) -> Result<Symbol> {
        let is_json = self.notation != Notation::Gemma && !self.notation.has_python_values();
        let options = [self.unquoted(shape, is_json).await?, self.strings(shape, self.quotings()).await?];
        let regex = self.rules.regexes.any_of(&options);
        Ok(self.rules.terminal(regex))
    }

    /// A bracket, comma or colon, with the whitespace on those sides of it that lie within the value.
    pub fn punctuation(&mut self, has_space_before: bool, punctuation: &str, has_space_after: bool) -> Symbol {
        let [before, after] =
            [has_space_before, has_space_after].map(|has| if has { self.space } else { Regex::EMPTY_STRING });
        let punctuation = self.rules.regexes.text(punctuation);
        self.rules.terminal_of(&[before, punctuation, after])
    }

    async fn array(&mut self, arrays: &Arrays) -> Result<Symbol> {
        let [open, comma, close] =
            [self.punctuation(false, "[", true), self.punctuation(true, ",", true), self.punctuation(true, "]", false)];
        if let Some(values) = arrays.distinct.as_ref().filter(|values| !values.is_empty()) {
            let mut optional = Vec::new();
            for value in values {
                optional.push(self.scalar(&Shape::Scalars(vec![value.clone()])).await?);
            }
            let members = Members { required: Vec::new(), optional, unlisted: None };
            let rest = members.in_any_order(self.rules, KeyOrder::Any, arrays.count, [comma, close]);
            return Ok(self.rules.sequence(&[open, rest]));
        }
        // The array must end before the first item that no value fits.
        let impossible = (0..=arrays.prefix.len()).find(|&index| !self.has_values(arrays.item(index)));
        let max = impossible.map_or(UNBOUNDED, |index| index as u32).min(arrays.count.max);
        let prefix = Vec::from_iter(arrays.prefix.iter().take(max as usize).map(|&item| self.value(item)));
        let rest = if max as usize > prefix.len() { self.value(arrays.rest) } else { self.rules.empty };
        let items = self.list(&prefix, rest, comma, Count { max, ..arrays.count });
        Ok(self.rules.sequence(&[open, items, close]))
    }

    /// So many items with commas between them: those of `prefix` in their order, and then `rest` again and again.
    pub fn list(&mut self, prefix: &[Symbol], rest: Symbol, comma: Symbol, count: Count) -> Symbol {
        if count.max == 0 {
            return self.rules.empty;
        }
        let first = if prefix.is_empty() { &[rest] } else { prefix };
        let left = count.after(first.len() as u32);
        let further = self.rules.sequence(&[comma, rest]);
        let mut list = self.rules.repeat(further, left.min, left.max);
        for (index, &item) in first.iter().enumerate().rev() {
            list = self.rules.sequence(&[if index == 0 { self.rules.empty } else { comma }, item, list]);
            if index as u32 >= count.min {
                self.rules.define(list, &[]);
            }
        }
        list
    }

    pub fn unsupported(&self, what: &str) -> Error {
        error!(Unsupported, "{} has {what}, which this template's tool format cannot express", self.schema.what)
    }
}
