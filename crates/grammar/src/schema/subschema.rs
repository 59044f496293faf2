//! One object or boolean within a schema, and the reading of those of its keywords that hold no further schema.

use super::keywords::{is_unenforceable, nearest_constraint};
use super::numbers::{MultipleOf, Numbers};
use crate::regex::{Pattern, UNBOUNDED};
use serde_json::Value as Json;
use std::rc::Rc;
use weft_core::error::{Error, Result, bail, ensure, error};

const MAX_SUBSCHEMAS: usize = 20_000;
const TYPES: [&str; 7] = ["null", "boolean", "number", "integer", "string", "array", "object"];
/// Larger counts are refused or clamped, since no reply is so long.
const MAX_COUNT: f64 = 1e6;

pub type SubschemaId = usize;

/// Every list of subschemas starts with the root, and these.
pub const ANYTHING: SubschemaId = 1;
pub const NOTHING: SubschemaId = 2;

/// A keyword that values are not held to.
#[derive(Clone)]
pub struct LeftOut {
    /// Where it stands, such as `#/properties/to/pattern`.
    pub path: String,
    pub error: Error,
}

#[derive(Default)]
pub struct Subschema {
    /// Where it stands in the schema. Those that only restate others have no place of their own.
    pub path: String,
    /// Whether one of its keywords was left out.
    pub is_loosened: bool,
    /// Why it lets too much through. This only counts if some value of the whole schema can come to it.
    pub caveat: Option<LeftOut>,

    /// Whether it says more than which other subschemas apply to the same value.
    pub has_constraints: bool,
    /// `integer` is listed as `number`, and noted in `numbers`.
    pub types: Option<Vec<&'static str>>,
    /// An `enum` of values that are neither arrays nor objects.
    pub scalars: Option<Vec<Json>>,
    pub numbers: Numbers,
    /// Grammars cannot enforce this, but it shows that no integer fits.
    pub excludes_integers: bool,

    pub length: Count,
    pub patterns: Vec<Rc<Pattern>>,
    /// A format's patterns leave out some rare forms, so they cannot be negated as the others can.
    pub format: Vec<Rc<Pattern>>,
    pub excluded: Vec<Rc<Pattern>>,

    pub item_count: Count,
    pub prefix_items: Vec<SubschemaId>,
    pub items: Option<SubschemaId>,
    pub unevaluated_items: Option<SubschemaId>,
    pub has_unique_items: bool,

    pub property_count: Count,
    pub properties: Vec<(String, SubschemaId)>,
    pub pattern_properties: Vec<(Rc<Pattern>, SubschemaId)>,
    pub additional_properties: Option<SubschemaId>,
    pub unevaluated_properties: Option<SubschemaId>,
    pub property_names: Option<SubschemaId>,
    pub required: Vec<String>,

    /// The subschemas that must fit too: those of `allOf`, the target of a `$ref`, and one that is made for each
    /// `anyOf`, `oneOf`, `not`, `if` and `enum`.
    pub all_of: Vec<SubschemaId>,
    pub any_of: Vec<SubschemaId>,
    /// Whether only one of `any_of` may fit.
    pub is_one_of: bool,
    /// The subschema that must not fit. A subschema that has this says nothing else.
    pub not: Option<SubschemaId>,
}

pub fn add(subschemas: &mut Vec<Subschema>, subschema: Subschema) -> SubschemaId {
    subschemas.push(subschema);
    subschemas.len() - 1
}

pub fn heap_bytes(subschemas: &[Subschema]) -> usize {
    size_of_val(subschemas)
}

pub fn check_count(subschemas: &[Subschema], what: &str) -> Result<()> {
    ensure!(subschemas.len() <= MAX_SUBSCHEMAS, InvalidArgument, "{what} has more than {MAX_SUBSCHEMAS} parts");
    Ok(())
}

/// A range of lengths or counts, with both ends included.
#[derive(Clone, Copy, PartialEq)]
pub struct Count {
    pub min: u32,
    pub max: u32,
}

impl Default for Count {
    fn default() -> Self {
        Self { min: 0, max: UNBOUNDED }
    }
}

impl Count {
    pub fn exactly(count: usize) -> Self {
        Self { min: count as u32, max: count as u32 }
    }

    pub fn intersection(self, other: Self) -> Self {
        Self { min: self.min.max(other.min), max: self.max.min(other.max) }
    }

    /// How many may still come after `taken` have.
    pub fn after(self, taken: u32) -> Self {
        let left = |count: u32| if count == UNBOUNDED { count } else { count.saturating_sub(taken) };
        Self { min: left(self.min), max: left(self.max) }
    }

    pub fn contains(self, count: usize) -> bool {
        (self.min as usize..=self.max as usize).contains(&count)
    }
}

/// Where a subschema lies within its schema.
#[derive(Clone)]
pub struct Location<'a> {
    /// The whole schema, as errors name it.
    pub what: &'a str,
    pub path: String,
    pub depth: usize,
}

impl Location<'_> {
    pub fn at(&self, key: impl std::fmt::Display) -> Self {
        Self { path: format!("{}/{key}", self.path), ..*self }
    }

    pub fn must_be(&self, expected: &str) -> Error {
        error!(InvalidArgument, "{self} must be {expected}")
    }
}

impl std::fmt::Display for Location<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} at {}", self.what, self.path)
    }
}

impl Subschema {
    pub fn of_types(types: &[&'static str]) -> Self {
        Self { has_constraints: true, types: Some(types.into()), ..Self::default() }
    }

    pub fn all_of(all_of: Vec<SubschemaId>) -> Self {
        Self { all_of, ..Self::default() }
    }

    pub fn any_of(any_of: Vec<SubschemaId>) -> Self {
        if any_of.is_empty() { Self::of_types(&[]) } else { Self { any_of, ..Self::default() } }
    }

    pub fn not(other: SubschemaId) -> Self {
        Self { not: Some(other), ..Self::default() }
    }

    /// Notes that one of its keywords cannot be enforced, for a reason that starts with "which" or "where".
    pub fn caveat(&self, what: &str, keyword: &str, reason: &str) -> LeftOut {
        let path = &self.path;
        LeftOut {
            path: format!("{path}/{keyword}"),
            error: error!(Unsupported, "{what} at {path} uses \"{keyword}\", {reason}"),
        }
    }

    pub fn allows(&self, kind: &str) -> bool {
        self.types.as_ref().is_none_or(|types| types.contains(&kind))
    }

    /// Takes in a keyword that holds no schema.
    pub fn read(&mut self, siblings: &Json, keyword: &str, value: &Json, parent: &Location<'_>) -> Result<()> {
        let must_be = |expected| parent.at(keyword).must_be(expected);
        match keyword {
            "type" => {
                let names = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
                let known = Vec::from_iter(names.iter().filter_map(|name| TYPES.into_iter().find(|kind| name == kind)));
                if known.is_empty() || known.len() < names.len() {
                    return Err(must_be("a type's name or a list of them"));
                }
                self.numbers.is_integer |= !known.contains(&"number");
                self.types = Some(known.iter().map(|&kind| if kind == "integer" { "number" } else { kind }).collect());
            }
            "minItems" | "maxItems" | "minLength" | "maxLength" | "minProperties" | "maxProperties" => {
                let is_lower = keyword.starts_with("min");
                let number = value.as_f64().filter(|n| *n >= 0.0 && n.fract() == 0.0 && (*n <= MAX_COUNT || !is_lower));
                let number = number.ok_or_else(|| must_be("an integer from 0 to a million"))?;
                let count = match &keyword[3..] {
                    "Items" => &mut self.item_count,
                    "Length" => &mut self.length,
                    _ => &mut self.property_count,
                };
                *(if is_lower { &mut count.min } else { &mut count.max }) = number.min(MAX_COUNT) as u32;
            }
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => {
                let (bound, is_lower) =
                    (value.as_f64().ok_or_else(|| must_be("a number"))?, keyword.ends_with("inimum"));
                let exclusive = if is_lower { "exclusiveMinimum" } else { "exclusiveMaximum" };
                let is_exclusive = keyword == exclusive || siblings.get(exclusive) == Some(&true.into());
                match is_lower {
                    true => self.numbers.narrow(if is_exclusive { bound.next_up() } else { bound }, f64::MAX),
                    false => self.numbers.narrow(f64::MIN, if is_exclusive { bound.next_down() } else { bound }),
                }
            }
            "multipleOf" => {
                let multiple_of = value.as_f64().and_then(MultipleOf::new);
                self.numbers.multiple_of =
                    Some(multiple_of.ok_or_else(|| must_be("a positive number of at most 8 digits"))?);
            }
            "uniqueItems" => self.has_unique_items = value.as_bool().ok_or_else(|| must_be("true or false"))?,
            _ if is_unenforceable(keyword) => {
                bail!(Unsupported, "{parent} uses \"{keyword}\", which cannot be enforced")
            }
            _ => {
                let meant = nearest_constraint(keyword).unwrap_or_default();
                bail!(InvalidArgument, "{parent} has \"{keyword}\", which JSON Schema spells \"{meant}\"")
            }
        }
        Ok(())
    }
}
