//! Restates `unevaluatedProperties` and `unevaluatedItems` as `additionalProperties` and `items`.
//!
//! They hold for the members that nothing else at the same place speaks of. Through `allOf` and `$ref` that is known in
//! advance. Where it depends on which option of an `anyOf` or an `if` a value fits, they are left out.

use super::subschema::{ANYTHING, Subschema, SubschemaId, add};
use rustc_hash::FxHashSet;

/// No real schema applies more than this to one value.
const MAX_APPLIED: usize = 256;

pub fn restate(subschemas: &mut Vec<Subschema>, what: &str) {
    for id in 0..subschemas.len() {
        if let Some(rest) = subschemas[id].unevaluated_properties {
            let restated = properties(subschemas, id, rest);
            attach(subschemas, id, restated, what, "unevaluatedProperties", "object");
        }
        if let Some(rest) = subschemas[id].unevaluated_items {
            let restated = items(subschemas, id, rest);
            attach(subschemas, id, restated, what, "unevaluatedItems", "array");
        }
    }
}

fn attach(
    subschemas: &mut Vec<Subschema>,
    id: SubschemaId,
    restated: Option<Subschema>,
    what: &str,
    keyword: &str,
    kind: &str,
) {
    let restated = restated.unwrap_or_else(|| {
        let reason = format!("which cannot be enforced where an {kind}'s known members depend on a choice");
        Subschema {
            caveat: Some(subschemas[id].caveat(what, keyword, &reason)),
            is_loosened: true,
            ..Subschema::default()
        }
    });
    let restated = Subschema { has_constraints: true, path: subschemas[id].path.clone(), ..restated };
    let restated = add(subschemas, restated);
    subschemas[id].all_of.push(restated);
}

fn properties(subschemas: &[Subschema], id: SubschemaId, rest: SubschemaId) -> Option<Subschema> {
    let mut restated = Subschema { additional_properties: Some(rest), ..Subschema::default() };
    for (other, is_sure) in applied(subschemas, id)? {
        let Subschema { properties, pattern_properties, additional_properties, unevaluated_properties, .. } =
            &subschemas[other];
        let covers_all = additional_properties.or(unevaluated_properties.filter(|_| other != id)).is_some();
        if !is_sure && (covers_all || !properties.is_empty() || !pattern_properties.is_empty()) {
            return None;
        } else if covers_all {
            return Some(Subschema::default());
        }
        restated.properties.extend(properties.iter().map(|(name, _)| (name.clone(), ANYTHING)));
        restated.pattern_properties.extend(pattern_properties.iter().map(|(pattern, _)| (pattern.clone(), ANYTHING)));
    }
    Some(restated)
}

fn items(subschemas: &[Subschema], id: SubschemaId, rest: SubschemaId) -> Option<Subschema> {
    let mut evaluated = 0;
    for (other, is_sure) in applied(subschemas, id)? {
        let Subschema { prefix_items, items, unevaluated_items, .. } = &subschemas[other];
        let covers_all = items.or(unevaluated_items.filter(|_| other != id)).is_some();
        if !is_sure && (covers_all || !prefix_items.is_empty()) {
            return None;
        } else if covers_all {
            return Some(Subschema::default());
        }
        evaluated = evaluated.max(prefix_items.len());
    }
    Some(Subschema { prefix_items: vec![ANYTHING; evaluated], items: Some(rest), ..Subschema::default() })
}

/// The subschemas that may apply to the same value, each with whether it always does. `None` if they are not all known.
fn applied(subschemas: &[Subschema], id: SubschemaId) -> Option<Vec<(SubschemaId, bool)>> {
    let (mut found, mut seen, mut next) = (vec![(id, true)], FxHashSet::default(), 0);
    while let Some(&(id, is_sure)) = found.get(next) {
        let Subschema { all_of, any_of, is_loosened, .. } = &subschemas[id];
        if *is_loosened || found.len() > MAX_APPLIED {
            return None;
        }
        let below = all_of.iter().map(|&id| (id, is_sure)).chain(any_of.iter().map(|&id| (id, false)));
        found.extend(below.filter(|&entry| seen.insert(entry)));
        next += 1;
    }
    Some(found)
}
