//! What a schema comes to once its `allOf`s, `anyOf`s and `$ref`s are worked out. A *shape* is a set of values of one
//! type, and each position in a value has a *union* of shapes.

use super::numbers::Numbers;
use super::subschema::Count;
use crate::regex::{Escaping, Pattern, Regex, RegexArena};
use serde_json::Value as Json;
use std::rc::Rc;
use weft_core::error::Result;

/// The index of a union: a list of shapes, any of which a value may have.
pub type UnionId = usize;
pub type ShapeId = usize;

pub enum Shape {
    /// A list of values that are neither arrays nor objects. Null and the booleans always take this form.
    Scalars(Vec<Json>),
    Numbers(Numbers),
    Strings(Strings),
    Arrays(Arrays),
    Objects(Objects),
}

#[derive(Clone, Default)]
pub struct Strings {
    pub length: Count,
    pub patterns: Vec<Rc<Pattern>>,
    /// The patterns that they must not match.
    pub excluded: Vec<Rc<Pattern>>,
}

pub struct Arrays {
    pub count: Count,
    pub prefix: Vec<UnionId>,
    pub rest: UnionId,
    /// If no item may come twice: all the values that one can have.
    pub distinct: Option<Vec<Json>>,
}

pub struct Objects {
    pub count: Count,
    pub listed: Vec<Property>,
    /// All other keys, in sets that do not overlap, each with its values.
    pub unlisted: Vec<(Strings, UnionId)>,
}

pub struct Property {
    pub name: String,
    pub value: UnionId,
    pub is_required: bool,
}

impl Strings {
    pub fn are_all(&self) -> bool {
        self.length == Count::default() && self.patterns.is_empty() && self.excluded.is_empty()
    }

    pub fn contains(&self, text: &str) -> Result<bool> {
        for (patterns, is_wanted) in [(&self.patterns, true), (&self.excluded, false)] {
            for pattern in patterns {
                if pattern.matches(text)? != is_wanted {
                    return Ok(false);
                }
            }
        }
        Ok(self.length.contains(text.chars().count()))
    }

    pub fn intersection(&self, other: &Self) -> Self {
        Self {
            length: self.length.intersection(other.length),
            patterns: [&self.patterns[..], &other.patterns].concat(),
            excluded: [&self.excluded[..], &other.excluded].concat(),
        }
    }

    /// Whether there is any such string other than these, and how much work it took to find out.
    pub fn have_any_but(&self, texts: &[&str]) -> Result<(bool, usize)> {
        let is_plain = self.length == Count::default() && self.excluded.is_empty() && texts.is_empty();
        match &self.patterns[..] {
            [] if self.excluded.is_empty() && (self.length.max > 0 || texts.is_empty()) => {
                return Ok((self.length.min <= self.length.max, 0));
            }
            [pattern] if is_plain && pattern.surely_has_match => return Ok((true, 0)),
            _ => {}
        }
        let mut arena = RegexArena::default();
        let (all, texts) = (self.to_regex(&mut arena, Escaping::Raw)?, arena.any_text_of(texts));
        let others = arena.except(all, texts);
        let mut automaton = arena.into_automaton(others)?;
        Ok((!automaton.always_empty(), automaton.cost() as usize / 8))
    }

    /// The expression for these strings, without their quotes.
    pub fn to_regex(&self, arena: &mut RegexArena, escaping: Escaping) -> Result<Regex> {
        let escaping = if self.excluded.is_empty() { escaping } else { escaping.for_subtracting() };
        let mut all = |patterns: &[Rc<Pattern>]| {
            patterns.iter().map(|pattern| pattern.to_regex(arena, escaping)).collect::<Result<Vec<_>>>()
        };
        let (mut conditions, excluded) = (all(&self.patterns)?, all(&self.excluded)?);
        if conditions.is_empty() || self.length != Count::default() {
            conditions.push(arena.characters(self.length.min, self.length.max, escaping));
        }
        let (allowed, excluded) = (arena.all_of(&conditions), arena.any_of(&excluded));
        Ok(arena.except(allowed, excluded))
    }
}

impl Arrays {
    pub fn item(&self, index: usize) -> UnionId {
        self.prefix.get(index).copied().unwrap_or(self.rest)
    }
}

impl Objects {
    pub fn value_of(&self, key: &str) -> Option<UnionId> {
        let listed = self.listed.iter().find(|property| property.name == key).map(|property| property.value);
        listed
            .or_else(|| self.unlisted.iter().find(|(keys, _)| keys.contains(key) == Ok(true)).map(|&(_, value)| value))
    }
}

impl Shape {
    /// Whether some value has this shape, given which unions are known to have values.
    pub fn is_possible(&self, has_values: &dyn Fn(UnionId) -> bool) -> bool {
        match self {
            Self::Arrays(arrays @ Arrays { count, prefix, .. }) => {
                let needed = (count.min as usize).min(prefix.len() + 1);
                count.min <= count.max && (0..needed).all(|index| has_values(arrays.item(index)))
            }
            Self::Objects(Objects { count, listed, unlisted }) => {
                let mut required = listed.iter().filter(|property| property.is_required);
                let possible = listed.iter().filter(|property| has_values(property.value)).count() as u32;
                count.min.max(required.clone().count() as u32) <= count.max
                    && required.all(|property| has_values(property.value))
                    && (count.min <= possible || unlisted.iter().any(|&(_, value)| has_values(value)))
            }
            _ => true,
        }
    }

    /// The unions of an array's items, or of an object's values.
    pub fn members(&self) -> Vec<UnionId> {
        match self {
            Self::Arrays(Arrays { prefix, rest, .. }) => [&prefix[..], &[*rest]].concat(),
            Self::Objects(Objects { listed, unlisted, .. }) => {
                listed.iter().map(|property| property.value).chain(unlisted.iter().map(|&(_, value)| value)).collect()
            }
            _ => Vec::new(),
        }
    }

    pub fn has_strings(&self) -> bool {
        matches!(self, Self::Strings(_)) || matches!(self, Self::Scalars(values) if values.iter().any(Json::is_string))
    }
}

/// 1 and 1.0 are the same number.
pub fn has_scalar(scalars: &[Json], value: &Json) -> bool {
    scalars.iter().any(|other| other == value || value.is_number() && other.as_f64() == value.as_f64())
}
