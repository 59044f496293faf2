//! Restates `not` without it. A value fails a subschema if it fails any one keyword, and most keywords have an opposite:
//! that of `required: ["a"]` is an object without `a`. `if` and an overlapping `oneOf` are built on this.

use super::numbers::Numbers;
use super::subschema::{ANYTHING, Count, NOTHING, Subschema, SubschemaId, add, check_count};
use crate::regex::{Pattern, UNBOUNDED};
use rustc_hash::FxHashMap;
use serde_json::Value as Json;
use weft_core::error::Result;

const KINDS: [&str; 6] = ["null", "boolean", "number", "string", "array", "object"];

/// Turns a `oneOf` into an `anyOf` in which each option also rules out the others.
pub fn make_exclusive(subschemas: &mut Vec<Subschema>, one_of: SubschemaId) {
    let options = std::mem::take(&mut subschemas[one_of].any_of);
    let negated = Vec::from_iter(options.iter().map(|&option| add(subschemas, Subschema::not(option))));
    for (index, &option) in options.iter().enumerate() {
        let alone = add(subschemas, Subschema::all_of([&[option], &negated[..index], &negated[index + 1..]].concat()));
        subschemas[one_of].any_of.push(alone);
    }
    subschemas[one_of].is_one_of = false;
}

/// Each subschema that has been negated, with its opposite. Subschemas may be recursive, so this is what ends the work.
#[derive(Default)]
pub struct Negations(FxHashMap<SubschemaId, SubschemaId>);

impl Negations {
    /// Gives each `not` its meaning. The opposites that this needs are themselves made as `not`s, and so come later.
    pub fn restate(&mut self, subschemas: &mut Vec<Subschema>, what: &str) -> Result<()> {
        let mut id = 0;
        while id < subschemas.len() {
            if let Subschema { not: Some(other), ref all_of, .. } = subschemas[id]
                && all_of.is_empty()
            {
                let opposite = match subschemas[other].not.or(self.0.get(&other).copied()) {
                    Some(known) => known,
                    None => *self.0.entry(other).or_insert(negate(subschemas, other, what)?),
                };
                subschemas[id].all_of.push(opposite);
            }
            id += 1;
        }
        Ok(())
    }
}

fn negate(subschemas: &mut Vec<Subschema>, id: SubschemaId, what: &str) -> Result<SubschemaId> {
    let subschema = std::mem::take(&mut subschemas[id]);
    let mut ways = WaysToFail { subschemas, own: (id, &subschema), what, options: Vec::new() };
    let outcome = ways.applicators().map(|()| {
        ways.scalars();
        ways.members();
    });
    let opposite = Subschema::any_of(ways.options);
    subschemas[id] = subschema;
    outcome.and(check_count(subschemas, what)).map(|()| add(subschemas, opposite))
}

/// Lists the ways in which a value can fail one subschema.
struct WaysToFail<'a> {
    subschemas: &'a mut Vec<Subschema>,
    own: (SubschemaId, &'a Subschema),
    what: &'a str,
    options: Vec<SubschemaId>,
}

impl WaysToFail<'_> {
    fn option(&mut self, option: Subschema) {
        self.options.push(add(self.subschemas, option));
    }

    fn not(&mut self, id: SubschemaId) -> SubschemaId {
        add(self.subschemas, Subschema::not(id))
    }

    /// A keyword without an opposite. Any value of its type may then pass as failing it.
    fn loosely(&mut self, keyword: &str, option: Subschema) {
        let caveat = self.own.1.caveat(
            self.what,
            keyword,
            "which cannot be enforced under a not, an if or a oneOf whose options overlap (in an anyOf it can)",
        );
        self.option(Subschema { caveat: Some(caveat), ..option });
    }

    fn outside(&mut self, kind: &'static str, count: Count, field: fn(&mut Subschema) -> &mut Count) {
        let below = count.min.checked_sub(1).map(|max| Count { min: 0, max });
        let above = count.max.checked_add(1).map(|min| Count { min, max: UNBOUNDED });
        for count in below.into_iter().chain(above) {
            let mut option = Subschema::of_types(&[kind]);
            *field(&mut option) = count;
            self.option(option);
        }
    }

    fn numbers(&mut self, min: f64, max: f64) {
        if min <= max {
            self.option(Subschema { numbers: Numbers::between(min, max), ..Subschema::of_types(&["number"]) });
        }
    }

    fn applicators(&mut self) -> Result<()> {
        let Subschema { all_of, any_of, is_one_of, is_loosened, caveat, .. } = self.own.1;
        // Any value may fail what was left out.
        if *is_loosened {
            self.option(Subschema { has_constraints: true, caveat: caveat.clone(), ..Subschema::default() });
        }
        all_of.iter().for_each(|&id| self.option(Subschema::not(id)));
        if !any_of.is_empty() {
            let none = any_of.iter().map(|&id| self.not(id)).collect();
            self.option(Subschema::all_of(none));
        }
        for (index, &first) in any_of.iter().enumerate().filter(|_| *is_one_of) {
            any_of[..index].iter().for_each(|&second| self.option(Subschema::all_of(vec![first, second])));
            check_count(self.subschemas, self.what)?;
        }
        Ok(())
    }

    fn scalars(&mut self) {
        let own = self.own.1;
        if let Some(types) = &own.types {
            self.option(Subschema::of_types(&Vec::from_iter(KINDS.into_iter().filter(|kind| !types.contains(kind)))));
        }
        if let Some(values) = &own.scalars {
            self.other_than(values);
        }
        self.numbers(f64::MIN, own.numbers.min.next_down());
        self.numbers(own.numbers.max.next_up(), f64::MAX);
        if own.numbers.is_integer && own.allows("number") {
            self.loosely("type", Subschema { excludes_integers: true, ..Subschema::of_types(&["number"]) });
        }
        if own.numbers.multiple_of.is_some() {
            self.loosely("multipleOf", Subschema::of_types(&["number"]));
        }
        self.outside("string", own.length, |option| &mut option.length);
        for pattern in &own.patterns {
            self.option(Subschema { excluded: vec![pattern.clone()], ..Subschema::of_types(&["string"]) });
        }
        if !own.format.is_empty() {
            self.loosely("format", Subschema::of_types(&["string"]));
        }
    }

    fn other_than(&mut self, values: &[Json]) {
        let words = [Json::Null, true.into(), false.into()].into_iter().filter(|word| !values.contains(word));
        self.option(Subschema { has_constraints: true, scalars: Some(words.collect()), ..Subschema::default() });
        let texts = Pattern::any_text_of(values.iter().filter_map(Json::as_str), self.what);
        self.option(Subschema { excluded: vec![texts.into()], ..Subschema::of_types(&["string", "array", "object"]) });
        let mut numbers = Vec::from_iter(values.iter().filter_map(Json::as_f64));
        numbers.sort_unstable_by(f64::total_cmp);
        let mut min = f64::MIN;
        for number in numbers {
            self.numbers(min, number.next_down());
            min = number.next_up();
        }
        self.numbers(min, f64::MAX);
    }

    fn members(&mut self) {
        let own = self.own.1;
        let (array, object) = (|| Subschema::of_types(&["array"]), || Subschema::of_types(&["object"]));
        self.outside("array", own.item_count, |option| &mut option.item_count);
        let at_least = |count: usize| Count { min: count as u32, max: UNBOUNDED };
        for (index, &item) in own.prefix_items.iter().enumerate() {
            let prefix_items = [vec![ANYTHING; index], vec![self.not(item)]].concat();
            self.option(Subschema { prefix_items, item_count: at_least(index + 1), ..array() });
        }
        if let Some(items) = own.items.filter(|&items| !self.is_anything(items)) {
            let longer = Subschema { item_count: at_least(own.prefix_items.len() + 1), ..array() };
            match self.subschemas[items].types.as_deref() {
                Some([]) => self.option(longer),
                _ => self.loosely("items", longer),
            }
        }
        if own.has_unique_items {
            self.loosely("uniqueItems", Subschema { item_count: at_least(2), ..array() });
        }

        self.outside("object", own.property_count, |option| &mut option.property_count);
        for name in &own.required {
            self.option(Subschema { properties: vec![(name.clone(), NOTHING)], ..object() });
        }
        for (name, value) in &own.properties {
            let properties = vec![(name.clone(), self.not(*value))];
            self.option(Subschema { properties, required: vec![name.clone()], ..object() });
        }
        let patterns = own.pattern_properties.iter().map(|&(_, value)| ("patternProperties", Some(value)));
        let others = [("additionalProperties", own.additional_properties), ("propertyNames", own.property_names)];
        for (keyword, value) in patterns.chain(others) {
            if value.is_some_and(|value| !self.is_anything(value)) {
                self.loosely(keyword, Subschema { property_count: at_least(1), ..object() });
            }
        }
    }

    fn is_anything(&self, id: SubschemaId) -> bool {
        let Subschema { has_constraints, is_loosened, all_of, any_of, not, .. } = &self.subschemas[id];
        id != self.own.0 && !has_constraints && !is_loosened && all_of.is_empty() && any_of.is_empty() && not.is_none()
    }
}
