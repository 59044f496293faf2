//! The solver's work on objects: which keys they can have, and which subschemas apply to the value of each.

use super::shapes::{Objects, Property, Shape, Strings};
use super::solver::{Solver, count};
use super::subschema::{NOTHING, Subschema, SubschemaId};
use crate::regex::Pattern;
use std::rc::Rc;
use weft_core::error::Result;

impl Solver<'_> {
    /// The shape of the objects that fit all of these subschemas.
    pub fn objects(&mut self, subschemas: &[&Subschema]) -> Result<Shape> {
        let (named, mut sets) = self.property_names(subschemas)?;
        let names = subschemas.iter().flat_map(|subschema| subschema.properties.iter().map(|(name, _)| name));
        let mut listed = Vec::<Property>::new();
        for name in names.chain(subschemas.iter().flat_map(|subschema| &subschema.required)).chain(&named) {
            self.spend(4 + name.len() / 4 + subschemas.len() + (listed.len() + named.len()) / 8)?;
            if listed.iter().any(|property| property.name == *name) {
                continue;
            }
            let mut applicable = applicable(subschemas, Some(name), &mut |pattern| pattern.matches(name))?;
            let is_allowed =
                sets.iter().try_fold(named.contains(name), |is, keys| keys.contains(name).map(|has| is || has))?;
            applicable.extend((!is_allowed).then_some(NOTHING));
            let is_required = subschemas.iter().any(|subschema| subschema.required.contains(name));
            listed.push(Property { name: name.clone(), value: self.union(applicable)?, is_required });
        }

        // Each pattern splits the other keys into those that it matches and those that it does not.
        let names = Vec::from_iter(listed.iter().map(|property| property.name.as_str()));
        for (pattern, _) in subschemas.iter().flat_map(|subschema| &subschema.pattern_properties) {
            let one = vec![pattern.clone()];
            let halves = [
                Strings { patterns: one.clone(), ..Strings::default() },
                Strings { excluded: one, ..Strings::default() },
            ];
            for keys in std::mem::take(&mut sets) {
                for keys in halves.iter().map(|half| keys.intersection(half)) {
                    sets.extend(self.has_any(&keys, &names)?.then_some(keys));
                }
            }
        }
        let mut unlisted = Vec::new();
        for keys in sets {
            let is_matched = &mut |pattern: &Rc<Pattern>| Ok(keys.patterns.iter().any(|own| Rc::ptr_eq(own, pattern)));
            let applicable = applicable(subschemas, None, is_matched)?;
            if self.has_any(&keys, &names)? {
                unlisted.push((keys, self.union(applicable)?));
            }
        }
        Ok(Shape::Objects(Objects { count: count(subschemas, |subschema| subschema.property_count), listed, unlisted }))
    }

    /// The keys that `propertyNames` allows: those that it lists, and sets of others.
    fn property_names(&mut self, subschemas: &[&Subschema]) -> Result<(Vec<String>, Vec<Strings>)> {
        let conditions = Vec::from_iter(subschemas.iter().filter_map(|subschema| subschema.property_names));
        if conditions.is_empty() {
            return Ok((Vec::new(), vec![Strings::default()]));
        }
        let (mut named, mut sets) = (Vec::new(), Vec::new());
        // These are all strings, so no object lies within them and this does not recurse.
        for shape in self.expand(conditions)? {
            match &self.shapes[shape] {
                Shape::Scalars(names) => named.extend(names.iter().filter_map(|name| name.as_str().map(String::from))),
                Shape::Strings(keys) => sets.push(keys.clone()),
                _ => {}
            }
        }
        Ok((named, sets))
    }
}

/// The subschemas for the value of a key, which has this name if it is listed.
fn applicable(
    subschemas: &[&Subschema],
    name: Option<&String>,
    is_matched: &mut dyn FnMut(&Rc<Pattern>) -> Result<bool>,
) -> Result<Vec<SubschemaId>> {
    let mut applicable = Vec::new();
    for subschema in subschemas {
        let before = applicable.len();
        applicable.extend(subschema.properties.iter().find(|(other, _)| Some(other) == name).map(|&(_, id)| id));
        for (pattern, id) in &subschema.pattern_properties {
            applicable.extend(is_matched(pattern)?.then_some(id));
        }
        applicable.extend(subschema.additional_properties.filter(|_| applicable.len() == before));
    }
    Ok(applicable)
}
